//! Bounds on what clients can make the coordinator hold, and for how long.

use std::time::Duration;

use super::stored::{Stored, TransactionalId};
use crate::clock::UnixMillis;
use crate::config::TransactionSettings;

const MIB: usize = 1024 * 1024;

/// Some applications take a new id for every transaction. Their old ones must not lock others out.
const CROWDED_ID_EXPIRATION: Duration = Duration::from_hours(1);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub settings: TransactionSettings,
    /// All ids: `COORDINATOR_NOT_AVAILABLE` for a new one, so that clients retry. Here and below,
    /// what is still being synced is not counted yet.
    pub id_bytes: usize,
    /// All transactions' participants: `COORDINATOR_NOT_AVAILABLE`.
    pub participant_bytes: usize,
    /// One transaction's participants: `TRANSACTION_ABORTABLE`.
    pub transaction_bytes: usize,
}

impl Limits {
    pub fn new(settings: TransactionSettings) -> Self {
        Self {
            settings,
            id_bytes: 64 * MIB,
            participant_bytes: 64 * MIB,
            transaction_bytes: 8 * MIB,
        }
    }

    /// An id that has been idle since then has expired.
    pub fn expiry_horizon(&self, stored: &Stored, now: UnixMillis) -> UnixMillis {
        let mut expiration = self.settings.id_expiration;
        if stored.id_bytes > self.id_bytes / 4 * 3 {
            expiration = expiration.min(CROWDED_ID_EXPIRATION);
        }
        now.saturating_sub(expiration.as_millis().try_into().unwrap_or(UnixMillis::MAX))
    }

    /// The ids whose transactions have timed out, and then those that have expired.
    pub fn overdue<'a>(
        &self,
        stored: &'a Stored,
        now: UnixMillis,
    ) -> impl Iterator<Item = &'a TransactionalId> + use<'a> {
        let horizon = self.expiry_horizon(stored, now);
        let timed_out = stored.ongoing.iter().take_while(move |(deadline, _)| *deadline <= now);
        let expired = stored.idle.iter().take_while(move |(used_at, _)| *used_at <= horizon);
        timed_out.chain(expired).map(|(_, id)| id)
    }
}
