//! Reads every batch and index that the volumes have of one partition.

use std::sync::atomic::Ordering::Relaxed;

use super::holding::{Holder, Holding};
use super::{Problem, Report, Subject};
use crate::audit::Result;
use crate::catalog::Topic;
use crate::disk::StorageError;
use crate::log::{Finding, IndexState, LogId, SegmentFile, StoredLog};
use crate::record::Offset;

/// Every method blocks.
impl Subject {
    /// Those that a start would open, by volume.
    pub(super) fn replicas(&self, id: LogId) -> Vec<(i32, StoredLog)> {
        let Some((topic, assignment)) =
            self.catalog.topic_by_id(id.topic).zip(self.catalog.assignment(id))
        else {
            return Vec::new();
        };
        let floor = self.catalog.extent(id).floor();
        let logs = assignment.replicas.iter().filter_map(|&volume| {
            let log = self.volumes.get(&volume)?.log(id, &topic.name, floor);
            (assignment.in_sync.contains(&volume) || log.synced() >= floor).then_some((volume, log))
        });
        logs.collect()
    }

    pub(super) fn check_replicas(
        &self,
        topic: &Topic,
        id: LogId,
    ) -> Result<(Vec<Holding>, Report)> {
        let (disk, replicas) = (&*self.given.disk, self.replicas(id));
        let in_sync = &topic.partitions[id.partition as usize].in_sync;
        let ends = replicas.iter().filter(|it| in_sync.contains(&it.0)).map(|it| it.1.synced());
        let compared_end = ends.min().unwrap_or(0);
        let (mut holdings, mut report) = (Vec::new(), Report::default());
        for (volume, log) in &replicas {
            let is_in_sync = in_sync.contains(volume);
            let (segments, dir) = (log.segments(disk)?, log.dir.display());
            if !is_in_sync {
                report.note(format!("{dir} is out of sync, and catches up while the broker runs."));
            }
            let floor = self.catalog.extent(id).floor();
            if log.synced() < floor {
                let detail = format!(
                    "its checkpoint ends at offset {}, and the catalog has offsets up to {floor}",
                    log.synced()
                );
                let remedy = "Restore the whole data directory from one copy; or have \
                    kafka-leader-election hold an unclean election, which begins the log anew.";
                report.add(Problem::new(&dir, detail, remedy));
            }
            let mut unindexed = 0;
            for segment in &segments {
                let holder = Holder::Replica { is_in_sync };
                let holding =
                    self.check_segment(log, segment, holder, compared_end, &mut report)?;
                if holding.bad.is_empty() {
                    let stopped_cleanly = self.volumes[volume].stopped_cleanly();
                    unindexed +=
                        usize::from(!self.check_indexes(segment, stopped_cleanly, &mut report)?);
                }
                holdings.push(holding);
            }
            if unindexed > 0 {
                report.note(format!(
                    "{dir}: the indexes of {unindexed} segment(s) are rebuilt when they are needed."
                ));
            }
            let strays = log.strays(disk, &segments)?;
            if !strays.is_empty() && !self.is_running {
                report.note(format!(
                    "{dir} has files that the log does not use: {}.",
                    strays.join(", ")
                ));
            }
        }
        Ok((holdings, report))
    }

    fn check_segment(
        &self,
        log: &StoredLog,
        segment: &SegmentFile,
        holder: Holder,
        mut compared_end: Offset,
        report: &mut Report,
    ) -> Result<Holding> {
        let SegmentFile { path, offsets, summary, .. } = segment;
        let place = path.display().to_string();
        let mut holding = Holding::new(holder, place.clone(), (offsets.start, summary.rewrite));
        let len = segment.len(&*self.given.disk)?;
        report.checked.segments += usize::from(len.is_some());
        for finding in segment.scan(&*self.given.disk)? {
            let bytes = match finding {
                Ok(Finding::Batch { batch, .. }) => {
                    holding.add(&batch.header, compared_end);
                    report.checked.batches += 1;
                    batch.header.size as u64
                }
                Ok(Finding::Hole(hole)) if hole.is_torn => {
                    if !self.is_running {
                        let position = hole.positions.start;
                        report.note(format!("{place} has a torn tail from byte {position} on. It was never synced, and the next start cuts it."));
                    }
                    break;
                }
                Ok(Finding::Hole(hole)) => {
                    if log.is_journaled(&hole.offsets) {
                        report.note(format!(
                            "{place}: {hole}. The next start restores that from the journal."
                        ));
                        (holding.end_offset, compared_end) = (hole.offsets.end, 0);
                    } else {
                        holding.add_bad(hole.offsets, hole.cause);
                    }
                    hole.positions.end - hole.positions.start
                }
                // The disk has lost the sector, and nothing tells where good batches begin again.
                Err(error) => {
                    holding.add_bad(holding.end_offset..offsets.end, error.to_string());
                    break;
                }
            };
            report.checked.bytes += bytes;
            self.given.progress.done.fetch_add(bytes, Relaxed);
        }
        if summary.is_gap() && holding.bad.is_empty() {
            let (first, last) = (offsets.start, offsets.end - 1);
            report.note(format!(
                "{place} stands for offsets {first} to {last}, whose loss was accepted."
            ));
        }
        Ok(holding)
    }

    /// Says whether there is no need to rebuild them, or that has been reported.
    fn check_indexes(
        &self,
        segment: &SegmentFile,
        stopped_cleanly: bool,
        report: &mut Report,
    ) -> Result<bool> {
        match segment.check_indexes(&self.given.disk) {
            Ok(IndexState::Sound) => {}
            // They are never synced.
            Ok(IndexState::Wrong(path)) if stopped_cleanly => {
                let (detail, remedy) = (
                    "it does not match its segment",
                    "None is needed: the broker rebuilds it. It is safe to delete while that is stopped.",
                );
                let good_copies = vec![segment.path.display().to_string()];
                report.add(Problem { good_copies, ..Problem::new(path.display(), detail, remedy) });
            }
            Ok(IndexState::Missing | IndexState::Wrong(_)) => return Ok(false),
            Err(StorageError::Damaged { path, detail }) => {
                let remedy = "It is not the file that the checkpoint knows. Restore that, or delete this one while the broker is stopped.";
                report.add(Problem::new(path.display(), detail, remedy));
            }
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }
}
