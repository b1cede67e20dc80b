//! Record batches, written byte by byte so that any field can be forged, and read back by
//! `kafka-protocol`, which checks their CRCs.

use std::io::Write;

use bytes::{BufMut, Bytes};
use kafka_protocol::records::{Record, RecordBatchDecoder, RecordSet};

use super::now_ms;

/// Where the fields of a batch's header start.
pub mod field {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const RECORD_COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    Gzip,
    /// One raw block, as librdkafka sends it.
    Snappy,
    /// Framed in chunks, as the Java client sends it.
    SnappyXerial,
    Lz4,
    Zstd,
}

impl Codec {
    pub const ALL: [Self; 6] =
        [Self::None, Self::Gzip, Self::Snappy, Self::SnappyXerial, Self::Lz4, Self::Zstd];

    fn id(self) -> i16 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::SnappyXerial => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        match self {
            Self::None => plain.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
            Self::SnappyXerial => {
                let mut framed = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
                // Small chunks, so that records straddle them.
                for chunk in plain.chunks(1000).map(|chunk| Self::Snappy.compress(chunk)) {
                    framed.put_u32(chunk.len() as u32);
                    framed.extend(chunk);
                }
                framed
            }
            Self::Lz4 => {
                let mut builder = lz4::EncoderBuilder::new();
                let builder = builder.block_mode(lz4::BlockMode::Independent);
                let mut encoder = builder.build(Vec::new()).unwrap();
                encoder.write_all(plain).unwrap();
                encoder.finish().0
            }
            Self::Zstd => zstd::encode_all(plain, 1).unwrap(),
        }
    }
}

#[derive(Clone)]
pub struct Batch {
    values: Vec<Vec<u8>>,
    timestamps: Vec<i64>,
    key: Option<Vec<u8>>,
    headers: Vec<(String, String)>,
    codec: Codec,
    /// Id, epoch and first sequence.
    producer: (i64, i16, i32),
    is_transactional: bool,
    body: Option<Vec<u8>>,
    forgeries: Vec<(usize, Vec<u8>)>,
}

impl Batch {
    /// Uncompressed, keyless records, stamped now, from a producer that is not idempotent.
    pub fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value.as_ref().to_vec()).collect();
        Self {
            timestamps: vec![now_ms(); values.len()],
            values,
            key: None,
            headers: Vec::new(),
            codec: Codec::None,
            producer: (-1, -1, -1),
            is_transactional: false,
            body: None,
            forgeries: Vec::new(),
        }
    }

    pub fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    /// One for each record.
    pub fn timestamps(self, timestamps: impl IntoIterator<Item = i64>) -> Self {
        Self { timestamps: timestamps.into_iter().take(self.values.len()).collect(), ..self }
    }

    /// Gives every record this key.
    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a header to every record.
    pub fn header(mut self, key: &str, value: &str) -> Self {
        self.headers.push((key.into(), value.into()));
        self
    }

    pub fn producer(self, id: i64, epoch: i16, first_sequence: i32) -> Self {
        Self { producer: (id, epoch, first_sequence), ..self }
    }

    pub fn transactional(self) -> Self {
        Self { is_transactional: true, ..self }
    }

    /// Puts these bytes, as they are, in place of the compressed records.
    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body: Some(body), ..self }
    }

    /// Overwrites the bytes at a [`field`]. The CRC is made to fit, unless it is that field.
    pub fn forge(mut self, position: usize, bytes: impl AsRef<[u8]>) -> Self {
        self.forgeries.push((position, bytes.as_ref().to_vec()));
        self
    }

    pub fn encode(&self) -> Bytes {
        let body = self.body.clone().unwrap_or_else(|| self.codec.compress(&self.plain_records()));
        let count = self.values.len() as i32;
        let mut batch = Vec::new();
        batch.put_i64(0);
        batch.put_i32((field::RECORDS - field::LEADER_EPOCH + body.len()) as i32);
        batch.put_i32(-1);
        batch.put_i8(2);
        batch.put_u32(0);
        batch.put_i16(self.codec.id() | i16::from(self.is_transactional) << 4);
        batch.put_i32(count - 1);
        batch.put_i64(self.timestamps.first().copied().unwrap_or(-1));
        batch.put_i64(self.timestamps.iter().copied().max().unwrap_or(-1));
        batch.put_i64(self.producer.0);
        batch.put_i16(self.producer.1);
        batch.put_i32(self.producer.2);
        batch.put_i32(count);
        batch.extend(body);

        for (position, bytes) in &self.forgeries {
            batch[*position..][..bytes.len()].copy_from_slice(bytes);
        }
        if self.forgeries.iter().all(|(position, _)| *position != field::CRC) {
            let crc = crc32c::crc32c(&batch[field::ATTRIBUTES..]);
            batch[field::CRC..field::ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
        }
        batch.into()
    }

    fn plain_records(&self) -> Vec<u8> {
        let mut records = Vec::new();
        for (index, value) in self.values.iter().enumerate() {
            let mut record = vec![0];
            put_varint(&mut record, self.timestamps[index].wrapping_sub(self.timestamps[0]));
            put_varint(&mut record, index as i64);
            match &self.key {
                Some(key) => put_bytes(&mut record, key),
                None => put_varint(&mut record, -1),
            }
            put_bytes(&mut record, value);
            put_varint(&mut record, self.headers.len() as i64);
            for (key, value) in &self.headers {
                put_bytes(&mut record, key.as_bytes());
                put_bytes(&mut record, value.as_bytes());
            }
            put_bytes(&mut records, &record);
        }
        records
    }
}

fn put_varint(buffer: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        buffer.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    buffer.push(zigzag as u8);
}

fn put_bytes(buffer: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(buffer, bytes.len() as i64);
    buffer.extend_from_slice(bytes);
}

/// The batches of a fetch response or a segment file. A partial or damaged one fails the test.
#[track_caller]
pub fn batches(bytes: &Option<Bytes>) -> Vec<RecordSet> {
    RecordBatchDecoder::decode_all(&mut bytes.clone().expect("records are never null")).unwrap()
}

#[track_caller]
pub fn records(bytes: &Option<Bytes>) -> Vec<Record> {
    batches(bytes).into_iter().flat_map(|batch| batch.records).collect()
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
