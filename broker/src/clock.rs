//! The broker's sources of time and chance. Both are passed in, so that a test can steer them.
//!
//! Elapsed time is `tokio::time`, which tests pause and advance. Wall time, which is stored and
//! compared with record timestamps, comes from a [`Clock`].

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use uuid::Uuid;

use crate::simulated;

/// Milliseconds since the Unix epoch, as Kafka counts them.
pub(crate) type UnixMillis = i64;

/// To the second, in UTC.
pub(crate) fn show_time(time: UnixMillis) -> String {
    // The format ends with the year 9999.
    let seconds = (time / 1000).clamp(0, 253_402_300_799).unsigned_abs();
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
}

/// What the process or the thread has used. A simulation uses none, since it must repeat exactly.
pub(crate) fn cpu_time(clock: ClockId) -> Duration {
    if simulated::is_on() {
        return Duration::ZERO;
    }
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub(crate) trait Clock: Send + Sync {
    fn now(&self) -> UnixMillis;

    /// By how many milliseconds a test has put it ahead of the clients' clocks.
    fn lead(&self) -> i64 {
        0
    }

    /// What this clock showed at a client's `timestamp`, on a record that was `written` by this
    /// clock. Without that, a record would be as old as the lead as soon as it arrived.
    fn translate(&self, timestamp: UnixMillis, _written: UnixMillis) -> UnixMillis {
        timestamp
    }
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the wall clock")]
    fn now(&self) -> UnixMillis {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        since_epoch.as_millis().try_into().unwrap_or(UnixMillis::MAX)
    }
}

/// A clock that moves only when it is told to.
#[cfg(any(test, fuzzing))]
pub(crate) struct ManualClock(Mutex<UnixMillis>);

#[cfg(any(test, fuzzing))]
impl ManualClock {
    pub fn at(now: UnixMillis) -> Arc<Self> {
        Arc::new(Self(Mutex::new(now)))
    }

    pub fn advance(&self, by: Duration) {
        *self.0.lock() += by.as_millis() as UnixMillis;
    }
}

#[cfg(any(test, fuzzing))]
impl Clock for ManualClock {
    fn now(&self) -> UnixMillis {
        *self.0.lock()
    }
}

/// Makes ids that are unique, not secret. Clones draw from one sequence.
#[derive(Clone)]
pub(crate) struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    pub fn from_entropy() -> Self {
        use std::hash::{BuildHasher, RandomState};
        // The standard library keys each `RandomState` from the operating system's generator.
        Self::seeded(RandomState::new().hash_one(std::process::id()))
    }

    pub fn u64(&self) -> u64 {
        self.0.lock().u64(..)
    }

    pub fn uuid(&self) -> Uuid {
        // Kafka prints ids in base64, and its tools take one that starts with `-` for a flag.
        // With the top bit clear, the first character is always a letter.
        let bits = self.0.lock().u128(..) >> 1;
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid()
    }
}
