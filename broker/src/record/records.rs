//! Walks a batch's records in constant memory, checking every length on the way.

use std::io::{self, BufRead, BufReader};

use super::lz4::Lz4Decoder;
use super::{BatchError, Codec, Header, Offset};
use crate::clock::UnixMillis;

type Result<T> = std::result::Result<T, BatchError>;

const BUFFER_BYTES: usize = 32 << 10;
const CUT_SHORT: BatchError = BatchError::Invalid("the batch has fewer records than it claims");

/// What the broker needs to know of a record. Keys, values and headers are skipped.
pub(super) struct Record {
    pub offset_delta: i64,
    /// As the producer set it.
    pub timestamp: UnixMillis,
    pub has_key: bool,
    /// What its length says.
    pub bytes: u64,
}

/// A record of a batch that is decompressed in memory.
pub(crate) struct Stored<'a> {
    pub offset: Offset,
    pub key: Option<&'a [u8]>,
    pub has_value: bool,
    pub(super) attributes: u8,
    pub timestamp: UnixMillis,
    /// All that follows the timestamp.
    pub(super) rest: &'a [u8],
}

/// Its name and its value.
type RecordHeader<'a> = (&'a [u8], Option<&'a [u8]>);

impl<'a> Stored<'a> {
    /// Its value and its headers, of which there may be millions.
    pub fn contents(
        &self,
    ) -> Result<(Option<&'a [u8]>, impl ExactSizeIterator<Item = Result<RecordHeader<'a>>> + use<'a>)>
    {
        let mut record = Input { source: self.rest, position: 0 };
        let (_offset_delta, _key, value) = (record.varint()?, record.field()?, record.field()?);
        let count = usize::try_from(record.varint()?).unwrap_or(0);
        let header = move |_| Ok((record.field()?.unwrap_or_default(), record.field()?));
        Ok((value, (0..count).map(header)))
    }
}

impl Header {
    /// The timestamp that consumers see on one of its records.
    pub fn time_of(&self, record: &Stored) -> UnixMillis {
        if self.has_log_append_time() { self.max_timestamp } else { record.timestamp }
    }
}

pub(super) fn split<'a>(
    &Header { base_offset, base_timestamp, record_count, .. }: &Header,
    plain: &'a [u8],
) -> impl Iterator<Item = Result<Stored<'a>>> + use<'a> {
    let mut records = Input { source: plain, position: 0 };
    (0..record_count).map(move |_| {
        let mut record = Input { source: records.field()?.ok_or(CUT_SHORT)?, position: 0 };
        let attributes = record.byte()?;
        let timestamp = base_timestamp.wrapping_add(record.varlong(10)?);
        let rest = record.source;
        let offset = base_offset.saturating_add(record.varint()?);
        let (key, value) = (record.field()?, record.field()?);
        Ok(Stored { offset, key, has_value: value.is_some(), attributes, timestamp, rest })
    })
}

/// Fails once the records have decompressed to more than `bytes_max`. Whatever they came to is
/// taken from `allowance`.
pub(super) fn for_each(
    header: &Header,
    records: &[u8],
    bytes_max: u64,
    allowance: &mut u64,
    visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    match header.codec()? {
        Codec::None => Input { source: records, position: 0 }.walk(header, u64::MAX, visit),
        // It has a buffer of its own.
        Codec::Lz4 => {
            let decoder = Lz4Decoder::new(records).map_err(unreadable)?;
            walk_decoded(decoder, header, bytes_max, allowance, visit)
        }
        codec => {
            let decoder = codec.decoder(records).map_err(unreadable)?;
            let buffered = BufReader::with_capacity(BUFFER_BYTES, decoder);
            walk_decoded(buffered, header, bytes_max, allowance, visit)
        }
    }
}

fn walk_decoded(
    source: impl BufRead,
    header: &Header,
    bytes_max: u64,
    allowance: &mut u64,
    visit: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let mut input = Input { source, position: 0 };
    let outcome = input.walk(header, bytes_max, visit);
    *allowance = allowance.saturating_sub(input.position);
    outcome
}

pub(super) fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub(super) fn unreadable(cause: io::Error) -> BatchError {
    BatchError::Unreadable(cause.to_string())
}

struct Input<R> {
    source: R,
    position: u64,
}

impl<'a> Input<&'a [u8]> {
    /// Bytes that follow their length, unless that stands for null.
    fn field(&mut self) -> Result<Option<&'a [u8]>> {
        let Ok(len) = usize::try_from(self.varint()?) else { return Ok(None) };
        self.source.split_off(..len).ok_or(CUT_SHORT).map(Some)
    }
}

impl<R: BufRead> Input<R> {
    fn walk(
        &mut self,
        header: &Header,
        bytes_max: u64,
        mut visit: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..header.record_count {
            let len = u64::try_from(self.varint()?)
                .map_err(|_| BatchError::Invalid("a record has a negative length"))?;
            let end = self.position.saturating_add(len);
            if end > bytes_max {
                return Err(BatchError::Inflates(bytes_max));
            }
            visit(self.record(header.base_timestamp, end)?)?;
        }
        if self.source.fill_buf().map_err(unreadable)?.is_empty() {
            Ok(())
        } else {
            Err(BatchError::Invalid("the batch has more records than it claims"))
        }
    }

    fn record(&mut self, base_timestamp: UnixMillis, end: u64) -> Result<Record> {
        let bytes = end - self.position;
        let _attributes = self.byte()?;
        let timestamp = base_timestamp.wrapping_add(self.varlong(10)?);
        let offset_delta = self.varint()?;
        let has_key = self.skip_field(end)?;
        self.skip_field(end)?;
        let header_count = self.varint()?;
        for _ in 0..header_count {
            if !self.skip_field(end)? {
                return Err(BatchError::Invalid("a record header has no key"));
            }
            self.skip_field(end)?;
        }
        if header_count < 0 || self.position != end {
            return Err(BatchError::Invalid("a record's fields do not add up to its length"));
        }
        Ok(Record { offset_delta, timestamp, has_key, bytes })
    }

    /// Skips bytes that follow their length, and tells whether they were other than null.
    #[inline]
    fn skip_field(&mut self, record_end: u64) -> Result<bool> {
        let len = self.varint()?;
        let mut left = len.max(0).unsigned_abs();
        self.position += left;
        if len < -1 || self.position > record_end {
            return Err(BatchError::Invalid("a field does not fit in its record"));
        }
        while left > 0 {
            let step = left.min(self.source.fill_buf().map_err(unreadable)?.len() as u64);
            if step == 0 {
                return Err(CUT_SHORT);
            }
            self.source.consume(step as usize);
            left -= step;
        }
        Ok(len >= 0)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        let Some(&byte) = self.source.fill_buf().map_err(unreadable)?.first() else {
            return Err(CUT_SHORT);
        };
        self.source.consume(1);
        self.position += 1;
        Ok(byte)
    }

    #[inline]
    fn varint(&mut self) -> Result<i64> {
        self.varlong(5)
    }

    #[inline]
    fn varlong(&mut self, bytes_max: u32) -> Result<i64> {
        let mut zigzag = 0u64;
        for index in 0..bytes_max {
            let byte = self.byte()?;
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(BatchError::Invalid("a varint does not end"))
    }
}
