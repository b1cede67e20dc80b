//! The format of a segment in the store: chunks of whole batches, then a footer that lists them.
//!
//! Each chunk is compressed and checksummed on its own, so a reader can fetch any range of them
//! and get the original batches back. The footer makes an object readable without the catalog.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use super::{ObjectId, PART_BYTES, RemoteSegment, TierError};
use crate::clock::UnixMillis;
use crate::record::{self, Aborted, Codec, Compression, Header, NO_TIMESTAMP, Offset};
use crate::{crc, simulated};

const MAGIC: &[u8; 8] = b"ottlaseg";
const VERSION: u32 = 1;
/// The footer's length and CRC, the version and the magic.
pub(super) const TRAILER_BYTES: usize = 20;
/// What a consumer asks for by default, so that one fetch takes one chunk.
pub(super) const CHUNK_BYTES: usize = 1 << 20;
/// A part, and the chunk that runs over its end.
const OUTPUT_BYTES: usize = PART_BYTES + CHUNK_BYTES;
/// After a chunk that did not compress, this much of the next is tried first.
const TRIAL_BYTES: usize = 32 << 10;

pub(super) fn header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_be_bytes()].concat()
}

/// What the footer says of a segment besides its batches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub object: ObjectId,
    pub topic_name: String,
    pub first_write: UnixMillis,
    pub last_write: UnixMillis,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Footer {
    pub origin: Origin,
    pub chunks: Vec<Chunk>,
    /// The aborted transactions that reach past the end of a chunk. A chunk shows the others itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aborted: Vec<Aborted>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub end_offset: Offset,
    pub max_timestamp: UnixMillis,
    position: u64,
    stored_size: u32,
    pub size: u32,
    pub codec: Codec,
    /// Of the original batches, so it covers the codec too.
    crc: u32,
}

/// Turns a segment's batches into an object, holding about one part of it at a time.
pub(crate) struct Encoder {
    footer: Footer,
    compression: Compression,
    batches: Vec<u8>,
    end_offset: Offset,
    max_timestamp: UnixMillis,
    output: BytesMut,
    taken: u64,
    /// The latest parts. Once sent, their memory takes the next ones.
    lent: VecDeque<Bytes>,
}

impl Encoder {
    pub fn new(origin: Origin, compression: Compression) -> Self {
        let mut output = BytesMut::with_capacity(OUTPUT_BYTES);
        output.put_slice(&header());
        Self {
            end_offset: origin.object.base_offset,
            footer: Footer { origin, chunks: Vec::new(), aborted: Vec::new() },
            compression,
            batches: Vec::new(),
            max_timestamp: NO_TIMESTAMP,
            output,
            taken: 0,
            lent: VecDeque::new(),
        }
    }

    /// `batch` is all of the batch's bytes.
    pub fn add(&mut self, header: &Header, batch: &[u8]) {
        if self.batches.len() + batch.len() > simulated::shrunk(CHUNK_BYTES, 1 << 10) {
            self.finish_chunk();
        }
        self.batches.extend_from_slice(batch);
        self.end_offset = header.end_offset();
        self.max_timestamp = self.max_timestamp.max(header.max_timestamp);
    }

    /// How many bytes of the object are ready to be taken.
    pub fn ready(&self) -> usize {
        self.output.len()
    }

    pub fn take(&mut self, len: usize) -> Bytes {
        let len = len.min(self.output.len());
        let sent = self.lent.pop_front_if(|part| part.is_unique()).map(BytesMut::from);
        let mut rest = sent.unwrap_or_else(|| BytesMut::with_capacity(OUTPUT_BYTES));
        rest.clear();
        rest.put_slice(&self.output[len..]);
        self.output.truncate(len);
        self.taken += len as u64;
        self.lent.push_back_mut(std::mem::replace(&mut self.output, rest).freeze()).clone()
    }

    /// Once every batch is added: the offset at which each chunk ends.
    pub fn chunk_ends(&mut self) -> Vec<Offset> {
        self.finish_chunk();
        self.footer.chunks.iter().map(|chunk| chunk.end_offset).collect()
    }

    /// Makes the rest of the object ready. `aborted` must have those that span the end of a chunk.
    pub fn finish(&mut self, aborted: Vec<Aborted>) -> serde_json::Result<RemoteSegment> {
        self.finish_chunk();
        self.footer.aborted = aborted;
        let footer_position = self.position();
        let footer = serde_json::to_vec(&self.footer)?;
        self.output.put_slice(&footer);
        self.output.put_u32(footer.len() as u32);
        self.output.put_u32(crc::of(&footer));
        self.output.put_u32(VERSION);
        self.output.put_slice(MAGIC);
        Ok(self.footer.segment(footer_position, self.position()))
    }

    fn position(&self) -> u64 {
        self.taken + self.output.len() as u64
    }

    fn finish_chunk(&mut self) {
        if self.batches.is_empty() {
            return;
        }
        let (position, start) = (self.position(), self.output.len());
        let mut codec = self.compression.codec;
        if codec == Codec::None
            || !self.is_worth_trying()
            || !shrink(self.compression, &self.batches, &mut self.output)
        {
            self.output.truncate(start);
            self.output.put_slice(&self.batches);
            codec = Codec::None;
        }
        self.footer.chunks.push(Chunk {
            end_offset: self.end_offset,
            max_timestamp: std::mem::replace(&mut self.max_timestamp, NO_TIMESTAMP),
            position,
            stored_size: (self.output.len() - start) as u32,
            size: self.batches.len() as u32,
            codec,
            crc: crc::of(&self.batches),
        });
        self.batches.clear();
    }

    fn is_worth_trying(&self) -> bool {
        let follows_noise = self.footer.chunks.last().is_some_and(|it| it.codec == Codec::None);
        let trial = self.batches[self.batches.len() / 2..].get(..TRIAL_BYTES);
        trial.filter(|_| follows_noise).is_none_or(|it| shrink(self.compression, it, Vec::new()))
    }
}

/// Whether `input` compresses by enough to be worth each reader's time. If not, it stops half-way.
fn shrink(compression: Compression, input: &[u8], output: impl BufMut) -> bool {
    compression.encode(input, output.limit(input.len() - input.len() / 32).writer()).is_ok()
}

impl Footer {
    /// Reads what lies between `segment`'s footer position and its end.
    pub fn parse(segment: &RemoteSegment, bytes: &[u8]) -> Result<Self, TierError> {
        let footer = Some(Self::decode(segment.object, bytes)?).filter(|it| it.describes(segment));
        footer.ok_or_else(|| TierError::damaged(segment.object, "it holds another segment"))
    }

    /// Does not look whether it adds up.
    pub fn decode(key: impl Display, bytes: &[u8]) -> Result<Self, TierError> {
        let damaged = |detail: &str| TierError::damaged(&key, detail);
        let Some((json, trailer)) = bytes.split_last_chunk::<TRAILER_BYTES>() else {
            return Err(damaged("it has no footer"));
        };
        let mut trailer = &trailer[..];
        let (len, crc, found) = (trailer.get_u32(), trailer.get_u32(), trailer.get_u32());
        if trailer == MAGIC && found != VERSION {
            return Err(TierError::UnknownFormat { key: key.to_string(), found, known: VERSION });
        }
        if trailer != MAGIC || len as usize != json.len() || crc != crc::of(json) {
            return Err(damaged("its footer fails its CRC"));
        }
        serde_json::from_slice(json).map_err(|it| damaged(&it.to_string()))
    }

    pub fn segment(&self, footer_position: u64, object_size: u64) -> RemoteSegment {
        let Self { origin, chunks, .. } = self;
        RemoteSegment {
            object: origin.object,
            end_offset: chunks.last().map_or(origin.object.base_offset, |last| last.end_offset),
            size: chunks.iter().map(|chunk| u64::from(chunk.size)).sum(),
            max_timestamp: chunks.iter().map(|it| it.max_timestamp).fold(NO_TIMESTAMP, i64::max),
            first_write: origin.first_write,
            last_write: origin.last_write,
            object_size,
            footer_position,
        }
    }

    pub fn describes(&self, segment: &RemoteSegment) -> bool {
        let start = (segment.object.base_offset, header().len() as u64, 0);
        let end = self.chunks.iter().try_fold(start, |(offset, position, size), chunk| {
            (chunk.end_offset > offset && chunk.position == position)
                .then(|| (chunk.end_offset, chunk.range().end, size + u64::from(chunk.size)))
        });
        self.origin.object == segment.object
            && segment.is_sound()
            && end == Some((segment.end_offset, segment.footer_position, segment.size))
    }

    pub fn offsets_of(&self, index: usize) -> Range<Offset> {
        let end_of = |index: Option<usize>| Some(self.chunks.get(index?)?.end_offset);
        let start = end_of(index.checked_sub(1)).unwrap_or(self.origin.object.base_offset);
        start..end_of(Some(index)).unwrap_or(start)
    }

    /// The index of the chunk that holds `offset`.
    pub fn chunk_at(&self, offset: Offset) -> usize {
        self.chunks.partition_point(|chunk| chunk.end_offset <= offset)
    }
}

impl Chunk {
    pub fn range(&self) -> Range<u64> {
        self.position..self.position + u64::from(self.stored_size)
    }

    /// The original batches, or nothing.
    pub fn decode(&self, object: ObjectId, stored: Vec<u8>) -> Result<Vec<u8>, TierError> {
        let fault = match self.decompress(stored).ok().filter(|it| crc::of(it) == self.crc) {
            Some(batches) if self.is_made_of(&batches) => return Ok(batches),
            Some(_) => "has other batches than its footer says",
            None => "fails its CRC",
        };
        let detail = format!("the chunk that ends at offset {} {fault}", self.end_offset);
        Err(TierError::damaged(object, detail))
    }

    fn decompress(&self, stored: Vec<u8>) -> io::Result<Vec<u8>> {
        match (self.codec, self.size as usize) {
            (Codec::None, _) => Ok(stored),
            // Straight into its place, where a stream would go through a window first.
            (Codec::Zstd, size @ ..=CHUNK_BYTES) => zstd::bulk::decompress(&stored, size),
            (codec, size) => {
                let mut batches = Vec::with_capacity(CHUNK_BYTES.min(size));
                codec.decoder(&stored)?.take(size as u64).read_to_end(&mut batches)?;
                batches.shrink_to_fit();
                Ok(batches)
            }
        }
    }

    /// Otherwise a reader would be sent back, or wait for ever for offsets that are not there.
    fn is_made_of(&self, batches: &[u8]) -> bool {
        let end_offset = record::batches(batches).try_fold(0, |end_offset, batch| {
            let (header, _) = batch.ok()?;
            let follows = header.base_offset >= end_offset && header.last_offset_delta >= 0;
            follows.then(|| header.end_offset())
        });
        batches.len() == self.size as usize && end_offset == Some(self.end_offset)
    }
}
