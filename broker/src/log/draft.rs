//! A compacted segment on its way into a log, in place of the segments that have its offsets.
//!
//! Its files have names of their own, so nothing is renamed or written over. It is synced, then the
//! checkpoint lists it, then the old files go. Recovery removes whichever the checkpoint lacks.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::lanes::{Order, Splice};
use super::syncer::BULK_SYNC_BYTES;
use super::{History, Log, Segment, Slot, Summary, Volume};
use crate::disk::{Pace, Result};
use crate::record::Batch;

/// About this much is read for one piece.
pub(super) const PIECE_BYTES: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };

/// Consecutive batches of a compacted segment.
pub(crate) struct Piece {
    /// The segment's offsets, write times, index interval and rewrite.
    pub outline: Summary,
    pub batches: Vec<Batch>,
}

impl Piece {
    pub fn is_last(&self) -> bool {
        self.batches.last().is_some_and(|it| it.header.end_offset() == self.outline.end_offset)
    }

    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(|batch| batch.header.size as u64).sum()
    }
}

/// One that is neither installed nor discarded leaves its files until the next start.
#[derive(Clone)]
pub(crate) struct Draft {
    pub volume: Arc<Volume>,
    pub log: Arc<Log>,
    segment: Arc<Segment>,
}

impl Draft {
    /// Touches no file.
    pub fn new(volume: &Arc<Volume>, log: &Arc<Log>, outline: &Summary) -> Self {
        let mut summary = Summary::empty(outline.base_offset);
        summary.rewrite = outline.rewrite;
        let segment = Segment::new(&log.files, &log.dir, summary);
        Self { volume: volume.clone(), log: log.clone(), segment }
    }

    pub fn size(&self) -> u64 {
        self.segment.summary().size
    }

    /// An error is the volume's failure.
    pub async fn write(&self, piece: Arc<Piece>) -> Result<()> {
        self.change_files(move |log, segment| {
            let Piece { outline, batches } = &*piece;
            let (before, index_interval_bytes) =
                (segment.summary().size, outline.index_interval_bytes);
            let file = log.write_to(segment, batches.iter())?;
            let slot = Slot { segment: outline.base_offset, index_interval_bytes, time: 0 };
            batches.iter().for_each(|batch| segment.add(&batch.header, None, slot));
            if piece.is_last() {
                segment.close_as(outline);
                segment.flush_indexes()?;
                file.sync()?;
                return log.dir.ancestors().take(3).try_for_each(|it| log.files.disk.sync_dir(it));
            }
            segment.flush_indexes_if_due()?;
            if segment.summary().size / BULK_SYNC_BYTES > before / BULK_SYNC_BYTES {
                file.sync()
            } else {
                Ok(())
            }
        })
        .await
    }

    /// Once its last piece is written. Returns the bytes that it replaces, or `None` if it does not
    /// fit between the log's segments any more.
    ///
    /// It may reach past the end of a log that is at rest, which then needs the `history` there.
    pub async fn install(self, history: Option<History>) -> Result<Option<u64>> {
        let (done, replaced) = oneshot::channel();
        let (log, segment) = (self.log.clone(), self.segment.clone());
        self.volume.push(Order::Splice(Splice { log, segment, history, done }.into()));
        self.volume.checkpoint().await?;
        let Ok(Some(replaced)) = replaced.await else {
            self.discard().await;
            return Ok(None);
        };
        let bytes = replaced.iter().map(|old| old.summary().size).sum();
        self.change_files(move |_, _| {
            replaced.iter().try_for_each(|it| it.remove_unless_disowned())
        })
        .await?;
        Ok(Some(bytes))
    }

    pub async fn discard(self) {
        // An error is the volume's failure, which has been reported.
        _ = self.change_files(|_, segment| segment.remove()).await;
    }

    async fn change_files(
        &self,
        change: impl FnOnce(&Log, &Segment) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (log, segment) = (self.log.clone(), self.segment.clone());
        self.volume
            .fuse
            .write(Pace::Open, move || log.unless_deleted(|| change(&log, &segment)))
            .await
    }
}

impl Segment {
    /// A compacted segment as pieces, for a copy of it. Each blocks.
    pub fn pieces(self: Arc<Self>, log: Arc<Log>) -> impl Iterator<Item = Result<Piece>> + Send {
        let (outline, mut walk) = (self.summary(), None);
        let mut read = move || {
            let walk = match &mut walk {
                Some(walk) => walk,
                None => walk.insert(self.walk()?.with_epochs_of(&log)),
            };
            let (mut batches, until) = (Vec::new(), walk.position() + PIECE_BYTES as u64);
            while walk.position() < until
                && let Some((header, whole)) = walk.next_checked()?
            {
                batches.push(Batch::copied(header, whole));
            }
            Ok((!batches.is_empty()).then_some(Piece { outline, batches }))
        };
        std::iter::from_fn(move || read().transpose())
    }
}
