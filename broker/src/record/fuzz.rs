//! Batches against `kafka-protocol`, and the codecs' framings.

use std::io::Read;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::records::{self as oracle, RecordBatchDecoder};

use super::{
    Batch, Builder, Codec, Compression, HEADER_BYTES, Header, Marker, Offset, Rules, Unpacked,
    records,
};
use crate::fuzz::{Target, within};

/// A batch, with its length and CRC put right.
pub static BATCH: Target = Target::new(batch_samples, batch);
/// A codec's number, and then a stream.
pub static CODEC: Target = Target::new(stream_samples, stream);

const PLAIN_BYTES_MAX: u64 = 64 << 10;

/// Buffers, and one block of snappy.
fn decoder_bytes(stream: &[u8]) -> usize {
    (256 << 10) + 44 * stream.len()
}

/// A log from offset 0 with every codec, times out of order, and transactions that end each way.
pub(crate) fn sample_log() -> Vec<Batch> {
    let write = |id, sequence| Builder::values(&[b"v"]).producer(id, 0, sequence).transactional();
    let end = |producer_id, commit| {
        Marker { producer_id, producer_epoch: 0, commit, coordinator_epoch: 1 }.batch(2_000)
    };
    let keyed = |time| Builder::keyed(&[("a", Some("1")), ("b", None)], time).build();
    let mut log = vec![write(7, 0).build(), write(8, 0).build()];
    let times = [1_500, 900, 3_000, 2_500, 4_000];
    log.extend(Codec::ALL.into_iter().zip(times).map(|(codec, time)| under(codec, &keyed(time))));
    log.extend([end(7, false), write(7, 1).build(), end(8, true), end(7, false)]);
    let mut next: Offset = 0;
    for Batch { header, .. } in &mut log {
        header.base_offset = next;
        next = header.end_offset();
    }
    log
}

pub(crate) fn bytes_of(batches: &[Batch]) -> Vec<u8> {
    batches.iter().flat_map(|it| [&it.header.encode()[..], &it.records].concat()).collect()
}

/// Puts right the CRCs of batches that lie back to back.
pub(crate) fn reseal(mut bytes: &mut [u8]) {
    while let Ok(mut header) = Header::parse(bytes)
        && let Some(batch) = bytes.split_off_mut(..header.size)
    {
        header.seal(&batch[HEADER_BYTES..]);
        batch[..HEADER_BYTES].copy_from_slice(&header.encode());
    }
}

fn under(codec: Codec, batch: &Batch) -> Batch {
    batch.recompressed(Compression { codec, level: None }, usize::MAX).unwrap()
}

fn batch_samples() -> Vec<Vec<u8>> {
    // Our own encoder writes no record headers.
    let mut set = RecordBatchDecoder::decode(&mut Bytes::from(bytes_of(&sample_log()[2..3])));
    let with_headers = &mut set.as_mut().unwrap().records;
    with_headers[0].headers.extend([("h".into(), Some("x".into())), ("i".into(), None)]);
    let options =
        oracle::RecordEncodeOptions { version: 2, compression: oracle::Compression::None };
    let mut theirs = bytes::BytesMut::new();
    oracle::RecordBatchEncoder::encode(&mut theirs, &*with_headers, &options).unwrap();

    let ours = sample_log().into_iter().map(|batch| bytes_of(&[batch]));
    let mut samples = Vec::from_iter(ours.chain([theirs.to_vec()]));
    samples.iter_mut().for_each(|it| it[..size_of::<Offset>()].fill(0));
    samples
}

/// Offset, time, and whether it has a key.
type Seen = (Offset, i64, bool);

fn walk(Batch { header, records }: &Batch) -> Option<Vec<Seen>> {
    let mut seen = Vec::new();
    let outcome = records::for_each(header, records, PLAIN_BYTES_MAX, &mut 0, |it| {
        seen.push((header.base_offset.saturating_add(it.offset_delta), it.timestamp, it.has_key));
        Ok(())
    });
    outcome.ok().map(|()| seen)
}

fn batch(input: &[u8]) -> Option<()> {
    let mut header = Header::parse(input).ok()?;
    let choices = header.crc;
    header.seal(&input[HEADER_BYTES..]);
    assert_eq!(Header::parse(&header.encode()), Ok(header));
    let batch = Batch::copied(header, input);
    _ = Marker::of(&header, &batch.records);
    produce(&batch, choices);
    if header.codec() == Ok(Codec::None) {
        Unpacked::new(&header, &batch.records).unwrap().records().find(Result::is_err);
    }

    let seen = walk(&batch)?;
    let time = |it: &Seen| if header.has_log_append_time() { header.max_timestamp } else { it.1 };
    let target = seen.last().map_or(0, time);
    let found = header.find_time(&batch.records, Offset::MIN, target).unwrap();
    let first = seen.iter().find(|it| time(it) >= target);
    assert_eq!(found.map(|it| (it.offset, it.timestamp)), first.map(|it| (it.0, time(it))));

    // Compaction reads records in a way of its own.
    let unpacked = Unpacked::new(&header, &batch.records).unwrap();
    let stored = unpacked.records().map(Result::unwrap);
    assert_eq!(Vec::from_iter(stored.map(|it| (it.offset, it.timestamp, it.key.is_some()))), seen);
    let kept = Vec::from_iter((0..seen.len()).map(|at| choices >> (at % 32) & 1 == 1));
    let thinned = unpacked.with_only(&kept, (choices >> 31 == 1).then_some(5_000)).unwrap();
    let expected = seen.iter().zip(&kept).filter_map(|(&it, kept)| kept.then_some(it));
    let left = Unpacked::new(&thinned.header, &thinned.records).unwrap();
    let left = left.records().map(Result::unwrap);
    assert!(left.map(|it| (it.offset, it.timestamp, it.key.is_some())).eq(expected));

    let codec = Codec::ALL[choices as usize % Codec::ALL.len()];
    assert_oracle_reads(&under(codec, &batch), &seen);
    Some(())
}

fn produce(batch: &Batch, choices: u32) {
    let whole = Bytes::from(bytes_of(std::slice::from_ref(batch)));
    let Ok(mut batch) = Batch::from_producer(whole) else { return };
    let rules = Rules {
        now: 5_000,
        log_append_time: choices & 1 == 1,
        timestamp_before_max_ms: i64::MAX,
        timestamp_after_max_ms: i64::MAX,
        keys_required: choices & 2 == 2,
        record_bytes_max: u64::MAX,
    };
    let bytes_max = decoder_bytes(&batch.records);
    if within(bytes_max, || batch.check(&rules, PLAIN_BYTES_MAX, &mut { u64::MAX })).is_ok() {
        let (header, seen) = (batch.header, walk(&batch).unwrap());
        assert_eq!(header.check_crc(&batch.records), Ok(()));
        assert!(seen.iter().map(|it| it.0).eq(0..header.end_offset()));
        assert!(rules.log_append_time || seen.iter().all(|it| it.1 <= header.max_timestamp));
        assert!(!rules.keys_required || seen.iter().all(|it| it.2));
    }
}

/// Only for a batch that we accept: the oracle allocates for any count that it is told.
fn assert_oracle_reads(batch: &Batch, seen: &[Seen]) {
    let Header { base_offset, base_timestamp, record_count, .. } = batch.header;
    // Java's sums wrap, like ours, and the oracle's panic.
    let is_moderate = |number: i64| number.unsigned_abs() < 1 << 61;
    let fits = |it: &Seen| i32::try_from(it.0.saturating_sub(base_offset)).is_ok();
    if record_count < 0
        || ![base_offset, base_timestamp].into_iter().all(is_moderate)
        || !seen.iter().all(|it| fits(it) && is_moderate(it.1))
    {
        return;
    }
    match RecordBatchDecoder::decode(&mut Bytes::from(bytes_of(std::slice::from_ref(batch)))) {
        Ok(set) => {
            let read = set.records.iter().map(|it| (it.offset, it.timestamp, it.key.is_some()));
            assert_eq!(Vec::from_iter(read), seen);
            let unpacked = Unpacked::new(&batch.header, &batch.records).unwrap();
            for (ours, theirs) in unpacked.records().map(Result::unwrap).zip(&set.records) {
                let (value, headers) = ours.contents().unwrap();
                let headers = Vec::from_iter(headers.map(Result::unwrap));
                assert_eq!((ours.key, value), (theirs.key.as_deref(), theirs.value.as_deref()));
                let is_ours = |(key, value): (&StrBytes, &Option<Bytes>)| {
                    headers.contains(&(key.as_bytes(), value.as_deref()))
                };
                assert!(theirs.headers.iter().all(is_ours));
            }
        }
        // Kafka does not look at a header's key either.
        Err(error) => assert!(error.is::<std::str::Utf8Error>(), "{error}"),
    }
}

fn encode(codec: Codec, plain: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    Compression { codec, level: None }.encode(plain, &mut stream).unwrap();
    stream
}

fn stream_samples() -> Vec<Vec<u8>> {
    let plain = b"one two one two one two three";
    let bare_snappy = (Codec::Snappy, snap::raw::Encoder::new().compress_vec(plain).unwrap());
    let streams = Codec::ALL.map(|codec| (codec, encode(codec, plain))).into_iter();
    streams.chain([bare_snappy]).map(|(codec, it)| [vec![codec as u8], it].concat()).collect()
}

/// In reads of `step` bytes. `None` if it is malformed or too long.
fn decode(codec: Codec, stream: &[u8], step: usize) -> Option<Vec<u8>> {
    let (mut decoder, mut plain) = (codec.decoder(stream).ok()?, Vec::new());
    let mut buffer = vec![0; step];
    while plain.len() as u64 <= PLAIN_BYTES_MAX {
        match decoder.read(&mut buffer).ok()? {
            0 => return Some(plain),
            read => plain.extend_from_slice(&buffer[..read]),
        }
    }
    None
}

fn stream(input: &[u8]) -> Option<()> {
    let (&number, stream) = input.split_first()?;
    let codec = Codec::from_id(number.into())?;
    let bytes_max = decoder_bytes(stream) + 2 * PLAIN_BYTES_MAX as usize;
    let plain = within(bytes_max, || decode(codec, stream, 4096))?;
    assert_eq!(decode(codec, stream, 7).as_ref(), Some(&plain));
    let again = encode(codec, &plain);
    assert_eq!(decode(codec, &again, 4096), Some(plain));
    if codec != Codec::None {
        assert_eq!(decode(codec, &again[..again.len() - 1], 4096), None, "it is cut short");
        assert_eq!(decode(codec, &[&again[..], b"?"].concat(), 4096), None, "it runs on");
    }
    Some(())
}
