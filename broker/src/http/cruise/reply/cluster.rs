//! `kafka_cluster_state`: counts for each volume, and the partitions that are not healthy.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::super::failure::Failure;
use super::super::parameters::Parameters;
use super::Reply;
use super::figures::{Spread, list, plain, table};
use crate::cluster::{PartitionView, Snapshot};
use crate::policy::Scope;

pub(crate) struct ClusterQuery {
    topic: Scope,
    is_verbose: bool,
}

impl ClusterQuery {
    pub fn read(given: &mut Parameters) -> Result<Self, Failure> {
        Ok(Self {
            topic: given.pattern("topic")?.unwrap_or_default(),
            is_verbose: given.flag("verbose")?,
        })
    }

    pub fn answer(self, snapshot: Snapshot) -> ClusterState {
        ClusterState { query: self, snapshot }
    }
}

pub(crate) struct ClusterState {
    query: ClusterQuery,
    snapshot: Snapshot,
}

/// A partition's replicas, by their state.
struct Health<'a> {
    partition: &'a PartitionView,
    in_sync: Vec<i32>,
    out_of_sync: Vec<i32>,
    offline: Vec<i32>,
}

/// Its key in JSON, its heading in text, and who belongs to it.
type Group = (&'static str, &'static str, fn(&Health) -> bool);

/// A partition can have several.
const TROUBLES: [Group; 4] = [
    ("offline", "Offline Partitions", |it| it.partition.leader.is_none()),
    ("with-offline-replicas", "Partitions with Offline Replicas", |it| !it.offline.is_empty()),
    ("urp", "Under Replicated Partitions", |it| !it.out_of_sync.is_empty()),
    ("under-min-isr", "Under MinIsr Partitions", |it| it.in_sync.len() < it.min_in_sync()),
];
const HEALTHY: Group =
    ("other", "Other Partitions", |it| !TROUBLES.iter().any(|(.., has)| has(it)));

impl<'a> Health<'a> {
    const HEADINGS: [&'static str; 7] =
        ["PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "OUT-OF-SYNC", "OFFLINE", "MIN-ISR"];

    fn of(partition: &'a PartitionView, snapshot: &Snapshot) -> Self {
        let [in_sync, out_of_sync] = [true, false].map(|wanted| {
            let replicas = partition.replicas.iter().filter(|it| it.is_in_sync == wanted);
            replicas.map(|it| it.volume).collect()
        });
        let offline = partition.volumes().filter(|&id| !snapshot.is_online(id)).collect();
        Self { partition, in_sync, out_of_sync, offline }
    }

    fn min_in_sync(&self) -> usize {
        self.partition.topic.config.min_in_sync
    }

    fn json(&self) -> Value {
        json!({
            "topic": self.partition.topic_name(),
            "partition": self.partition.log.partition,
            "leader": self.partition.leader.unwrap_or(-1),
            "replicas": Value::from_iter(self.partition.volumes()),
            "in-sync": self.in_sync,
            "out-of-sync": self.out_of_sync,
            "offline": self.offline,
            "min-isr": self.min_in_sync(),
            "remote-storage-enabled": self.partition.topic.config.tiered,
        })
    }

    fn row(&self) -> [String; 7] {
        [
            self.partition.name(),
            self.partition.leader.unwrap_or(-1).to_string(),
            list(self.partition.volumes()),
            list(&self.in_sync),
            list(&self.out_of_sync),
            list(&self.offline),
            self.min_in_sync().to_string(),
        ]
    }
}

impl ClusterState {
    fn groups(&self) -> impl Iterator<Item = Group> {
        TROUBLES.into_iter().chain(self.query.is_verbose.then_some(HEALTHY))
    }

    fn partitions(&self) -> Vec<Health<'_>> {
        let all = self.snapshot.partitions.iter();
        let wanted = all.filter(|it| self.query.topic.contains(it.topic_name()));
        wanted.map(|partition| Health::of(partition, &self.snapshot)).collect()
    }

    /// For each volume: leaders, replicas, those out of sync, and those offline.
    fn counts(&self) -> impl Iterator<Item = (i32, [usize; 4])> {
        self.snapshot.loads().into_iter().map(|(id, load)| {
            let offline = if self.snapshot.is_online(id) { 0 } else { load.replicas };
            (id, [load.leaders, load.replicas, load.out_of_sync, offline])
        })
    }

    fn summary(&self) -> Value {
        let (mut online, partitions) = (self.snapshot.loads(), &self.snapshot.partitions);
        online.retain(|&id, _| self.snapshot.is_online(id));
        let leaders = Spread::of(online.values().map(|it| it.leaders as f64));
        let replicas = Spread::of(online.values().map(|it| it.replicas as f64));
        let factors = Spread::of(partitions.iter().map(|it| it.replicas.len() as f64));
        json!({
            "Brokers": online.len(),
            "Topics": self.snapshot.topics().count(),
            "Replicas": partitions.iter().map(|it| it.replicas.len()).sum::<usize>(),
            "Leaders": partitions.iter().filter(|it| it.leader.is_some()).count(),
            "AvgReplicationFactor": factors.mean,
            "AvgReplicasPerBroker": replicas.mean,
            "AvgLeadersPerBroker": leaders.mean,
            "MaxReplicasPerBroker": replicas.max as u64,
            "MaxLeadersPerBroker": leaders.max as u64,
            "StdReplicasPerBroker": replicas.deviation,
            "StdLeadersPerBroker": leaders.deviation,
        })
    }
}

impl Reply for ClusterState {
    fn json(&self) -> Value {
        let (counts, volumes) = (Vec::from_iter(self.counts()), &self.snapshot.volumes);
        let [leaders, replicas, out_of_sync, offline] = std::array::from_fn(|at| {
            BTreeMap::from_iter(counts.iter().map(|(id, it)| (id, it[at])))
        });
        let directories = |online: bool| {
            BTreeMap::from_iter(volumes.iter().map(|(id, it)| {
                (id, Vec::from_iter((it.facts.online == online).then(|| it.path.to_string_lossy())))
            }))
        };
        let controller = volumes.keys().find(|&&id| self.snapshot.is_online(id));
        let is_controller = volumes.keys().map(|id| (id, Some(id) == controller));
        let partitions = self.partitions();
        let groups = self.groups().map(|(key, _, belongs)| {
            (key.into(), partitions.iter().filter(|it| belongs(it)).map(Health::json).collect())
        });
        json!({
            "KafkaBrokerState": {
                "LeaderCountByBrokerId": leaders,
                "ReplicaCountByBrokerId": replicas,
                "OutOfSyncCountByBrokerId": out_of_sync,
                "OfflineReplicaCountByBrokerId": offline,
                "OnlineLogDirsByBrokerId": directories(true),
                "OfflineLogDirsByBrokerId": directories(false),
                "BrokerSetByBrokerId": {},
                "IsController": BTreeMap::from_iter(is_controller),
                "Summary": self.summary(),
            },
            "KafkaPartitionState": Map::from_iter(groups),
        })
    }

    fn text(&self) -> String {
        let brokers = self.counts().map(|(id, counts)| {
            let [leaders, replicas, out_of_sync, offline] = counts.map(|count| count.to_string());
            [id.to_string(), leaders, replicas, out_of_sync, offline]
        });
        let brokers = table(["BROKER", "LEADER(S)", "REPLICAS", "OUT-OF-SYNC", "OFFLINE"], brokers);
        let mut text = format!("Summary: {}\n\nBrokers:\n{brokers}", plain(&self.summary()));
        let partitions = self.partitions();
        for (_, heading, belongs) in self.groups() {
            let mut rows = partitions.iter().filter(|it| belongs(it)).map(Health::row).peekable();
            text += &format!("\n{heading}:\n");
            if rows.peek().is_some() {
                text += &table(Health::HEADINGS, rows);
            }
        }
        text
    }
}
