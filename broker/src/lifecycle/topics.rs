//! Creates, grows, reconfigures and deletes topics, one change at a time, by Kafka's rules.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::{Notify, OwnedMutexGuard};
use uuid::Uuid;

use super::placement::Unplaced;
use super::{Core, Lifecycle};
use crate::catalog::{self, Assignment, Record};
use crate::config::{Overrides, TopicConfig};
use crate::disk::StorageError;
use crate::log::Fate;
use crate::partition::Topic;
use crate::wire::{ApiError, ErrorCode};

pub(crate) const TOPIC_NAME_BYTES_MAX: usize = catalog::Topic::NAME_BYTES_MAX;
const PARTITIONS_PER_CHANGE_MAX: usize = 10_000;
/// Over all topics. It also keeps a partition's directory name within 255 bytes.
const PARTITIONS_MAX: usize = 100_000;
/// The placement policy is shown every partition at each call, so from this many topics on they
/// share one.
const PLACED_TOGETHER_MIN: usize = 32;

/// The topic of the offsets has these, whoever asks for it.
const OFFSETS_CONFIGS: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("remote.storage.enable", "false"),
    ("segment.bytes", "16777216"),
    // Each start writes all of the offsets again.
    ("durability", "relaxed"),
];

pub(crate) struct Topics {
    pub lifecycle: Arc<Lifecycle>,
    /// Fires after a topic is deleted.
    pub deleted: Arc<Notify>,
}

#[derive(Default)]
pub(crate) struct NewTopic {
    pub name: String,
    /// The broker's default if `None`, like `replication_factor`.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// Each partition's replicas. If there are any, they replace the two numbers above.
    pub assignments: Vec<Vec<i32>>,
    pub overrides: Overrides,
    /// The replicas that [`Topics::place_together`] has found, if any.
    pub proposed: Vec<Vec<i32>>,
}

impl From<StorageError> for ApiError {
    fn from(error: StorageError) -> Self {
        Self::new(ErrorCode::KAFKA_STORAGE_ERROR, error.to_string())
    }
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), ApiError> {
    const RULE: &str = "a topic's name is 1 to 249 ASCII letters, digits, '.', '_' and '-', \
                        and is not '.' or '..'";
    if !catalog::Topic::is_legal_name(name) {
        return Err(ApiError::new(ErrorCode::INVALID_TOPIC_EXCEPTION, RULE));
    }
    Ok(())
}

fn invalid_config(message: String) -> ApiError {
    ApiError::new(ErrorCode::INVALID_CONFIG, message)
}

impl Topics {
    pub const OFFSETS_NAME: &str = "__consumer_offsets";

    pub fn new(lifecycle: Arc<Lifecycle>) -> Self {
        Self { lifecycle, deleted: Arc::default() }
    }

    /// Proposes replicas for many topics that are about to be created, whose names differ. Whatever
    /// is wrong with one, or refused, is left for its creation to meet.
    pub async fn place_together(&self, mut topics: Vec<&mut NewTopic>) {
        topics.retain(|new| new.assignments.is_empty() && new.name != Self::OFFSETS_NAME);
        if topics.len() < PLACED_TOGETHER_MIN || self.core().gate.check().is_err() {
            return;
        }
        let tiered_by_default = self.core().partitions.live().topic_defaults.tiers_new_topics();
        let mut unplaced = Vec::new();
        for NewTopic { name, partitions, replication_factor, overrides, .. } in
            topics.iter().map(|new| &**new)
        {
            let checked = (self.check_new_name(name))
                .and_then(|()| self.check_config(overrides, tiered_by_default, None))
                .and_then(|config| self.unplaced(name, &config, *partitions, *replication_factor));
            unplaced.extend(checked.ok());
            tokio::task::consume_budget().await;
        }
        if !unplaced.is_empty()
            && let Ok(mut placed) = self.core().place_all(unplaced).await
        {
            for new in topics {
                new.proposed = placed.remove(&new.name).unwrap_or_default();
            }
        }
    }

    /// Returns the topic as it is, or would be, recorded.
    pub async fn create(
        &self,
        new: NewTopic,
        validate_only: bool,
    ) -> Result<(Arc<catalog::Topic>, TopicConfig), ApiError> {
        let NewTopic { name, partitions, replication_factor, assignments, mut overrides, proposed } =
            new;
        if name == Self::OFFSETS_NAME {
            overrides.extend(OFFSETS_CONFIGS.map(|(name, value)| (name.into(), value.into())));
        }
        let changing = self.begin_change().await?;
        let core = self.core();
        self.check_new_name(&name)?;
        let tiered_by_default = core.partitions.live().topic_defaults.tiers_new_topics();
        let config = self.check_config(&overrides, tiered_by_default, None)?;

        let partitions = if let Some(first) = assignments.first() {
            let factor = first.len();
            self.check_room(assignments.len())?;
            core.check_assignments(assignments, factor)?
        } else {
            let unplaced = self.unplaced(&name, &config, partitions, replication_factor)?;
            match core.adopt(proposed) {
                Some(assignments) => assignments,
                None => core.place(unplaced).await?,
            }
        };
        let id = core.random.uuid();
        let entry = Arc::new(catalog::Topic { id, name, partitions, overrides, tiered_by_default });
        self.apply(changing, entry.clone(), validate_only, "topic created").await?;
        Ok((entry, config))
    }

    /// Grows a topic to `count` partitions. `assignments` are those of the new ones.
    pub async fn add_partitions(
        &self,
        name: &str,
        count: i32,
        assignments: Option<Vec<Vec<i32>>>,
        validate_only: bool,
    ) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let (core, topic) = (self.core(), self.core().partitions.topic(name)?);
        let mut entry = catalog::Topic::clone(&topic.entry);
        let present = entry.partitions.len() as i32;
        if count <= present {
            let message = format!("the topic has {present} partitions already; ask for more");
            return Err(ApiError::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        let (added, factor) = ((count - present) as usize, entry.partitions[0].wanted().len());
        self.check_room(added)?;
        entry.partitions.extend(match assignments {
            None => {
                let (topic, replication_factor) = (topic.facts.clone(), factor as u16);
                core.place(Unplaced { topic, partitions: present..count, replication_factor })
                    .await?
            }
            Some(given) if given.len() == added => core.check_assignments(given, factor)?,
            Some(given) => {
                let message =
                    format!("{added} partitions are added, but {} are assigned", given.len());
                return Err(ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
            }
        });
        self.apply(changing, entry.into(), validate_only, "partitions added").await
    }

    /// Gives a topic the overrides that `change` makes of its present ones.
    pub async fn reconfigure(
        &self,
        name: &str,
        validate_only: bool,
        change: impl FnOnce(&Overrides) -> Result<Overrides, ApiError>,
    ) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let topic = self.core().partitions.topic(name)?;
        let overrides = change(&topic.entry.overrides)?;
        let tiered_by_default = topic.entry.tiered_by_default;
        let config = self.check_config(&overrides, tiered_by_default, Some(&topic.config))?;
        self.lifecycle.check_compaction(&topic, &config).map_err(invalid_config)?;
        self.lifecycle.handovers.lock().look_at(self.core(), &topic);
        let entry = catalog::Topic { overrides, ..catalog::Topic::clone(&topic.entry) };
        self.apply(changing, entry.into(), validate_only, "topic reconfigured").await
    }

    /// The topic is gone when this returns. Its files and objects follow in the background.
    pub async fn delete(&self, id: Uuid) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let (lifecycle, deleted) = (self.lifecycle.clone(), self.deleted.clone());
        self.finish(changing, async move {
            let core = &lifecycle.core;
            let topic = core.partitions.topic_by_id(id)?;
            core.catalog.commit(vec![Record::TopicDeleted { id }]).await?;
            core.partitions.withdraw(&topic);
            tracing::info!(topic = topic.entry.name, %id, "topic deleted");
            lifecycle.sweep_wanted.notify_one();
            deleted.notify_one();
            core.tasks.spawn(core.clone().purge(id));
            Ok(())
        })
        .await
    }

    /// Removes the files of topics whose deletion an earlier run did not finish.
    pub fn resume_deletions(&self) {
        let core = self.core();
        core.catalog
            .read()
            .deleted_topics
            .iter()
            .for_each(|&id| core.tasks.spawn(core.clone().purge(id)));
    }

    fn core(&self) -> &Arc<Core> {
        &self.lifecycle.core
    }

    pub(super) async fn begin_change(&self) -> Result<OwnedMutexGuard<()>, ApiError> {
        self.core().gate.check()?;
        Ok(self.lifecycle.changing.clone().lock_owned().await)
    }

    async fn apply(
        &self,
        changing: OwnedMutexGuard<()>,
        mut entry: Arc<catalog::Topic>,
        validate_only: bool,
        event: &'static str,
    ) -> Result<(), ApiError> {
        if validate_only {
            return Ok(());
        }
        let core = self.core().clone();
        self.finish(changing, async move {
            core.bring_up_to_date(Arc::make_mut(&mut entry))?;
            core.catalog.commit(vec![Record::Topic(entry.clone())]).await?;
            let (topic, partitions) = (&entry.name, entry.partitions.len());
            tracing::info!(topic, id = %entry.id, partitions, "{event}");
            core.partitions.serve(entry);
            // A config may now allow an election.
            core.unsettled.notify_one();
            Ok(())
        })
        .await
    }

    /// A change outlives its request, whose connection closes if its volume goes offline.
    pub(super) async fn finish(
        &self,
        changing: OwnedMutexGuard<()>,
        change: impl Future<Output = Result<(), ApiError>> + Send + 'static,
    ) -> Result<(), ApiError> {
        let core = self.core().clone();
        let finishing = self.core().tasks.finish(async move {
            let _locks = (changing, core.assigning.lock().await);
            change.await
        });
        finishing.await.unwrap_or_else(|| Err(Core::stopping()))
    }

    fn check_new_name(&self, name: &str) -> Result<(), ApiError> {
        check_topic_name(name)?;
        let alike = |(a, b): (u8, u8)| a == b || matches!((a, b), (b'.', b'_') | (b'_', b'.'));
        let collides =
            |other: &str| other.len() == name.len() && other.bytes().zip(name.bytes()).all(alike);
        match self.core().catalog.read().topics().find(|other| collides(&other.name)) {
            None => Ok(()),
            Some(other) if other.name == name => Err(ApiError::new(
                ErrorCode::TOPIC_ALREADY_EXISTS,
                format!("Topic '{name}' already exists."),
            )),
            // The client may have no right to know the other's name.
            Some(_) => Err(ApiError::new(
                ErrorCode::INVALID_TOPIC_EXCEPTION,
                format!("{name} collides with a topic: metric names do not tell '.' from '_'"),
            )),
        }
    }

    fn check_config(
        &self,
        overrides: &Overrides,
        tiered_by_default: bool,
        previous: Option<&TopicConfig>,
    ) -> Result<TopicConfig, ApiError> {
        let defaults = &self.core().partitions.live().topic_defaults;
        defaults.validate(overrides, tiered_by_default, previous).map_err(invalid_config)
    }

    fn unplaced(
        &self,
        name: &str,
        config: &TopicConfig,
        partitions: Option<i32>,
        replication_factor: Option<i16>,
    ) -> Result<Unplaced, ApiError> {
        let settings = &self.core().settings;
        let count = partitions.unwrap_or(settings.num_partitions);
        if count < 1 {
            let message = "a topic needs at least one partition";
            return Err(ApiError::new(ErrorCode::INVALID_PARTITIONS, message));
        }
        self.check_room(count as usize)?;
        let factor = replication_factor.unwrap_or(settings.default_replication_factor);
        let replication_factor = u16::try_from(factor).map_err(|_| {
            let message = "the replication factor is negative";
            ApiError::new(ErrorCode::INVALID_REPLICATION_FACTOR, message)
        })?;
        Ok(Unplaced {
            topic: Topic::facts_of(name, config),
            partitions: 0..count,
            replication_factor,
        })
    }

    fn check_room(&self, added: usize) -> Result<(), ApiError> {
        let present: usize =
            self.core().catalog.read().topics().map(|it| it.partitions.len()).sum();
        let message = if added > PARTITIONS_PER_CHANGE_MAX {
            format!("at most {PARTITIONS_PER_CHANGE_MAX} partitions can be added at once")
        } else if present + added > PARTITIONS_MAX {
            format!("the broker has {present} partitions, and holds at most {PARTITIONS_MAX}")
        } else {
            return Ok(());
        };
        Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message))
    }
}

impl Core {
    pub fn stopping() -> ApiError {
        ApiError::new(ErrorCode::BROKER_NOT_AVAILABLE, "the broker is stopping")
    }

    /// Volumes may have come and gone since the change was worked out.
    fn bring_up_to_date(&self, entry: &mut catalog::Topic) -> Result<(), ApiError> {
        let catalog = self.catalog.read();
        let present = catalog.topic_by_id(entry.id).map_or(&[][..], |it| &it.partitions);
        let (old, new) = entry.partitions.split_at_mut(present.len());
        old.clone_from_slice(present);
        for Assignment { in_sync, leader, .. } in new {
            in_sync.retain(|&id| self.partitions.volumes.is_working(id));
            *leader = *in_sync.first().ok_or_else(|| {
                ApiError::new(
                    ErrorCode::LEADER_NOT_AVAILABLE,
                    "a volume has just failed; try again",
                )
            })?;
        }
        Ok(())
    }

    /// A volume that is away, or fails now, is rid of the topic when it returns.
    async fn purge(self: Arc<Self>, id: Uuid) {
        let volumes = self.partitions.volumes.all_working();
        join_all(volumes.iter().map(|volume| volume.remove_topic(id, Fate::Removed))).await;
        if let Err(error) = self.catalog.commit(vec![Record::TopicPurged { id }]).await {
            tracing::error!(%id, %error, "a deleted topic's files may stay until the next start");
        }
    }
}
