//! The control batch that ends a producer's transaction in a partition.

use super::{Batch, Header, NewRecord};
use crate::clock::UnixMillis;

/// A version, and the type: 0 to abort, 1 to commit.
const KEY_BYTES: usize = 4;
/// The value's length, version and coordinator epoch, and a count of no headers.
const AFTER_KEY_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub commit: bool,
    pub coordinator_epoch: i32,
}

impl Marker {
    /// Of its batch, until compaction gives that a horizon.
    pub const BYTES: usize = 78;

    /// The marker that a stored batch holds, if it is one.
    pub fn of(header: &Header, records: &[u8]) -> Option<Self> {
        // From the back, since compaction may change the length of the timestamp before the key.
        let end: &[u8; KEY_BYTES + AFTER_KEY_BYTES] =
            records.last_chunk().filter(|_| header.is_control())?;
        let &[_, _, _, kind, _, _, _, a, b, c, d, _] = end;
        Some(Self {
            producer_id: header.producer_id,
            producer_epoch: header.producer_epoch,
            commit: kind == 1,
            coordinator_epoch: i32::from_be_bytes([a, b, c, d]),
        })
    }

    pub fn batch(self, now: UnixMillis) -> Batch {
        let key = vec![0, 0, 0, self.commit.into()];
        let value = [&[0, 0], &self.coordinator_epoch.to_be_bytes()[..]].concat();
        let Batch { mut header, records } =
            Batch::of(&[NewRecord { timestamp: now, key: Some(key), value: Some(value) }]);
        header.attributes = Header::MARKER;
        (header.producer_id, header.producer_epoch) = (self.producer_id, self.producer_epoch);
        header.seal(&records);
        Batch { header, records }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;
    use crate::record::Builder;

    #[test]
    fn a_marker_is_the_control_record_that_clients_expect() {
        for commit in [false, true] {
            let marker = Marker { producer_id: 7, producer_epoch: 3, commit, coordinator_epoch: 9 };
            let Batch { header, records } = marker.batch(1_000);
            assert_eq!((Marker::of(&header, &records), header.size), (Some(marker), Marker::BYTES));

            let mut bytes = Bytes::from([&header.encode()[..], &records].concat());
            let [record] = &RecordBatchDecoder::decode(&mut bytes).unwrap().records[..] else {
                panic!("a marker has one record");
            };
            assert!(record.control && record.transactional);
            assert_eq!((record.producer_id, record.producer_epoch), (7, 3));
            assert_eq!(record.key.as_deref(), Some(&[0, 0, 0, commit.into()][..]));
            assert_eq!(record.value.as_deref(), Some(&[0, 0, 0, 0, 0, 9][..]));
        }
    }

    #[test]
    fn a_producers_batch_is_no_marker() {
        let Batch { header, records } = Builder::values(&[&[0; 20]]).transactional().build();
        assert_eq!(Marker::of(&header, &records), None);
    }
}
