//! The system's clock, which a test can put forward while its clients stay on real time.

use std::collections::VecDeque;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{Clock, SystemClock, UnixMillis};

/// Records from before the oldest jump that is remembered count as older than they are.
const JUMPS_MAX: usize = 1 << 16;
/// A thousand years, which leaves every time far from the end of its type and of its format.
const LEAD_MAX: i64 = 1000 * 365 * 24 * 60 * 60 * 1000;

#[derive(Default)]
pub(super) struct JumpingClock {
    lead: AtomicI64,
    /// What it showed just after each, and its lead from then on.
    jumps: Mutex<VecDeque<(UnixMillis, i64)>>,
}

impl JumpingClock {
    /// `false` if that would take it too far.
    pub fn advance(&self, by: Duration) -> bool {
        let mut jumps = self.jumps.lock();
        let by = by.as_millis().try_into().unwrap_or(i64::MAX);
        let lead = self.lead().saturating_add(by);
        if lead > LEAD_MAX {
            return false;
        }
        if jumps.len() == JUMPS_MAX {
            jumps.pop_front();
        }
        jumps.push_back((SystemClock.now() + lead, lead));
        self.lead.store(lead, Relaxed);
        true
    }
}

impl Clock for JumpingClock {
    fn now(&self) -> UnixMillis {
        SystemClock.now().saturating_add(self.lead())
    }

    fn lead(&self) -> i64 {
        self.lead.load(Relaxed)
    }

    fn translate(&self, timestamp: UnixMillis, written: UnixMillis) -> UnixMillis {
        let jumps = self.jumps.lock();
        let earlier = jumps.partition_point(|&(shown, _)| shown <= written);
        let lead = earlier.checked_sub(1).map_or(0, |latest| jumps[latest].1);
        // No further than the write, since a client may be on this clock's time already.
        timestamp.max(timestamp.saturating_add(lead).min(written))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24 * 60 * 60 * 1000;

    #[test]
    fn a_record_ages_only_by_the_jumps_after_its_write() {
        let clock = JumpingClock::default();
        let real = clock.now();
        assert!(clock.advance(Duration::from_hours(24)));
        let written = clock.now();
        assert!(clock.advance(Duration::from_hours(48)));

        assert_eq!(clock.translate(real, real), real, "written before any jump");
        assert_eq!(clock.translate(real, written), real + DAY, "stamped on real time");
        assert_eq!(clock.translate(real - 5 * DAY, written), real - 4 * DAY, "old on purpose");
        assert_eq!(clock.translate(written, written), written, "stamped on the broker's time");
        assert_eq!(clock.translate(i64::MAX, written), i64::MAX);
    }

    #[test]
    fn it_goes_no_further_than_times_can_be_written() {
        let clock = JumpingClock::default();
        assert!(!clock.advance(Duration::MAX));
        assert_eq!(clock.lead(), 0);
    }
}
