//! The replicas that a partition's appends go to, and how one comes to be among them.
//!
//! Offsets are given once, in memory, and every append is queued for the whole crew. So when the
//! leader's volume fails, the others have or will have all that it had, and nothing is cut.
//!
//! A replica counts towards the high watermark from before the catalog lists it as in sync until
//! after it no longer does.

use std::sync::Arc;

use super::{Head, Partition};
use crate::catalog::Assignment;
use crate::clock::UnixMillis;
use crate::log::{Append, History, Log, Slot, Volume};
use crate::record::{Batch, Offset};
use crate::wire::ApiError;

#[derive(Clone)]
pub(crate) struct Replica {
    pub volume: Arc<Volume>,
    pub log: Arc<Log>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// It takes new appends, but what it copied is not synced yet.
    Joining,
    /// It has all that was acknowledged, which the catalog is about to record.
    Ready,
    InSync,
}

#[derive(Clone)]
pub(crate) struct Crew {
    pub leader_epoch: i32,
    /// The leader first. Their logs share one [`Progress`](crate::log::Progress).
    pub replicas: Vec<Replica>,
    /// How many the partition has, and how many of those are in sync.
    pub(super) assigned: usize,
    pub(super) in_sync: usize,
    /// Why no append is taken for now.
    pub(super) refusal: Option<ApiError>,
}

impl Crew {
    /// `replicas` must include the leader.
    pub(super) fn new(assignment: &Assignment, mut replicas: Vec<Replica>) -> Self {
        replicas.sort_by_key(|replica| replica.volume.id != assignment.leader);
        for replica in replicas.iter_mut().filter(|it| assignment.in_sync.contains(&it.volume.id)) {
            replica.stage = Stage::InSync;
        }
        let (assigned, in_sync) = (assignment.factor(), assignment.in_sync.len());
        Self { leader_epoch: assignment.leader_epoch, replicas, assigned, in_sync, refusal: None }
    }

    /// As in Kafka, no more are asked for than the partition has.
    pub fn has_in_sync(&self, wanted: usize) -> bool {
        self.in_sync >= wanted.min(self.assigned)
    }

    fn is_as(&self, assignment: &Assignment) -> bool {
        let is_listed =
            |it: &Replica| it.stage == Stage::InSync && assignment.in_sync.contains(&it.volume.id);
        let counts =
            [self.replicas.len(), self.in_sync].map(|count| count == assignment.in_sync.len());
        (self.leader_epoch, self.assigned) == (assignment.leader_epoch, assignment.factor())
            && counts == [true; 2]
            && self.refusal.is_none()
            && self.replicas.iter().all(is_listed)
    }
}

/// The appends that a replica has missed while it copies the last of what came before them.
pub(super) struct Backlog {
    pub volume: i32,
    pub appends: Vec<(Batch, Slot, bool)>,
}

/// A replica on its way into the crew. Dropping it before it is ready takes it out again.
pub(crate) struct Join {
    partition: Arc<Partition>,
    volume: i32,
    /// What it must copy up to, and the partition's history there.
    pub end_offset: Offset,
    pub history: History,
}

impl Partition {
    /// Follows an assignment that the catalog has recorded, and whose leader is in the crew. Of the
    /// replicas that are not in sync, those stay that were on their way in and are `fit`.
    pub fn arrange(&self, assignment: &Assignment, is_fit: impl Fn(&Replica) -> bool) {
        if self.crew().is_as(assignment) {
            return;
        }
        self.change_crew(|_, crew| {
            crew.replicas.retain(|replica| {
                let id = replica.volume.id;
                let is_on_its_way = replica.stage != Stage::InSync && is_fit(replica);
                assignment.in_sync.contains(&id)
                    || is_on_its_way && assignment.replicas.contains(&id)
            });
            *crew = Crew::new(assignment, std::mem::take(&mut crew.replicas));
        });
    }

    /// Serves reads as `assignment` says, which the catalog could not record. Nobody leaves the
    /// crew, so the high watermark stays at what all who are recorded as in sync have.
    pub fn freeze(&self, assignment: &Assignment, refusal: ApiError) {
        self.change_crew(|_, crew| {
            let arranged = Crew::new(assignment, std::mem::take(&mut crew.replicas));
            *crew = Crew { refusal: Some(refusal), ..arranged };
        });
    }

    /// Goes on from a longer log, in a broker that appends nothing.
    pub fn leap(&self, assignment: &Assignment, to: Replica) {
        self.change_crew(|head, crew| {
            (head.tail, head.history) = (to.log.tail(), to.log.history());
            *crew = Crew::new(assignment, vec![to]);
        });
    }

    pub fn has_in_crew(&self, volume: i32) -> bool {
        self.crew().replicas.iter().any(|it| it.volume.id == volume && it.volume.fuse.is_intact())
    }

    /// From now on, appends are kept for `volume` too.
    pub fn begin_join(self: &Arc<Self>, volume: i32) -> Join {
        let mut head = self.head.lock();
        head.backlogs.push(Backlog { volume, appends: Vec::new() });
        let (end_offset, history) = (head.tail.end_offset(), head.history.clone());
        // That leaves out the producers that have only been turned away, which are never stored.
        Join { partition: self.clone(), volume, end_offset, history: history.below(end_offset) }
    }

    fn change_crew(&self, change: impl FnOnce(&mut Head, &mut Crew)) {
        let mut head = self.head.lock();
        // A replica that joins may be behind for a moment, and must not take it back.
        self.committed();
        let mut crew = Crew::clone(&self.crew.load());
        change(&mut head, &mut crew);
        self.crew.store(crew.into());
        drop(head);
        self.progress.wake_all();
    }
}

impl Join {
    /// Hands the backlog to a log that is written up to the end offset, and all later appends too.
    /// Returns the offset up to which others may have acknowledged without it.
    pub fn attach(&self, volume: &Arc<Volume>, log: &Arc<Log>, now: UnixMillis) -> Offset {
        let mut missed_until = self.end_offset;
        self.partition.change_crew(|head, crew| {
            missed_until = head.tail.end_offset();
            let backlogs = head.backlogs.extract_if(.., |backlog| backlog.volume == self.volume);
            let missed = Vec::from_iter(backlogs.flat_map(|backlog| backlog.appends));
            if self.partition.closed().is_some() {
                return;
            }
            for (batch, slot, durable) in missed {
                volume.append(Append { log: log.clone(), batch, slot, durable }, now);
            }
            volume.roll(log.clone(), head.tail.base_offset());
            let (volume, log) = (volume.clone(), log.clone());
            crew.replicas.push(Replica { volume, log, stage: Stage::Joining });
        });
        missed_until
    }

    /// All that it missed must be as safe on its volume as it is on the others.
    pub fn finish(self) {
        self.partition.change_crew(|_, crew| {
            let own = crew.replicas.iter_mut().filter(|replica| self.is_own(replica));
            own.for_each(|replica| replica.stage = Stage::Ready);
        });
    }

    fn is_own(&self, replica: &Replica) -> bool {
        replica.volume.id == self.volume && replica.stage == Stage::Joining
    }
}

impl Drop for Join {
    fn drop(&mut self) {
        self.partition.change_crew(|head, crew| {
            head.backlogs.retain(|backlog| backlog.volume != self.volume);
            crew.replicas.retain(|replica| !self.is_own(replica));
        });
    }
}
