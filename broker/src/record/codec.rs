//! Kafka's compression codecs, as streams in the framings that every client reads.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use super::lz4::Lz4Decoder;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Compression {
    pub codec: Codec,
    /// The codec's own default if `None`.
    pub level: Option<i32>,
}

pub(super) fn invalid(reason: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Option<Self> {
        Self::ALL.into_iter().find(|codec| *codec as i16 == id)
    }

    /// Reading to the end also proves that `input` is one whole stream with nothing after it.
    pub fn decoder<'a>(self, input: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Snappy => Box::new(SnappyDecoder::new(input)),
            Self::Lz4 => Box::new(Lz4Decoder::new(input)?),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        })
    }
}

impl Compression {
    /// Compresses all of `input` into `output`.
    pub fn encode(self, mut input: impl Read, mut output: impl Write) -> io::Result<()> {
        match self.codec {
            Codec::None => io::copy(&mut input, &mut output).map(drop),
            Codec::Gzip => {
                let level = self.level.and_then(|level| u32::try_from(level.min(9)).ok());
                let level = level.map(flate2::Compression::new).unwrap_or_default();
                let mut encoder = flate2::write::GzEncoder::new(output, level);
                io::copy(&mut input, &mut encoder)?;
                encoder.try_finish()
            }
            Codec::Snappy => encode_snappy(input, output),
            Codec::Lz4 => {
                // Levels are Kafka's: 9, its default, stands for the fast compressor.
                let level = self.level.filter(|&level| level != 9).unwrap_or(0);
                let mut encoder = lz4::EncoderBuilder::new()
                    .level(level.max(0).unsigned_abs())
                    // The Java client refuses linked blocks. The CRC makes checksums redundant.
                    .block_mode(lz4::BlockMode::Independent)
                    .block_checksum(lz4::liblz4::BlockChecksum::NoBlockChecksum)
                    .checksum(lz4::ContentChecksum::NoChecksum)
                    .build(output)?;
                io::copy(&mut input, &mut encoder)?;
                encoder.finish().1
            }
            Codec::Zstd => encode_zstd(input, output, self.level.unwrap_or(0)),
        }
    }
}

/// Told the input's size, zstd sizes its tables to fit. Untold, its top levels take most of a
/// gigabyte, so a longer input gets a level that needs about 50 MiB.
fn encode_zstd(mut input: impl Read, mut output: impl Write, level: i32) -> io::Result<()> {
    const AT_ONCE_BYTES_MAX: u64 = 4 << 20;
    const STREAMING_LEVEL_MAX: i32 = 12;
    let mut start = Vec::new();
    if input.by_ref().take(AT_ONCE_BYTES_MAX).read_to_end(&mut start)? < AT_ONCE_BYTES_MAX as usize
    {
        return output.write_all(&zstd::bulk::compress(&start, level)?);
    }
    zstd::stream::copy_encode(start.chain(input), output, level.min(STREAMING_LEVEL_MAX))
}

/// Java frames snappy blocks behind this magic and two version numbers; librdkafka sends one
/// bare block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: u64 = 32 << 10;
/// Snappy's densest element stands for 64 bytes in 3, so a larger claim is a lie.
const SNAPPY_RATIO_MAX: usize = 22;

fn encode_snappy(mut input: impl Read, mut output: impl Write) -> io::Result<()> {
    output.write_all(XERIAL_HEADER)?;
    let mut encoder = snap::raw::Encoder::new();
    let mut plain = Vec::new();
    while input.by_ref().take(XERIAL_BLOCK_BYTES).read_to_end(&mut plain)? > 0 {
        let block = encoder.compress_vec(&plain)?;
        output.write_all(&(block.len() as u32).to_be_bytes())?;
        output.write_all(&block)?;
        plain.clear();
    }
    Ok(())
}

struct SnappyDecoder<'a> {
    input: &'a [u8],
    framed: bool,
    block: io::Cursor<Vec<u8>>,
}

impl<'a> SnappyDecoder<'a> {
    fn new(input: &'a [u8]) -> Self {
        let framed = input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]);
        let blocks = input.get(XERIAL_HEADER.len()..).filter(|_| framed);
        Self { input: blocks.unwrap_or(input), framed: blocks.is_some(), block: Default::default() }
    }

    fn next_block(&mut self) -> Option<&'a [u8]> {
        if !self.framed {
            return Some(std::mem::take(&mut self.input));
        }
        let (len, rest) = self.input.split_first_chunk()?;
        let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        self.input = rest;
        Some(block)
    }
}

impl Read for SnappyDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.block.read(buffer)?;
            if read > 0 || self.input.is_empty() || buffer.is_empty() {
                return Ok(read);
            }
            let block = self.next_block().ok_or_else(|| invalid("a snappy block is cut short"))?;
            if snap::raw::decompress_len(block)? > block.len().saturating_mul(SNAPPY_RATIO_MAX) {
                return Err(invalid("a snappy block claims more than it can hold"));
            }
            self.block = io::Cursor::new(snap::raw::Decoder::new().decompress_vec(block)?);
        }
    }
}
