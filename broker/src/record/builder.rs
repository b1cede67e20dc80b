//! Makes batches for tests.

use super::{Batch, NewRecord};
use crate::clock::UnixMillis;

pub(crate) struct Builder(Batch);

impl Builder {
    pub fn values(values: &[&[u8]]) -> Self {
        Self::of(values.iter().map(|&value| (1_000, None, Some(value))))
    }

    pub fn times(times: &[UnixMillis]) -> Self {
        Self::of(times.iter().map(|&time| (time, None, Some(&[b'v'; 200][..]))))
    }

    /// Keys and values, a millisecond apart.
    pub fn keyed(records: &[(&str, Option<&str>)], first_time: UnixMillis) -> Self {
        let records = (first_time..).zip(records);
        Self::of(records.map(|(time, &(key, value))| (time, Some(key), value.map(str::as_bytes))))
    }

    pub fn producer(mut self, id: i64, epoch: i16, sequence: i32) -> Self {
        let header = &mut self.0.header;
        (header.producer_id, header.producer_epoch, header.base_sequence) = (id, epoch, sequence);
        self
    }

    pub fn transactional(mut self) -> Self {
        self.0.header.set_transactional();
        self
    }

    pub fn build(mut self) -> Batch {
        self.0.header.seal(&self.0.records);
        self.0
    }

    fn of<'a>(
        records: impl Iterator<Item = (UnixMillis, Option<&'a str>, Option<&'a [u8]>)>,
    ) -> Self {
        let records = records.map(|(timestamp, key, value)| NewRecord {
            timestamp,
            key: key.map(Vec::from),
            value: value.map(Vec::from),
        });
        Self(Batch::of(&Vec::from_iter(records)))
    }
}
