//! Makes batches for tests.

use super::records::put_varint;
use super::{Batch, HEADER_BYTES, Header};
use crate::clock::UnixMillis;

/// A time, a key and a value.
type Record = (UnixMillis, Option<Vec<u8>>, Option<Vec<u8>>);

pub(crate) struct Builder {
    records: Vec<Record>,
    producer: (i64, i16, i32),
    is_transactional: bool,
}

impl Builder {
    pub fn values(values: &[&[u8]]) -> Self {
        let records = values.iter().map(|value| (1_000, None, Some(value.to_vec()))).collect();
        Self::of(records)
    }

    pub fn times(times: &[UnixMillis]) -> Self {
        let records = times.iter().map(|&time| (time, None, Some(vec![b'v'; 200]))).collect();
        Self::of(records)
    }

    /// Keys and values, a millisecond apart.
    pub fn keyed(records: &[(&str, Option<&str>)], first_time: UnixMillis) -> Self {
        let records = (first_time..).zip(records);
        Self::of(
            records
                .map(|(time, &(key, value))| (time, Some(key.into()), value.map(Vec::from)))
                .collect(),
        )
    }

    pub fn producer(self, id: i64, epoch: i16, sequence: i32) -> Self {
        Self { producer: (id, epoch, sequence), ..self }
    }

    pub fn transactional(self) -> Self {
        Self { is_transactional: true, ..self }
    }

    fn of(records: Vec<Record>) -> Self {
        Self { records, producer: (-1, -1, -1), is_transactional: false }
    }

    pub fn build(self) -> Batch {
        let base_timestamp = self.records[0].0;
        let mut records = Vec::new();
        for (offset_delta, (timestamp, key, value)) in (0..).zip(&self.records) {
            let mut record = vec![0];
            for field in [timestamp - base_timestamp, offset_delta] {
                put_varint(&mut record, field);
            }
            for field in [key, value] {
                put_varint(&mut record, field.as_ref().map_or(-1, |it| it.len() as i64));
                record.extend(field.iter().flatten());
            }
            put_varint(&mut record, 0);
            put_varint(&mut records, record.len() as i64);
            records.extend(record);
        }
        let mut header = Header {
            base_offset: 0,
            size: HEADER_BYTES,
            leader_epoch: 0,
            crc: 0,
            attributes: 0,
            last_offset_delta: self.records.len() as i32 - 1,
            base_timestamp,
            max_timestamp: self.records.iter().map(|(time, ..)| *time).max().unwrap(),
            producer_id: self.producer.0,
            producer_epoch: self.producer.1,
            base_sequence: self.producer.2,
            record_count: self.records.len() as i32,
        };
        if self.is_transactional {
            header.set_transactional();
        }
        header.seal(&records);
        Batch { header, records: records.into() }
    }
}
