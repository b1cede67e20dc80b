//! What a segment's batches add up to, and the index entries that they call for.
//!
//! The same batches always give the same entries, so a lost index can be rebuilt to the byte.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::Slot;
use super::index::Digest;
use super::indexes::Rebuilt;
use crate::clock::UnixMillis;
use crate::record::{
    Aborted, Codec, HEADER_BYTES, Header, NO_TIMESTAMP, Offset, is_offset, is_segment_size,
};

/// A batch's last offset less the segment's base offset, then the batch's position.
pub(super) type OffsetEntry = [u8; 8];
/// The largest timestamp so far, then the relative last offset of the batch that has it.
pub(super) type TimeEntry = [u8; 12];
/// A version, then the fields of an [`Abort`].
pub(super) type AbortEntry = [u8; 34];

/// An aborted transaction, as far as one segment has it.
#[derive(Clone, Copy)]
pub(crate) struct Abort {
    pub(super) transaction: Aborted,
    /// Every transaction that began below this had ended by then, so a search can stop here.
    pub(super) stable_offset: Offset,
}

impl Abort {
    fn entry(self) -> AbortEntry {
        let Aborted { producer_id, first_offset, last_offset } = self.transaction;
        let mut entry = [0; _];
        let mut fields = &mut entry[2..];
        for field in [producer_id, first_offset, last_offset, self.stable_offset] {
            fields.put_i64(field);
        }
        entry
    }

    pub(super) fn of(entry: &AbortEntry) -> Self {
        let mut fields = &entry[2..];
        let [producer_id, first_offset, last_offset, stable_offset] =
            std::array::from_fn(|_| fields.get_i64());
        Self { transaction: Aborted { producer_id, first_offset, last_offset }, stable_offset }
    }
}

/// What one batch, or the closing of a segment, adds to the indexes.
#[derive(Default)]
pub(super) struct Entries {
    pub offset: Option<OffsetEntry>,
    pub time: Option<TimeEntry>,
    pub abort: Option<AbortEntry>,
}

/// How a topic's segments are cut and indexed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub index_bytes: u64,
    pub index_interval_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub size: u64,
    /// Of `size`, what lies in compressed batches.
    pub compressed_size: u64,
    pub closed: bool,
    pub max_timestamp: UnixMillis,
    /// By the broker's clock, like `last_write`.
    pub first_write: UnixMillis,
    pub last_write: UnixMillis,
    first_batch_timestamp: UnixMillis,
    offset_of_max_timestamp: Offset,
    pub(super) index_interval_bytes: u64,
    indexed_position: u64,
    indexed_timestamp: UnixMillis,
    pub(super) offset_index: Digest,
    pub(super) time_index: Digest,
    #[serde(default, skip_serializing_if = "Digest::is_empty")]
    pub(super) abort_index: Digest,
    /// Compacted segments are a log's first. They have gaps between batches, and no aborted record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<Rewrite>,
}

/// What compaction has made of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    /// Rises within a log, by random steps. Segments with the same id have the same bytes.
    pub(super) id: u64,
    /// The keys of the records below this have been applied to all that comes before them.
    pub(super) clean_end: Offset,
    /// From here on it has only a batch without records.
    pub records_end: Offset,
    /// When the first of its tombstones and markers may go.
    pub(super) horizon: Option<UnixMillis>,
}

impl Rewrite {
    /// Whether later rewrites can have higher ids.
    pub fn is_sound(&self) -> bool {
        self.id < 1 << 63
    }

    pub(super) fn is_due(&self, now: UnixMillis) -> bool {
        self.horizon.is_some_and(|horizon| horizon <= now)
    }
}

impl Summary {
    pub(super) fn empty(base_offset: Offset) -> Self {
        Self {
            base_offset,
            end_offset: base_offset,
            size: 0,
            compressed_size: 0,
            closed: false,
            max_timestamp: NO_TIMESTAMP,
            first_write: 0,
            last_write: 0,
            first_batch_timestamp: NO_TIMESTAMP,
            offset_of_max_timestamp: base_offset,
            index_interval_bytes: 0,
            indexed_position: 0,
            indexed_timestamp: NO_TIMESTAMP,
            offset_index: Digest::default(),
            time_index: Digest::default(),
            abort_index: Digest::default(),
            rewrite: None,
        }
    }

    /// Whether its numbers can be added, and taken for sizes.
    pub(super) fn is_sound(&self) -> bool {
        let indexes = [self.offset_index, self.time_index, self.abort_index];
        [self.base_offset, self.end_offset, self.offset_of_max_timestamp].into_iter().all(is_offset)
            && self.base_offset <= self.end_offset
            && is_segment_size(self.size)
            && self.compressed_size.max(self.indexed_position) <= self.size
            && indexes.iter().all(|index| index.entries as u64 <= self.size)
            && self.rewrite.is_none_or(|it| it.is_sound())
    }

    /// The name of its files, without an extension.
    pub(super) fn stem(&self) -> String {
        match self.rewrite {
            Some(Rewrite { id, .. }) => format!("{:020}.{id:x}", self.base_offset),
            None => format!("{:020}", self.base_offset),
        }
    }

    /// Whether it only stands in for offsets that damage has taken.
    pub fn is_gap(&self) -> bool {
        self.size == HEADER_BYTES as u64 && self.rewrite.is_none()
    }

    /// A gap and the batches that it stands for have the same offsets, and must not mend each other.
    pub(super) fn is_of_its_kind(&self, header: &Header) -> bool {
        self.rewrite.is_some() || self.is_gap() == (header.record_count == 0)
    }

    pub(super) fn index_bytes(&self) -> u64 {
        (self.offset_index.entries * size_of::<OffsetEntry>()) as u64
    }

    /// Whether the segment has been open for `segment_ms` by the broker's clock.
    pub fn is_aged(&self, segment_ms: i64, now: UnixMillis) -> bool {
        self.size > 0 && now.saturating_sub(self.first_write) > segment_ms
    }

    /// Where one of its batches goes in a copy, so that the copy gets this summary too.
    pub fn slot_of(&self, header: &Header) -> Slot {
        let is_first = header.base_offset == self.base_offset;
        Slot {
            segment: self.base_offset,
            index_interval_bytes: self.index_interval_bytes,
            time: if is_first { self.first_write } else { self.last_write },
        }
    }

    pub(super) fn must_roll_before(&self, next: &Header, layout: &Layout, now: UnixMillis) -> bool {
        let spans_too_long = self.first_batch_timestamp != NO_TIMESTAMP
            && next.max_timestamp.saturating_sub(self.first_batch_timestamp) > layout.segment_ms;
        self.size > 0
            && (self.size + next.size as u64 > layout.segment_bytes
                || self.index_bytes() >= layout.index_bytes
                || next.last_offset() - self.base_offset > i32::MAX.into()
                || spans_too_long
                || self.is_aged(layout.segment_ms, now))
    }

    /// The first batch fixes the index interval for the whole segment.
    pub(super) fn add(
        &mut self,
        header: &Header,
        abort: Option<Abort>,
        Slot { index_interval_bytes, time: now, .. }: Slot,
    ) -> Entries {
        let (position, abort) = (self.size, abort.map(|it| self.abort_index.add(it.entry())));
        if position == 0 {
            self.first_write = now;
            self.first_batch_timestamp = header.max_timestamp;
            self.index_interval_bytes = index_interval_bytes;
        }
        if header.max_timestamp > self.max_timestamp {
            self.max_timestamp = header.max_timestamp;
            self.offset_of_max_timestamp = header.last_offset();
        }
        self.size += header.size as u64;
        if header.codec() != Ok(Codec::None) {
            self.compressed_size += header.size as u64;
        }
        self.end_offset = header.end_offset();
        self.last_write = now;
        if position - self.indexed_position <= self.index_interval_bytes {
            return Entries { abort, ..Entries::default() };
        }
        self.indexed_position = position;
        let entry = u64::from(self.relative(header.last_offset())) << 32 | position;
        let offset = Some(self.offset_index.add(entry.to_be_bytes()));
        Entries { offset, time: self.index_time(), abort }
    }

    /// As far as indexing goes, what it was before the last batch that `entries` point to.
    pub(super) fn as_indexed_by(&self, entries: &Rebuilt) -> Self {
        let position = entries.offsets.last().map_or(0, |it| self.offset_and_position(it).1);
        let time = entries.times.last().map_or(NO_TIMESTAMP, |it| self.time_and_offset(it).0);
        Self {
            size: position,
            indexed_position: position,
            max_timestamp: time,
            indexed_timestamp: time,
            offset_index: Digest::of(&entries.offsets),
            time_index: Digest::of(&entries.times),
            abort_index: Digest::of(&entries.aborts),
            ..*self
        }
    }

    /// As in Kafka, a closed segment's time index ends with its largest timestamp.
    pub(super) fn close(&mut self) -> Entries {
        self.closed = true;
        Entries { time: self.index_time(), ..Entries::default() }
    }

    fn index_time(&mut self) -> Option<TimeEntry> {
        if self.max_timestamp <= self.indexed_timestamp {
            return None;
        }
        self.indexed_timestamp = self.max_timestamp;
        let mut entry = [0; 12];
        entry[..8].copy_from_slice(&self.max_timestamp.to_be_bytes());
        entry[8..].copy_from_slice(&self.relative(self.offset_of_max_timestamp).to_be_bytes());
        Some(self.time_index.add(entry))
    }

    fn relative(&self, offset: Offset) -> u32 {
        (offset - self.base_offset) as u32
    }

    pub(super) fn offset_and_position(&self, entry: &OffsetEntry) -> (Offset, u64) {
        let entry = u64::from_be_bytes(*entry);
        (self.base_offset + (entry >> 32) as Offset, entry & u64::from(u32::MAX))
    }

    pub(super) fn time_and_offset(&self, entry: &TimeEntry) -> (UnixMillis, Offset) {
        let [time @ .., a, b, c, d] = *entry;
        let relative = u32::from_be_bytes([a, b, c, d]);
        (UnixMillis::from_be_bytes(time), self.base_offset + Offset::from(relative))
    }
}
