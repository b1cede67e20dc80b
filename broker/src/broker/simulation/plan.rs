//! What a seed draws before it starts: settings, topics, clients, and which faults there are.

use super::chance::{any, one_in, some_of};
use super::disaster::Disaster;
use super::faults::{Ending, Fault};
use super::operator::Act;
use crate::config::Overrides;

#[derive(Debug)]
pub struct Plan {
    pub volumes: usize,
    pub settings: Vec<String>,
    pub open_files_max: usize,
    pub topics: Vec<TopicPlan>,
    pub clients: Vec<Client>,
    /// A client waits up to this long between two things that it does.
    pub client_pause_ms: u64,
    /// One request in so many is given up almost at once.
    pub impatience: u32,
    pub faults: Vec<Fault>,
    pub fault_pause_ms: u64,
    pub acts: Vec<Act>,
    pub endings: Vec<Ending>,
    /// A broker's process lasts up to this long.
    pub life_ms: u64,
    pub disaster: Option<Disaster>,
    pub has_drills: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Client {
    /// It never sends a batch twice.
    Plain {
        acks: i16,
    },
    Idempotent,
    /// Two with one `id` fence each other. Version 2 is the flow of KIP-890.
    Transactional {
        id: u8,
        is_version_2: bool,
    },
    Consumer,
    Committer,
}

#[derive(Clone, Debug)]
pub struct TopicPlan {
    pub name: String,
    pub partitions: i32,
    pub replicas: usize,
    pub is_durable: bool,
    /// It is tiered, or the bucket has a copy of it.
    pub is_backed_up: bool,
    /// If it is compacted: for how long tombstones stay.
    pub tombstone_ms: Option<i64>,
    /// The age at which its retention policy deletes a record.
    pub retention_ms: Option<i64>,
    /// The decisions that the puppet makes for it, and not the default policy.
    pub puppet: Vec<&'static str>,
    pub overrides: Overrides,
}

impl Plan {
    pub fn draw() -> Self {
        let (volumes, has_puppet) = (any(&[1, 1, 2, 3, 3, 3, 4]), one_in(3));
        let settings: [(&str, &[u64]); _] = [
            ("log.flush.offset.checkpoint.interval.ms", &[300, 2000, 60_000]),
            ("log.retention.check.interval.ms", &[700, 2000]),
            ("remote.log.manager.task.interval.ms", &[300, 1000]),
            ("remote.log.manager.copier.thread.pool.size", &[1, 4]),
            ("confluent.tier.topic.delete.check.interval.ms", &[5000]),
            ("policy.retention.grace.ms", &[0, 2000, 5000]),
            ("log.cleaner.backoff.ms", &[200, 1000]),
            ("replica.lag.time.max.ms", &[500, 5000]),
            ("replica.catch.up.bytes.per.second", &[10_000, 100_000_000]),
            ("leader.imbalance.check.interval.seconds", &[2, 300]),
            ("log.scrub.interval.ms", &[3000, 1_000_000]),
            ("tier.upload.lag.ms", &[2000, 5000]),
            ("tier.stop.timeout.ms", &[3000]),
            ("log.message.timestamp.after.max.ms", &[1 << 50]),
        ];
        let mut clients = vec![Client::Consumer];
        clients.extend((0..fastrand::u8(2..=5)).map(|_| Client::draw_writer()));
        clients.extend(some_of(&[Client::Consumer, Client::Committer]));
        let mut endings = some_of(&[Ending::Kill, Ending::Stop]);
        endings.extend((endings.is_empty() || !one_in(4)).then_some(Ending::PowerCut));
        let topics = (0..fastrand::u8(1..=4)).map(|it| TopicPlan::draw(it, volumes, has_puppet));
        Self {
            volumes,
            settings: settings.map(|(name, values)| format!("{name}={}", any(values))).into(),
            open_files_max: any(&[2, 100]),
            topics: topics.collect(),
            clients,
            client_pause_ms: any(&[150, 300, 600]),
            impatience: any(&[8, 40, u32::MAX]),
            faults: some_of(Fault::ALL),
            fault_pause_ms: any(&[500, 1500, 4000]),
            acts: some_of(Act::ALL),
            endings,
            life_ms: any(&[2000, 5000, 10_000]),
            disaster: one_in(3)
                .then(|| any(&[Disaster::Lost, Disaster::Retired, Disaster::PresumedLost])),
            has_drills: one_in(6),
        }
    }
}

impl Client {
    fn draw_writer() -> Self {
        match fastrand::u8(..5) {
            0 => Self::Plain { acks: any(&[-1, 1, 1, 0]) },
            1 | 2 => Self::Idempotent,
            _ => Self::Transactional { id: fastrand::u8(..6), is_version_2: fastrand::bool() },
        }
    }
}

impl TopicPlan {
    fn draw(number: u8, volumes: usize, has_puppet: bool) -> Self {
        let mut overrides = Overrides::new();
        let mut set = |name: &str, value: &dyn ToString| {
            overrides.insert(name.into(), value.to_string());
        };
        let (replicas, is_durable) = (fastrand::usize(1..=volumes.min(3)), !one_in(4));
        set("durability", &if is_durable { "durable" } else { "relaxed" });
        set("min.insync.replicas", &fastrand::usize(1..=replicas.min(2)));
        // A segment closes when its index is full, which with these takes 4 to 30 batches.
        set("index.interval.bytes", &any(&[0, 0, 500]));
        set("segment.index.bytes", &any(&[24, 48, 120]));
        set("segment.ms", &any(&[1500, 3_600_000]));
        set("compression.type", &any(&["producer", "producer", "producer", "lz4", "zstd"]));

        let tombstone_ms = one_in(3).then(|| any(&[0, 2000, 3_600_000]));
        let deletes = tombstone_ms.is_none() || one_in(3);
        let is_backed_up = !one_in(5);
        if !is_backed_up {
            set("remote.storage.enable", &false);
        }
        if let Some(tombstone_ms) = tombstone_ms {
            set("cleanup.policy", &if deletes { "compact,delete" } else { "compact" });
            set("delete.retention.ms", &tombstone_ms);
            set("min.cleanable.dirty.ratio", &any(&[0.0, 0.3]));
        }
        if is_backed_up && tombstone_ms.is_none() {
            set("local.retention.ms", &any(&[0, 1000, 2000]));
        }
        let retention_ms = one_in(3).then(|| any(&[3000, 8000]));
        set("retention.ms", &retention_ms.unwrap_or(-1));

        let decisions = ["hotset", "retention", "compression", "placement"];
        let mut puppet = if has_puppet { some_of(&decisions) } else { Vec::new() };
        puppet.retain(|&decision| deletes || decision != "retention");
        puppet.iter().for_each(|decision| set(&format!("policy.{decision}"), &"puppet"));
        Self {
            name: format!("t{number}"),
            partitions: fastrand::i32(1..=2),
            replicas,
            is_durable,
            is_backed_up,
            tombstone_ms,
            retention_ms: retention_ms.filter(|_| deletes && !puppet.contains(&"retention")),
            puppet,
            overrides,
        }
    }
}
