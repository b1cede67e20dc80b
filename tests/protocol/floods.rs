//! Many clients that misbehave at once get neither unbounded memory nor all the descriptors, and
//! another client is served meanwhile. With `--nocapture`, each test prints what it measured.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Instant;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;

use crate::harness::*;

/// Half of them are for clients.
const OPEN_FILES_MAX: usize = 256;
const BUDGET_BYTES: usize = 8 << 20;
/// The pools come to twice the budget. The rest is for the connections, their threads and the replies
/// that are being built.
const GROWTH_BYTES_MAX: usize = 2 * BUDGET_BYTES + (48 << 20);
const GAVE_WAY: &str = "sat on memory that others were waiting for";

fn setup() -> Setup {
    let setup = Setup::new().open_files_max(OPEN_FILES_MAX).env("TOKIO_WORKER_THREADS", 2);
    // Or what has been freed would count for another second.
    setup.env("MIMALLOC_PURGE_DELAY", 0).set("queued.max.request.bytes", BUDGET_BYTES)
}

/// Connections that never read, each with what it has still to send.
#[derive(Default)]
struct Flood<'a> {
    connections: Vec<(TcpStream, &'a [u8])>,
    /// These send a byte every now and then.
    drips: Vec<TcpStream>,
}

impl<'a> Flood<'a> {
    fn add(&mut self, address: SocketAddr, count: usize, bytes: &'a [u8]) {
        for _ in 0..count {
            let stream = TcpStream::connect(address).unwrap();
            stream.set_nonblocking(true).unwrap();
            self.connections.push((stream, bytes));
        }
        self.push();
    }

    /// Makes those that were added last drip.
    fn drip(&mut self, count: usize) {
        let last = self.connections.iter().rev().take(count);
        self.drips.extend(last.map(|(stream, _)| stream.try_clone().unwrap()));
    }

    /// The broker may have closed any of them.
    fn push(&mut self) {
        for (stream, unsent) in &mut self.connections {
            *unsent = &unsent[stream.write(unsent).unwrap_or(0)..];
        }
        self.drips.iter_mut().for_each(|stream| _ = stream.write(&[0]));
    }
}

/// Raises a flood, keeps it up until `other_client` is done, and checks what that took of the broker.
#[track_caller]
fn withstand<'a>(
    broker: &Broker,
    raise: impl FnOnce(&mut Flood<'a>),
    other_client: impl FnOnce() + Send,
) {
    let (before, mut flood) = (broker.resident_bytes(), Flood::default());
    raise(&mut flood);
    let (mut growth, mut open_files, start) = (0, 0, Instant::now());
    thread::scope(|scope| {
        let other_client = scope.spawn(other_client);
        eventually("the other client is served", || {
            flood.push();
            let is_done = other_client.is_finished();
            growth = growth.max(broker.resident_bytes().saturating_sub(before));
            open_files = open_files.max(broker.open_files().len());
            is_done
        });
    });
    println!("measured: {} MiB more, {open_files} files, {:.1?}", growth >> 20, start.elapsed());
    assert!(growth <= GROWTH_BYTES_MAX, "the broker grew by {} MiB", growth >> 20);
    assert!(open_files < OPEN_FILES_MAX && !broker.log().contains("Too many open files"));
}

/// Those that the flood starves are its own members, so this shows that all of it has taken hold.
fn await_shortage(broker: &Broker) {
    eventually("a connection is closed", || broker.log().contains("connection closed"));
}

fn write_and_read(broker: &Broker) {
    let (mut client, value) = (broker.client(), noise(0, 500_000));
    client.create_topic("other", 1, &[]);
    client.append("other", &Batch::of([&value]));
    assert!(client.values("other") == [value]);
}

#[test]
fn a_new_client_is_served_behind_more_quiet_connections_than_there_are_descriptors() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let poll = client.frame_of(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    let greeting = client.frame_of(0, &ApiVersionsRequest::default());
    // Those that have said something come first, and take every place.
    let kinds = [&poll[..], &greeting, &poll[..20], &[]];
    withstand(
        &broker,
        |flood| kinds.into_iter().for_each(|bytes| flood.add(broker.kafka, 70, bytes)),
        || write_and_read(&broker),
    );
}

#[test]
fn a_client_that_keeps_asking_keeps_its_place() {
    let broker = setup().set("max.connections", 8).start();
    let mut regular = broker.client();
    regular.create_topic("events", 1, &[]);
    let mut flood = Flood::default();
    flood.add(broker.kafka, 16, &[]);
    thread::scope(|scope| {
        let newcomer = scope.spawn(|| write_and_read(&broker));
        eventually("the newcomer is served", || {
            assert_eq!(regular.offset("events", LATEST), 0);
            newcomer.is_finished()
        });
    });
}

#[test]
fn a_producer_is_served_among_frames_that_are_half_sent_or_drip() {
    let broker = setup().start();
    let [small, usual, large] = [1000, 1_000_000, 8_000_000].map(|bytes| {
        let request = produce_request("events", 0, vec![0; bytes].into());
        broker.client().frame_of(PRODUCE_VERSION, &request)
    });
    let parts =
        [&large[..6], &small[..500], &usual[..20_000], &usual[..900_000], &large[..5 << 20]];
    withstand(
        &broker,
        |flood| {
            for bytes in parts {
                flood.add(broker.kafka, 16, bytes);
                flood.drip(8);
            }
        },
        || write_and_read(&broker),
    );
}

#[test]
fn batches_that_are_stored_larger_than_the_budget_allows_for_are_all_written() {
    // More than two cores take at once, and few enough for the memory that many cores would take.
    const PRODUCERS: usize = 6;
    let broker = setup().start();
    let mut client = broker.client();
    let configs = [("compression.type", "uncompressed"), ("max.message.bytes", "4000000")];
    client.create_topic("events", 1, &configs);
    let batch = Batch::of([vec![0; 3_000_000]]).codec(Codec::Lz4).encode();
    let frame = client.frame_of(PRODUCE_VERSION, &produce_request("events", 0, batch));
    withstand(
        &broker,
        |flood| flood.add(broker.kafka, PRODUCERS, &frame),
        || {
            write_and_read(&broker);
            eventually("all are written", || client.offset("events", -1) == PRODUCERS as i64);
        },
    );
}

/// Each of `count` consumers asks for a segment of its own, more often than its socket has room for.
fn consumers_never_read(broker: &Broker, count: usize, segments: usize) {
    let mut client = broker.client();
    let fetches = Vec::from_iter((0..segments as i64).map(|segment| {
        client.frame_of(FETCH_VERSION, &long_poll("events", &[(0, 2 * segment)])).repeat(16)
    }));
    let fetches = fetches.iter().cycle().take(count);
    withstand(
        broker,
        |flood| fetches.for_each(|bytes| flood.add(broker.kafka, 1, bytes)),
        || {
            await_shortage(broker);
            let response = client.call(FETCH_VERSION, &long_poll("events", &[(0, 1)]));
            assert_eq!(records(&response.responses[0].partitions[0].records)[0].offset, 1);
            write_and_read(broker);
        },
    );
    assert!(broker.log().contains(GAVE_WAY));
}

#[test]
fn a_consumer_is_served_from_the_disk_among_those_that_never_read() {
    let broker = setup().set("log.segment.bytes", 1 << 20).start();
    broker.client().create_topic("events", 1, &[]);
    broker.client().fill("events", 8);
    consumers_never_read(&broker, 60, 4);
}

#[test]
fn a_consumer_is_served_from_the_tier_among_those_that_never_read() {
    let setup = setup().tiered().brisk().set("tier.cache.bytes", 4 << 20);
    let broker = setup.set("log.segment.bytes", 1 << 20).start();
    broker.client().create_topic("events", 1, &[("local.retention.bytes", "1")]);
    broker.client().fill("events", 17);
    eventually("the closed segments leave the disk", || broker.setup.segments("events").len() == 1);
    consumers_never_read(&broker, 16, 8);
}

#[test]
fn large_descriptions_that_nobody_reads_are_paid_for() {
    const TOPICS: usize = 100;
    const PARTITIONS: i32 = 20;
    let broker = setup().start();
    let (mut client, names) = (broker.client(), Vec::from_iter((0..TOPICS).map(|n| n.to_string())));
    for name in &names {
        client.create_topic(name, PARTITIONS, &[]);
    }
    let commit = OffsetCommitRequestPartition::default()
        .with_committed_metadata(Some(text(&"x".repeat(3000))));
    let commits = Vec::from_iter((0..PARTITIONS).map(|it| commit.clone().with_partition_index(it)));
    let topics = names.iter().map(|name| {
        OffsetCommitRequestTopic::default().with_name(text(name)).with_partitions(commits.clone())
    });
    let request = OffsetCommitRequest::default().with_group_id(text("group"));
    client.call(8, &request.with_topics(topics.collect()));

    let offsets = OffsetFetchRequest::default().with_group_id(text("group")).with_topics(None);
    let resources = names.iter().map(|name| {
        DescribeConfigsResource::default().with_resource_type(2).with_resource_name(text(name))
    });
    let configs = DescribeConfigsRequest::default().with_resources(resources.collect());
    let requests = [
        client.frame_of(7, &offsets),
        client.frame_of(4, &configs.with_include_documentation(true)).repeat(16),
        client.frame_of(12, &MetadataRequest::default().with_topics(None)).repeat(128),
    ];
    withstand(
        &broker,
        |flood| requests.iter().for_each(|bytes| flood.add(broker.kafka, 40, bytes)),
        || {
            await_shortage(&broker);
            write_and_read(&broker);
        },
    );
    let topics = broker.client().call(7, &offsets).topics;
    assert_eq!(topics.iter().flat_map(|it| &it.partitions).count(), TOPICS * PARTITIONS as usize);
}

#[test]
fn long_polls_of_many_partitions_are_paid_for_and_answered_early_when_others_wait() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let request = long_poll("events", &[(0, 0); 20_000]);
    let first = client.send(4, &request);
    client.assert_silent();
    let poll = broker.client().frame_of(4, &request);
    withstand(
        &broker,
        |flood| flood.add(broker.kafka, 60, &poll),
        || {
            assert_eq!(client.receive(first).responses[0].partitions.len(), 20_000);
            write_and_read(&broker);
        },
    );
}

#[test]
fn a_flood_of_the_http_port_spares_a_request_that_is_under_way() {
    let broker = setup().start();
    let mut upload = TcpStream::connect(broker.http).unwrap();
    upload.set_read_timeout(Some(PATIENCE)).unwrap();
    let head =
        "PUT /api/v1/policies/p HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n";
    upload.write_all(head.as_bytes()).unwrap();
    upload.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let kinds = [&b""[..], b"GET /metrics HTTP/1.1\r\nHost: "];
    withstand(
        &broker,
        |flood| kinds.into_iter().for_each(|bytes| flood.add(broker.http, 140, bytes)),
        || {
            write_and_read(&broker);
            assert_eq!(broker.get("/healthz"), "ok\n");
        },
    );
    let mut reply = String::new();
    upload.write_all(b"?").and_then(|()| upload.read_to_string(&mut reply)).unwrap();
    assert!(reply.starts_with("HTTP/1.1 400"), "{reply}");
}
