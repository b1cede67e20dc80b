//! Each of Kafka's topic configs, against the facts of Kafka's own table, and those about time.

use kafka_protocol::ResponseError::*;

use crate::admin::*;
use crate::harness::*;

const BOOLEAN: i8 = 1;
const STRING: i8 = 2;
const INT: i8 = 3;
const LONG: i8 = 5;
const DOUBLE: i8 = 6;
const LIST: i8 = 7;
const MAX: &str = "9223372036854775807";
const DAY_MS: i64 = 86_400_000;

/// Name, type, default, a value at the edge, one beyond it, and the broker-wide name.
#[rustfmt::skip]
const CONFIGS: [(&str, i8, &str, &str, &str, &str); 37] = [
    ("cleanup.policy", LIST, "delete", "", "shred", "log.cleanup.policy"),
    ("retention.ms", LONG, "604800000", "-1", "-2", "log.retention.ms"),
    ("retention.bytes", LONG, "-1", "-9223372036854775808", "1.5", "log.retention.bytes"),
    ("segment.bytes", INT, "1073741824", "1048576", "1048575", "log.segment.bytes"),
    ("segment.ms", LONG, "604800000", "1", "0", "log.roll.ms"),
    ("segment.jitter.ms", LONG, "0", "0", "-1", "log.roll.jitter.ms"),
    ("segment.index.bytes", INT, "10485760", "4", "3", "log.index.size.max.bytes"),
    ("index.interval.bytes", INT, "4096", "0", "-1", "log.index.interval.bytes"),
    ("preallocate", BOOLEAN, "false", "true", "yes", "log.preallocate"),
    ("file.delete.delay.ms", LONG, "60000", "0", "-1", "log.segment.delete.delay.ms"),
    ("flush.messages", LONG, MAX, "1", "0", "log.flush.interval.messages"),
    ("flush.ms", LONG, MAX, "0", "-1", "log.flush.interval.ms"),
    ("max.decompressed.message.bytes", INT, "2147483639", "1", "0", "max.decompressed.message.bytes"),
    ("max.message.bytes", INT, "1048588", "2147483647", "2147483648", "message.max.bytes"),
    ("min.insync.replicas", INT, "1", "5", "0", "min.insync.replicas"),
    ("unclean.leader.election.enable", BOOLEAN, "false", "true", "1", "unclean.leader.election.enable"),
    ("compression.type", STRING, "producer", "uncompressed", "none", "compression.type"),
    ("compression.gzip.level", INT, "-1", "1", "0", "compression.gzip.level"),
    ("compression.lz4.level", INT, "9", "17", "18", "compression.lz4.level"),
    ("compression.zstd.level", INT, "3", "-131072", "23", "compression.zstd.level"),
    ("message.timestamp.type", STRING, "CreateTime", "LogAppendTime", "", "log.message.timestamp.type"),
    ("message.timestamp.before.max.ms", LONG, MAX, "0", "-1", "log.message.timestamp.before.max.ms"),
    ("message.timestamp.after.max.ms", LONG, "3600000", "0", "-1", "log.message.timestamp.after.max.ms"),
    ("delete.retention.ms", LONG, "86400000", "0", "-1", "log.cleaner.delete.retention.ms"),
    ("min.compaction.lag.ms", LONG, "0", "0", "-1", "log.cleaner.min.compaction.lag.ms"),
    ("max.compaction.lag.ms", LONG, MAX, "1", "0", "log.cleaner.max.compaction.lag.ms"),
    ("min.cleanable.dirty.ratio", DOUBLE, "0.5", "1.0", "1.01", "log.cleaner.min.cleanable.ratio"),
    ("leader.replication.throttled.replicas", LIST, "", "0:1,1:2", "0", ""),
    ("follower.replication.throttled.replicas", LIST, "", "*", "*,0:1", ""),
    ("remote.storage.enable", BOOLEAN, "false", "false", "", ""),
    ("local.retention.ms", LONG, "-2", "-1", "-3", "log.local.retention.ms"),
    ("local.retention.bytes", LONG, "-2", "-1", "-3", "log.local.retention.bytes"),
    ("remote.log.copy.disable", BOOLEAN, "false", "true", "on", ""),
    ("remote.log.delete.on.disable", BOOLEAN, "false", "true", "on", ""),
    ("remote.copy.lag.ms", LONG, "0", "-1", "-2", "log.remote.copy.lag.ms"),
    ("remote.copy.lag.bytes", LONG, "-1", "-1", "-2", "log.remote.copy.lag.bytes"),
    ("errors.deadletterqueue.group.enable", BOOLEAN, "false", "true", "on", ""),
];

#[test]
fn every_config_has_kafkas_type_default_range_and_broker_wide_name() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("own", 1, &[]);
    client.create_topic("plain", 1, &[]);
    for (name, kind, default, edge, beyond, broker_wide) in CONFIGS {
        let assert_is = |client: &mut Client, topic, value, source| {
            let configs = describe(client, TOPIC, topic).configs;
            let it = configs.iter().find(|config| &*config.name == name).unwrap();
            let described = (it.config_type, it.value.as_deref(), it.config_source, it.read_only);
            assert_eq!(described, (kind, Some(value), source, false), "{name}");
        };
        assert_is(&mut client, "plain", default, FROM_DEFAULT);
        assert_refused(edit(&mut client, "own", &[(SET, name, Some(beyond))]), InvalidConfig, name);
        edit(&mut client, "own", &[(SET, name, Some(edge))]).unwrap();
        assert_is(&mut client, "own", edge, FROM_TOPIC);
        if !broker_wide.is_empty() {
            send_edits(&mut client, &edits(BROKER, "", &[(SET, broker_wide, Some(edge))])).unwrap();
            assert_is(&mut client, "plain", edge, FROM_ALL_BROKERS);
        }
    }
}

#[test]
fn a_name_that_no_topic_can_have_is_invalid_and_not_unknown() {
    let broker = Broker::start();
    let mut client = broker.client();
    assert_eq!(error(describe(&mut client, TOPIC, "a b").error_code), Some(InvalidTopicException));
    let outcome = edit(&mut client, "a b", &[(SET, "segment.ms", Some("5"))]);
    assert_refused(outcome, InvalidTopicException, "ASCII");
    let outcome = edit(&mut client, "", &[(SET, "segment.ms", Some("5"))]);
    assert_refused(outcome, InvalidRequest, "defaults");
}

#[test]
fn under_log_append_time_the_producers_clock_counts_for_nothing() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    let bounds = ["before", "after"].map(|it| format!("message.timestamp.{it}.max.ms"));
    let configs =
        [("message.timestamp.type", "LogAppendTime"), (&bounds[0], "0"), (&bounds[1], "0")];
    client.create_topic("stamped", 1, &configs);
    client.create_topic("witness", 1, &[]);
    let (now, year) = (now_ms(), 365 * DAY_MS);
    for time in [now - year, now + year] {
        client.append("stamped", &Batch::of(["a", "b"]).timestamps([time; 2]));
    }
    assert_eq!(client.offset("stamped", now + DAY_MS), -1);
    let first = client.list_offset("stamped", 0);
    assert!(first.offset == 0 && first.timestamp >= now);

    // Neither has a segment been closed for the span of its times, nor does one expire by them.
    client.append("witness", &Batch::of(["old"]).timestamps([now - year]));
    eventually("retention has run", || client.offset("witness", EARLIEST) == 1);
    assert_eq!((client.values("stamped").len(), broker.setup.segments("stamped").len()), (4, 1));
    client.set_topic_config("stamped", "retention.ms", "0");
    eventually("nothing pins them", || client.offset("stamped", EARLIEST) == 4);
}

#[test]
fn a_retry_is_told_the_time_of_the_first_append() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("message.timestamp.type", "LogAppendTime")]);
    let batch = Batch::of(["a"]).producer(client.new_producer(), 0, 0);
    let first = client.produce("t", 0, &batch).log_append_time_ms;
    eventually("time has passed", || now_ms() > first);
    assert_eq!(client.produce("t", 0, &batch).log_append_time_ms, first);
}

#[test]
fn the_bounds_hold_inside_every_codec_and_spare_a_record_without_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("message.timestamp.before.max.ms", "3600000")]);
    let now = now_ms();
    for (codec, stray) in Codec::ALL.into_iter().zip([now + DAY_MS, now - DAY_MS].repeat(3)) {
        let batch = Batch::of(["a", "b"]).timestamps([now, stray]).codec(codec);
        let refused = client.produce("t", 0, &batch.forge(field::MAX_TIMESTAMP, now.to_be_bytes()));
        assert_eq!((error(refused.error_code), refused.base_offset), (Some(InvalidTimestamp), -1));
    }
    let timeless = client.produce("t", 0, &Batch::of(["a"]).timestamps([-1]));
    assert_eq!((timeless.base_offset, timeless.log_append_time_ms), (0, -1));
}
