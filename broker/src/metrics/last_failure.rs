//! Remembers why some work failed, until it succeeds.

use std::fmt::Display;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Work that nobody tries again must not count as failing for ever.
const MEMORY: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct LastFailure(Mutex<Option<(Instant, String)>>);

impl LastFailure {
    /// Takes the error of an attempt, or `None` for one that succeeded.
    pub fn set(&self, error: Option<impl Display>) {
        *self.0.lock() = error.map(|error| (Instant::now(), error.to_string()));
    }

    pub fn get(&self) -> Option<String> {
        let (at, error) = self.0.lock().clone()?;
        (at.elapsed() < MEMORY).then_some(error)
    }
}
