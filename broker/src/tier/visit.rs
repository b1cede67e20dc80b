//! Reads a segment's object chunk by chunk, past any cache, and checks all that can be checked.

use std::ops::Range;

use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use super::object::{self, Chunk, Footer, Origin};
use super::{RemoteSegment, Store, TierError};
use crate::disk;
use crate::record::{self, Batch, Offset};

/// Enough for a segment of the largest size, with an abort at the end of each chunk.
const FOOTER_BYTES_MAX: u64 = 64 << 20;

pub(crate) struct Object {
    store: Store,
    path: Path,
    footer: Footer,
    pub segment: RemoteSegment,
    /// Readers never look at its first bytes, so they are not harmed if those are wrong.
    pub has_header: bool,
}

impl Store {
    /// The object that must be the copy of `segment`.
    pub async fn open_segment(&self, segment: &RemoteSegment) -> Result<Object, TierError> {
        let object = self.open_path(self.path(segment.object)).await?;
        if object.segment == *segment {
            Ok(object)
        } else {
            Err(TierError::damaged(&object.path, "it holds another segment"))
        }
    }

    /// Whether all of the segment can be read from its object.
    pub async fn holds_undamaged(&self, segment: &RemoteSegment) -> Result<bool, TierError> {
        let read_all = async {
            let object = self.open_segment(segment).await?;
            for chunk in Vec::from_iter(object.chunks()) {
                object.read(chunk, true).await?;
            }
            Ok(true)
        };
        read_all
            .await
            .or_else(|error: TierError| if error.is_loss() { Ok(false) } else { Err(error) })
    }

    /// Whichever segment is under a key directly below the prefix.
    pub async fn open_key(&self, key: &str) -> Result<Object, TierError> {
        self.open_path(self.at_prefix(key)).await
    }

    async fn open_path(&self, path: Path) -> Result<Object, TierError> {
        let size = self.objects.head(&path).await?.size;
        let damaged = |detail| TierError::damaged(&path, detail);
        let header = object::header();
        let room = size.checked_sub((header.len() + object::TRAILER_BYTES) as u64);
        let room = room.ok_or_else(|| damaged("it has no footer"))?.min(FOOTER_BYTES_MAX);
        let trailer_position = size - object::TRAILER_BYTES as u64;
        let (start, trailer) = futures_util::future::try_join(
            self.objects.get_range(&path, 0..header.len() as u64),
            self.objects.get_range(&path, trailer_position..size),
        )
        .await?;
        // If the length is wrong, decoding says what is.
        let len = trailer.first_chunk().map_or(0, |&len| u32::from_be_bytes(len).into());
        let footer_position = trailer_position - if len <= room { len } else { 0 };
        let footer =
            Footer::decode(&path, &self.objects.get_range(&path, footer_position..size).await?)?;
        let segment = footer.segment(footer_position, size);
        if !footer.describes(&segment) {
            return Err(damaged("its chunks do not add up"));
        }
        Ok(Object { store: self.clone(), path, footer, segment, has_header: start == header })
    }
}

impl Object {
    pub fn origin(&self) -> &Origin {
        &self.footer.origin
    }

    pub fn chunks(&self) -> impl Iterator<Item = (Range<Offset>, Chunk)> {
        let chunks = self.footer.chunks.iter().enumerate();
        chunks.map(|(index, &chunk)| (self.footer.offsets_of(index), chunk))
    }

    /// The batches of one of its chunks. Only those of a compacted log may have gaps between them.
    pub async fn read(
        &self,
        (offsets, chunk): (Range<Offset>, Chunk),
        may_have_gaps: bool,
    ) -> Result<Vec<Batch>, TierError> {
        let stored = self.store.objects.get_range(&self.path, chunk.range()).await?;
        let object = self.segment.object;
        disk::run(move || {
            let (bytes, mut batches) =
                (Bytes::from(chunk.decode(object, stored.into())?), Vec::new());
            let mut next = offsets.start;
            for batch in record::batches(&bytes) {
                let damaged =
                    |cause| TierError::damaged(object, format!("at offset {next}: {cause}"));
                let (header, records) = batch.map_err(damaged)?;
                header.check_crc(records).map_err(damaged)?;
                if header.base_offset < next || header.base_offset > next && !may_have_gaps {
                    break;
                }
                next = header.end_offset();
                batches.push(Batch { header, records: bytes.slice_ref(records) });
            }
            if next == offsets.end {
                return Ok(batches);
            }
            Err(TierError::damaged(
                object,
                format!("at offset {next}: the batch has other offsets"),
            ))
        })
        .await
    }
}
