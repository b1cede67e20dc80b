//! Serves what a manifest describes, in a broker that has no records of its own.
//!
//! Each partition has an empty log at its restore point, so that every read goes to the tier. What
//! has been uploaded beyond that point may hold half a transaction, and a restore would drop it.

use std::sync::Arc;

use uuid::Uuid;

use super::{Keeping, Log, Manifest, Point, Topic};
use crate::catalog::{self, Assignment, Contents, Record};
use crate::config::LiveSettings;
use crate::disk::State;
use crate::lifecycle::Core;
use crate::log::{History, LogId, Volume};
use crate::partition::{Partition, Replica, Served, Stage};
use crate::record::Offset;
use crate::wire::{ApiError, ErrorCode};

pub(super) struct View {
    core: Arc<Core>,
    /// It leads everything.
    volume: Arc<Volume>,
    /// The catalog without any topic.
    blank: Vec<Record>,
}

impl View {
    /// For a broker that has just been founded, and so has a volume.
    pub fn new(core: Arc<Core>) -> Self {
        let volume = core.partitions.volumes.all_working().remove(0);
        let blank = core.catalog.read().snapshot();
        Self { core, volume, blank }
    }

    /// Blocks.
    pub fn show(&self, manifest: &Manifest) {
        let Core { catalog, partitions, settings, .. } = &*self.core;
        let topics = manifest.topics.iter().filter(|topic| topic.has_records_in_tier());
        let topics = Vec::from_iter(topics.map(|it| (self.led_from_here(&it.entry), &it.logs)));

        let mut contents = Contents::default();
        let own = self.blank.iter().cloned();
        own.chain([Record::BrokerConfigs(manifest.altered.clone())])
            .chain(manifest.accounts.records())
            .for_each(|it| contents.apply(it));
        contents.acls = manifest.acls.clone();
        for (entry, logs) in &topics {
            contents.apply(Record::Topic(entry.clone()));
            for (id, log) in entry.logs().zip(*logs) {
                log.records(id).for_each(|record| contents.apply(record));
                self.close_unless_continued(id, log, &entry.partitions[id.partition as usize]);
            }
        }
        let is_gone = |id: Uuid| contents.topic_by_id(id).is_none();
        for topic in partitions.topics().iter().filter(|topic| is_gone(topic.entry.id)) {
            partitions.withdraw(topic);
            topic.entry.logs().for_each(|id| self.volume.forget_log(id));
        }
        // Before the partitions grow, and after those that have been cut back have closed.
        catalog.replace(contents);
        self.core.follow_acls();

        let live = settings.live(&manifest.altered);
        let topic_defaults = live.topic_defaults.of_other(&manifest.settings, &manifest.altered);
        partitions.follow(LiveSettings { topic_defaults, ..live });
        for (entry, logs) in topics {
            let served = entry.logs().zip(logs).map(|(id, log)| self.serve(&entry, id, log));
            let served = Vec::from_iter(served);
            let is_unchanged = partitions.topic_by_id(entry.id).is_ok_and(|topic| {
                topic.entry == entry && topic.online().all(|it| it.closed().is_none())
            });
            if !is_unchanged {
                partitions.replace(entry, served);
            }
        }
    }

    fn led_from_here(&self, entry: &catalog::Topic) -> Arc<catalog::Topic> {
        let here = |&Assignment { leader_epoch, .. }: &Assignment| Assignment {
            leader_epoch,
            ..Assignment::new(vec![self.volume.id])
        };
        let partitions = entry.partitions.iter().map(here).collect();
        Arc::new(catalog::Topic { partitions, ..entry.clone() })
    }

    /// Under another epoch the same offsets may hold other records, so consumers must look again.
    fn close_unless_continued(&self, id: LogId, log: &Log, assignment: &Assignment) {
        if let Some((_, partition)) = self.core.partitions.get(id)
            && (partition.leader_epoch() != assignment.leader_epoch
                || partition.high_watermark() > log.visible_end())
        {
            let message = "the partition has a new leader epoch, or has been cut back";
            partition.close(ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, message));
        }
    }

    fn serve(&self, entry: &catalog::Topic, id: LogId, log: &Log) -> Served {
        let (start, end) = (log.extent.log_start, log.visible_end());
        let assignment = &entry.partitions[id.partition as usize];
        let replica = |progress| {
            let history = log.visible_point().map(|it| it.history.clone()).unwrap_or_default();
            let log = self.volume.empty_log((id, &entry.name), progress, end, history);
            Replica { volume: self.volume.clone(), log, stage: Stage::InSync }
        };
        let open = self.core.partitions.get(id).filter(|(_, it)| it.closed().is_none());
        let Some((_, partition)) = open else {
            return Ok(Partition::new(assignment, vec![replica(Arc::default())], start));
        };
        if !partition.peek(|at, history| at == end && log.has_history(history)) {
            partition.leap(assignment, replica(partition.progress.clone()));
        }
        partition.set_log_start(start);
        Ok(partition)
    }
}

impl Topic {
    /// One that has opted out keeps what it had uploaded until then.
    fn has_records_in_tier(&self) -> bool {
        self.keeping != Keeping::OptedOut || self.logs.iter().any(|it| !it.extent.remote.is_empty())
    }
}

impl Log {
    /// Retention may have overtaken it.
    fn visible_point(&self) -> Option<&Point> {
        self.point.as_deref().filter(|point| point.end_offset >= self.extent.log_start)
    }

    fn visible_end(&self) -> Offset {
        self.visible_point().map_or(self.extent.log_start, |point| point.end_offset)
    }

    fn has_history(&self, history: &History) -> bool {
        self.visible_point().is_none_or(|point| point.history == *history)
    }

    /// Copies are read just as uploaded segments are.
    fn records(&self, log: LogId) -> impl Iterator<Item = Record> {
        let (start, end) = (self.extent.log_start, self.visible_end());
        let uploads = self.extent.remote.iter().filter(|_| self.copies().next().is_none());
        let segments = (uploads.chain(self.copies()))
            .filter(move |it| start < it.end_offset && it.object.base_offset < end);
        let start = Record::LogStart { log, offset: start };
        [start].into_iter().chain(segments.copied().map(Record::Uploaded))
    }
}
