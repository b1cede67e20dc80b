//! Shows the batches of a segment, on a disk or in the tier.

use std::ops::Range;

use super::item::{BatchItem, Contents, RecordItem, Total, ratio};
use super::{Inspection, Item};
use crate::audit::Result;
use crate::disk::StorageError;
use crate::log::{Finding, SegmentFile};
use crate::record::{Batch, BatchError, HEADER_BYTES, Header, Marker, Offset, Unpacked};
use crate::tier::Object;

impl Inspection<'_> {
    /// Unless it `is_known` to its volume, nothing tells a torn tail from damage.
    pub(super) fn segment(&mut self, segment: &SegmentFile, is_known: bool) -> Result {
        self.total.get_or_insert_default();
        for finding in segment.scan(self.disk)? {
            match finding? {
                Finding::Batch { batch, .. }
                    if batch.header.base_offset >= self.wishes.offsets.end =>
                {
                    break;
                }
                Finding::Batch { position, batch } => self.batch(position, &batch)?,
                Finding::Hole(hole) if is_known && hole.is_torn => {
                    let Range { start: position, end } = hole.positions;
                    self.show(Item::TornTail { position, bytes: end - position })?;
                }
                Finding::Hole(hole) if hole.offsets.is_empty() || self.wants(&hole.offsets) => {
                    self.damage(StorageError::damaged(&hole.path, &hole), hole.offsets.clone())?;
                }
                Finding::Hole(_) => {}
            }
        }
        Ok(())
    }

    pub(super) async fn object(&mut self, key: String, object: &Object) -> Result {
        self.total.get_or_insert_default();
        self.show(Item::of_object(key, &object.origin().topic_name, &object.segment))?;
        if !object.has_header {
            self.damage("the object does not begin as it should", 0..0)?;
        }
        let mut next_position = 0;
        for (offsets, chunk) in object.chunks() {
            let (bytes, stored) = (chunk.size.into(), chunk.range());
            let mut position = next_position;
            next_position += bytes;
            if !self.wants(&offsets) {
                continue;
            }
            let (first_offset, last_offset) = (offsets.start, offsets.end - 1);
            let (codec, stored_bytes) = (chunk.codec, stored.end - stored.start);
            self.show(Item::Chunk { first_offset, last_offset, codec, bytes, stored_bytes })?;
            match object.read((offsets.clone(), chunk), true).await {
                Ok(batches) => {
                    for batch in batches {
                        self.batch(position, &batch)?;
                        position += batch.header.size as u64;
                    }
                }
                Err(error) if error.is_loss() => self.damage(error, offsets)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub(super) fn wants(&self, offsets: &Range<Offset>) -> bool {
        offsets.start < self.wishes.offsets.end && self.wishes.offsets.start < offsets.end
    }

    fn batch(&mut self, position: u64, Batch { header, records }: &Batch) -> Result {
        let offsets = header.base_offset..header.end_offset();
        if !self.wants(&offsets) {
            return Ok(());
        }
        let unreadable =
            |cause| format!("the batch at byte {position} passes its CRC, but {cause}");
        let unpacked = Unpacked::new(header, records);
        let described = unpacked.and_then(|it| Ok((describe(position, header, records, &it)?, it)));
        let (item, unpacked) = match described {
            Ok(described) => described,
            Err(cause) => return self.damage(unreadable(cause), offsets),
        };
        let Total { batches, records, bytes, uncompressed_bytes } =
            self.total.get_or_insert_default();
        *batches += 1;
        *bytes += item.bytes as u64;
        *uncompressed_bytes += item.uncompressed_bytes as u64;
        let has_data = !header.is_control() && header.record_count > 0;
        *records += if has_data { header.record_count as u64 } else { 0 };
        self.show(Item::Batch(item))?;

        if let Some(trial) = self.trial.as_mut().filter(|_| has_data) {
            trial.add(unpacked.plain())?;
        }
        let shows_records = has_data && self.wishes.records;
        for record in unpacked.records().take_while(|_| shows_records) {
            let record = record.and_then(|it| {
                let (value, headers) = it.contents()?;
                let headers = headers.map(|it| it.map(|it| (Contents(it.0), it.1.map(Contents))));
                Ok(RecordItem {
                    offset: it.offset,
                    timestamp: header.time_of(&it),
                    key: it.key.map(Contents),
                    value: value.map(Contents),
                    headers: headers.collect::<Result<_, BatchError>>()?,
                })
            });
            match record {
                Ok(it) if self.wishes.offsets.contains(&it.offset) => {
                    self.show(Item::Record(it))?
                }
                Ok(_) => {}
                Err(cause) => return self.damage(unreadable(cause), offsets),
            }
        }
        Ok(())
    }
}

fn describe(
    position: u64,
    header: &Header,
    records: &[u8],
    unpacked: &Unpacked,
) -> Result<BatchItem, BatchError> {
    let uncompressed_bytes = HEADER_BYTES + unpacked.plain().len();
    Ok(BatchItem {
        first_offset: header.base_offset,
        last_offset: header.last_offset(),
        position,
        records: header.record_count,
        bytes: header.size,
        uncompressed_bytes,
        ratio: ratio(uncompressed_bytes as u64, header.size as u64),
        codec: header.codec()?,
        max_timestamp: header.max_timestamp,
        log_append_time: header.has_log_append_time(),
        leader_epoch: header.leader_epoch,
        producer_id: header.producer_id,
        producer_epoch: header.producer_epoch,
        base_sequence: header.base_sequence,
        transactional: header.is_transactional(),
        marker: Marker::of(header, records).map(|it| if it.commit { "commit" } else { "abort" }),
        delete_horizon: header.delete_horizon(),
        crc: header.crc,
    })
}
