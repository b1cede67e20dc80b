//! Copies the leader's compacted segments whole, each in place of what the replica has there.
//!
//! So a replica that was away never keeps a record whose tombstone or marker it has missed.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{CHECK_INTERVAL, CatchUp, Halt};
use crate::log::{Draft, Log, Segment};
use crate::partition::Replica;

impl CatchUp {
    pub(super) async fn copy_compacted(
        &mut self,
        log: &Arc<Log>,
        turns: Option<&Semaphore>,
    ) -> Result<(), Halt> {
        loop {
            let leader = self.partition.leader();
            let Some(segment) = log.first_lacking(&leader.log) else { return Ok(()) };
            let outline = segment.summary();
            let bytes = outline.size.try_into().unwrap_or(usize::MAX);
            if !self.cluster.core.has_room(&self.volume, bytes).await {
                self.copying()?;
                sleep(CHECK_INTERVAL).await;
                continue;
            }
            let draft = Draft::new(&self.volume, log, &outline);
            if let Err(halt) = self.fill(&draft, &leader, &segment, turns).await {
                draft.discard().await;
                return Err(halt);
            }
            let is_ahead = outline.end_offset > log.written();
            let history = is_ahead.then(|| leader.log.history().below(outline.end_offset));
            draft.install(history).await?.ok_or(Halt::Evicted)?;
        }
    }

    async fn fill(
        &mut self,
        draft: &Draft,
        leader: &Replica,
        segment: &Arc<Segment>,
        turns: Option<&Semaphore>,
    ) -> Result<(), Halt> {
        let mut pieces = segment.clone().pieces(leader.log.clone());
        loop {
            let _turn = self.turn(turns).await?;
            let read = move || Ok((pieces.next().transpose()?, pieces));
            let piece;
            (piece, pieces) = self.read_from(leader, segment, read).await?;
            let Some(piece) = piece else { return Ok(()) };
            let bytes = piece.bytes();
            if !self.cluster.core.has_room_for_draft(draft, bytes).await {
                return Err(Halt::Overtaken);
            }
            self.copying()?;
            draft.write(piece.into()).await?;
            self.count(bytes, true).await;
        }
    }
}
