//! Keeps restore points in step with what happens between cuts.

use std::sync::Arc;

use super::{Backup, Keeping, Manifest, Point, Saved, WriterState};
use crate::log::{History, LogId};
use crate::record::Offset;

impl Saved {
    pub(super) fn point(&self, log: LogId) -> Option<&Point> {
        self.points.get(&log).map(|point| &**point)
    }
}

impl Point {
    /// Whether a log that has come to `end_offset` is still the one that this was taken of. After an
    /// unclean election, its offsets may have been given out again.
    pub(super) fn leads_to(&self, end_offset: Offset, history: &History) -> bool {
        let last = self.end_offset - 1;
        self.end_offset <= end_offset && self.history.epoch_at(last) == history.epoch_at(last)
    }
}

/// Whether no transaction has written to a log since its `point`. Its point can then move on
/// without splitting one, whatever becomes of other logs.
pub(super) fn is_plain(point: Option<&Point>, end_offset: Offset, history: &History) -> bool {
    point.is_none_or(|it| it.leads_to(end_offset, history))
        && history.transactions.are_silent_from(point.map_or(0, |it| it.end_offset))
}

impl Backup {
    /// Goes on from the newest manifest, or from nothing.
    pub(super) fn resume_from(&self, newest: Option<&Manifest>) {
        let saved = newest.map(Manifest::saved).unwrap_or_default();
        *self.stored.lock() = Some(Arc::new(saved.clone()));
        *self.saved.lock() = saved;
        // A partition that has been offline since a complete stop holds back no cut.
        let epoch = self.core.catalog.read().writer_epoch;
        let is_last_stop = |it: &&Manifest| {
            it.writer.state == WriterState::Stopped && it.writer.epoch.checked_add(1) == Some(epoch)
        };
        for (id, log) in newest.filter(is_last_stop).into_iter().flat_map(Manifest::logs) {
            let topic = self.core.partitions.topic_by_id(id.topic);
            if let Some(progress) =
                topic.as_ref().ok().and_then(|it| it.progress.get(id.partition as usize))
            {
                progress.closed_at.lock().get_or_insert(log.known_end);
            }
        }
    }

    /// Past the log's point, it is not known how the transactions ended that were open there.
    pub(super) fn history(&self, log: LogId, end_offset: Offset) -> Option<History> {
        let point = self.saved.lock().points.get(&log).cloned()?;
        let mut history = point.history.clone();
        if point.end_offset < end_offset {
            history.transactions.open = Default::default();
        }
        (point.end_offset <= end_offset).then_some(history)
    }

    /// Drops the points that are void, and moves those of plain logs up to their last upload. A log
    /// that has opted out keeps its point for as long as its history, whose aborts that knows.
    pub(super) fn follow_catalog(&self) {
        let (partitions, mut saved) = (&self.core.partitions, self.saved.lock());
        saved.points.retain(|&log, point| {
            let topic = partitions.topic_by_id(log.topic).ok();
            let catalog = self.core.catalog.read();
            let is_opted_out = topic.is_some_and(|it| Keeping::of(&it.config) == Keeping::OptedOut);
            catalog.topic_by_id(log.topic).is_some()
                && point.is_backed_by(catalog.extent(log))
                && !(is_opted_out && catalog.extent(log).remote.is_empty())
        });
        for topic in partitions.topics() {
            for log in topic.entry.logs() {
                if let Some(point) = self.at_last_upload(log, saved.point(log)) {
                    saved.points.insert(log, Arc::new(point));
                }
            }
        }
    }

    fn at_last_upload(&self, log: LogId, point: Option<&Point>) -> Option<Point> {
        let last = self.core.catalog.read().extent(log).remote.last().copied();
        let last = last.filter(|it| point.is_none_or(|point| point.end_offset < it.end_offset))?;
        let (_, partition) = self.core.partitions.get(log)?;
        let history = partition.peek(|end_offset, history| {
            is_plain(point, end_offset, history).then(|| history.clone().below(last.end_offset))
        })?;
        // Recovery gives a tail's last write the time of the start, and backdates its first.
        let next = partition.leader().log.segment_at(last.end_offset).map(|it| it.summary());
        let next_write = next.filter(|it| it.size > 0).map(|it| it.first_write);
        let time = next_write.map_or(last.last_write, |it| it.min(last.last_write));
        Some(Point { end_offset: last.end_offset, time, history, copies: Vec::new() })
    }
}
