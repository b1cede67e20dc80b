//! Decides what is left of each batch. It must see all of a log's batches, in order.

use std::collections::HashSet;
use std::ops::Range;

use super::keys::Keys;
use super::source::Sourced;
use crate::clock::UnixMillis;
use crate::record::{Batch, BatchError, Header, Offset, Unpacked};

/// Some clients hold the distance from a horizon to a timestamp in 64 bits of nanoseconds.
const DELETE_RETENTION_MS_MAX: i64 = 100 * 365 * 24 * 60 * 60 * 1000;

pub(super) struct Sieve {
    /// Earlier passes applied the keys below these offsets, and this one applies theirs.
    pub dirty: Range<Offset>,
    /// The producers that have a record left in their present transaction.
    pub with_records: HashSet<i64>,
    pub now: UnixMillis,
    keys: Keys,
    new_horizon: UnixMillis,
}

pub(super) enum Verdict {
    Kept,
    Changed(Batch),
    Dropped,
}

/// With the time at which what is left of the batch needs another look.
type Sifted = Result<(Verdict, Option<UnixMillis>), BatchError>;

/// When a batch's tombstones may go, or the batch itself if it is a marker that is not needed.
#[derive(Clone, Copy, PartialEq)]
enum Horizon {
    /// Its keys are not applied yet, so the records that it deletes may still be there.
    Unset,
    New(UnixMillis),
    Ahead(UnixMillis),
    Passed,
}

impl Sieve {
    pub fn new(
        dirty: Range<Offset>,
        keys: Keys,
        delete_retention_ms: i64,
        now: UnixMillis,
    ) -> Self {
        let new_horizon = now.saturating_add(delete_retention_ms.min(DELETE_RETENTION_MS_MAX));
        Self { dirty, with_records: HashSet::new(), keys, now, new_horizon }
    }

    /// Takes note of a dirty batch's keys. The dirty offsets end at the first that does not fit.
    pub fn learn(&mut self, batch: &Sourced) -> Result<(), BatchError> {
        if batch.is_aborted || batch.header.is_control() {
            return Ok(());
        }
        for record in Unpacked::new(&batch.header, batch.records)?.records() {
            let record = record?;
            if let Some(key) = record.key.filter(|_| self.dirty.contains(&record.offset))
                && !self.keys.note(key, record.offset)
            {
                self.dirty.end = record.offset;
            }
        }
        Ok(())
    }

    pub fn sift(&mut self, &Sourced { header, records, is_aborted }: &Sourced) -> Sifted {
        if is_aborted {
            return Ok((Verdict::Dropped, None));
        }
        if header.is_control() && self.with_records.remove(&header.producer_id) {
            return Ok((Verdict::Kept, None));
        }
        let (unpacked, horizon) = (Unpacked::new(&header, records)?, self.horizon(&header));
        let (mut kept, mut must_expire) = (Vec::new(), false);
        for record in unpacked.records() {
            let record = record?;
            // A record without a key is from before the topic was compacted. Nothing replaces it.
            let key = record.key.filter(|_| !header.is_control());
            let expires = header.is_control() || key.is_some() && !record.has_value;
            let is_replaced = key.is_some_and(|key| self.keys.has_later(key, record.offset));
            let is_kept = !(is_replaced || expires && horizon == Horizon::Passed);
            must_expire |= is_kept && expires;
            kept.push(is_kept);
        }
        if !kept.contains(&true) {
            return Ok((Verdict::Dropped, None));
        }
        if header.is_transactional() && !header.is_control() {
            self.with_records.insert(header.producer_id);
        }
        let (stamp, due) = match horizon {
            Horizon::New(time) if must_expire => (Some(time), Some(time)),
            Horizon::Ahead(time) if must_expire => (None, Some(time)),
            _ => (None, None),
        };
        if stamp.is_none() && !kept.contains(&false) {
            return Ok((Verdict::Kept, due));
        }
        Ok((Verdict::Changed(unpacked.with_only(&kept, stamp)?), due))
    }

    fn horizon(&self, header: &Header) -> Horizon {
        // Only one that an earlier pass has set counts, since a producer could send any.
        match header.delete_horizon().filter(|_| header.end_offset() <= self.dirty.start) {
            Some(time) if time <= self.now => Horizon::Passed,
            Some(time) => Horizon::Ahead(time),
            None if header.end_offset() <= self.dirty.end => Horizon::New(self.new_horizon),
            None => Horizon::Unset,
        }
    }
}
