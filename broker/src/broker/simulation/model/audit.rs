//! The last check, of a whole log that no longer changes. It can be stricter than that of a fetch.

use std::collections::BTreeMap;

use super::log::Content;
use super::{LogId, Model, Offset, Outcome, WriteId};
use crate::broker::simulation::notes::{Breach, fail};

impl Model {
    /// `found` is every record from the log's `start` on, and each has been `read_committed`.
    pub fn audit(&self, log: LogId, start: Offset, found: &[(Offset, WriteId)]) {
        let name = &self.logs[log];
        let (mut offsets, mut last_of_writer) = (BTreeMap::new(), BTreeMap::new());
        let mut last_of_key = BTreeMap::new();
        for &(offset, write) in found {
            let record = self.writes[write].record;
            if let Some(before) = offsets.insert(write, offset) {
                fail(
                    Breach::Duplicated,
                    format!("{name} has write {write} at {before} and {offset}"),
                );
            }
            if let Some(later) =
                last_of_writer.insert(record.writer, write).filter(|&it| it > write)
            {
                fail(
                    Breach::Reordered,
                    format!("{name} has write {write} at {offset}, after {later}"),
                );
            }
            if self.outcome_of(write) != Outcome::Aborted {
                last_of_key.insert(record.key, offset);
            }
        }
        for (&offset, entry) in name.entries.iter().filter(|(_, entry)| self.holds(entry)) {
            let Content::Record(write) = entry.content else { continue };
            let record = self.writes[write].record;
            let outlives = |later: WriteId| {
                offsets
                    .get(&later)
                    .map_or(self.writes[later].record.is_tombstone, |&at| at > offset)
            };
            let is_committed = matches!(self.outcome_of(write), Outcome::Committed(_));
            let breach = match offsets.get(&write) {
                Some(_) => continue,
                None if offset < start && self.may_be_deleted(log, offset, entry) => continue,
                None if offset < start => Breach::Deleted,
                None if !self.may_be_compacted(log, (offset, entry), outlives) => Breach::Lost,
                None if is_committed
                    && last_of_key.get(&record.key).is_some_and(|&it| it < offset) =>
                {
                    Breach::Resurrected
                }
                None => continue,
            };
            fail(breach, format!("in the end {name} lacks offset {offset}: {entry:?}, {record:?}"));
        }
    }
}
