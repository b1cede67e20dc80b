//! Requests as the handlers take them: a broker in memory answers each, and then starts again.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::memory::InMemory;
use tokio::time::timeout;
use uuid::Uuid;

use super::{Broker, Descriptors, Surroundings};
use crate::clock::{ManualClock, Random};
use crate::config::{Settings, Sources};
use crate::disk::MemoryDisk;
use crate::fuzz::{Target, join, parts, rounds};
use crate::lifecycle::NewTopic;
use crate::record::Builder;
use crate::record::fuzz::{bytes_of, reseal};
use crate::tier::Store;
use crate::wire::client::encode_request;
use crate::wire::consumer_protocol::Subscription;
use crate::wire::fuzz::draw_requests;
use crate::wire::{self, Api, init_producer_id, produce};

/// Frames, each a part. The CRCs of their batches are put right. An odd length switches ACLs on.
pub static SESSION: Target = Target::new(samples, check);

/// Stands for the id of the one topic, which is named `0`.
const TOPIC_ID: Uuid = Uuid::from_bytes(*b"the topic's id..");
/// A request that waits longer goes on beside the later ones. The runtime's time is paused.
const PATIENCE: Duration = Duration::from_millis(20);
const REQUESTS_MAX: usize = 100;

/// Names are numbers too, so that one list makes most fields refer to what is there.
fn suggest(field: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    const RARE: [&str; 9] = [
        "",
        "2",
        "-2",
        "127",
        "32767",
        "2147483647",
        "-2147483648",
        "9223372036854775807",
        "-9223372036854775808",
    ];
    let usual: &[&str] = match field {
        "topic_id" => return TOPIC_ID.to_string().into(),
        "records" => {
            let (batch, sequence) = (Builder::keyed(&[("k", Some("v"))], 1_000), random.i32(0..2));
            return bytes_of(&[match random.u8(..3) {
                0 => batch.producer(0, 0, sequence).transactional().build(),
                1 => batch.producer(1, 0, sequence).build(),
                _ => batch.build(),
            }]);
        }
        "metadata" => {
            return Subscription { topics: vec!["0".into()], ..Default::default() }
                .to_bytes()
                .into();
        }
        "protocol_type" => &["consumer"],
        "server_assignor" => &["range", "uniform"],
        "resource_type" => &["2", "4"],
        "resource_type_filter" | "pattern_type_filter" => &["1", "2", "3", "4"],
        "resource_pattern_type" | "permission_type" => &["2", "3", "3", "4"],
        "operation" => &["1", "2", "3", "4", "8"],
        "principal" | "principal_filter" => &["User:ANONYMOUS", "User:*"],
        "host" | "host_filter" => &["*", "127.0.0.1", "127.0.0.0/8"],
        "name" | "configuration_keys" => {
            &["0", "0", "0", "1", "retention.ms", "segment.ms", "log.retention.ms"]
        }
        "member_id" => &["", "0"],
        "replica_id" | "generation_id" | "generation_id_or_member_epoch" => &["-1", "1"],
        _ if field.ends_with("_ms") || field.ends_with("_bytes") => &["10000"],
        _ => &["0", "0", "0", "0", "1", "-1"],
    };
    let choices = if random.u8(..10) == 0 { &RARE } else { usual };
    choices[random.usize(..choices.len())].into()
}

fn samples() -> Vec<Vec<u8>> {
    let session = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut frames = draw_requests(&mut random, suggest);
        random.shuffle(&mut frames);
        join(&frames)
    };
    (0..if cfg!(test) { 30 * rounds() } else { 200 }).map(session).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().start_paused(true).build().unwrap().block_on(async {
        let (disk, bucket) = (MemoryDisk::default(), InMemory::new());
        let has_acls = input.len() % 2 == 1;
        let broker = start(&disk, &bucket, has_acls).await;
        let topic = NewTopic { name: "0".into(), ..NewTopic::default() };
        broker.node.topics.create(topic, false).await.unwrap();
        let topic_id = broker.node.catalog.read().topic("0").unwrap().id;

        let (mut answered, mut waiting) = (0, Vec::new());
        let frames = parts(input).take(REQUESTS_MAX).map(|frame| prepare(frame, topic_id));
        for frame in prelude().into_iter().chain(frames) {
            let request = broker.node.clone().take_request(1, frame);
            let mut task = tokio::spawn(async { request.await?.await });
            match timeout(PATIENCE, &mut task).await {
                Ok(outcome) => answered += usize::from(outcome.unwrap().is_ok()),
                Err(_) => waiting.push(task),
            }
        }
        for task in waiting {
            task.abort();
            assert!(!task.await.is_err_and(|it| it.is_panic()));
        }
        // Whatever clients have made it write, it must be able to read.
        broker.stop().await.unwrap();
        start(&disk.restart(), &bucket, has_acls).await.stop().await.unwrap();
        (answered > prelude().len()).then_some(())
    })
}

/// Makes producer 0, with the transactional id `0`, and gives the topic a batch.
fn prelude() -> [Bytes; 2] {
    let (transactional_id, transaction_timeout_ms) = (Some("0".into()), 10_000);
    let init = init_producer_id::Request {
        transactional_id,
        transaction_timeout_ms,
        ..Default::default()
    };
    let records = Some(bytes_of(&[Builder::times(&[5, 9]).build()]).into());
    let partition_data = vec![produce::RequestPartition { index: 0, records }];
    let topic = produce::RequestTopic { name: "0".into(), partition_data, ..Default::default() };
    let write = produce::Request { acks: -1, topic_data: vec![topic], ..Default::default() };
    [encode_request(&init, 4), encode_request(&write, 9)]
}

async fn start(disk: &MemoryDisk, bucket: &InMemory, has_acls: bool) -> Broker {
    // Only compiled policies go to the real disk, and they are worth keeping from run to run.
    let data_dir = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/fuzz-session");
    let mut sources = Sources::default();
    for (flag, value) in
        [("data-dir", data_dir), ("listen", "127.0.0.1:0"), ("http", "127.0.0.1:0")]
    {
        sources.flag(flag, value).unwrap();
    }
    sources.set("group.initial.rebalance.delay.ms=0").unwrap();
    if has_acls {
        sources.set("authorizer.class.name=kafka.security.authorizer.AclAuthorizer").unwrap();
        sources.set("allow.everyone.if.no.acl.found=true").unwrap();
    }
    let descriptors = Descriptors::of_process();
    let surroundings = Surroundings {
        disk: Arc::new(disk.clone()),
        clock: ManualClock::at(2_000),
        random: Random::seeded(1),
        store: Some(Store::over(bucket.clone(), "cluster".into(), "memory".into())),
        open_files_max: descriptors.for_segments(),
        embedder: Default::default(),
    };
    Broker::start_in(Settings::new(sources).unwrap(), surroundings, descriptors).await.unwrap()
}

fn prepare(frame: &[u8], topic_id: Uuid) -> Bytes {
    let (original, mut frame) = (Bytes::copy_from_slice(frame), frame.to_vec());
    for (at, _) in original.windows(16).enumerate().filter(|it| it.1 == TOPIC_ID.as_bytes()) {
        frame[at..][..16].copy_from_slice(topic_id.as_bytes());
    }
    if let Ok((header, request)) = wire::decode_request::<produce::Request>(original.clone())
        && header.api_key == produce::Request::KEY
    {
        let partitions = request.topic_data.into_iter().flat_map(|it| it.partition_data);
        for records in partitions.filter_map(|it| it.records).filter(|it| !it.is_empty()) {
            let at = records.as_ptr().addr() - original.as_ptr().addr();
            reseal(&mut frame[at..][..records.len()]);
        }
    }
    frame.into()
}
