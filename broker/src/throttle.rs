//! Keeps clients and policies from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MINUTE: Duration = Duration::from_secs(60);

/// Logs as `tracing` does, but at most 60 times a minute from this place in the source: for every
/// line that a client can cause at will. The first line after a gap counts the `skipped` ones.
macro_rules! throttled {
    ($level:ident, $($line:tt)+) => {{
        static THROTTLE: $crate::throttle::Throttle = $crate::throttle::Throttle::per_minute(60);
        // A simulated run must not depend on the others in its process.
        let admitted = if $crate::simulated::is_on() { Some(0) } else { THROTTLE.admit() };
        if let Some(skipped) = admitted {
            tracing::$level!(skipped = (skipped > 0).then_some(skipped), $($line)+);
        }
    }};
}
pub(crate) use throttled;

/// Lets a number of events through each minute.
pub(crate) struct Throttle {
    events_max: u64,
    /// When the current minute began, and its events so far.
    minute: Mutex<(Option<Instant>, u64)>,
}

impl Throttle {
    pub const fn per_minute(events_max: u64) -> Self {
        Self { events_max, minute: Mutex::new((None, 0)) }
    }

    pub fn allows(&self) -> bool {
        self.admit().is_some()
    }

    /// If this event may pass, how many were turned away since the last that did.
    pub fn admit(&self) -> Option<u64> {
        let (start, events) = &mut *self.minute.lock();
        let mut skipped = 0;
        if start.is_none_or(|start| start.elapsed() >= MINUTE) {
            skipped = events.saturating_sub(self.events_max);
            (*start, *events) = (Some(Instant::now()), 0);
        }
        *events += 1;
        (*events <= self.events_max).then_some(skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_event_of_a_minute_counts_those_that_were_turned_away() {
        let throttle = Throttle::per_minute(2);
        assert_eq!([(); 5].map(|()| throttle.admit()), [Some(0), Some(0), None, None, None]);
        tokio::time::advance(MINUTE).await;
        assert_eq!([(); 3].map(|()| throttle.admit()), [Some(3), Some(0), None]);
    }
}
