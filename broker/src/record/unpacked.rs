//! A stored batch, decompressed so that compaction can look at its records and drop some.

use std::borrow::Cow;
use std::io::Read;

use bytes::Bytes;

use super::records::{self, Stored, put_varint, unreadable};
use super::{Batch, BatchError, Codec, Compression, DECOMPRESSED_BYTES_MAX, Header, NO_TIMESTAMP};
use crate::clock::UnixMillis;

pub(crate) struct Unpacked<'a> {
    header: Header,
    plain: Cow<'a, [u8]>,
}

impl<'a> Unpacked<'a> {
    /// The batch must have passed its CRC.
    pub fn new(header: &Header, records: &'a [u8]) -> Result<Self, BatchError> {
        let mut plain = Cow::Borrowed(records);
        if let codec = header.codec()?
            && codec != Codec::None
        {
            let mut decoded = Vec::new();
            let decoder = codec.decoder(records);
            let read = decoder
                .and_then(|it| it.take(DECOMPRESSED_BYTES_MAX + 1).read_to_end(&mut decoded));
            if read.map_err(unreadable)? as u64 > DECOMPRESSED_BYTES_MAX {
                return Err(BatchError::Inflates(DECOMPRESSED_BYTES_MAX));
            }
            plain = decoded.into();
        }
        Ok(Self { header: *header, plain })
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain
    }

    pub fn records(&self) -> impl Iterator<Item = Result<Stored<'_>, BatchError>> {
        records::split(&self.header, &self.plain)
    }

    /// The batch with only the records that are `kept`, which has an entry for each. Offsets,
    /// timestamps, the producer and the codec stay as they are.
    ///
    /// As in Kafka, a `horizon` takes the place of the base timestamp (KIP-534).
    pub fn with_only(
        &self,
        kept: &[bool],
        horizon: Option<UnixMillis>,
    ) -> Result<Batch, BatchError> {
        let mut header = Header { record_count: 0, max_timestamp: NO_TIMESTAMP, ..self.header };
        horizon.into_iter().for_each(|horizon| header.set_delete_horizon(horizon));
        let (mut plain, mut delta) = (Vec::new(), Vec::new());
        for (record, _) in self.records().zip(kept).filter(|(_, is_kept)| **is_kept) {
            let Stored { attributes, timestamp, rest, .. } = record?;
            delta.clear();
            put_varint(&mut delta, timestamp.wrapping_sub(header.base_timestamp));
            put_varint(&mut plain, (1 + delta.len() + rest.len()) as i64);
            [&[attributes], &delta[..], rest].iter().for_each(|it| plain.extend_from_slice(it));
            header.record_count += 1;
            header.max_timestamp = header.max_timestamp.max(timestamp);
        }
        if header.has_log_append_time() {
            header.max_timestamp = self.header.max_timestamp;
        }
        let mut records = Vec::new();
        let compression = Compression { codec: header.codec()?, level: None };
        compression.encode(&plain[..], &mut records).map_err(unreadable)?;
        header.seal(&records);
        Ok(Batch { header, records: records.into() })
    }
}

impl Header {
    /// A batch without records that takes up the same offsets.
    pub fn emptied(mut self) -> Batch {
        self.set_codec(Codec::None);
        (self.record_count, self.max_timestamp) = (0, NO_TIMESTAMP);
        self.seal(&[]);
        Batch { header: self, records: Bytes::new() }
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;
    use crate::record::{Builder, Marker};

    #[test]
    fn what_is_kept_of_a_batch_reads_as_before() {
        let records = [("a", Some("1")), ("b", None), ("c", Some("3")), ("d", Some("4"))];
        let plain = Builder::keyed(&records, 5_000).producer(7, 2, 40).transactional().build();
        for (codec, horizon) in
            Codec::ALL.into_iter().zip([None, Some(1 << 50)].into_iter().cycle())
        {
            let whole = plain.recompressed(Compression { codec, level: None }, usize::MAX).unwrap();
            let unpacked = Unpacked::new(&whole.header, &whole.records).unwrap();
            let Batch { header, records } =
                unpacked.with_only(&[false, true, true, false], horizon).unwrap();
            assert_eq!((header.codec(), header.delete_horizon()), (Ok(codec), horizon));
            assert_eq!((header.end_offset(), header.max_timestamp), (4, 5_002));
            assert_eq!(
                (header.producer_id, header.producer_epoch, header.base_sequence),
                (7, 2, 40)
            );

            let mut bytes = Bytes::from([&header.encode()[..], &records].concat());
            let read = RecordBatchDecoder::decode(&mut bytes).unwrap().records.into_iter();
            let read = read.map(|it| (it.offset, it.timestamp, it.key.unwrap(), it.value));
            let expected = [(1, 5_001, "b".into(), None), (2, 5_002, "c".into(), Some("3".into()))];
            assert_eq!(Vec::from_iter(read), expected, "{codec:?}");
        }
    }

    #[test]
    fn a_marker_with_a_horizon_is_the_same_marker() {
        let marker =
            Marker { producer_id: 7, producer_epoch: 0, commit: true, coordinator_epoch: 5 };
        let Batch { header, records } = marker.batch(1_000);
        let stamped = Unpacked::new(&header, &records).unwrap().with_only(&[true], Some(1 << 40));
        let Batch { header, records } = stamped.unwrap();
        assert_eq!((Marker::of(&header, &records), header.max_timestamp), (Some(marker), 1_000));
    }
}
