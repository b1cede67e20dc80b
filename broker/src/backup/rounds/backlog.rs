//! What the broker has and the backup lacks, and since when. It only looks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::Rounds;
use super::offsets::OffsetWatch;
use super::part::{copy_of, segments_between};
use crate::backup::points::is_plain;
use crate::backup::{Point, Saved};
use crate::clock::UnixMillis;
use crate::log::LogId;
use crate::partition::{Partition, Topic};
use crate::record::Offset;

/// So many topics or partitions are named in the log.
const NAMES_MAX: usize = 10;

pub(super) struct Backlog {
    pub logs: Vec<Behind>,
    pub offsets_since: Option<UnixMillis>,
    /// Of a commit that its producer may have been told of, and that no log shows yet.
    commit_since: Option<UnixMillis>,
}

pub(super) struct Behind {
    pub topic: Arc<Topic>,
    pub id: LogId,
    /// When its oldest missing record was written. `None` if only its copies are out of date.
    pub since: Option<UnixMillis>,
    /// On the disk, and still to be uploaded.
    pub bytes: u64,
    pub reach: Reach,
}

pub(super) enum Reach {
    Plain(Arc<Partition>),
    Transactional(Arc<Partition>),
    /// It is offline, or a damaged segment is in the way.
    None,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.logs.is_empty() && self.offsets_since.is_none()
    }

    pub fn oldest(&self) -> Option<UnixMillis> {
        self.logs
            .iter()
            .filter_map(|it| it.since)
            .chain(self.offsets_since)
            .chain(self.commit_since)
            .min()
    }

    pub fn report(&self, cause: &str) {
        let logs = Vec::from_iter(self.logs.iter().filter(|it| it.since.is_some()));
        tracing::warn!(
            cause,
            partitions = logs.len(),
            among_them = Vec::from_iter(logs.iter().take(NAMES_MAX).map(|it| it.name())).join(" "),
            bytes = logs.iter().map(|it| it.bytes).sum::<u64>(),
            committed_offsets = self.offsets_since.is_some(),
            "stopping before the backup is complete; the rest is on the disk, and is uploaded \
             after the next start"
        );
    }
}

impl Behind {
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic.entry.name, self.id.partition)
    }
}

impl Rounds {
    /// Until the store has said what is `saved`, this goes by the time that the catalog has.
    pub(super) fn survey(&self, saved: Option<&Saved>, offsets: &mut OffsetWatch) -> Backlog {
        // First, since a commit that is complete by now shows in the others.
        let commit_since = self.transactions.unmarked_since();
        let offsets_since = offsets.changed_since(self, saved.map(|it| &it.groups));
        Backlog { logs: self.logs_behind(saved), offsets_since, commit_since }
    }

    pub(super) fn logs_behind(&self, saved: Option<&Saved>) -> Vec<Behind> {
        let mut logs = Vec::new();
        for topic in self.core.partitions.topics().iter().filter(|it| is_backed_up(it)) {
            for (id, served) in topic.entry.logs().zip(&topic.partitions) {
                let point = saved.and_then(|it| it.point(id));
                logs.extend(match served.as_ref().ok().filter(|it| it.closed().is_none()) {
                    None => self.offline(topic, id, point),
                    Some(partition) if saved.is_none() => self.by_time(topic, partition),
                    Some(partition) => self.by_point(topic, partition, point),
                });
            }
        }
        logs
    }

    fn offline(&self, topic: &Arc<Topic>, id: LogId, point: Option<&Point>) -> Option<Behind> {
        let kept_start = self.core.catalog.read().extent(id).kept_start();
        let saved_end = point.map_or(0, |it| it.end_offset).max(kept_start);
        let end_offset = *topic.progress.get(id.partition as usize)?.closed_at.lock();
        let since = Some(self.backed_up_until().unwrap_or_else(|| self.core.clock.now()));
        let behind = Behind { topic: topic.clone(), id, since, bytes: 0, reach: Reach::None };
        end_offset.is_none_or(|it| it > saved_end).then_some(behind)
    }

    fn by_time(&self, topic: &Arc<Topic>, partition: &Partition) -> Option<Behind> {
        let (id, until) = (partition.id, self.backed_up_until().unwrap_or(UnixMillis::MIN));
        let local = partition.leader().log.segments_from(partition.log_start());
        let local = local.iter().map(|it| it.summary());
        let local = Vec::from_iter(local.filter(|it| it.size > 0 && it.last_write >= until));
        let catalog = self.core.catalog.read();
        let remote = catalog.extent(id).remote.iter().rev().take_while(|it| it.last_write >= until);
        let writes = remote.map(|it| it.first_write).chain(local.iter().map(|it| it.first_write));
        let (since, bytes) = (Some(writes.min()?.max(until)), local.iter().map(|it| it.size).sum());
        Some(Behind { topic: topic.clone(), id, since, bytes, reach: Reach::None })
    }

    fn by_point(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        recorded: Option<&Point>,
    ) -> Option<Behind> {
        let (id, is_copied) = (partition.id, topic.config.copied);
        let (end_offset, point, is_plain) = partition.peek(|end_offset, history| {
            let point = recorded.filter(|it| it.leads_to(end_offset, history));
            (end_offset, point, is_plain(recorded, end_offset, history))
        });
        let catalog = self.core.catalog.read();
        let (kept_start, floor) = (catalog.extent(id).kept_start(), catalog.extent(id).floor());
        drop(catalog);
        let from = point.map_or(0, |it| it.end_offset).max(kept_start);
        let since = (from < end_offset).then(|| self.time_of(partition, from, point));

        let copies = point.map_or(&[][..], |it| &it.copies);
        let mut missing = segments_between(&partition.leader().log, floor..end_offset);
        let wanted_copies = if is_copied { missing.len() } else { 0 };
        missing.retain(|it| !is_copied || copy_of(copies, &it.summary()).is_none());
        let is_outdated = point.is_some() != recorded.is_some()
            || copies.len() != wanted_copies
            || !missing.is_empty();
        let reach = match missing.iter().any(|it| it.is_damaged.load(Relaxed)) {
            // The copies that there are have all of its records.
            true if since.is_none() => return None,
            true => Reach::None,
            false if is_plain => Reach::Plain(partition.clone()),
            false => Reach::Transactional(partition.clone()),
        };
        let bytes = missing.iter().map(|it| it.summary().size).sum();
        (since.is_some() || is_outdated).then(|| Behind {
            topic: topic.clone(),
            id,
            since,
            bytes,
            reach,
        })
    }

    /// When the record at `offset` was written, at the earliest.
    fn time_of(&self, partition: &Partition, offset: Offset, point: Option<&Point>) -> UnixMillis {
        let written = match partition.leader().log.segment_at(offset).map(|it| it.summary()) {
            // Compaction may have merged it with far older ones.
            Some(it) if it.base_offset < offset => {
                Some(point.map_or(it.first_write, |point| point.time.max(it.first_write)))
            }
            Some(it) => (it.size > 0).then_some(it.first_write),
            None => {
                let catalog = self.core.catalog.read();
                catalog.extent(partition.id).remote_from(offset).first().map(|it| it.first_write)
            }
        };
        written.unwrap_or_else(|| self.core.clock.now())
    }

    /// Topics from before `--tier` was given never asked to be left out, and no gauge shows them.
    pub(super) fn report_topics_left_out(&self) {
        let mut topics = self.core.partitions.topics();
        topics.retain(|it| !it.entry.tiered_by_default && !it.config.tiered && !it.config.compact);
        if !topics.is_empty() {
            let names = topics.iter().take(NAMES_MAX).map(|it| &*it.entry.name);
            tracing::warn!(
                topics = topics.len(),
                among_them = Vec::from_iter(names).join(" "),
                "topics that were created without tiering are not backed up; give those that \
                 should be remote.storage.enable=true"
            );
        }
    }

    pub(super) fn backed_up_until(&self) -> Option<UnixMillis> {
        self.core.catalog.read().backed_up_until
    }
}

pub(super) fn is_backed_up(topic: &Topic) -> bool {
    (topic.config.tiered || topic.config.copied) && !topic.config.copy_disabled
}

/// The age of the oldest thing in a backlog. It goes on growing when the clock is set back.
#[derive(Default)]
pub(super) struct Age(Option<(UnixMillis, Duration, Instant)>);

impl Age {
    pub fn of(&mut self, oldest: Option<UnixMillis>, now: UnixMillis) -> Option<Duration> {
        let last = self.0.take();
        let oldest = oldest?;
        let by_clock = Duration::from_millis(now.saturating_sub(oldest).try_into().unwrap_or(0));
        let carried =
            last.filter(|&(was, ..)| oldest <= was).map(|(_, age, at)| age + at.elapsed());
        let age = by_clock.max(carried.unwrap_or_default());
        self.0 = Some((oldest, age, Instant::now()));
        Some(age)
    }
}
