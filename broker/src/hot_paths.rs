//! The steps that every record takes, set up for `benches/micro.rs` to time one by one.

use std::hint::black_box;
use std::io::Write;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use crate::clock::Random;
use crate::disk::{Home, UnsyncedDisk};
use crate::log::{Append, Expected, Files, Layout, LogId, Volume};
use crate::record::{Batch, Codec, Compression, Limit, NewRecord, Rules};
use crate::tier::{Encoder, Footer, ObjectId, Origin};
use crate::wire::{self, Api, Payload, fetch, produce};
use crate::{Workbench, crc};

/// Is given each step's name, how many bytes it handles if that is what counts, and the step.
type Visit<'a> = &'a mut dyn FnMut(&str, Option<usize>, &mut dyn FnMut());
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const RECORD_BYTES: usize = 1000;
/// As many as fit in the Java client's default batch.
const RECORDS_PER_BATCH: usize = 16;
const PARTITIONS: usize = 64;
const MIB: usize = 1 << 20;

impl Workbench {
    /// Fails if a step cannot be set up. A step that fails panics.
    pub fn visit_hot_paths(visit: Visit) -> Result {
        checks(visit)?;
        messages(visit);
        log(visit)?;
        chunks(visit)
    }
}

fn checks(visit: Visit) -> Result {
    let rules = Rules {
        now: 0,
        log_append_time: false,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: i64::MAX,
        keys_required: false,
        record_bytes_max: u64::MAX,
    };
    let (large, small) = (batch(RECORDS_PER_BATCH, RECORD_BYTES, 0), batch(150, 100, 0));
    let lz4 = large.recompressed(compression(Codec::Lz4), MIB).ok_or("it does not compress")?;
    visit("CRC of a batch", Some(large.records.len()), &mut || {
        black_box(crc::of(black_box(&large.records)));
    });
    for (name, batch) in [("1 KB records", &large), ("100 B records", &small), ("lz4", &lz4)] {
        let bytes = whole(batch);
        visit(&format!("check a batch, {name}"), Some(bytes.len()), &mut || {
            let mut allowance = u64::MAX;
            Batch::from_producer(bytes.clone())
                .and_then(|mut it| it.check(&rules, u64::MAX, &mut allowance))
                .expect("the batch is sound");
        });
    }
    Ok(())
}

fn messages(visit: Visit) {
    let records = whole(&batch(RECORDS_PER_BATCH, RECORD_BYTES, 0));
    let frame = produce_frame(&records);
    visit("decode Produce, 64 partitions", None, &mut || {
        let decoded = wire::decode_request::<produce::Request>(frame.clone());
        let (_, request) = decoded.expect("the request is sound");
        assert_eq!(black_box(request).topic_data[0].partition_data.len(), PARTITIONS);
    });
    visit("encode Fetch, 64 partitions", None, &mut || {
        let partitions = (0..PARTITIONS as i32).map(|partition_index| fetch::ResponsePartition {
            partition_index,
            records: Payload::Memory(records.clone()),
            ..Default::default()
        });
        let topic = fetch::ResponseTopic { partitions: partitions.collect(), ..Default::default() };
        let response = fetch::Response { responses: vec![topic], ..Default::default() };
        black_box(wire::encode_response::<fetch::Request>(0, 18, response));
    });
}

/// On a real file, which is never synced.
fn log(visit: Visit) -> Result {
    const LAYOUT: Layout = Layout {
        segment_bytes: 1 << 30,
        segment_ms: i64::MAX,
        index_bytes: 10 << 20,
        index_interval_bytes: 4096,
    };
    const BATCHES: i64 = 8_000;
    let dir = tempfile::tempdir()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let _within = runtime.enter();
    let id = LogId { topic: Uuid::max(), partition: 0 };
    let expected = Expected {
        id,
        topic_name: "t".into(),
        floor: 0,
        is_in_sync: true,
        index_interval_bytes: LAYOUT.index_interval_bytes,
        leader_epoch: None,
        unsaved_since: None,
        progress: Arc::default(),
    };
    let (home, files) = (Home::new(1, dir.path()), Files::new(Arc::new(UnsyncedDisk), 8));
    let (volume, _) = Volume::open(&home, &files, Random::from_entropy(), &[expected], 0)?;
    let log = volume.log(id).ok_or("there is no log")??;

    let (mut tail, template) = (log.tail(), batch(1, RECORD_BYTES, 0));
    let mut append = || {
        let mut batch = template.clone();
        batch.header.base_offset = tail.end_offset();
        let slot = tail.place(&batch.header, &LAYOUT, 0);
        let mut progress = log.progress.committed.notified();
        volume.append(Append { log: log.clone(), batch, slot, durable: false }, 0);
        while log.committed() < tail.end_offset() {
            assert!(volume.failure().is_none(), "an append failed");
            runtime.block_on(progress);
            progress = log.progress.committed.notified();
        }
    };
    (0..BATCHES).for_each(|_| append());

    let (segment, mut random) = (log.active(), fastrand::Rng::with_seed(1));
    let limit = Limit { end_offset: BATCHES, bytes: MIB, at_least_one: true };
    let mut locate = || segment.locate(random.i64(0..BATCHES), limit).expect("it is there").0;
    visit("find a fetch's range by the index", None, &mut || _ = black_box(locate()));
    let range = segment.locate(0, limit)?.0;
    visit("ask whether a fetch's range is cached", None, &mut || {
        black_box(range.file.is_cached(range.position, range.len));
    });
    visit("append a record, and wait for it", None, &mut append);
    Ok(())
}

fn chunks(visit: Visit) -> Result {
    let batches = (0..MIB / (RECORDS_PER_BATCH * RECORD_BYTES) - 1).map(|number| {
        let mut batch = batch(RECORDS_PER_BATCH, RECORD_BYTES, number as u64);
        batch.header.base_offset = (number * RECORDS_PER_BATCH) as i64;
        (batch.header, whole(&batch))
    });
    let batches = Vec::from_iter(batches);
    let bytes = Some(batches.iter().map(|(_, whole)| whole.len()).sum());
    let object = ObjectId { topic: Uuid::max(), ..ObjectId::module(1, 1) };
    for (name, codec) in [("plain", Codec::None), ("zstd", Codec::Zstd)] {
        let encode = || {
            let origin = Origin { object, topic_name: "t".into(), first_write: 0, last_write: 0 };
            let mut encoder = Encoder::new(origin, compression(codec));
            batches.iter().for_each(|(header, whole)| encoder.add(header, whole));
            (encoder.finish(Vec::new()).expect("the footer is JSON"), encoder.take(usize::MAX))
        };
        visit(&format!("encode a tier chunk, {name}"), bytes, &mut || _ = black_box(encode()));

        let (segment, stored) = encode();
        let chunk = Footer::parse(&segment, &stored[segment.footer_position as usize..])?.chunks[0];
        let stored = &stored[chunk.range().start as usize..chunk.range().end as usize];
        visit(&format!("decode a tier chunk, {name}"), bytes, &mut || {
            black_box(chunk.decode(object, stored.to_vec()).expect("the chunk is sound"));
        });
    }
    Ok(())
}

fn compression(codec: Codec) -> Compression {
    Compression { codec, level: None }
}

/// Its values are events in JSON, which compress as such do.
fn batch(records: usize, record_bytes: usize, seed: u64) -> Batch {
    let mut random = fastrand::Rng::with_seed(seed);
    let records = (0..records).map(|_| {
        let mut value = Vec::new();
        while value.len() < record_bytes {
            let (user, item) = (random.u32(..1_000_000), random.u32(..50_000));
            _ = write!(value, r#"{{"user":{user},"path":"/catalog/items/{item}","status":200}}"#);
        }
        value.truncate(record_bytes);
        NewRecord { timestamp: 0, key: None, value: Some(value) }
    });
    Batch::of(&Vec::from_iter(records))
}

fn whole(batch: &Batch) -> Bytes {
    [&batch.header.encode()[..], &batch.records].concat().into()
}

/// Of version 13, with `records` for each partition. Only tests can encode a request.
fn produce_frame(records: &[u8]) -> Bytes {
    let put_length = |frame: &mut Vec<u8>, len: usize| {
        let mut rest = len + 1;
        while rest >= 0x80 {
            frame.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        frame.push(rest as u8);
    };
    let mut frame = Vec::new();
    frame.put_i16(produce::Request::KEY);
    frame.put_i16(13);
    // The rest of the header, no transactional id, and zero for `acks` and the timeout.
    frame.put_bytes(0, 7 + 1 + 6);
    put_length(&mut frame, 1);
    frame.put_u128(1);
    put_length(&mut frame, PARTITIONS);
    for index in 0..PARTITIONS {
        frame.put_u32(index as u32);
        put_length(&mut frame, records.len());
        frame.put_slice(records);
        frame.put_u8(0);
    }
    frame.put_bytes(0, 2);
    frame.into()
}
