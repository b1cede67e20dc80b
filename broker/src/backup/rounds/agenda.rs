//! The parts of cuts that are still to be uploaded, and what becomes of each.
//!
//! A part that fails is tried again as it is, so no log is rolled twice while the store is down.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::backlog::{Behind, Reach};
use super::part::{Fresh, Part};
use crate::backup::{Backup, Groups};
use crate::lifecycle::{MoveError, SMALL_UPLOAD_BYTES};
use crate::log::LogId;
use crate::partition::Partition;

/// They share the catalog's syncs. Large segments also wait for one of the slots for uploads.
const WIDTH_MAX: usize = 32;

#[derive(Default)]
pub(super) struct Agenda {
    /// Those with a part that is queued, under way or failed, and the bytes that it began with.
    logs: BTreeMap<LogId, u64>,
    queued: VecDeque<Part>,
    failed: Vec<Part>,
    whole: Option<Whole>,
    /// What parts that came to nothing had copied, for the next cut of the same partition.
    spares: BTreeMap<LogId, (Weak<Partition>, Fresh)>,
    /// How many go at once. Each success doubles it and each failure halves it, down to none.
    width: usize,
}

/// What becomes restorable in one step, once no part of its cut is missing.
struct Whole {
    groups: Groups,
    transactional: Vec<Part>,
    missing: BTreeSet<LogId>,
}

impl Agenda {
    pub fn is_empty(&self) -> bool {
        self.logs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.logs.len()
    }

    pub fn has(&self, log: LogId) -> bool {
        self.logs.contains_key(&log)
    }

    pub fn has_large_part(&self) -> bool {
        self.logs.values().any(|&bytes| bytes > SMALL_UPLOAD_BYTES)
    }

    /// `logs` must be all that are behind, and the agenda empty.
    pub fn add_whole(&mut self, groups: Groups, logs: Vec<Behind>, backup: &Backup) {
        let missing = logs.iter().map(|it| it.id).collect();
        self.whole = Some(Whole { groups, missing, transactional: Vec::new() });
        self.add(logs, backup);
        self.publish_if_complete(backup);
    }

    /// Rolls the logs. The smallest go first, and all go before those that have waited.
    pub fn add(&mut self, mut logs: Vec<Behind>, backup: &Backup) {
        logs.sort_by_key(|it| std::cmp::Reverse(it.bytes));
        for Behind { topic, id, bytes, reach, .. } in logs {
            let (Reach::Plain(partition) | Reach::Transactional(partition)) = reach else {
                continue;
            };
            let spare =
                self.spares.remove(&id).filter(|it| it.0.as_ptr() == Arc::as_ptr(&partition));
            let fresh = spare.map(|it| it.1).unwrap_or_default();
            self.queued.push_front(Part::cut(&topic, partition, fresh, backup));
            self.logs.insert(id, bytes);
        }
    }

    pub fn keep_spares_for(&mut self, logs: &[Behind]) {
        self.spares.retain(|&id, _| logs.iter().any(|it| it.id == id));
    }

    /// Queues again what has failed. If that has gone on for longer than `patience`, compaction no
    /// longer waits for it.
    pub fn begin_pass(&mut self, patience: Duration) {
        if !self.failed.is_empty() {
            self.queued.extend(self.failed.drain(..));
            self.queued.iter_mut().for_each(|part| part.give_way_after(patience));
        }
        self.width = self.width.max(1);
    }

    pub fn next(&mut self, running: usize) -> Option<Part> {
        self.queued.pop_front_if(|_| running < self.width)
    }

    /// Takes back a part that was under way. Fails if that keeps anything from the backup.
    pub fn settle(
        &mut self,
        part: Part,
        outcome: Result<(), MoveError>,
        backup: &Backup,
    ) -> Result<(), MoveError> {
        match &outcome {
            Ok(()) => self.width = WIDTH_MAX.min(self.width * 2 + 1),
            // Trying these again would not help.
            Err(MoveError::Damaged) => {}
            Err(_) if part.topic(backup).is_err() => {}
            Err(_) => {
                self.width /= 2;
                self.failed.push(part);
                return outcome;
            }
        }
        let log = part.partition.id;
        self.logs.remove(&log);
        let is_of_whole = self.whole.as_mut().is_some_and(|it| it.missing.remove(&log));
        let counts = match &mut self.whole {
            _ if part.is_given_up(backup) => true,
            _ if outcome.is_ok() && part.is_plain => self.publish(vec![part], None, backup),
            Some(whole) if outcome.is_ok() && is_of_whole => {
                whole.transactional.push(part);
                true
            }
            _ => {
                self.spare(vec![part]);
                false
            }
        };
        if let Some(whole) = self.whole.take_if(|_| is_of_whole && !counts) {
            self.spare(whole.transactional);
        }
        match counts && self.publish_if_complete(backup) {
            true => Ok(()),
            false => outcome.and(Err(MoveError::Overtaken)),
        }
    }

    /// `false` if the cut has come to nothing.
    fn publish_if_complete(&mut self, backup: &Backup) -> bool {
        self.whole.take_if(|it| it.missing.is_empty()).is_none_or(|mut whole| {
            whole.transactional.retain(|part| !part.is_given_up(backup));
            self.publish(whole.transactional, Some(whole.groups), backup)
        })
    }

    /// All or nothing, and says which.
    fn publish(&mut self, mut parts: Vec<Part>, groups: Option<Groups>, backup: &Backup) -> bool {
        let is_published = backup.update(|saved| {
            let all_stand = parts.iter().all(|part| part.stands(saved));
            if all_stand {
                parts.iter_mut().for_each(|part| part.publish(saved));
                if let Some(groups) = groups.filter(|it| it.offsets != saved.groups.offsets) {
                    saved.groups = Arc::new(groups);
                }
            }
            all_stand
        });
        if !is_published {
            self.spare(parts);
        }
        is_published
    }

    fn spare(&mut self, parts: Vec<Part>) {
        for Part { partition, fresh, .. } in parts.into_iter().filter(|it| !it.fresh.is_empty()) {
            self.spares.insert(partition.id, (Arc::downgrade(&partition), fresh));
        }
    }
}
