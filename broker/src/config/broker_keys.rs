//! The table of the broker settings that have no file of their own.

use super::Kind::{self, Bool, Int, ListOf, Long, OneOf, Secret, Text};
use super::key::Key;
use super::lost;
use super::units::Unit;

const INTERVAL: Kind = Kind::long_from(1);
/// Up to 1 TiB, so that sums and counts of permits cannot overflow.
const MEMORY: Kind = Long(1 << 20, 1 << 40);
const MIGRATION: Kind = OneOf(&["bidirectional", "upgrade", "downgrade", "disabled"]);

pub(super) static BROKER_KEYS: &[Key] = &[
    // Topics
    Key::new(&["num.partitions"], Int(1, 10_000))
        .default("1")
        .doc("The partitions of a topic that is created without a count."),
    Key::new(&["default.replication.factor"], Int(1, i16::MAX as i32))
        .default("1")
        .doc("The replicas of a topic that is created without a count; at most one per volume."),
    Key::new(&["auto.create.topics.enable"], Bool)
        .default("true")
        .doc("Whether a client may create a topic by asking for its metadata."),
    Key::new(&["delete.topic.enable"], Bool).default("true").doc("Whether topics may be deleted."),
    Key::new(&["log.retention.check.interval.ms"], INTERVAL)
        .default("300000")
        .doc("How often the retention policy is asked."),
    Key::new(&["log.flush.offset.checkpoint.interval.ms"], INTERVAL)
        .default("10000")
        .doc("How often logs are synced and marked as such, which bounds the work of recovery."),
    Key::new(&["producer.id.expiration.ms"], INTERVAL)
        .alterable()
        .default("86400000")
        .doc("How long a partition remembers an idempotent producer that has gone quiet."),
    // Compaction
    Key::new(&["log.cleaner.enable"], Bool)
        .default("true")
        .doc("Whether compacted topics are compacted."),
    Key::new(&["log.cleaner.backoff.ms"], Kind::long_from(0))
        .alterable()
        .default("15000")
        .doc("The pause between two looks for logs to compact."),
    Key::new(&["log.cleaner.dedupe.buffer.size"], MEMORY)
        .counted_in(Unit::Bytes)
        .alterable()
        .default("134217728")
        .doc("The most memory for the keys of one pass. With more keys, a log takes more passes."),
    // Volumes
    Key::new(&["replica.lag.time.max.ms"], Kind::long_from(500))
        .default("10000")
        .doc("How long one volume may hold up the others before they go on without it."),
    Key::new(&["replica.catch.up.bytes.per.second"], Kind::long_from(1))
        .default("104857600")
        .doc("How fast a volume copies what it has missed, where no other throttle applies."),
    Key::new(&["auto.leader.rebalance.enable"], Bool)
        .default("true")
        .doc("Whether a partition's first replica is given back the lead once it is in sync."),
    Key::new(&["leader.imbalance.check.interval.seconds"], Kind::int_from(1))
        .default("300")
        .doc("How often that is done."),
    Key::new(&["log.scrub.interval.ms"], INTERVAL)
        .default("86400000")
        .doc("The pause between two scrubs, which check every batch on the volumes."),
    Key::new(&["log.scrub.bytes.per.second"], Kind::long_from(0))
        .default("8388608")
        .doc("How fast a scrub reads; 0 for no scrubs in the background."),
    Key::new(&[lost::NAME], Text)
        .doc("`TOPIC-PARTITION:FIRST-LAST`, and so on: offsets to go on without if no copy can be read."),
    Key::new(&["volume.reserve.bytes"], Kind::long_from(0))
        .doc("The free space at which a volume refuses writes. Unset: 5% of it, up to 1 GiB."),
    // Connections
    Key::new(&["socket.request.max.bytes"], Kind::int_from(1))
        .default("104857600")
        .doc("The largest request. A larger one ends its connection."),
    Key::new(&["queued.max.request.bytes"], MEMORY)
        .default("268435456")
        .doc("The memory for requests under way. When it is used up, clients wait."),
    Key::new(&["fetch.max.bytes"], Kind::int_from(1024))
        .default("57671680")
        .doc("The most that one fetch returns, unless its first batch is larger."),
    Key::new(&["max.incremental.fetch.session.cache.slots"], Kind::int_from(0))
        .default("1000")
        .doc(
            "The most fetch sessions, on all ports together. Further consumers send full fetches.",
        ),
    Key::new(&["max.connections"], Kind::int_from(1))
        .default("10000")
        .doc("The most Kafka connections at one time, up to half the limit of open files."),
    Key::new(&["connections.max.idle.ms"], INTERVAL)
        .default("600000")
        .doc("How long a silent connection is kept."),
    // Consumer groups
    Key::new(&["group.initial.rebalance.delay.ms"], Kind::int_from(0))
        .default("3000")
        .doc("How long an empty group waits for further members before it assigns partitions."),
    Key::new(&["group.min.session.timeout.ms"], Kind::int_from(0))
        .default("6000")
        .doc("The shortest session timeout that a member may ask for."),
    Key::new(&["group.max.session.timeout.ms"], Kind::int_from(1))
        .default("1800000")
        .doc("The longest session timeout that a member may ask for."),
    Key::new(&["group.max.size"], Kind::int_from(1))
        .default("2147483647")
        .doc("The most members in one classic group."),
    Key::new(&["group.consumer.session.timeout.ms"], Kind::int_from(1))
        .default("45000")
        .doc("How long a member with `group.protocol=consumer` may be silent."),
    Key::new(&["group.consumer.heartbeat.interval.ms"], Kind::int_from(1))
        .default("5000")
        .doc("How often such a member is told to send a heartbeat."),
    Key::new(&["group.consumer.max.size"], Kind::int_from(1))
        .default("2147483647")
        .doc("The most members in one group under the consumer protocol."),
    Key::new(&["group.consumer.assignors"], ListOf(&["uniform", "range"]))
        .default("uniform,range")
        .doc("The assignors that members may ask for. The first is the default."),
    Key::new(&["group.consumer.migration.policy"], MIGRATION)
        .default("bidirectional")
        .doc("In which directions a group may change its protocol while it has members."),
    Key::new(&["offset.metadata.max.bytes"], Kind::int_from(0))
        .default("4096")
        .doc("The longest metadata beside a committed offset."),
    Key::new(&["offsets.retention.minutes"], Kind::int_from(1))
        .default("10080")
        .doc("How long committed offsets outlive their group's last member."),
    // Transactions
    Key::new(&["transaction.max.timeout.ms"], Kind::int_from(1))
        .default("900000")
        .doc("The longest `transaction.timeout.ms` that a producer may ask for."),
    Key::new(&["transactional.id.expiration.ms"], Kind::int_from(1))
        .default("604800000")
        .doc("How long a transactional id is kept after its last transaction."),
    Key::new(&["offsets.retention.check.interval.ms"], INTERVAL)
        .default("600000")
        .doc("How often the broker looks for single offsets that have expired."),
    // The tier
    Key::new(&["remote.log.storage.system.enable", "confluent.tier.feature"], Bool)
        .default("true")
        .doc("Whether further topics may be tiered. Those that are tiered already stay so."),
    Key::new(&["confluent.tier.enable"], Bool)
        .doc("Whether new topics are tiered unless they opt out. Unset: if a tier is given."),
    Key::new(&["remote.log.manager.task.interval.ms"], INTERVAL)
        .default("30000")
        .doc("How often the hotset policy is asked."),
    Key::new(
        &[
            "confluent.tier.topic.delete.check.interval.ms",
            "confluent.tier.topic.delete.check.interval",
        ],
        INTERVAL,
    )
    .counted_in(Unit::Time(1))
    .default("300000")
    .doc("How often the broker looks for objects of deleted topics that remain to be removed."),
    Key::new(
        &["remote.log.manager.copier.thread.pool.size", "confluent.tier.archiver.num.threads"],
        Int(1, 1024),
    )
    .default("2")
    .doc("How many segments are uploaded at one time. Small tails go 32 at a time besides."),
    Key::new(&["tier.upload.lag.ms"], INTERVAL)
        .default("900000")
        .doc("How long records and committed offsets may wait before they can be restored from the tier."),
    Key::new(&["tier.stop.timeout.ms"], Kind::long_from(0))
        .default("20000")
        .doc("How long a clean stop may spend on uploading what remains."),
    Key::new(&["remote.fetch.max.wait.ms"], Kind::int_from(1))
        .alterable()
        .default("500")
        .doc("How long a fetch waits for the tier before it is answered with what there is."),
    Key::new(&["tier.cache.bytes"], MEMORY)
        .default("134217728")
        .doc("The memory for data that has been read, or read ahead, from the tier."),
    Key::new(&["tier.accept.missing.objects"], Bool)
        .default("false")
        .doc("Starts the broker even against a store that lacks the objects it has uploaded."),
    // Policies
    Key::new(&["policy.retention.grace.ms"], Kind::long_from(0))
        .default("3600000")
        .doc("How long `undelete` can bring back what a custom retention policy has deleted."),
    Key::new(&["policy.decision.log.bytes"], MEMORY)
        .default("67108864")
        .doc("The disk space for the decision log."),
    // S3
    Key::new(&["confluent.tier.backend"], OneOf(&["S3"])).doc("Insists that the tier is in S3."),
    Key::new(&["confluent.tier.s3.bucket"], Text).doc("The bucket, in place of `--tier`."),
    Key::new(&["confluent.tier.s3.prefix"], Text).doc("The folder in `confluent.tier.s3.bucket`."),
    Key::new(&["tier.s3.region", "confluent.tier.s3.region"], Text)
        .variables(&["AWS_REGION", "AWS_DEFAULT_REGION"])
        .default("us-east-1")
        .doc("The bucket's region."),
    // A URL can carry a password.
    Key::new(&["tier.s3.endpoint", "confluent.tier.s3.aws.endpoint.override"], Secret)
        .variables(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])
        .doc("The `http://` or `https://` address of a store other than AWS."),
    Key::new(&["tier.s3.credentials"], OneOf(&["keys", "instance"]))
        .default("keys")
        .doc("Whether to sign with the keys below or to ask the instance-metadata service."),
    Key::new(&["tier.s3.access.key.id", "confluent.tier.s3.aws.access.key.id"], Secret)
        .variables(&["AWS_ACCESS_KEY_ID"])
        .doc("The access key."),
    Key::new(&["tier.s3.secret.access.key", "confluent.tier.s3.aws.secret.access.key"], Secret)
        .variables(&["AWS_SECRET_ACCESS_KEY"])
        .doc("The secret key."),
    Key::new(&["tier.s3.session.token"], Secret)
        .variables(&["AWS_SESSION_TOKEN"])
        .doc("The token that goes with temporary keys."),
    // Accepted for those who bring them
    threads(&["num.network.threads"]).default("3"),
    threads(&["num.io.threads"]).default("8"),
    threads(&["background.threads"]).default("10"),
    threads(&["num.replica.fetchers"]).default("1"),
    threads(&["num.recovery.threads.per.data.dir"]).default("2"),
    threads(&["remote.log.reader.threads"]).default("10"),
    Key::new(&["log.cleaner.threads"], Kind::int_from(0))
        .default("1")
        .alterable()
        .no_effect("one log is compacted at a time."),
    Key::new(&["group.consumer.min.session.timeout.ms"], Kind::int_from(1))
        .no_effect("no group has settings of its own."),
    Key::new(&["group.consumer.max.session.timeout.ms"], Kind::int_from(1))
        .no_effect("no group has settings of its own."),
    Key::new(&["group.consumer.min.heartbeat.interval.ms"], Kind::int_from(1))
        .no_effect("no group has settings of its own."),
    Key::new(&["group.consumer.max.heartbeat.interval.ms"], Kind::int_from(1))
        .no_effect("no group has settings of its own."),
    Key::new(&["confluent.tier.metadata.replication.factor"], Kind::int_from(1))
        .no_effect("the catalog records what is tiered, not a topic."),
    Key::new(&["confluent.tier.fetcher.num.threads"], Kind::int_from(1))
        .no_effect("`tier.cache.bytes` bounds reads from the tier."),
    Key::new(&["confluent.tier.s3.force.path.style.access"], Bool)
        .no_effect("requests always name the bucket in their path."),
    Key::new(&["confluent.tier.s3.sse.algorithm"], OneOf(&["AES256", "none"]))
        .no_effect("the bucket's own encryption setting applies."),
    Key::new(&["transaction.abort.timed.out.transaction.cleanup.interval.ms"], Kind::int_from(1))
        .no_effect("each transaction is aborted at its own deadline."),
    Key::new(&["transaction.remove.expired.transaction.cleanup.interval.ms"], Kind::int_from(1))
        .no_effect("each transactional id is dropped at its own deadline."),
    Key::new(&["transaction.partition.verification.enable"], Bool)
        .alterable()
        .no_effect("every transactional batch is checked with the coordinator."),
    Key::new(&["transaction.state.log.replication.factor"], Kind::int_from(1))
        .no_effect("every volume keeps the state of transactions."),
    Key::new(&["transaction.state.log.min.isr"], Kind::int_from(1))
        .no_effect("that state needs a majority of the volumes."),
];

const fn threads(names: &'static [&'static str]) -> Key {
    Key::new(names, Kind::int_from(1)).alterable().no_effect("the broker sizes its own pools.")
}
