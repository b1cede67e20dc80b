//! A batch from a producer: its checks, and the few ways in which the broker may change it.

use bytes::{BufMut, Bytes};

use super::{BatchError, Compression, Found, HEADER_BYTES, Header, NO_TIMESTAMP, Offset, records};
use crate::clock::UnixMillis;

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub header: Header,
    /// As they came off the socket, unless they were recompressed.
    pub records: Bytes,
}

/// What a topic asks of the records written to it.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub now: UnixMillis,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub keys_required: bool,
    pub record_bytes_max: u64,
}

impl Batch {
    /// Takes the one batch that a Produce request carries for a partition, by its header alone.
    pub fn from_producer(bytes: Bytes) -> Result<Self, BatchError> {
        if bytes.len() < HEADER_BYTES {
            return Err(BatchError::Invalid("the request has no batch for this partition"));
        }
        let header = Header::parse(&bytes)?;
        let broken_rule = if header.size > bytes.len() {
            "the batch is shorter than its length says"
        } else if header.size < bytes.len() {
            "a request may have only one batch for a partition"
        } else if header.base_offset != 0 {
            "the batch's base offset is not 0"
        } else if header.record_count <= 0 {
            "the batch has no records"
        } else if header.last_offset_delta != header.record_count - 1 {
            "the batch's record count does not match its offsets"
        } else if header.is_control() {
            "only the broker writes control batches"
        } else if header.has_producer() && header.base_sequence < 0 {
            "the batch has a producer id but no sequence"
        } else if header.is_transactional() && !header.has_producer() {
            "the batch is transactional but has no producer id"
        } else {
            return Ok(Self { header, records: bytes.slice(HEADER_BYTES..) });
        };
        Err(BatchError::Invalid(broken_rule))
    }

    /// From all of a stored batch's bytes.
    pub fn copied(header: Header, whole: &[u8]) -> Self {
        Self { header, records: Bytes::copy_from_slice(&whole[HEADER_BYTES..]) }
    }

    /// Checks the CRC and each record, and makes the header tell the truth about their times.
    /// An error leaves the batch as it was. What is decompressed, which is never more than
    /// `decompressed_max`, is taken from `allowance`.
    pub fn check(
        &mut self,
        rules: &Rules,
        decompressed_max: u64,
        allowance: &mut u64,
    ) -> Result<(), BatchError> {
        self.header.check_crc(&self.records)?;
        if rules.log_append_time && self.header.has_log_append_time() {
            return Err(BatchError::AppendTime);
        }
        let earliest = rules.now.saturating_sub(rules.timestamp_before_max_ms);
        let latest = rules.now.saturating_add(rules.timestamp_after_max_ms);
        let mut next_delta = 0;
        let mut max_timestamp = NO_TIMESTAMP;
        let bytes_max = decompressed_max.min(*allowance);
        records::for_each(&self.header, &self.records, bytes_max, allowance, |record| {
            let timestamp = record.timestamp;
            if record.offset_delta != next_delta {
                return Err(BatchError::Invalid("the records' offsets are not consecutive"));
            }
            if rules.keys_required && !record.has_key {
                return Err(BatchError::Invalid("a compacted topic takes no record without a key"));
            }
            if record.bytes > rules.record_bytes_max {
                return Err(BatchError::Invalid("a record exceeds max.decompressed.message.bytes"));
            }
            let counts = !rules.log_append_time && timestamp != NO_TIMESTAMP;
            if counts && !(earliest..=latest).contains(&timestamp) {
                return Err(BatchError::Timestamp { timestamp, earliest, latest });
            }
            next_delta += 1;
            max_timestamp = max_timestamp.max(timestamp);
            Ok(())
        })?;

        // Some clients leave the header's maximum unset, and time lookups depend on it.
        let mut header = self.header;
        header.max_timestamp = if rules.log_append_time { rules.now } else { max_timestamp };
        header.set_log_append_time(rules.log_append_time);
        if header != self.header {
            header.seal(&self.records);
            self.header = header;
        }
        Ok(())
    }

    /// Says that the batch's time is the broker's.
    pub fn set_log_append_time(&mut self) {
        self.header.set_log_append_time(true);
        self.header.seal(&self.records);
    }

    /// The same checked records under another codec, if they then fit in `size_max` bytes.
    pub fn recompressed(&self, compression: Compression, size_max: usize) -> Option<Self> {
        let plain = self.header.codec().ok()?.decoder(&self.records).ok()?;
        let mut output = Vec::new().limit(size_max.saturating_sub(HEADER_BYTES)).writer();
        compression.encode(plain, &mut output).ok()?;
        let records = Bytes::from(output.into_inner().into_inner());
        let mut header = self.header;
        header.set_codec(compression.codec);
        header.seal(&records);
        Some(Self { header, records })
    }
}

impl Header {
    /// Of a stored batch: the first record at or after offset `from` whose time is `target` or later.
    pub fn find_time(
        &self,
        records: &[u8],
        from: Offset,
        target: UnixMillis,
    ) -> Result<Option<Found>, BatchError> {
        let mut found = None;
        records::for_each(self, records, u64::MAX, &mut 0, |record| {
            let offset = self.base_offset.saturating_add(record.offset_delta);
            let timestamp =
                if self.has_log_append_time() { self.max_timestamp } else { record.timestamp };
            if found.is_none() && offset >= from && timestamp >= target {
                found = Some(Found { offset, timestamp, leader_epoch: self.leader_epoch });
            }
            Ok(())
        })?;
        Ok(found)
    }
}

/// The headers and records of batches stored back to back. It ends at the first error.
pub(crate) fn batches(
    mut bytes: &[u8],
) -> impl Iterator<Item = Result<(Header, &[u8]), BatchError>> {
    std::iter::from_fn(move || {
        let all = Some(std::mem::take(&mut bytes)).filter(|all| !all.is_empty())?;
        Some(Header::parse(all).and_then(|header| {
            let cut_short = BatchError::Corrupt("the batch is shorter than its length says");
            let (batch, rest) = all.split_at_checked(header.size).ok_or(cut_short)?;
            bytes = rest;
            Ok((header, &batch[HEADER_BYTES..]))
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Builder, Codec, DECOMPRESSED_BYTES_MAX};

    const RULES: Rules = Rules {
        now: 5_000,
        log_append_time: false,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: 1_000,
        keys_required: false,
        record_bytes_max: u64::MAX,
    };

    fn under(codec: Codec, batch: &Batch) -> Batch {
        batch.recompressed(Compression { codec, level: None }, usize::MAX).unwrap()
    }

    #[test]
    fn every_codec_gives_back_the_same_batch() {
        let plain = Builder::values(&[&vec![7; 5 << 20], b"b", b""]).producer(9, 1, 40).build();
        for codec in Codec::ALL {
            let mut packed = under(codec, &plain);
            packed.check(&RULES, DECOMPRESSED_BYTES_MAX, &mut { u64::MAX }).unwrap();
            assert_eq!(packed.header.codec(), Ok(codec));
            let unpacked = under(Codec::None, &packed);
            assert_eq!((unpacked.header, unpacked.records), (plain.header, plain.records.clone()));
        }
    }

    #[test]
    fn recompression_changes_only_the_codec_among_the_attributes() {
        let mut plain = Builder::values(&[b"value"]).build();
        // Log append time, transactional, control, and a delete horizon.
        plain.header.attributes = 0b111_1000;
        assert_eq!(under(Codec::Zstd, &plain).header.attributes, 0b111_1100);
    }

    #[test]
    fn a_stream_that_is_cut_short_or_runs_on_is_refused() {
        for codec in Codec::ALL {
            let whole = under(codec, &Builder::values(&[b"value"]).build());
            let cut = (0..whole.records.len()).map(|len| whole.records.slice(..len));
            for records in cut.chain([[&whole.records[..], b"more"].concat().into()]) {
                let mut batch = Batch { header: whole.header, records };
                batch.header.seal(&batch.records);
                let outcome = batch.check(&RULES, DECOMPRESSED_BYTES_MAX, &mut { u64::MAX });
                assert!(outcome.is_err(), "{codec:?} with {} bytes", batch.records.len());
            }
        }
    }

    #[test]
    fn a_bomb_stops_at_the_limit() {
        for codec in &Codec::ALL[1..] {
            let mut bomb = under(*codec, &Builder::values(&[&[0; 1 << 20]]).build());
            assert_eq!(
                bomb.check(&RULES, 1000, &mut { u64::MAX }),
                Err(BatchError::Inflates(1000))
            );
            let mut allowance = 3 << 19;
            assert_eq!(bomb.check(&RULES, 2 << 20, &mut allowance), Ok(()));
            assert!(matches!(
                bomb.check(&RULES, 2 << 20, &mut allowance),
                Err(BatchError::Inflates(_))
            ));
        }
    }

    #[test]
    fn the_header_gets_the_largest_timestamp_of_the_records() {
        let mut batch = Builder::times(&[30, 90, 60]).build();
        batch.header.max_timestamp = NO_TIMESTAMP;
        batch.header.seal(&batch.records);
        batch.check(&RULES, 0, &mut { u64::MAX }).unwrap();
        assert_eq!(batch.header.max_timestamp, 90);
        assert_eq!(batch.header.check_crc(&batch.records), Ok(()));
    }

    #[test]
    fn a_timestamp_too_far_ahead_is_refused_unless_the_broker_sets_it() {
        let mut batch = Builder::times(&[6_001]).build();
        assert!(matches!(
            batch.check(&RULES, 0, &mut { u64::MAX }),
            Err(BatchError::Timestamp { latest: 6_000, .. })
        ));
        batch.check(&Rules { log_append_time: true, ..RULES }, 0, &mut { u64::MAX }).unwrap();
        let found = batch.header.find_time(&batch.records, 0, 0).unwrap();
        assert_eq!(found.unwrap().timestamp, 5_000);
    }
}
