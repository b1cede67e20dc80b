//! Kafka's v2 record batch: the unit that is produced, stored, uploaded and fetched.
//!
//! A batch's records are read to check them, and only compaction ever rebuilds them.

mod aborted;
mod batch;
#[cfg(any(test, fuzzing))]
mod builder;
mod codec;
mod compose;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod header;
mod lz4;
mod marker;
mod records;
mod unpacked;

pub(crate) use aborted::{Aborted, Open};
pub(crate) use batch::{Batch, Rules, batches};
#[cfg(any(test, fuzzing))]
pub(crate) use builder::Builder;
pub(crate) use codec::{Codec, Compression};
pub(crate) use compose::NewRecord;
pub(crate) use header::{HEADER_BYTES, Header};
pub(crate) use marker::Marker;
pub(crate) use records::Stored;
pub(crate) use unpacked::Unpacked;

use crate::clock::UnixMillis;

pub(crate) type Offset = i64;

/// Whether a number from a file or an object can be an offset. No log comes near the bound, and
/// sums of such offsets do not overflow.
pub(crate) fn is_offset(number: Offset) -> bool {
    (0..=1 << 61).contains(&number)
}

/// The same for the size of a segment, which has positions of 32 bits.
pub(crate) fn is_segment_size(bytes: u64) -> bool {
    bytes <= 1 << 36
}

/// The timestamp of a record that has none.
pub(crate) const NO_TIMESTAMP: UnixMillis = -1;

/// The most that one batch's records may take once decompressed. They are streamed, so only the
/// codec's window is in memory: at most 128 MiB for zstd, or one block of snappy or lz4.
pub(crate) const DECOMPRESSED_BYTES_MAX: u64 = 256 << 20;

/// A record found by its time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Found {
    pub offset: Offset,
    pub timestamp: UnixMillis,
    pub leader_epoch: i32,
}

/// Where a read must stop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub end_offset: Offset,
    pub bytes: usize,
    /// Take the first batch whatever its size, so that no batch can block a consumer.
    pub at_least_one: bool,
}

impl Limit {
    /// Whether `header`'s batch may follow the `taken` bytes before it.
    pub fn admits(&self, taken: usize, header: &Header) -> bool {
        let fits = taken + header.size <= self.bytes || taken == 0 && self.at_least_one;
        fits && header.end_offset() <= self.end_offset
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BatchError {
    /// The bytes are not what their writer sent.
    #[error("{0}")]
    Corrupt(&'static str),
    /// The bytes arrived whole, and break a rule of the format or of the topic.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the records cannot be read: {0}")]
    Unreadable(String),
    #[error("the records take more than {0} bytes once decompressed")]
    Inflates(u64),
    #[error("only the broker marks a batch as LogAppendTime")]
    AppendTime,
    #[error("timestamp {timestamp} is outside the range from {earliest} to {latest}")]
    Timestamp { timestamp: UnixMillis, earliest: UnixMillis, latest: UnixMillis },
}
