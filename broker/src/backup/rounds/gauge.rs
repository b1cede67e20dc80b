//! Reports the age of the oldest record or committed offset that a restore would lack.
//!
//! It goes by the newest manifest that is known to be stored. A start may have to do without that
//! for as long as the store is down, so the catalog has the time up to which all was saved.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Rounds;
use super::backlog::{Age, Backlog};
use super::offsets::OffsetWatch;
use crate::catalog::Record;
use crate::clock::UnixMillis;

#[derive(Default)]
pub(super) struct Gauge {
    offsets: OffsetWatch,
    age: Age,
    /// The oldest time that the catalog was last told of, or that there was none.
    recorded: Option<Option<UnixMillis>>,
}

impl Rounds {
    /// Zero only if nothing is missing.
    pub fn lag(&self) -> Duration {
        let oldest = self.survey_stored().oldest();
        let age = self.gauge.lock().age.of(oldest, self.core.clock.now());
        age.map_or(Duration::ZERO, |age| age.max(Duration::from_millis(1)))
    }

    pub(super) async fn keep_recording_lag(self: Arc<Self>) {
        loop {
            self.record_lag(false);
            sleep(self.look_interval()).await;
        }
    }

    /// Queues a commit if the time has changed, or `anyway`.
    pub fn record_lag(&self, anyway: bool) {
        let (now, oldest) = (self.core.clock.now(), self.survey_stored().oldest());
        let mut gauge = self.gauge.lock();
        gauge.age.of(oldest, now);
        if gauge.recorded.replace(oldest) != Some(oldest) || anyway {
            drop(self.core.catalog.commit(vec![Record::BackedUp { until: oldest.unwrap_or(now) }]));
        }
    }

    pub(super) fn survey_stored(&self) -> Backlog {
        let stored = self.backup.stored.lock().clone();
        self.survey(stored.as_deref(), &mut self.gauge.lock().offsets)
    }
}
