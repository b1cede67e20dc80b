//! Reads an LZ4 frame block by block, straight from the batch that holds it.
//!
//! The C library's reader copies its input and its output, sets up 200 KiB for each frame, and takes
//! some frames that Java clients then cannot read.

use std::hash::Hasher;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use twox_hash::XxHash32;

use super::codec::invalid;

const MAGIC: u32 = 0x184d_2204;
/// Version 1, independent blocks and no dictionary, which is all that Java clients read.
const REQUIRED_FLAGS: u8 = 0b0110_0000;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;
/// In a block's length.
const STORED: u32 = 1 << 31;
/// A frame may allow blocks of 4 MiB and hold a few bytes, so room is made for this much at first.
const USUAL_RATIO_MAX: usize = 16;
/// No byte of a block stands for more.
const RATIO_MAX: usize = 255;

pub(super) struct Lz4Decoder<'a> {
    /// `None` once the frame has ended.
    input: Option<&'a [u8]>,
    flags: u8,
    block_bytes_max: usize,
    /// What its header says, less what the blocks so far have held.
    content_left: Option<u64>,
    content_hash: XxHash32,
    block: Vec<u8>,
    /// The part of `block` that is decoded and not yet read.
    unread: Range<usize>,
}

impl<'a> Lz4Decoder<'a> {
    pub fn new(mut input: &'a [u8]) -> io::Result<Self> {
        if take_u32(&mut input)? != MAGIC {
            return Err(invalid("the records are no lz4 frame"));
        }
        let descriptor = input;
        let [flags, sizes] = take(&mut input)?;
        if flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) != REQUIRED_FLAGS {
            return Err(invalid(
                "lz4 blocks must be independent, or Java clients cannot read them",
            ));
        }
        let block_bytes_max = match sizes {
            0x40 | 0x50 | 0x60 | 0x70 => 1 << (8 + 2 * (sizes >> 4)),
            _ => return Err(invalid("the lz4 frame has no known block size")),
        };
        let content_size = (flags & CONTENT_SIZE != 0).then(|| take(&mut input)).transpose()?;
        let hash = XxHash32::oneshot(0, &descriptor[..descriptor.len() - input.len()]);
        if take(&mut input)? != [(hash >> 8) as u8] {
            return Err(invalid("the lz4 frame's header fails its checksum"));
        }
        Ok(Self {
            input: Some(input),
            flags,
            block_bytes_max,
            // Some writers put 0 for a size that they do not know.
            content_left: content_size.map(u64::from_le_bytes).filter(|&size| size > 0),
            content_hash: XxHash32::with_seed(0),
            block: Vec::new(),
            unread: 0..0,
        })
    }

    /// Goes on to a block that holds anything, or to the end.
    #[cold]
    fn advance(&mut self) -> io::Result<()> {
        while let Some(mut input) = self.input.filter(|_| self.unread.is_empty()) {
            let length = take_u32(&mut input)?;
            if length == 0 {
                return self.finish(input);
            }
            let block = input.split_off(..(length & !STORED) as usize).ok_or_else(cut_short)?;
            // Java clients take an empty block for the end.
            let ends_early = block.is_empty() && !input.starts_with(&[0; 4]);
            if ends_early || block.len() > self.block_bytes_max {
                return Err(invalid("an lz4 block has a length that its frame does not allow"));
            }
            if self.flags & BLOCK_CHECKSUMS != 0
                && take_u32(&mut input)? != XxHash32::oneshot(0, block)
            {
                return Err(invalid("an lz4 block fails its checksum"));
            }
            let len = self.decode(block, length & STORED != 0)?;
            if self.flags & CONTENT_CHECKSUM != 0 {
                self.content_hash.write(&self.block[..len]);
            }
            self.content_left = self.content_left.map(|left| left.wrapping_sub(len as u64));
            (self.input, self.unread) = (Some(input), 0..len);
        }
        Ok(())
    }

    fn decode(&mut self, block: &[u8], is_stored: bool) -> io::Result<usize> {
        if is_stored {
            block.clone_into(&mut self.block);
            return Ok(block.len());
        }
        let [usual, most] =
            [USUAL_RATIO_MAX, RATIO_MAX].map(|it| (block.len() * it).min(self.block_bytes_max));
        let mut decode_within = |room: usize| {
            self.block.resize(room.max(self.block.len()), 0);
            lz4::block::decompress_to_buffer(block, Some(self.block.len() as i32), &mut self.block)
        };
        decode_within(usual).or_else(|_| decode_within(most))
    }

    fn finish(&mut self, mut rest: &[u8]) -> io::Result<()> {
        if self.flags & CONTENT_CHECKSUM != 0
            && take_u32(&mut rest)? != self.content_hash.finish_32()
        {
            return Err(invalid("the lz4 frame fails its checksum"));
        }
        if !rest.is_empty() || self.content_left.is_some_and(|left| left != 0) {
            return Err(invalid("the lz4 frame does not end where it should"));
        }
        self.input = None;
        Ok(())
    }
}

impl BufRead for Lz4Decoder<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.advance()?;
        }
        Ok(&self.block[self.unread.clone()])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.unread.start += bytes;
    }
}

impl Read for Lz4Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&read| self.consume(read))
    }
}

fn cut_short() -> io::Error {
    invalid("the lz4 frame is cut short")
}

fn take<const N: usize>(input: &mut &[u8]) -> io::Result<[u8; N]> {
    let (taken, rest) = input.split_first_chunk().ok_or_else(cut_short)?;
    *input = rest;
    Ok(*taken)
}

fn take_u32(input: &mut &[u8]) -> io::Result<u32> {
    take(input).map(u32::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4::liblz4::BlockChecksum::{BlockChecksumEnabled, NoBlockChecksum};
    use lz4::{BlockMode, BlockSize, ContentChecksum, EncoderBuilder};

    use super::*;

    fn read(mut decoder: impl Read) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        decoder.read_to_end(&mut plain).map(|_| plain)
    }

    fn decode(frame: &[u8]) -> io::Result<Vec<u8>> {
        read(Lz4Decoder::new(frame)?)
    }

    /// By the C library, with each choice of checksums, block size and content size.
    fn frames(plain: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        (0..16).map(move |choices: u8| {
            let has = |choice: u8| choices >> choice & 1 == 1;
            let mut encoder = EncoderBuilder::new()
                .block_mode(BlockMode::Independent)
                .block_checksum(if has(0) { BlockChecksumEnabled } else { NoBlockChecksum })
                .checksum(match has(1) {
                    true => ContentChecksum::ChecksumEnabled,
                    false => ContentChecksum::NoChecksum,
                })
                .block_size(if has(2) { BlockSize::Max4MB } else { BlockSize::Max64KB })
                .content_size(if has(3) { plain.len() as u64 } else { 0 })
                .build(Vec::new())
                .unwrap();
            encoder.write_all(plain).unwrap();
            encoder.finish().0
        })
    }

    #[test]
    fn blocks_that_are_stored_compressed_or_nearly_nothing_read_back_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut some = |below: u8| Vec::from_iter((0..140_000).map(|_| random.u8(..below)));
        let plain = [some(4), some(255), some(1), some(4)].concat();
        frames(&plain).for_each(|frame| assert!(decode(&frame).unwrap() == plain));
    }

    #[test]
    fn the_densest_blocks_get_room_by_their_own_size_and_not_by_their_frames_limit() {
        for plain in [100, 1_000, 70_000, 4 << 20].map(|len| vec![0; len]) {
            let frame = frames(&plain).nth(0b0100).unwrap();
            let mut decoder = Lz4Decoder::new(&frame).unwrap();
            assert!(read(&mut decoder).unwrap() == plain);
            assert_eq!(decoder.block_bytes_max, 4 << 20);
            assert!(decoder.block.len() <= RATIO_MAX * frame.len());
        }
    }

    #[test]
    fn a_changed_frame_is_taken_only_if_the_c_library_reads_the_same() {
        let (mut taken, mut refused) = (0, 0);
        for frame in frames(b"one two one two one two one two one two three and four") {
            for bit in 0..8 * frame.len() {
                let mut changed = frame.clone();
                changed[bit / 8] ^= 1 << (bit % 8);
                let Ok(plain) = decode(&changed) else {
                    refused += 1;
                    continue;
                };
                assert_eq!(read(lz4::Decoder::new(&changed[..]).unwrap()).unwrap(), plain);
                taken += 1;
            }
        }
        assert!(taken > 0 && refused > taken);
    }

    #[test]
    fn an_empty_block_may_only_be_the_last() {
        let frame = frames(b"word").next().unwrap();
        let with_empty_block_at =
            |at: usize| [&frame[..at], &STORED.to_le_bytes(), &frame[at..]].concat();
        assert_eq!(decode(&with_empty_block_at(frame.len() - 4)).unwrap(), b"word");
        assert!(decode(&with_empty_block_at(7)).is_err());
    }
}
