//! The table of topic configs: Kafka's, Confluent's names for tiering, and our own.

use super::Kind::{self, Bool, GzipLevel, Int, ListOf, Name, OneOf, Ratio, Replicas, Text};
use super::key::{Key, unknown};

const MAX: &str = "9223372036854775807";

pub(super) static TOPIC_KEYS: &[Key] = &[
    // Retention
    Key::topic(&["cleanup.policy"], ListOf(&["compact", "delete"]))
        .broker_wide(&["log.cleanup.policy"])
        .default("delete")
        .doc("With `delete`, retention applies. With `compact`, only the latest record of each key is kept."),
    Key::topic(&["retention.ms"], Kind::long_from(-1))
        .broker_wide(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"])
        .default("604800000")
        .doc("How long a segment is kept after its newest record; -1 for ever."),
    Key::topic(&["retention.bytes"], Kind::long_from(i64::MIN))
        .broker_wide(&["log.retention.bytes"])
        .default("-1")
        .doc("How much of each partition is kept; negative for no limit."),
    // Compaction
    Key::topic(&["min.cleanable.dirty.ratio"], Ratio)
        .broker_wide(&["log.cleaner.min.cleanable.ratio"])
        .default("0.5")
        .doc("The share of a log that must be new for it to be compacted again."),
    Key::topic(&["min.compaction.lag.ms"], Kind::long_from(0))
        .broker_wide(&["log.cleaner.min.compaction.lag.ms"])
        .default("0")
        .doc("How long a record is safe from compaction."),
    Key::topic(&["max.compaction.lag.ms"], Kind::long_from(1))
        .broker_wide(&["log.cleaner.max.compaction.lag.ms"])
        .default(MAX)
        .doc("How long a record waits for compaction at most, however little is new."),
    Key::topic(&["delete.retention.ms"], Kind::long_from(0))
        .broker_wide(&["log.cleaner.delete.retention.ms"])
        .default("86400000")
        .doc("How long compaction keeps a tombstone, or a marker whose records are gone."),
    // Segments
    Key::topic(&["segment.bytes"], Kind::int_from(1 << 20))
        .broker_wide(&["log.segment.bytes"])
        .default("1073741824")
        .doc("The size at which a segment is closed."),
    Key::topic(&["segment.ms"], Kind::long_from(1))
        .broker_wide(&["log.roll.ms", "log.roll.hours"])
        .default("604800000")
        .doc("The age at which a segment is closed."),
    Key::topic(&["segment.jitter.ms"], Kind::long_from(0))
        .broker_wide(&["log.roll.jitter.ms", "log.roll.jitter.hours"])
        .default("0")
        .doc("The most that is taken at random off `segment.ms`."),
    Key::topic(&["segment.index.bytes"], Kind::int_from(4))
        .broker_wide(&["log.index.size.max.bytes"])
        .default("10485760")
        .doc("The size of index at which a segment is closed."),
    Key::topic(&["index.interval.bytes"], Kind::int_from(0))
        .broker_wide(&["log.index.interval.bytes"])
        .default("4096")
        .doc("How much data lies between two index entries."),
    // Writes
    Key::topic(&["durability"], OneOf(&["durable", "relaxed"]))
        .broker_wide(&["durability"])
        .default("durable")
        .doc("Whether `acks=all` waits for the sync to disk (`durable`) or not (`relaxed`)."),
    Key::topic(&["flush.messages"], Kind::long_from(1))
        .broker_wide(&["log.flush.interval.messages"])
        .default(MAX)
        .doc("Any other value than the default makes the topic durable."),
    Key::topic(&["flush.ms"], Kind::long_from(0))
        .broker_wide(&["log.flush.interval.ms"])
        .default(MAX)
        .doc("Any other value than the default makes the topic durable."),
    Key::topic(&["max.message.bytes"], Kind::int_from(0))
        .broker_wide(&["message.max.bytes"])
        .default("1048588")
        .doc("The largest batch that is accepted, as compressed."),
    Key::topic(&["max.decompressed.message.bytes"], Int(1, 2_147_483_639))
        .broker_wide(&["max.decompressed.message.bytes"])
        .default("2147483639")
        .doc("The largest record in a compressed batch, once decompressed."),
    Key::topic(&["message.timestamp.type"], OneOf(&["CreateTime", "LogAppendTime"]))
        .broker_wide(&["log.message.timestamp.type"])
        .default("CreateTime")
        .doc("Whether records carry the producer's time or the broker's."),
    Key::topic(&["message.timestamp.before.max.ms"], Kind::long_from(0))
        .broker_wide(&["log.message.timestamp.before.max.ms"])
        .default(MAX)
        .doc("How far a producer's timestamp may lie in the past."),
    Key::topic(&["message.timestamp.after.max.ms"], Kind::long_from(0))
        .broker_wide(&["log.message.timestamp.after.max.ms"])
        .default("3600000")
        .doc("How far a producer's timestamp may lie in the future."),
    // Compression
    Key::topic(
        &["compression.type"],
        OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    )
    .broker_wide(&["compression.type"])
    .default("producer")
    .doc("The codec that batches are stored with; `producer` keeps the sender's."),
    Key::topic(&["compression.allowed.types"], ListOf(&["gzip", "snappy", "lz4", "zstd"]))
        .broker_wide(&["compression.allowed.types"])
        .default("")
        .doc("Further codecs that a compression policy may choose, since every consumer has them."),
    Key::topic(&["compression.gzip.level"], GzipLevel)
        .broker_wide(&["compression.gzip.level"])
        .default("-1")
        .doc("The level when `compression.type` is `gzip`; -1 for the codec's default."),
    Key::topic(&["compression.lz4.level"], Int(1, 17))
        .broker_wide(&["compression.lz4.level"])
        .default("9")
        .doc("The level when `compression.type` is `lz4`."),
    Key::topic(&["compression.zstd.level"], Int(-131_072, 22))
        .broker_wide(&["compression.zstd.level"])
        .default("3")
        .doc("The level when `compression.type` is `zstd`."),
    // Tiering
    Key::topic(&["remote.storage.enable", "confluent.tier.enable"], Bool)
        .default("false")
        .doc("Whether closed segments go to the tier. True if the broker tiers new topics."),
    Key::topic(&["local.retention.ms", "confluent.tier.local.hotset.ms"], Kind::long_from(-2))
        .broker_wide(&["log.local.retention.ms", "confluent.tier.local.hotset.ms"])
        .default("-2")
        .doc("How long a tiered segment stays on disk too; -2 follows `retention.ms`."),
    Key::topic(
        &["local.retention.bytes", "confluent.tier.local.hotset.bytes"],
        Kind::long_from(-2),
    )
    .broker_wide(&["log.local.retention.bytes", "confluent.tier.local.hotset.bytes"])
    .default("-2")
    .doc("How much of a tiered partition stays on disk too; -2 follows `retention.bytes`."),
    Key::topic(&["remote.copy.lag.ms"], Kind::long_from(-1))
        .broker_wide(&["log.remote.copy.lag.ms"])
        .default("0")
        .doc("Holds an upload until the segment is this old; -1 follows the local limit."),
    Key::topic(&["remote.copy.lag.bytes"], Kind::long_from(-1))
        .broker_wide(&["log.remote.copy.lag.bytes"])
        .default("-1")
        .doc("Ends that hold once this much newer data exists; -1 follows the local limit."),
    Key::topic(&["remote.log.copy.disable"], Bool)
        .default("false")
        .doc("Stops uploads. What the tier holds stays readable."),
    Key::topic(&["remote.log.delete.on.disable"], Bool)
        .default("false")
        .doc("Allows tiering to be turned off, which deletes what the tier holds."),
    // Policies
    Key::topic(&["policy.hotset"], Name)
        .default("")
        .doc("The hotset policy, in place of those whose pattern matches."),
    Key::topic(&["policy.retention"], Name)
        .default("")
        .doc("A retention policy, beside those whose pattern matches."),
    Key::topic(&["policy.compression"], Name)
        .default("")
        .doc("The compression policy, in place of those whose pattern matches."),
    Key::topic(&["policy.placement"], Name)
        .default("")
        .doc("The placement policy, in place of those whose pattern matches."),
    // Accepted for those who bring them
    Key::topic(&["preallocate"], Bool)
        .broker_wide(&["log.preallocate"])
        .default("false")
        .no_effect("segment files grow as they are written."),
    Key::topic(&["file.delete.delay.ms"], Kind::long_from(0))
        .broker_wide(&["log.segment.delete.delay.ms"])
        .default("60000")
        .no_effect("a deleted file stays open for the reads that are under way."),
    // Replication
    Key::topic(&["min.insync.replicas"], Kind::int_from(1))
        .broker_wide(&["min.insync.replicas"])
        .default("1")
        .doc("The replicas that must be in sync for `acks=all`, or all of them if there are fewer."),
    Key::topic(&["unclean.leader.election.enable"], Bool)
        .broker_wide(&["unclean.leader.election.enable"])
        .default("false")
        .doc("Whether a replica that is behind may lead when none in sync is online. Records are then lost."),
    Key::topic(&["leader.replication.throttled.replicas"], Replicas)
        .default("")
        .doc("The replicas from which copying is held to `leader.replication.throttled.rate`."),
    Key::topic(&["follower.replication.throttled.replicas"], Replicas)
        .default("")
        .doc("The replicas to which copying is held to `follower.replication.throttled.rate`."),
    // More that have no effect
    Key::topic(&["errors.deadletterqueue.group.enable"], Bool)
        .default("false")
        .no_effect("there are no share groups."),
    Key::topic(&["confluent.tier.segment.hotset.roll.min.bytes"], Kind::int_from(0))
        .default("104857600")
        .no_effect("the hotset policy decides when to close a segment early."),
    Key::topic(&["confluent.prefer.tier.fetch.ms"], Kind::long_from(-1))
        .default("-1")
        .no_effect("a segment that is on disk is read from there."),
    Key::topic(&["confluent.tier.cleaner.enable"], Bool)
        .default("false")
        .no_effect("compacted topics are not tiered."),
];

/// Stands for every config whose name is `policy.param.` and a name of the policy's choosing.
pub(super) static POLICY_PARAMETER: Key = Key::topic(&["policy.param.NAME"], Text)
    .doc("A parameter for this topic's policies, in place of the one that they were loaded with.");

pub(super) fn is_policy_parameter(name: &str) -> bool {
    name.strip_prefix("policy.param.").is_some_and(|name| !name.is_empty() && Kind::is_name(name))
}

pub(super) fn topic_key(name: &str) -> Result<&'static Key, String> {
    if is_policy_parameter(name) {
        return Ok(&POLICY_PARAMETER);
    }
    TOPIC_KEYS.iter().find(|key| key.topic_names.contains(&name)).ok_or_else(|| {
        match TOPIC_KEYS.iter().find(|key| key.names.contains(&name)) {
            Some(key) => {
                format!("{name} is a broker setting; on a topic, use {}", key.topic_names[0])
            }
            None => {
                let known = TOPIC_KEYS.iter().flat_map(|key| key.topic_names);
                unknown("topic config", name, known.copied())
            }
        }
    })
}
