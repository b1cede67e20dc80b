//! A manifest as bytes: a header, then JSON compressed with zstd.
//!
//! What is read has been checked, so that its users can index and add without looking.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, Read, Write};

use bytes::{Buf, BufMut, Bytes};

use super::{Log, Manifest};
use crate::catalog::{PRODUCER_ID_MAX, Topic};
use crate::crc;
use crate::log::LogId;
use crate::record::is_offset;
use crate::tier::{ObjectId, RemoteSegment, TierError};

const MAGIC: &[u8; 8] = b"ottlaman";
const VERSION: u32 = 1;
/// The magic, the version, and the CRC of the rest.
const HEADER_BYTES: usize = 16;

impl Manifest {
    /// Of the JSON, which has room for some three million segments.
    pub const BYTES_MAX: u64 = 1 << 30;

    /// Refuses one that could not be read again. Blocks.
    pub fn encode(&self) -> io::Result<Bytes> {
        self.check().map_err(io::Error::other)?;
        let mut encoder = zstd::Encoder::new(vec![0; HEADER_BYTES], 0)?;
        let mut json = BufWriter::new(Bounded { output: &mut encoder, room: Self::BYTES_MAX });
        serde_json::to_writer(&mut json, self)?;
        json.into_inner().map_err(io::IntoInnerError::into_error)?;
        let mut bytes = encoder.finish()?;
        let (mut header, rest) = bytes.split_at_mut(HEADER_BYTES);
        header.put_slice(MAGIC);
        header.put_u32(VERSION);
        header.put_u32(crc::of(rest));
        Ok(bytes.into())
    }

    /// `key` names it in an error. Blocks.
    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, TierError> {
        let damaged = |detail: &dyn Display| TierError::damaged(key, detail);
        let Some(mut rest) = bytes.strip_prefix(MAGIC).filter(|_| bytes.len() >= HEADER_BYTES)
        else {
            return Err(damaged(&"it does not begin as a manifest does"));
        };
        let (found, crc) = (rest.get_u32(), rest.get_u32());
        if found != VERSION {
            return Err(TierError::UnknownFormat { key: key.into(), found, known: VERSION });
        }
        if crc != crc::of(rest) {
            return Err(damaged(&"it fails its CRC"));
        }
        let mut json = Vec::new();
        zstd::Decoder::with_buffer(rest)
            .and_then(|decoder| decoder.take(Self::BYTES_MAX).read_to_end(&mut json))
            .map_err(|cause| damaged(&cause))?;
        let manifest: Self = serde_json::from_slice(&json).map_err(|cause| damaged(&cause))?;
        manifest.check().map_err(|problem| damaged(&problem))?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), String> {
        // It becomes part of keys.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let cluster_id = &self.writer.cluster_id;
        if !(1..=64).contains(&cluster_id.len()) || !cluster_id.bytes().all(is_plain) {
            return Err("its cluster id is malformed".into());
        }
        let is_module = |it: &ObjectId| *it == ObjectId::module(it.writer_epoch, it.attempt);
        if !self.policies.modules.values().all(is_module) {
            return Err("it has a segment in the place of a module".into());
        }
        if !(0..=PRODUCER_ID_MAX).contains(&self.next_producer_id) {
            return Err("its next producer id is impossible".into());
        }
        if !self.accounts.users.is_sound() {
            return Err("it has a user whose credentials are impossible".into());
        }
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for topic in &self.topics {
            let entry = &topic.entry;
            let is_sound = Topic::is_legal_name(&entry.name)
                && names.insert(&entry.name)
                && ids.insert(entry.id)
                && !topic.logs.is_empty()
                && topic.logs.len() == entry.partitions.len()
                && entry.logs().zip(&topic.logs).all(|(id, log)| log.is_sound(id));
            if !is_sound {
                return Err(format!("what it says of topic {} does not add up", entry.id));
            }
        }
        Ok(())
    }
}

impl Log {
    fn is_sound(&self, id: LogId) -> bool {
        let is_own =
            |it: &RemoteSegment| (it.object.topic, it.object.partition) == (id.topic, id.partition);
        let extent = &self.extent;
        let mut copies = self.point.iter().flat_map(|point| &point.copies);
        let mut copy_pairs = self.copies().zip(self.copies().skip(1));
        extent.is_sound()
            && is_offset(self.known_end)
            && extent.remote.iter().chain(self.copies()).all(is_own)
            && copies.all(|it| it.segment.is_sound() && it.rewrite.is_none_or(|it| it.is_sound()))
            && copy_pairs.all(|(a, b)| a.end_offset <= b.object.base_offset)
            && self.point.iter().all(|it| it.end_offset >= 0 && it.is_backed_by(extent))
    }
}

struct Bounded<W> {
    output: W,
    room: u64,
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let too_large = || io::Error::other("it lists too many segments; raise segment.bytes");
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        self.output.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
