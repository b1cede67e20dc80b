//! What is known to be at each offset of a partition, how safe it is there, and what may remove it.

use std::collections::BTreeMap;
use std::fmt;

use super::{Era, LogId, Model, Moment, Offset, Outcome, WriteId};
use crate::broker::simulation::notes::{Breach, Event, add, fail, total, trace};
use crate::broker::simulation::plan::TopicPlan;
use crate::clock::Clock;

#[derive(Clone)]
pub struct Log {
    pub topic: TopicPlan,
    pub partition: i32,
    pub is_live: bool,
    /// A client or a policy has asked for all below this to go.
    doomed_below: Offset,
    /// All below this is gone for good, as a client was told at that moment.
    pub(super) deleted_below: (Offset, Moment),
    /// What lies below this has been found to be rightly deleted.
    pub(super) excused_below: Offset,
    pub(super) entries: BTreeMap<Offset, Entry>,
    /// All that has ever been read, by offset and leader epoch.
    pub(super) ever_read: BTreeMap<(Offset, i32), Content>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Record(WriteId),
    Marker,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub content: Content,
    pub safety: Safety,
    /// When it came to be known as this safe.
    pub since: Moment,
    /// The same, by the wall clock.
    pub time: i64,
}

/// What an acknowledgement, or being shown to a consumer, has promised.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Safety {
    /// In the leader's page cache.
    OnLeader,
    /// In the page cache of each replica that is in sync.
    Written,
    Synced,
}

impl Log {
    pub(super) fn new(topic: &TopicPlan, partition: i32) -> Self {
        Self {
            topic: topic.clone(),
            partition,
            is_live: false,
            doomed_below: 0,
            deleted_below: Default::default(),
            excused_below: 0,
            entries: BTreeMap::new(),
            ever_read: BTreeMap::new(),
        }
    }

    pub fn doom(&mut self, below: Offset) {
        self.doomed_below = self.doomed_below.max(below);
    }

    /// As far as anybody has heard.
    pub fn end(&self) -> Offset {
        self.entries.last_key_value().map_or(0, |(last, _)| last + 1)
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.topic.name, self.partition)
    }
}

impl Model {
    pub fn acknowledged(&mut self, writes: &[WriteId], base_offset: Offset, acks: i16) {
        let log = self.writes[writes[0]].record.log;
        trace!("model: {} has writes {writes:?} from offset {base_offset}", self.logs[log]);
        add(Event::AcknowledgedRecord, writes.len() as u64);
        for (offset, &write) in (base_offset..).zip(writes) {
            let content = Content::Record(write);
            let safety = if acks == 1 { Safety::OnLeader } else { self.full_safety(log, content) };
            self.learn(log, offset, content, safety);
        }
    }

    /// For a batch that follows on the acknowledged ones of its producer.
    pub fn sequence_refused(&self, log: LogId, producer_id: i64) {
        let name = &self.logs[log];
        if name.topic.is_durable {
            fail(Breach::Lost, format!("{name} has lost track of producer {producer_id}"));
        }
    }

    pub fn records_deleted(&mut self, log: LogId, below: Offset) {
        let deleted = (below, self.moment());
        if below > self.logs[log].deleted_below.0 {
            self.logs[log].deleted_below = deleted;
        }
    }

    /// A clean stop syncs all that the process has written.
    pub fn stopped_cleanly(&mut self) {
        let now = Era::now();
        for entry in self.logs.iter_mut().flat_map(|log| log.entries.values_mut()) {
            if matches!(entry.content, Content::Record(write) if self.writes[write].era == now) {
                entry.safety = Safety::Synced;
            }
        }
    }

    /// That of `acks=all`, and of what consumers see.
    pub(super) fn full_safety(&self, log: LogId, content: Content) -> Safety {
        match content {
            _ if self.logs[log].topic.is_durable => Safety::Synced,
            Content::Record(it) if self.writes[it].record.transaction.is_none() => Safety::Written,
            _ => Safety::Synced,
        }
    }

    /// Whether nothing has happened that its safety does not cover.
    pub(super) fn holds(&self, entry: &Entry) -> bool {
        let (Content::Record(write), Safety::OnLeader | Safety::Written) =
            (entry.content, entry.safety)
        else {
            return true;
        };
        let (then, now) = (self.writes[write].era, Era::now());
        // The leader may have left the in-sync set before the others had written it.
        let needs_process = entry.safety == Safety::OnLeader && self.has_replicas;
        then.mishaps == now.mishaps && (then.kills == now.kills || !needs_process)
    }

    pub(super) fn learn(&mut self, log: LogId, offset: Offset, content: Content, safety: Safety) {
        let (new, name) = (
            Entry { content, safety, since: self.moment(), time: self.clock.now() },
            &self.logs[log],
        );
        match name.entries.get(&offset) {
            Some(old) if old.content == content && old.safety >= safety => return,
            Some(old) if old.content == content => {}
            Some(old) if self.holds(old) => {
                fail(Breach::OffsetReused, format!("{name} at {offset} had {old:?}, now {new:?}"));
            }
            Some(_) => add(Event::UnsyncedRecordLost, 1),
            None => {}
        }
        if let Content::Record(write) = content
            && let Some(before) = self.writes[write].offset.replace(offset)
            && let Some(old) = self.logs[log].entries.get(&before).filter(|_| before != offset)
            && old.content == content
        {
            if self.holds(old) {
                let name = &self.logs[log];
                fail(
                    Breach::Duplicated,
                    format!("{name} has write {write} at {before} and {offset}"),
                );
            }
            self.logs[log].entries.remove(&before);
        }
        self.logs[log].entries.insert(offset, new);
    }

    pub(super) fn may_be_deleted(&self, log: LogId, offset: Offset, entry: &Entry) -> bool {
        let (Content::Record(write), name) = (entry.content, &self.logs[log]) else { return true };
        let is_expired = |age| self.writes[write].record.time + age <= self.clock.latest();
        offset < name.doomed_below
            || name.topic.retention_ms.is_some_and(is_expired)
            || self.may_be_compacted(log, (offset, entry), |_| true)
    }

    /// `can_replace` says which later writes to its key count.
    pub(super) fn may_be_compacted(
        &self,
        log: LogId,
        (offset, entry): (Offset, &Entry),
        can_replace: impl Fn(WriteId) -> bool,
    ) -> bool {
        let Some(tombstone_ms) = self.logs[log].topic.tombstone_ms else { return false };
        let Content::Record(write) = entry.content else { return true };
        let record = self.writes[write].record;
        let is_spent = record.time + tombstone_ms <= self.clock.latest()
            || total(&[Event::ClockJumpedBack]) > 0;
        let mut others = self.writes.iter().enumerate().rev();
        !matches!(self.outcome_of(write), Outcome::Committed(_))
            || record.is_tombstone && is_spent
            || others.any(|(id, other)| {
                (other.record.log, other.record.key) == (log, record.key)
                    && id != write
                    && write < other.precedes
                    && !self.is_known_below(id, offset)
                    && matches!(self.outcome_of(id), Outcome::Committing | Outcome::Committed(_))
                    && can_replace(id)
            })
    }

    fn is_known_below(&self, write: WriteId, offset: Offset) -> bool {
        let (log, at) = (self.writes[write].record.log, self.writes[write].offset);
        let entry = at.filter(|&at| at < offset).and_then(|at| self.logs[log].entries.get(&at));
        entry.is_some_and(|entry| entry.content == Content::Record(write) && self.holds(entry))
    }
}
