//! Partitions' logs on one volume: segment files, their indexes, and what makes them durable.
//!
//! A [`Volume`] runs three lanes. The writer appends to segments, the syncer makes appends
//! durable with as few syncs as it can, and the checkpointer records how far each log is known
//! to be good, which bounds recovery. `docs/storage.md` has the formats.

mod agreement;
mod checkpoint;
mod compaction;
mod draft;
mod files;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod history;
mod index;
mod indexes;
mod journal;
mod lanes;
mod lookup;
mod meter;
mod producers;
mod rebuild;
mod recovery;
mod reindex;
mod replica;
mod room;
mod salvage;
mod scan;
mod scrub;
mod segment;
mod stored;
mod summary;
mod surgery;
mod syncer;
mod tail;
#[cfg(test)]
mod tests;
mod transactions;
mod volume;
mod walk;
mod writer;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use compaction::Pass;
pub(crate) use draft::{Draft, Piece};
pub(crate) use files::Files;
pub(crate) use history::History;
pub(crate) use journal::{Entry as JournalEntry, read as read_journal};
pub(crate) use lookup::{IndexEntry, IndexState, read_index};
pub(crate) use meter::Meter;
pub(crate) use producers::{Admission, ProducerState, SequenceError};
pub(crate) use rebuild::{Outline, Rebuild, Rebuilt};
pub(crate) use recovery::Expected;
pub(crate) use replica::{Log, Progress};
pub(crate) use scan::{Finding, Hole, SegmentFile};
pub(crate) use scrub::Scrub;
pub(crate) use segment::Segment;
pub(crate) use stored::{StoredLog, StoredVolume};
pub(crate) use summary::{Layout, Rewrite, Summary};
pub(crate) use surgery::{Fate, set_aside};
pub(crate) use syncer::BULK_SYNC_BYTES;
pub(crate) use tail::{Slot, Tail};
pub(crate) use volume::{CHECKPOINT_FILE, DATA_FILES, Volume, has_logs};
pub(crate) use walk::Walk;
pub(crate) use writer::Append;

/// Names a partition for good: a topic made again under the same name has another id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct LogId {
    pub topic: Uuid,
    pub partition: i32,
}
