//! Finds out which of a partition's replicas are fit to be in sync, and so what is to become of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::reconcile::Wish;
use super::{Cluster, Election};
use crate::catalog::{Assignment, Record};
use crate::disk;
use crate::log::{Fate, Log, LogId, Volume};
use crate::partition::{Partition, Partitions, Replica, Stage, Topic};
use crate::record::Offset;
use crate::wire::ApiError;

/// The volumes at one moment, which a whole round goes by.
pub(super) struct Scene {
    pub volumes: BTreeMap<i32, Arc<Volume>>,
    pub distrusted: BTreeSet<i32>,
    slow: BTreeSet<i32>,
    /// The catalog may be older than the logs.
    pub is_forced: bool,
}

pub(super) struct Prospect {
    pub assignment: Assignment,
    pub crewing: Crewing,
}

pub(super) enum Crewing {
    /// The partition is being served, and some of its crew go on.
    Stays,
    Opens(Vec<Replica>),
    Closed(ApiError),
}

/// A volume, and what it has of one log.
type Holding<'a> = (&'a Arc<Volume>, Option<disk::Result<Arc<Log>>>);

impl Scene {
    /// Not so if its volume has failed, even if that has been opened again since.
    pub fn is_fit(&self, Replica { volume, log, .. }: &Replica) -> bool {
        self.volumes.get(&volume.id).is_some_and(|it| Arc::ptr_eq(it, volume))
            && !log.is_condemned()
    }

    pub fn is_slow(&self, id: i32) -> bool {
        self.slow.contains(&id)
    }

    fn fit_of_crew(&self, partition: &Partition) -> Vec<i32> {
        let crew = partition.crew();
        let fit = crew.replicas.iter().filter(|it| it.stage != Stage::Joining && self.is_fit(it));
        let (slow, prompt): (Vec<_>, Vec<_>) =
            fit.map(|it| it.volume.id).partition(|&id| self.is_slow(id));
        if prompt.is_empty() { slow } else { prompt }
    }

    /// What the working ones of `volumes` have of a log.
    fn logs(&self, volumes: &[i32], id: LogId) -> Vec<Holding<'_>> {
        volumes.iter().filter_map(|it| self.volumes.get(it)).map(|it| (it, it.log(id))).collect()
    }
}

impl Cluster {
    pub(super) fn scene(&self) -> Scene {
        let volumes = self.core.partitions.volumes.all_working();
        let volumes = BTreeMap::from_iter(volumes.into_iter().map(|it| (it.id, it)));
        let posts = self.posts.lock();
        let those = |pick: fn(&super::Post) -> bool| {
            posts.iter().filter(|(_, post)| pick(post)).map(|(&id, _)| id).collect()
        };
        Scene {
            distrusted: those(|it| it.is_distrusted),
            slow: those(|it| it.is_slow),
            volumes,
            is_forced: false,
        }
    }

    /// One for each partition. What must be recorded for them is added to `records`.
    pub(super) async fn prospects(
        &self,
        scene: &Scene,
        topic: &Topic,
        wishes: &mut HashMap<LogId, Wish>,
        records: &mut Vec<Record>,
    ) -> Vec<Prospect> {
        let entry = self.core.catalog.read().topic_by_id(topic.entry.id).cloned();
        let entry = entry.unwrap_or_else(|| topic.entry.clone());
        let mut prospects = Vec::with_capacity(entry.partitions.len());
        for ((log, recorded), served) in entry.logs().zip(&entry.partitions).zip(&topic.partitions)
        {
            let (mut wished, election) = match wishes.remove(&log) {
                Some(Wish::Assign(assignment)) => (assignment, None),
                Some(Wish::Elect(election)) => (recorded.clone(), Some(election)),
                None => (recorded.clone(), None),
            };
            wished.in_sync.retain(|id| !scene.distrusted.contains(id));
            let first_leads = election == Some(Election::Preferred);
            let prospect = match served {
                Ok(partition) => {
                    let assignment = wished.settled(&scene.fit_of_crew(partition), first_leads);
                    let is_led = assignment.replicas.contains(&assignment.leader);
                    let crewing = if is_led {
                        Crewing::Stays
                    } else {
                        Crewing::Closed(Partitions::leaderless())
                    };
                    Prospect { assignment, crewing }
                }
                Err(_) => {
                    let mut replicas = self.equals_in_sync(scene, log, &wished);
                    let is_asked = election == Some(Election::Unclean);
                    if replicas.is_empty() && (is_asked || topic.config.unclean_election) {
                        replicas.extend(
                            self.best_left(scene, topic, log, &wished, is_asked, records).await,
                        );
                    }
                    opening(scene, log, &wished, replicas)
                }
            };
            if prospect.assignment != *recorded {
                records.push(Record::Assigned { log, assignment: prospect.assignment.clone() });
            }
            prospects.push(prospect);
        }
        prospects
    }

    /// The longest of the logs that are in sync, and those that equal it. They differ only by
    /// records that were never acknowledged as durable, unless a volume is an older copy of itself.
    fn equals_in_sync(&self, scene: &Scene, id: LogId, assignment: &Assignment) -> Vec<Replica> {
        let mut replicas =
            self.at_rest(id, scene.logs(&assignment.in_sync, id)).unwrap_or_default();
        let floor = self.core.catalog.read().extent(id).floor();
        let logs = replicas.iter().map(|replica| &replica.log);
        if let Some(best) = logs
            .max_by_key(|log| (log.written(), log.last_rewrite_id(), log.active().base_offset))
            .cloned()
        {
            let equals = |log: &Arc<Log>| {
                log.written() == best.written()
                    && log.is_prefix_of(&best, floor)
                    && log.first_lacking(&best).is_none()
            };
            replicas.retain(|it| Arc::ptr_eq(&it.log, &best) || equals(&it.log));
        }
        replicas
    }

    /// The logs that are whole, or `None` while any may still change.
    fn at_rest(&self, id: LogId, logs: Vec<Holding<'_>>) -> Option<Vec<Replica>> {
        let is_tended =
            logs.iter().any(|(volume, _)| self.tended.lock().contains(&(volume.id, id)));
        let whole = logs.into_iter().filter_map(|(volume, log)| {
            Some(Replica { volume: volume.clone(), log: log?.ok()?, stage: Stage::InSync })
        });
        let whole = Vec::from_iter(whole);
        let is_restless = !is_tended && !whole.iter().all(|it| it.log.is_at_rest());
        self.is_restless.fetch_or(is_restless, SeqCst);
        (!is_tended && !is_restless).then_some(whole)
    }

    /// For an unclean election: the replica that loses least. A damaged one gives way to an empty
    /// log only if an operator `is_asked` for that.
    async fn best_left(
        &self,
        scene: &Scene,
        topic: &Topic,
        id: LogId,
        assignment: &Assignment,
        is_asked: bool,
        records: &mut Vec<Record>,
    ) -> Option<Replica> {
        let logs = scene.logs(&assignment.replicas, id);
        let may_be_emptied = logs.iter().find(|(_, log)| is_asked || !matches!(log, Some(Err(_))));
        let fallback = Arc::clone(may_be_emptied?.0);
        let replicas = self.at_rest(id, logs)?;
        // An upload or a deletion from before the partition closed may still be queued.
        self.core.catalog.commit(Vec::new()).await.ok()?;
        let (log_start, floor, is_tiered) = {
            let catalog = self.core.catalog.read();
            let extent = catalog.extent(id);
            (extent.log_start, extent.floor(), !extent.remote.is_empty())
        };
        let start = floor.max(log_start);
        let continues_tier = |log: &Log| {
            !is_tiered
                || log.written() == floor
                || log.segment_at(floor).is_some_and(|it| it.base_offset == floor)
        };
        let usable =
            replicas.into_iter().filter(|it| it.log.written() >= start && continues_tier(&it.log));
        let best = match usable.max_by_key(|it| it.log.written()) {
            Some(best) => best,
            None => {
                let (progress, name) =
                    (topic.progress[id.partition as usize].clone(), &topic.entry.name);
                let log =
                    fallback.begin_log((id, name), progress, start, Fate::SetAside).await.ok()?;
                // Objects cannot tell of transactions that were open when they were uploaded.
                if let Some(history) = self.core.tenure.history(id, floor).filter(|_| is_tiered) {
                    fallback.adopt(log.clone(), history);
                }
                records.extend(
                    (start > floor).then_some(Record::GraceEnded { log: id, below: start }),
                );
                Replica { volume: fallback, log, stage: Stage::InSync }
            }
        };
        if is_tiered && best.log.written() == floor {
            best.volume.roll(best.log.clone(), floor);
            best.volume.checkpoint().await.ok()?;
        }
        tracing::error!(
            topic = topic.entry.name,
            partition = id.partition,
            volume = best.volume.id,
            end_offset = best.log.written(),
            "unclean election: any records from this offset on are lost"
        );
        Some(best)
    }
}

/// For a partition that is not being served, and has these equal `replicas`.
fn opening(scene: &Scene, id: LogId, wished: &Assignment, mut replicas: Vec<Replica>) -> Prospect {
    let fit = Vec::from_iter(replicas.iter().map(|replica| replica.volume.id));
    let mut assignment = wished.settled(&fit, false);
    replicas.retain(|replica| assignment.in_sync.contains(&replica.volume.id));
    let Some(leader) = replicas.iter().find(|replica| replica.volume.id == assignment.leader)
    else {
        let damage = scene.logs(&wished.in_sync, id).into_iter().find_map(|(_, log)| log?.err());
        let reason = damage.map_or_else(Partitions::leaderless, ApiError::from);
        return Prospect { assignment, crewing: Crewing::Closed(reason) };
    };
    // An unsynced tail may be gone, and no epoch may give out its offsets a second time.
    let last_used = leader.log.epoch_at(Offset::MAX).unwrap_or(0);
    let is_whole = leader.volume.stopped_cleanly && fit.len() == wished.in_sync.len();
    if !is_whole || scene.is_forced || last_used > wished.leader_epoch {
        assignment.leader_epoch = wished.leader_epoch.max(last_used).saturating_add(1);
    }
    Prospect { assignment, crewing: Crewing::Opens(replicas) }
}
