//! Transactions that are open in a partition which the coordinator has not enlisted in them.
//!
//! Only a loss of data makes one: an unclean election that keeps records and drops their marker, or
//! a start from an older state. It holds back the last stable offset until its producer enlists
//! that partition again, or an operator ends it.

use futures_util::future::join_all;

use super::markers::marker;
use super::{Participant, Participants, Phase, Producer, Transactions, Turn, UNAVAILABLE};
use crate::log::LogId;
use crate::partition::Partitions;
use crate::throttle::throttled;
use crate::wire::ErrorCode;

impl Transactions {
    /// Otherwise a stray would become part of the transaction that enlists its partition, and
    /// records that were once aborted could be committed with that. It is aborted, unless it is
    /// known to have been committed.
    pub(super) async fn end_strays(
        &self,
        turn: Turn,
        producer_id: i64,
        added: &Participants,
        partitions: &Partitions,
    ) -> Result<Turn, ErrorCode> {
        let mut strays = Vec::new();
        for participant in added {
            let Participant::Partition(log) = *participant else { continue };
            // Without a leader, there is no telling what it will come back with.
            let (topic, partition) = partitions.get(log).ok_or(UNAVAILABLE)?;
            if let Some(known) = partition.producer(producer_id)
                && let Some(first_offset) = known.transaction_start
            {
                let (topic, partition) = (&topic.entry.name, log.partition);
                tracing::warn!(topic, partition, first_offset, "a transaction has lost its marker");
                strays.push((log, Producer { id: producer_id, epoch: known.epoch }));
            }
        }
        if strays.is_empty() {
            return Ok(turn);
        }
        let committed_as = self.log.read().status(turn.id()).and_then(|it| it.committed_as);
        let marked = join_all(strays.into_iter().map(|(log, writer)| {
            self.mark(log, marker(writer, committed_as == Some(writer)), partitions)
        }));
        // A queued marker hides the stray, so the turn must last until it is synced, even if the
        // client goes.
        let synced =
            tokio::spawn(async move { marked.await.iter().all(Result::is_ok).then_some(turn) });
        synced.await.ok().flatten().ok_or(UNAVAILABLE)
    }

    /// Ends what `producer` has open in a partition, at an operator's request.
    ///
    /// A stray gets the marker that is asked for. A transaction that the coordinator runs stays
    /// atomic: it can be aborted, as a whole, but neither committed nor turned round.
    pub async fn force_end(
        &self,
        log: LogId,
        producer: Producer,
        commit: bool,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        let id = self.log.read().by_producer.get(&producer.id).cloned();
        let turn = match &id {
            Some(id) => Some(self.turns.take(id).await),
            None => None,
        };
        let (_, partition) = partitions.get(log).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let known = partition.producer(producer.id);
        if known.as_ref().is_some_and(|known| producer.epoch < known.epoch) {
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        let Some(open) = known.filter(|it| it.transaction_start.is_some()) else { return Ok(()) };

        let entry = id.as_ref().and_then(|id| self.describe(id));
        let running = entry.filter(|it| it.participants.contains(&Participant::Partition(log)));
        let (Some(id), Some(entry)) = (id, running) else {
            let marker = marker(Producer { epoch: open.epoch, ..producer }, commit);
            return self.mark(log, marker, partitions).await.map_err(|error| error.code);
        };
        match (entry.status.phase, turn) {
            (Phase::Ongoing, Some(turn)) if !commit => {
                throttled!(warn, %id, "a transaction is aborted at an operator's request");
                let successor = self.successor(&id).await?;
                self.change(turn, |step| step.fence(successor)).await?;
            }
            (Phase::Decided { outcome, .. }, _) if outcome.is_commit() == commit => {}
            _ => return Err(ErrorCode::INVALID_TXN_STATE),
        }
        self.await_markers(&id).await;
        Ok(())
    }
}
