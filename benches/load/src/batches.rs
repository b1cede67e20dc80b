//! Record batches. Their records are made and compressed once; a send adds only the header.

use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes};
use clap::ValueEnum;
use crc_fast::{CrcAlgorithm, Digest};
use fastrand::Rng;
use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, BlockSize, ContentChecksum, EncoderBuilder};

use crate::wire::{Reply, put_varint};

pub const HEADER_BYTES: usize = 61;
/// The base offset and the length, which the length does not count.
const PREFIX_BYTES: usize = 12;
const CRC: Range<usize> = 17..21;
/// No batch is sent again within this many bytes, or a tier would compress them too well.
const STOCK_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Compression {
    None = 0,
    Lz4 = 3,
}

#[derive(Clone, Copy, ValueEnum)]
enum Payload {
    /// Bytes that do not compress.
    Random,
    /// Events in JSON.
    Text,
}

#[derive(clap::Args)]
pub struct Shape {
    /// The size of a record's value.
    #[arg(long, default_value_t = 1000)]
    record_bytes: usize,
    /// As batch.size: what a batch may hold once compressed, but at least one record.
    #[arg(long, default_value_t = 16384)]
    batch_bytes: usize,
    /// As compression.type.
    #[arg(long, default_value = "none")]
    compression: Compression,
    /// What the values are. The default is text if they are compressed, and else random.
    #[arg(long)]
    payload: Option<Payload>,
}

/// The records of a full batch.
struct Body {
    plain: Bytes,
    packed: Bytes,
}

/// Bodies that are sent in rotation.
pub struct Stock {
    compression: Compression,
    bodies: Vec<Body>,
    /// Where each record of a plain body ends.
    ends: Vec<usize>,
    turn: usize,
}

impl Stock {
    /// Prepares no more than it takes to send `records_max`.
    pub fn new(shape: &Shape, records_max: u64) -> Result<Self> {
        let (compression, mut rng) = (shape.compression, Rng::with_seed(1));
        let room = shape.batch_bytes.saturating_sub(HEADER_BYTES);
        let (sample, mut ends) = records(shape, room, records_max, &mut rng);
        if compression != Compression::None {
            // The Java client, too, goes by an estimate of the ratio, with a twentieth to spare.
            let ratio = sample.len() as f64 / compress(&sample)?.len() as f64;
            ends = records(shape, (room as f64 * ratio / 1.05) as usize, records_max, &mut rng).1;
        }
        let (count, mut bodies, mut bytes) = (ends.len() as u64, Vec::new(), 0);
        while bytes < STOCK_BYTES && bodies.len() as u64 * count < records_max {
            let plain = records(shape, usize::MAX, count, &mut rng).0;
            bytes += plain.len();
            bodies.push(Body { packed: pack(compression, plain.clone())?, plain });
        }
        Ok(Self { compression, bodies, ends, turn: 0 })
    }

    /// The next body, with as many of the `wanted` records as a batch holds, and their number.
    pub fn peek(&self, wanted: u64) -> Result<(Bytes, u64)> {
        let (body, full) = (&self.bodies[self.turn], self.ends.len() as u64);
        if wanted >= full {
            return Ok((body.packed.clone(), full));
        }
        let plain = body.plain.slice(..self.ends[wanted as usize - 1]);
        Ok((pack(self.compression, plain)?, wanted))
    }

    pub fn rotate(&mut self) {
        self.turn = (self.turn + 1) % self.bodies.len();
    }

    pub fn header(&self, body: &[u8], stamp: Stamp) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        let mut rest = &mut header[8..];
        rest.put_u32((HEADER_BYTES - PREFIX_BYTES + body.len()) as u32);
        rest.put_i32(-1); // the leader's epoch
        rest.put_u8(2); // the format
        rest.put_u32(0); // the CRC
        rest.put_u16(self.compression as u16);
        rest.put_u32(stamp.records as u32 - 1);
        rest.put_u64(stamp.unix_ms);
        rest.put_u64(stamp.unix_ms);
        rest.put_i64(stamp.producer.0);
        rest.put_i16(stamp.producer.1);
        rest.put_i32(stamp.sequence as i32 & i32::MAX);
        rest.put_u32(stamp.records as u32);
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&header[CRC.end..]);
        digest.update(body);
        header[CRC].copy_from_slice(&(digest.finalize() as u32).to_be_bytes());
        header
    }
}

/// What differs from one send of a body to the next.
pub struct Stamp {
    pub producer: (i64, i16),
    pub sequence: u64,
    pub records: u64,
    pub unix_ms: u64,
}

/// Takes the first batch off `fetched`, and gives its offsets. Kafka may end with a part
/// of one, which is none.
pub fn next_batch(fetched: &mut &[u8], check_crc: bool) -> Result<Option<Range<i64>>> {
    if fetched.len() < HEADER_BYTES {
        return Ok(None);
    }
    let mut header = Reply(fetched);
    let (base, size) = (header.i64()?, header.i32()? as u32 as usize + PREFIX_BYTES);
    let (crc, last_delta) = (header.skip(5)?.i32()? as u32, header.skip(2)?.i32()?);
    let count = i64::from(header.skip(30)?.i32()?);
    let is_whole = size >= HEADER_BYTES && count == i64::from(last_delta) + 1;
    ensure!(is_whole, "the batch at offset {base} lacks records");
    let Some(batch) = fetched.split_off(..size) else { return Ok(None) };
    let is_sound = !check_crc || crc_fast::crc32_iscsi(&batch[CRC.end..]) == crc;
    ensure!(is_sound, "the batch at offset {base} fails its CRC");
    Ok(Some(base..base + count))
}

/// At least one record, and where each ends.
fn records(shape: &Shape, bytes_max: usize, count_max: u64, rng: &mut Rng) -> (Bytes, Vec<usize>) {
    let (mut bytes, mut ends, mut record) = (Vec::new(), Vec::new(), Vec::new());
    while (ends.len() as u64) < count_max {
        // A record's varints are signed, which doubles them. So 1 is -1, the null key.
        record.clear();
        record.extend([0, 0]); // the attributes, and the time since the batch's
        put_varint(&mut record, ends.len() * 2);
        record.push(1);
        put_varint(&mut record, shape.record_bytes * 2);
        put_value(&mut record, shape, rng);
        record.push(0); // no headers
        put_varint(&mut bytes, record.len() * 2);
        bytes.extend(&record);
        if let Some(end) = ends.last().filter(|_| bytes.len() > bytes_max) {
            bytes.truncate(*end);
            break;
        }
        ends.push(bytes.len());
    }
    (bytes.into(), ends)
}

fn put_value(record: &mut Vec<u8>, shape: &Shape, rng: &mut Rng) {
    let (start, end) = (record.len(), record.len() + shape.record_bytes);
    match (shape.payload, shape.compression) {
        (Some(Payload::Random), _) | (None, Compression::None) => {
            record.resize(end, 0);
            rng.fill(&mut record[start..]);
        }
        _ => {
            while record.len() < end {
                record.extend(event(rng).as_bytes());
            }
            record.truncate(end);
        }
    }
}

fn event(rng: &mut Rng) -> String {
    let action = ["view", "search", "add_to_cart", "checkout", "login"][rng.usize(..5)];
    let region = ["eu-west", "eu-north", "us-east", "ap-south"][rng.usize(..4)];
    let (time, user, item) = (rng.u32(..100_000), rng.u32(..1_000_000), rng.u32(..50_000));
    let (session, millis) = (rng.u64(..), rng.u32(..900));
    format!(
        "{{\"time\":17000000{time:05},\"user\":{user},\"action\":\"{action}\",\
         \"session\":\"{session:016x}\",\"path\":\"/catalog/items/{item}\",\
         \"region\":\"{region}\",\"status\":200,\"duration_ms\":{millis}}}"
    )
}

fn pack(compression: Compression, plain: Bytes) -> Result<Bytes> {
    if compression == Compression::None { Ok(plain) } else { compress(&plain) }
}

/// In the frame that the Java client makes.
fn compress(plain: &[u8]) -> Result<Bytes> {
    let mut encoder = EncoderBuilder::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent)
        .block_checksum(BlockChecksum::NoBlockChecksum)
        .checksum(ContentChecksum::NoChecksum)
        .build(Vec::new())?;
    encoder.write_all(plain)?;
    let (packed, outcome) = encoder.finish();
    outcome?;
    Ok(packed.into())
}
