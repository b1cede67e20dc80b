//! A volume that runs out of space refuses writes, serves all else, and recovers by itself.

use std::fs;

use kafka_protocol::ResponseError::{KafkaStorageError, OutOfOrderSequenceNumber};
use kafka_protocol::messages::DescribeLogDirsRequest;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;

use crate::harness::*;

const CAPACITY: i64 = 20 << 20;
const RESERVE: i64 = 4 << 20;

fn small_volume() -> Setup {
    let setup = Setup::new().brisk().set("volume.reserve.bytes", RESERVE);
    let config = setup.root().join("ottla.toml");
    fs::write(&config, format!("[[volume]]\ncapacity = {CAPACITY}")).unwrap();
    setup.flag("--config", config)
}

#[test]
fn a_nearly_full_volume_refuses_writes_until_retention_frees_space() {
    let broker = small_volume().start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("segment.bytes", "1048576")]);
    let (producer, mut values) = (client.new_producer(), Vec::new());
    let batch = |sequence| {
        Batch::of([noise(sequence as u64, FILLER_BYTES)]).producer(producer, 0, sequence)
    };
    loop {
        match error(client.produce("t", 0, &batch(values.len() as i32)).error_code) {
            None => values.push(noise(values.len() as u64, FILLER_BYTES)),
            Some(refusal) => break assert_eq!(refusal, KafkaStorageError),
        }
    }
    let everything = DescribeLogDirsRequest::default().with_topics(None);
    let directory = client.call(4, &everything).results.remove(0);
    assert_eq!(directory.total_bytes, CAPACITY);
    assert!((RESERVE..RESERVE + (2 << 20)).contains(&directory.usable_bytes), "{directory:?}");

    let broker = broker.kill().start();
    let (mut client, next) = (broker.client(), batch(values.len() as i32));
    assert_eq!(error(client.produce("t", 0, &next).error_code), Some(KafkaStorageError));
    assert_eq!(broker.metric("ottla_full_volumes", &[]), 1.0);
    assert_eq!(client.values("t"), values);
    assert_eq!(broker.get("/healthz"), "ok\n");
    broker.await_verdict("/readyz", 503, &["unready", "volume_full"]);
    assert_eq!(client.append("t", &batch(values.len() as i32 - 1)), values.len() as i64 - 1);
    let stranger = client.new_producer();
    let [first, second] = [0, 1].map(|it| Batch::of([noise(0, 10)]).producer(stranger, 0, it));
    assert_eq!(error(client.produce("t", 0, &first).error_code), Some(KafkaStorageError));

    client.set_topic_config("t", "retention.bytes", "5000000");
    eventually("it has room again", || broker.metric("ottla_full_volumes", &[]) == 0.0);
    assert_eq!(broker.get("/readyz"), "ok\n");
    assert_eq!(client.append("t", &next), values.len() as i64);
    assert_eq!(error(client.produce("t", 0, &second).error_code), Some(OutOfOrderSequenceNumber));
    assert_eq!(client.append("t", &first), values.len() as i64 + 1);
}

#[test]
fn an_upload_to_the_volumes_own_disk_waits_rather_than_use_its_reserve() {
    let broker = Setup::new().brisk().tiered().start();
    let mut client = broker.client();
    client.create_topic(
        "t",
        1,
        &[("segment.bytes", "1048576"), ("remote.log.copy.disable", "true")],
    );
    client.fill("t", 8);

    let broker = broker.kill().set("volume.reserve.bytes", 1_i64 << 60).start();
    broker.client().set_topic_config("t", "remote.log.copy.disable", "false");
    eventually("uploads wait", || broker.metric("ottla_tier_upload_failures_total", &[]) > 1.0);
    assert!(broker.setup.objects().is_empty());

    let broker = broker.kill().set("volume.reserve.bytes", 0).start();
    eventually("they go on", || !broker.setup.objects().is_empty());
}

#[test]
fn log_dirs_tell_of_the_partitions_that_are_asked_for() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 3, &[]);
    client.create_topic("other", 3, &[]);
    client.fill("t", 2);
    let stored = fs::metadata(&broker.setup.segments("t")[0]).unwrap().len() as i64;
    let topics =
        [("t", vec![0, 9]), ("unknown", vec![0]), ("t", vec![2])].map(|(name, partitions)| {
            DescribableLogDirTopic::default().with_topic(text(name)).with_partitions(partitions)
        });
    for version in 1..=4 {
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.to_vec()));
        let [directory] = &client.call(version, &request).results[..] else { panic!("not one") };
        let [topic] = &directory.topics[..] else { panic!("{directory:?}") };
        let sizes = topic.partitions.iter().map(|it| (it.partition_index, it.partition_size));
        assert_eq!(Vec::from_iter(sizes), [(0, stored), (2, 0)]);
        assert_eq!(
            directory.log_dir.as_str(),
            broker.setup.data_dir().join("volume-1").to_str().unwrap()
        );
    }
}
