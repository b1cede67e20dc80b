//! The topics that are being served: the catalog's entries joined with their open logs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::RwLock;
use uuid::Uuid;

use super::{Partition, Replica};
use crate::catalog::{self, Catalog};
use crate::config::{TopicConfig, TopicDefaults};
use crate::disk::Result;
use crate::log::{Log, LogId, Progress, Volume};
use crate::policy::BatchTopic;
use crate::tier;
use crate::wire::{ApiError, ErrorCode};

/// One version of a topic. A change of configs or partitions makes another.
pub(crate) struct Topic {
    pub entry: Arc<catalog::Topic>,
    pub config: TopicConfig,
    /// The topic as policies see it.
    pub facts: Arc<ottla_policy_sdk::Topic>,
    pub for_batches: BatchTopic,
    /// A partition whose log is damaged is offline, with the reason.
    pub partitions: Vec<Result<Arc<Partition>>>,
}

impl Topic {
    pub fn facts_of(name: &str, config: &TopicConfig) -> Arc<ottla_policy_sdk::Topic> {
        Arc::new(ottla_policy_sdk::Topic::new(name).with_configs(config.entries()))
    }

    /// The partition, if the volume that clients know as `broker_id` leads it.
    pub fn partition(&self, index: i32, broker_id: i32) -> Result<&Arc<Partition>, ApiError> {
        let (code, message) = match usize::try_from(index)
            .ok()
            .and_then(|it| self.partitions.get(it))
        {
            Some(Ok(partition)) if partition.leader().volume.id == broker_id => {
                return Ok(partition);
            }
            Some(Ok(_)) => (ErrorCode::NOT_LEADER_OR_FOLLOWER, "another broker leads it".into()),
            Some(Err(damage)) => (ErrorCode::KAFKA_STORAGE_ERROR, damage.to_string()),
            None => (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "there is no such partition".into()),
        };
        Err(ApiError::new(code, message))
    }

    pub fn online(&self) -> impl Iterator<Item = &Arc<Partition>> {
        self.partitions.iter().flatten()
    }
}

pub(crate) struct Partitions {
    pub volumes: BTreeMap<i32, Arc<Volume>>,
    pub tier: Arc<tier::Reader>,
    pub(super) catalog: Arc<Catalog>,
    defaults: TopicDefaults,
    topics: RwLock<Topics>,
}

#[derive(Default)]
struct Topics {
    by_name: BTreeMap<String, Arc<Topic>>,
    by_id: HashMap<Uuid, Arc<Topic>>,
}

impl Partitions {
    /// Serves the catalog's topics from the `recovered` logs, which are listed by volume and id.
    pub fn new(
        catalog: Arc<Catalog>,
        volumes: BTreeMap<i32, Arc<Volume>>,
        mut recovered: HashMap<(i32, LogId), Result<Arc<Log>>>,
        tier: Arc<tier::Reader>,
        defaults: TopicDefaults,
    ) -> Self {
        let entries: Vec<_> = catalog.read().topics().cloned().collect();
        let partitions = Self { volumes, tier, catalog, defaults, topics: RwLock::default() };
        for entry in entries {
            partitions.serve_with(entry, |volume, id| recovered.remove(&(volume, id)));
        }
        partitions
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

    /// Whether `topic` has neither changed nor been deleted.
    pub fn is_current(&self, topic: &Arc<Topic>) -> bool {
        self.topics.read().by_id.get(&topic.entry.id).is_some_and(|it| Arc::ptr_eq(it, topic))
    }

    /// Starts to serve a topic, or a version of it, that the catalog has recorded.
    pub fn serve(&self, entry: Arc<catalog::Topic>) {
        self.serve_with(entry, |_, _| None);
    }

    pub fn withdraw(&self, topic: &Topic) {
        let mut topics = self.topics.write();
        topics.by_name.remove(&topic.entry.name);
        topics.by_id.remove(&topic.entry.id);
    }

    fn serve_with(
        &self,
        entry: Arc<catalog::Topic>,
        mut recovered: impl FnMut(i32, LogId) -> Option<Result<Arc<Log>>>,
    ) {
        let mut partitions =
            self.topic_by_id(entry.id).map_or(Vec::new(), |it| it.partitions.clone());
        for (id, assignment) in entry.logs().zip(&entry.partitions).skip(partitions.len()) {
            let fresh = Arc::new(Progress::default());
            let volumes = assignment.replicas.iter().filter_map(|volume| self.volumes.get(volume));
            let replicas = volumes.map(|volume| {
                let create = || Ok(volume.create_log(id, &entry.name, fresh.clone()));
                let log = recovered(volume.id, id).unwrap_or_else(create)?;
                Ok(Replica { volume: volume.clone(), log })
            });
            let log_start = self.catalog.read().extent(id).log_start;
            let replicas = replicas.collect::<Result<_>>();
            partitions
                .push(replicas.map(|replicas| Partition::new(assignment, replicas, log_start)));
        }
        let config = self.defaults.resolve(&entry.overrides, entry.tiered_by_default);
        let facts = Topic::facts_of(&entry.name, &config);
        let for_batches = BatchTopic::new(facts.clone());
        let topic = Arc::new(Topic { entry, config, facts, for_batches, partitions });
        let mut topics = self.topics.write();
        topics.by_name.insert(topic.entry.name.clone(), topic.clone());
        topics.by_id.insert(topic.entry.id, topic);
    }
}
