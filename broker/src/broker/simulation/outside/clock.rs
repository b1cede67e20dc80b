//! A wall clock that follows simulated time, and jumps.

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::{Clock, UnixMillis};

const BEGINNING: UnixMillis = 1_800_000_000_000;
/// Less than the day after which producers expire, and may then write a batch twice.
const ERROR_MAX: i64 = 6 * 60 * 60 * 1000;

pub struct WallClock {
    begun: Instant,
    /// How wrong it is, and the latest time that it showed before a jump.
    jumps: Mutex<(i64, UnixMillis)>,
}

impl WallClock {
    pub fn new() -> Self {
        Self { begun: Instant::now(), jumps: Mutex::default() }
    }

    pub fn jump(&self, millis: i64) {
        let latest = self.latest();
        let jumps = &mut *self.jumps.lock();
        *jumps = ((jumps.0 + millis).clamp(-ERROR_MAX, ERROR_MAX), latest);
    }

    /// It has never shown a later time.
    pub fn latest(&self) -> UnixMillis {
        let now = self.now();
        now.max(self.jumps.lock().1)
    }
}

impl Clock for WallClock {
    fn now(&self) -> UnixMillis {
        BEGINNING + self.begun.elapsed().as_millis() as i64 + self.jumps.lock().0
    }
}
