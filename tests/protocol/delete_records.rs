//! DeleteRecords, and what the other APIs make of a log that starts inside a segment or a batch.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};

use crate::harness::*;

const HIGH_WATERMARK: i64 = -1;

type Outcome = Result<i64, ResponseError>;

/// Takes topics with a partition and an offset each, and gives their low watermarks.
fn delete_all(client: &mut Client, version: i16, wishes: &[(&str, i32, i64)]) -> Vec<Outcome> {
    let topics = wishes.iter().map(|&(topic, index, offset)| {
        let partition = DeleteRecordsPartition::default().with_partition_index(index);
        let topic = DeleteRecordsTopic::default().with_name(text(topic));
        topic.with_partitions(vec![partition.with_offset(offset)])
    });
    let request = DeleteRecordsRequest::default().with_topics(topics.collect());
    let answers = client.call(version, &request).topics.into_iter().zip(wishes);
    let outcomes = answers.map(|(topic, &(name, index, _))| {
        let partition = &topic.partitions[0];
        assert_eq!((topic.name.as_str(), partition.partition_index), (name, index));
        assert_eq!(partition.low_watermark == -1, partition.error_code != 0);
        error(partition.error_code).map_or(Ok(partition.low_watermark), Err)
    });
    outcomes.collect()
}

pub fn delete(client: &mut Client, topic: &str, offset: i64) -> Outcome {
    delete_all(client, 2, &[(topic, 0, offset)]).remove(0)
}

#[test]
fn the_start_moves_into_a_batch_never_back_and_survives_a_crash() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    client.append("t", &Batch::of(["a", "b", "c", "d"]));
    for (version, offset, start) in [(0, 1, 1), (1, 2, 2), (2, 0, 2)] {
        assert_eq!(delete_all(&mut client, version, &[("t", 0, offset)]), [Ok(start)]);
    }

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(client.values("t"), ["c", "d"]);
    assert_eq!(client.offset("t", EARLIEST_LOCAL), 2);
    assert_eq!(client.fetch("t", 0, 2).log_start_offset, 2);
    assert_eq!(error(client.fetch("t", 0, 1).error_code), Some(OffsetOutOfRange));
    assert_eq!(delete(&mut client, "t", HIGH_WATERMARK), Ok(4));
    let appended = client.produce("t", 0, &Batch::of(["e"]));
    assert_eq!((appended.base_offset, appended.log_start_offset), (4, 4));
    assert_eq!(client.values("t"), ["e"]);
}

#[test]
fn each_partition_has_its_own_outcome() {
    let broker = Setup::new().volumes(2).start();
    let mut client = broker.client_of(1);
    for (topic, policy) in [("kept", "compact"), ("both", "compact,delete"), ("neither", "")] {
        client.create_topic_on(topic, &[&[1]]);
        client.set_topic_config(topic, "cleanup.policy", policy);
        client.append(topic, &Batch::of(["a"]).key("k"));
    }
    client.create_topic_on("t", &[&[1], &[1], &[1], &[1], &[2]]);
    let (wishes, expected): (Vec<_>, Vec<_>) = [
        (("kept", 0, 1), Err(PolicyViolation)),
        (("both", 0, 1), Ok(1)),
        (("neither", 0, HIGH_WATERMARK), Ok(1)),
        (("t", 0, 0), Ok(0)),
        (("t", 1, 1), Err(OffsetOutOfRange)),
        (("t", 2, -2), Err(OffsetOutOfRange)),
        (("t", 3, 0), Err(InvalidRequest)),
        (("t", 3, 0), Err(InvalidRequest)),
        (("t", 4, 0), Err(NotLeaderOrFollower)),
        (("t", 5, 0), Err(UnknownTopicOrPartition)),
        (("missing", 0, 0), Err(UnknownTopicOrPartition)),
    ]
    .into_iter()
    .unzip();
    assert_eq!(delete_all(&mut client, 2, &wishes), expected);
    assert_eq!(client.values("kept"), ["a"]);
}

#[test]
fn no_search_by_time_finds_a_deleted_record_on_the_disk_or_in_the_tier() {
    let broker = Setup::new().tiered().brisk().start();
    let mut client = broker.client();
    let base = now_ms() - 60_000;
    for (topic, local_ms, local_start) in [("local", "-2", 0), ("remote", "1", 6)] {
        client.create_topic(topic, 1, &[]);
        for times in [[90, 10, 30], [50, 20, 50]] {
            let batch = Batch::of(["a", "b", "c"]).timestamps(times.map(|time| base + time));
            client.append(topic, &batch.codec(Codec::Gzip));
        }
        client.set_topic_config(topic, "local.retention.ms", local_ms);
        eventually("it is in its place", || client.offset(topic, EARLIEST_LOCAL) == local_start);

        for (start, earliest, newest) in [(0, 0, 0), (1, 1, 3), (4, 4, 5), (6, -1, -1)] {
            assert_eq!(delete(&mut client, topic, start), Ok(start));
            let found = [base, MAX_TIMESTAMP].map(|time| client.offset(topic, time));
            assert_eq!(found, [earliest, newest], "{topic} from {start}");
        }
    }
}

#[test]
fn segments_that_are_deleted_whole_leave_the_disk_and_the_tier() {
    let setup = Setup::new().tiered().set("remote.log.manager.task.interval.ms", 50);
    let broker = setup.set("log.segment.bytes", 2 << 20).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let values = client.fill("t", 13);
    eventually("two segments are uploaded", || client.offset("t", LATEST_TIERED) == 9);
    for (start, files, objects) in [(7, 2, 1), (13, 0, 0)] {
        assert_eq!(delete(&mut client, "t", start), Ok(start));
        assert_eq!(broker.setup.segments("t").len(), files);
        eventually("the objects are gone", || broker.setup.objects().len() == objects);
        assert_eq!(client.values("t"), values[start as usize..]);
    }
    let broker = broker.kill().start();
    assert_eq!(broker.client().append("t", &Batch::of(["next"])), 13);
}
