//! What becomes of each partition and each committed offset. It only computes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::succession::Succession;
use super::{Clamp, RestoreError};
use crate::backup::{Keeping, Log, Manifest, Point, SegmentCopy};
use crate::catalog::{self, Assignment, Claim, Record};
use crate::clock::UnixMillis;
use crate::config::VolumeSettings;
use crate::group::Offsets;
use crate::log::LogId;
use crate::record::Offset;
use crate::tier::{ObjectId, RemoteSegment};

pub(super) struct Plan {
    /// With its offsets clamped.
    pub manifest: Manifest,
    /// Of the manifest that the new broker goes on from.
    pub claim: Claim,
    /// One for each of the manifest's.
    pub topics: Vec<TopicPlan>,
    pub clamps: Vec<Clamp>,
}

pub(super) struct TopicPlan {
    /// On the new volumes.
    pub entry: Arc<catalog::Topic>,
    pub logs: Vec<LogPlan>,
}

#[derive(Clone)]
pub(super) struct LogPlan {
    pub id: LogId,
    /// Of what is kept, in grace or not.
    pub start: Offset,
    pub end: Offset,
    /// `None` for a log that begins anew at its end.
    pub point: Option<Arc<Point>>,
    /// Why it begins anew, although the manifest lists its records.
    pub lost_object: Option<ObjectId>,
}

impl Plan {
    pub fn of(
        mut manifest: Manifest,
        volumes: &[VolumeSettings],
        now: UnixMillis,
    ) -> Result<Self, RestoreError> {
        let lost = Vec::from_iter(manifest.volumes.keys().copied());
        let (mut succession, mut topics) = (Succession::new(&lost, volumes), Vec::new());
        for topic in &manifest.topics {
            let mut entry = catalog::Topic::clone(&topic.entry);
            for old in &mut entry.partitions {
                let new = Assignment::new(succession.replicas(old.wanted()));
                *old = Assignment { leader_epoch: old.leader_epoch, ..new };
            }
            let logs = entry.logs().zip(&topic.logs).map(|(id, log)| {
                let plan = LogPlan::of(id, log, topic.keeping);
                let (topic, partition, end) = (entry.name.clone(), id.partition, plan.end);
                let is_whole = plan.is_listed_in(log);
                is_whole.then_some(plan).ok_or(RestoreError::Incomplete { topic, partition, end })
            });
            let logs = logs.collect::<Result<_, _>>()?;
            topics.push(TopicPlan { entry: entry.into(), logs });
        }
        let clamps = clamp(&mut Arc::make_mut(&mut manifest.groups).offsets, &topics, now);
        Ok(Self { claim: manifest.edition.claim, manifest, topics, clamps })
    }
}

impl LogPlan {
    fn of(id: LogId, Log { extent, known_end, point }: &Log, keeping: Keeping) -> Self {
        let start = extent.kept_start();
        match point.clone().filter(|it| it.end_offset >= start) {
            Some(point) => {
                Self { end: point.end_offset, point: Some(point), ..Self::empty(id, start) }
            }
            None if keeping == Keeping::OptedOut => {
                Self::empty(id, extent.log_start.max(*known_end))
            }
            None => Self::empty(id, extent.log_start),
        }
    }

    pub fn empty(id: LogId, at: Offset) -> Self {
        Self { id, start: at, end: at, point: None, lost_object: None }
    }

    /// The copies that are to be on the disk.
    pub fn copies(&self) -> &[SegmentCopy] {
        let copies = self.point.as_ref().map_or(&[][..], |point| &point.copies);
        &copies[copies.partition_point(|it| it.segment.end_offset <= self.start)..]
    }

    /// The segments that stay in the tier. Those beyond the end may hold half a transaction.
    fn remote<'a>(&self, log: &'a Log) -> &'a [RemoteSegment] {
        let remote = log.extent.remote_from(self.start);
        let end = if self.copies().is_empty() { self.end } else { self.start };
        &remote[..remote.partition_point(|it| it.end_offset <= end)]
    }

    fn is_listed_in(&self, log: &Log) -> bool {
        let segments = self.remote(log).iter().chain(self.copies().iter().map(|it| &it.segment));
        let segments = Vec::from_iter(segments);
        segments.first().is_none_or(|first| first.object.base_offset <= self.start)
            && segments.is_sorted_by(|a, b| a.end_offset == b.object.base_offset)
            && segments.last().map_or(self.start, |last| last.end_offset) == self.end
    }

    pub fn log_start(&self, log: &Log) -> Offset {
        log.extent.log_start.clamp(self.start, self.end)
    }

    /// What the catalog is told of it.
    pub fn records(&self, saved: &Log) -> impl Iterator<Item = Record> {
        let (log, end) = (self.id, self.end);
        let graces = saved.extent.graces().map(move |(offsets, until)| Record::GraceBegun {
            log,
            below: offsets.end.min(end),
            until,
        });
        let uploads = self.remote(saved).iter().copied().map(Record::Uploaded);
        [Record::LogStart { log, offset: self.start }].into_iter().chain(graces).chain(uploads)
    }
}

/// Leaves no offset beyond its log's end, and none for a log that is gone.
fn clamp(
    groups: &mut BTreeMap<Arc<str>, Offsets>,
    topics: &[TopicPlan],
    now: UnixMillis,
) -> Vec<Clamp> {
    let topics = BTreeMap::from_iter(topics.iter().map(|topic| (topic.entry.id, topic)));
    let mut clamps = Vec::new();
    groups.retain(|group, offsets| {
        offsets.retain(|id, partitions| {
            let Some(TopicPlan { entry, logs }) = topics.get(id) else { return false };
            partitions.retain(|&partition, committed| {
                let Some(log) = logs.get(partition as usize) else { return false };
                // The group has lost its members, which were all that kept an old offset alive.
                committed.committed_at_ms = now;
                if committed.offset > log.end {
                    let (group, topic) = (group.clone(), entry.name.clone());
                    let (from, to) = (committed.offset, log.end);
                    clamps.push(Clamp { group, topic, partition, from, to });
                    let epoch = log.point.as_ref().and_then(|it| it.history.epoch_at(to - 1));
                    (committed.offset, committed.leader_epoch) = (to, epoch.unwrap_or(-1));
                }
                true
            });
            !partitions.is_empty()
        });
        !offsets.is_empty()
    });
    clamps
}
