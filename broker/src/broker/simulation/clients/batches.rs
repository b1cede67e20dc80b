//! Batches as another implementation writes and reads them. Each record names its write.

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{
    self, Compression, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};

use crate::broker::simulation::chance::one_in;
use crate::broker::simulation::model::{Batch, Model, Record, WriteId};
use crate::broker::simulation::notes::{Breach, Event, fail, total};

const HEADER: StrBytes = StrBytes::from_static_str("w");

/// Most are small enough for the journal, and some are synced in place.
fn value(write: WriteId, record: &Record) -> Option<Bytes> {
    let mut random = fastrand::Rng::with_seed(write as u64);
    let repeats = if random.u8(..8) == 0 { random.usize(..200) } else { random.usize(..12) };
    (!record.is_tombstone).then(|| random.u64(..).to_be_bytes().repeat(repeats).into())
}

pub fn encode(model: &Model, writes: &[WriteId], producer: (i64, i16), sequence: i32) -> Bytes {
    let records = Vec::from_iter((0..).zip(writes).map(|(index, &write)| {
        let record = model.record(write).unwrap();
        let name = Bytes::copy_from_slice(&(write as u32).to_be_bytes());
        records::Record {
            transactional: record.transaction.is_some(),
            control: false,
            delete_horizon: false,
            partition_leader_epoch: -1,
            producer_id: producer.0,
            producer_epoch: producer.1,
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            sequence: sequence + index,
            timestamp: record.time,
            key: Some(vec![record.key].into()),
            value: value(write, &record),
            headers: [(HEADER, Some(name))].into(),
        }
    }));
    let compression = if one_in(8) { Compression::Snappy } else { Compression::None };
    let (mut batch, options) =
        (bytes::BytesMut::new(), RecordEncodeOptions { version: 2, compression });
    RecordBatchEncoder::encode(&mut batch, &records, &options).unwrap();
    batch.into()
}

/// Like a real client, it stops at a batch whose CRC is wrong.
pub fn decode(model: &Model, mut bytes: Bytes) -> Vec<Batch> {
    let mut batches = Vec::new();
    while !bytes.is_empty() {
        let header = bytes.clone();
        let records = match RecordBatchDecoder::decode(&mut bytes) {
            Ok(decoded) => decoded.records,
            Err(_) if total(&[Event::BitFlippedInUse]) > 0 => break,
            Err(cause) => {
                fail(Breach::Garbled, format!("a damaged batch was served: {cause}"));
                break;
            }
        };
        // The decoder says nothing of a batch that compaction has emptied or thinned.
        let at = |position: usize| &header[position..];
        batches.push(Batch {
            end: at(0).get_i64() + i64::from(at(23).get_i32()) + 1,
            leader_epoch: at(12).get_i32(),
            is_transactional: at(21).get_i16() & 0x10 != 0,
            producer_id: at(43).get_i64(),
            records: records.iter().map(|it| (it.offset, write_of(model, it))).collect(),
        });
    }
    batches
}

/// `None` for a marker.
fn write_of(model: &Model, found: &records::Record) -> Option<WriteId> {
    let name = found.headers.get(&HEADER).cloned().flatten();
    let write =
        name.and_then(|mut it| it.try_get_u32().ok()).map(|it| it as WriteId).filter(|&write| {
            model.record(write).is_some_and(|sent| {
                (found.key.as_deref(), found.timestamp) == (Some(&[sent.key][..]), sent.time)
                    && found.value == value(write, &sent)
            })
        });
    if write.is_none() && !found.control {
        fail(Breach::Garbled, format!("nobody has sent {found:?}"));
    }
    write
}
