//! Makes the few batches that the broker writes itself.

use std::ops::Range;

use super::records::put_varint;
use super::{Batch, HEADER_BYTES, Header, NO_TIMESTAMP, Offset};
use crate::clock::UnixMillis;

pub(crate) struct NewRecord {
    pub timestamp: UnixMillis,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl Batch {
    /// Without records, in place of up to 2^31 `offsets` that are lost.
    pub fn gap(offsets: Range<Offset>, leader_epoch: i32) -> Self {
        let last_offset_delta = (offsets.end - 1 - offsets.start) as i32;
        let base_offset = offsets.start;
        Header { base_offset, leader_epoch, last_offset_delta, ..Self::of(&[]).header }.emptied()
    }

    /// Uncompressed, and from no producer.
    pub fn of(records: &[NewRecord]) -> Self {
        let timestamps = || records.iter().map(|record| record.timestamp);
        let base_timestamp = timestamps().next().unwrap_or(NO_TIMESTAMP);
        let mut encoded = Vec::new();
        for (offset_delta, NewRecord { timestamp, key, value }) in (0..).zip(records) {
            let mut record = vec![0];
            put_varint(&mut record, timestamp.wrapping_sub(base_timestamp));
            put_varint(&mut record, offset_delta);
            for field in [key, value] {
                put_varint(&mut record, field.as_ref().map_or(-1, |it| it.len() as i64));
                record.extend(field.iter().flatten());
            }
            let header_count = 0;
            put_varint(&mut record, header_count);
            put_varint(&mut encoded, record.len() as i64);
            encoded.extend(record);
        }
        let mut header = Header {
            base_offset: 0,
            size: HEADER_BYTES,
            leader_epoch: 0,
            crc: 0,
            attributes: 0,
            last_offset_delta: records.len() as i32 - 1,
            base_timestamp,
            max_timestamp: timestamps().max().unwrap_or(NO_TIMESTAMP),
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: records.len() as i32,
        };
        header.seal(&encoded);
        Self { header, records: encoded.into() }
    }
}
