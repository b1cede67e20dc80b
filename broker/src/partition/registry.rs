//! The topics that are being served: the catalog's entries joined with their open logs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use arc_swap::ArcSwap;
use parking_lot::RwLock;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{Partition, Replica, Stage, Volumes};
use crate::catalog::{self, Catalog};
use crate::config::{LiveSettings, TopicConfig};
use crate::log::{LogId, Progress};
use crate::metrics::Tally;
use crate::policy::BatchTopic;
use crate::tier;
use crate::wire::{ApiError, ErrorCode};

/// A partition, or what clients are told while it has no leader.
pub(crate) type Served = Result<Arc<Partition>, ApiError>;

/// One version of a topic. A change of configs, partitions or replicas makes another.
pub(crate) struct Topic {
    /// The catalog's, except that leaders also move while the catalog cannot be written.
    pub entry: Arc<catalog::Topic>,
    pub config: TopicConfig,
    /// The topic as policies see it.
    pub facts: Arc<ottla_policy_sdk::Topic>,
    pub for_batches: BatchTopic,
    pub tally: Arc<Tally>,
    pub partitions: Vec<Served>,
    /// For each partition, whether or not it is served.
    pub progress: Vec<Arc<Progress>>,
}

impl Topic {
    pub fn facts_of(name: &str, config: &TopicConfig) -> Arc<ottla_policy_sdk::Topic> {
        Arc::new(ottla_policy_sdk::Topic::new(name).with_configs(config.entries()))
    }

    /// The partition, if the volume that clients know as `broker_id` leads it.
    pub fn partition(&self, index: i32, broker_id: i32) -> Result<&Arc<Partition>, ApiError> {
        let served = usize::try_from(index).ok().and_then(|it| self.partitions.get(it));
        let partition = served.ok_or_else(Partitions::unknown)?.as_ref().map_err(Clone::clone)?;
        partition.check_leader(broker_id).map(|()| partition)
    }

    pub fn online(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.partitions.iter().flatten()
    }
}

pub(crate) struct Partitions {
    pub volumes: Volumes,
    pub tier: Arc<tier::Reader>,
    /// Fires when a segment is marked as damaged.
    pub damage_found: Notify,
    /// When a loss in the tier was last logged.
    pub(super) loss_reported_at: AtomicI64,
    pub(super) catalog: Arc<Catalog>,
    live: ArcSwap<LiveSettings>,
    topics: RwLock<Topics>,
}

#[derive(Default)]
struct Topics {
    by_name: BTreeMap<String, Arc<Topic>>,
    by_id: HashMap<Uuid, Arc<Topic>>,
}

impl Partitions {
    /// Lists the catalog's topics, with no partition served yet.
    pub fn new(catalog: Arc<Catalog>, tier: Arc<tier::Reader>, live: LiveSettings) -> Self {
        let entries: Vec<_> = catalog.read().topics().cloned().collect();
        let (volumes, damage_found, loss_reported_at, topics) = Default::default();
        let live = ArcSwap::from_pointee(live);
        let partitions =
            Self { volumes, tier, damage_found, loss_reported_at, catalog, live, topics };
        for entry in entries {
            let leaderless = vec![Err(Self::leaderless()); entry.partitions.len()];
            partitions.replace(entry, leaderless);
        }
        partitions
    }

    pub fn live(&self) -> Arc<LiveSettings> {
        self.live.load_full()
    }

    /// Serves every topic under settings that the catalog has recorded.
    pub fn follow(&self, live: LiveSettings) {
        let earlier = self.live.swap(live.into());
        if earlier.topic_defaults != self.live().topic_defaults {
            for topic in self.topics() {
                self.replace(topic.entry.clone(), topic.partitions.clone());
            }
        }
    }

    pub fn unknown() -> ApiError {
        ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "there is no such partition")
    }

    pub fn leaderless() -> ApiError {
        ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "no replica that is in sync is online")
    }

    pub fn get(&self, log: LogId) -> Option<(Arc<Topic>, Arc<Partition>)> {
        let topic = self.topic_by_id(log.topic).ok()?;
        let partition = topic.partitions.get(log.partition as usize)?.clone().ok()?;
        Some((topic, partition))
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>, ApiError> {
        self.topics.read().by_name.get(name).cloned().ok_or_else(|| {
            ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "there is no such topic")
        })
    }

    pub fn topic_by_id(&self, id: Uuid) -> Result<Arc<Topic>, ApiError> {
        let topic = self.topics.read().by_id.get(&id).cloned();
        topic.ok_or_else(|| ApiError::new(ErrorCode::UNKNOWN_TOPIC_ID, "no topic has this id"))
    }

    /// By name.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.read().by_name.values().cloned().collect()
    }

    /// Whether `topic` has neither been reconfigured nor deleted.
    pub fn is_current(&self, topic: &Arc<Topic>) -> bool {
        self.topics
            .read()
            .by_id
            .get(&topic.entry.id)
            .is_some_and(|it| Arc::ptr_eq(&it.facts, &topic.facts))
    }

    /// Starts to serve a topic, or a version of it, that the catalog has recorded. New partitions
    /// get empty logs on the volumes that are listed as in sync.
    pub fn serve(&self, entry: Arc<catalog::Topic>) {
        let mut partitions =
            self.topic_by_id(entry.id).map_or(Vec::new(), |it| it.partitions.clone());
        for (id, assignment) in entry.logs().zip(&entry.partitions).skip(partitions.len()) {
            let progress = Arc::new(Progress::default());
            let replicas = assignment.in_sync.iter().map(|&volume| {
                let volume = self.volumes.get(volume)?.open?;
                let log = volume.create_log(id, &entry.name, progress.clone());
                Some(Replica { volume, log, stage: Stage::InSync })
            });
            let replicas = replicas.collect::<Option<Vec<_>>>();
            let partition = replicas.map(|replicas| Partition::new(assignment, replicas, 0));
            partitions.push(partition.ok_or_else(Self::leaderless));
        }
        self.replace(entry, partitions);
    }

    pub fn withdraw(&self, topic: &Topic) {
        let mut topics = self.topics.write();
        topics.by_name.remove(&topic.entry.name);
        topics.by_id.remove(&topic.entry.id);
        drop(topics);
        self.tier.metrics.topics.forget(topic.entry.id);
        let deleted = ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "the topic was deleted");
        topic.online().for_each(|partition| partition.close(deleted.clone()));
    }

    pub fn replace(&self, entry: Arc<catalog::Topic>, partitions: Vec<Served>) {
        let earlier = self.topic_by_id(entry.id).ok();
        let mut progress = earlier.as_ref().map_or(Vec::new(), |it| it.progress.clone());
        let added = partitions.iter().skip(progress.len());
        progress
            .extend(added.map(|it| it.as_ref().map(|it| it.progress.clone()).unwrap_or_default()));
        let config = self.live().topic_defaults.resolve(&entry.overrides, entry.tiered_by_default);
        let enrol = || self.tier.metrics.topics.enrol(entry.id);
        let tally = earlier.as_ref().map_or_else(enrol, |it| it.tally.clone());
        for partition in partitions.iter().flatten() {
            partition.set_min_in_sync(config.min_in_sync);
            partition.tally.get_or_init(|| tally.clone());
        }
        let unchanged = earlier.filter(|it| it.config.is_same_as(&config));
        let facts =
            unchanged.map_or_else(|| Topic::facts_of(&entry.name, &config), |it| it.facts.clone());
        let for_batches = BatchTopic::new(facts.clone());
        let topic =
            Arc::new(Topic { entry, config, facts, for_batches, tally, partitions, progress });
        let mut topics = self.topics.write();
        topics.by_name.insert(topic.entry.name.clone(), topic.clone());
        topics.by_id.insert(topic.entry.id, topic);
    }
}
