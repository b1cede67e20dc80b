//! One record as a reply has it, cut down to its share of that.

use serde::{Serialize, Serializer};

use crate::audit::inspect::Contents;
use crate::clock::UnixMillis;
use crate::record::{BatchError, Codec, Header, Offset, Stored};

/// What a header takes of the share besides its contents, so that empty ones are bounded too.
const HEADER_COST_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    Disk,
    Tier,
}

/// What a record has to do with a transaction.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transaction {
    Committed,
    Aborted,
    /// It is not below the last stable offset yet.
    Pending,
    CommitMarker,
    AbortMarker,
}

#[derive(Serialize)]
pub(super) struct Record {
    pub offset: Offset,
    timestamp: UnixMillis,
    source: Source,
    codec: Codec,
    transaction: Option<Transaction>,
    key: Option<Field>,
    value: Option<Field>,
    headers: Vec<(Field, Option<Field>)>,
    /// These three tell of the whole record.
    key_bytes: Option<usize>,
    value_bytes: Option<usize>,
    header_count: usize,
    truncated: bool,
}

struct Field(Vec<u8>);

impl Serialize for Field {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Contents(&self.0).serialize(serializer)
    }
}

struct Share {
    bytes_left: usize,
    has_cut: bool,
}

impl Share {
    /// Text is cut between two characters, so that it stays text.
    fn take(&mut self, field: &[u8]) -> Field {
        let end = match str::from_utf8(field) {
            Ok(text) => text.floor_char_boundary(self.bytes_left),
            Err(_) => field.len().min(self.bytes_left),
        };
        self.bytes_left -= end;
        self.has_cut |= end < field.len();
        Field(field[..end].to_vec())
    }
}

impl Record {
    /// Its key takes up to a quarter of `bytes_max`, and with its headers up to half.
    pub fn new(
        (batch, source, transaction): (&Header, Source, Option<Transaction>),
        stored: &Stored,
        bytes_max: usize,
    ) -> Result<Self, BatchError> {
        let (value, all_headers) = stored.contents()?;
        let mut share = Share { bytes_left: bytes_max / 4, has_cut: false };
        let key = stored.key.map(|it| share.take(it));

        share.bytes_left += bytes_max / 4;
        let (header_count, mut headers) = (all_headers.len(), Vec::new());
        for header in all_headers {
            let Some(bytes_left) = share.bytes_left.checked_sub(HEADER_COST_BYTES) else { break };
            let (name, value) = header?;
            share.bytes_left = bytes_left;
            headers.push((share.take(name), value.map(|it| share.take(it))));
        }

        share.bytes_left += bytes_max / 2;
        Ok(Self {
            offset: stored.offset,
            timestamp: batch.time_of(stored),
            source,
            codec: batch.codec()?,
            transaction,
            key,
            value: value.map(|it| share.take(it)),
            key_bytes: stored.key.map(<[u8]>::len),
            value_bytes: value.map(<[u8]>::len),
            truncated: share.has_cut || headers.len() < header_count,
            headers,
            header_count,
        })
    }
}
