//! The fixed part at the start of a batch.

use bytes::{Buf, BufMut};

use super::{BatchError, Codec, Offset};
use crate::clock::UnixMillis;
use crate::crc;

pub(crate) const HEADER_BYTES: usize = 61;

/// The base offset and the length field, which that length leaves out.
const PREFIX_BYTES: usize = 12;
/// The CRC covers what follows it, so offset and leader epoch can be stamped for free.
const CRC_START: usize = 21;
const MAGIC_POSITION: usize = 16;
const MAGIC: u8 = 2;

const CODEC_MASK: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;
const DELETE_HORIZON: i16 = 1 << 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    pub base_offset: Offset,
    /// Of the whole batch, this header included.
    pub size: usize,
    pub leader_epoch: i32,
    pub crc: u32,
    pub(super) attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: UnixMillis,
    pub max_timestamp: UnixMillis,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl Header {
    /// The attributes of a marker.
    pub(super) const MARKER: i16 = TRANSACTIONAL | CONTROL;

    /// Reads the header that `bytes` start with. The records need not follow.
    pub fn parse(mut bytes: &[u8]) -> Result<Self, BatchError> {
        match bytes.get(MAGIC_POSITION) {
            None | Some(&MAGIC) => {}
            Some(0 | 1) => {
                return Err(BatchError::Invalid("the format is older than Kafka 0.11's"));
            }
            Some(_) => return Err(BatchError::Corrupt("the batch is in no known format")),
        }
        if bytes.len() < HEADER_BYTES {
            return Err(BatchError::Corrupt("the batch ends inside its header"));
        }
        let header = Self {
            base_offset: bytes.get_i64(),
            size: usize::try_from(bytes.get_i32()).unwrap_or(0) + PREFIX_BYTES,
            leader_epoch: bytes.get_i32(),
            crc: {
                bytes.advance(size_of_val(&MAGIC));
                bytes.get_u32()
            },
            attributes: bytes.get_i16(),
            last_offset_delta: bytes.get_i32(),
            base_timestamp: bytes.get_i64(),
            max_timestamp: bytes.get_i64(),
            producer_id: bytes.get_i64(),
            producer_epoch: bytes.get_i16(),
            base_sequence: bytes.get_i32(),
            record_count: bytes.get_i32(),
        };
        if header.size < HEADER_BYTES {
            return Err(BatchError::Corrupt("the batch's length is less than a header's"));
        }
        Ok(header)
    }

    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_i32((self.size - PREFIX_BYTES) as i32);
        out.put_i32(self.leader_epoch);
        out.put_u8(MAGIC);
        out.put_u32(self.crc);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset.saturating_add(self.last_offset_delta.into())
    }

    pub fn end_offset(&self) -> Offset {
        self.last_offset().saturating_add(1)
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        Codec::from_id(self.attributes & CODEC_MASK).ok_or(BatchError::Invalid("unknown codec"))
    }

    pub fn has_producer(&self) -> bool {
        self.producer_id >= 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    /// If so, `max_timestamp` is the time of every record.
    pub fn has_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    /// When compaction may drop its tombstones, or it if it is a marker.
    pub fn delete_horizon(&self) -> Option<UnixMillis> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }

    pub fn check_crc(&self, records: &[u8]) -> Result<(), BatchError> {
        if self.crc == self.compute_crc(records) {
            Ok(())
        } else {
            Err(BatchError::Corrupt("the batch fails its CRC"))
        }
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn set_transactional(&mut self) {
        self.attributes |= TRANSACTIONAL;
    }

    pub(super) fn set_delete_horizon(&mut self, horizon: UnixMillis) {
        (self.attributes, self.base_timestamp) = (self.attributes | DELETE_HORIZON, horizon);
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        self.attributes = self.attributes & !CODEC_MASK | codec as i16;
    }

    pub(super) fn set_log_append_time(&mut self, on: bool) {
        self.attributes = self.attributes & !LOG_APPEND_TIME | if on { LOG_APPEND_TIME } else { 0 };
    }

    /// Makes length and CRC fit `records` and the other fields.
    pub(super) fn seal(&mut self, records: &[u8]) {
        self.size = HEADER_BYTES + records.len();
        self.crc = self.compute_crc(records);
    }

    fn compute_crc(&self, records: &[u8]) -> u32 {
        crc::extend(crc::of(&self.encode()[CRC_START..]), records)
    }
}
