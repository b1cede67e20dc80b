//! Backs off a module that keeps failing, so that its failures stop costing time.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// So many failures, with no recovery between them, start the back-off.
const STRIKES_MAX: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// A good answer this soon after a failure proves little: it may be about another topic.
const PROBATION: Duration = Duration::from_secs(5);

/// Of one module, at one decision.
#[derive(Default)]
pub(super) struct Health {
    /// Spares a healthy module the lock and the clock.
    has_strikes: AtomicBool,
    strikes: Mutex<Option<Strikes>>,
}

struct Strikes {
    count: u32,
    latest: Instant,
}

impl Strikes {
    fn rest(&self) -> Option<Duration> {
        let doublings = self.count.checked_sub(STRIKES_MAX)?;
        Some(FIRST_REST.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_REST))
    }
}

impl Health {
    pub fn is_resting(&self) -> bool {
        let rests = |it: &Strikes| it.rest().is_some_and(|rest| it.latest.elapsed() < rest);
        self.has_strikes.load(Relaxed) && self.strikes.lock().as_ref().is_some_and(rests)
    }

    pub fn is_failing(&self) -> bool {
        self.strikes.lock().as_ref().is_some_and(|it| it.rest().is_some())
    }

    /// Returns how long the module is to rest, if at all.
    pub fn failed(&self) -> Option<Duration> {
        let mut strikes = self.strikes.lock();
        let count = strikes.as_ref().map_or(1, |it| it.count.saturating_add(1));
        self.has_strikes.store(true, Relaxed);
        strikes.insert(Strikes { count, latest: Instant::now() }).rest()
    }

    /// Returns whether that ends a back-off.
    pub fn succeeded(&self) -> bool {
        if !self.has_strikes.load(Relaxed) {
            return false;
        }
        let mut strikes = self.strikes.lock();
        let forgiven = strikes.take_if(|it| it.latest.elapsed() >= PROBATION);
        self.has_strikes.store(strikes.is_some(), Relaxed);
        forgiven.is_some_and(|it| it.rest().is_some())
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn rests_double_up_to_a_minute() {
        let health = Health::default();
        let rests = Vec::from_iter((0..40).map(|_| health.failed().map_or(0, |it| it.as_secs())));
        assert_eq!(rests[..10], [0, 0, 1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(rests[39], 60);
        advance(LONGEST_REST - Duration::from_millis(1)).await;
        assert!(health.is_resting());
        advance(Duration::from_millis(1)).await;
        assert!(!health.is_resting());
        assert!(health.succeeded());
        assert_eq!(health.failed(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn good_answers_between_frequent_failures_do_not_hide_them() {
        let health = Health::default();
        for _ in 0..STRIKES_MAX {
            assert!(!health.succeeded());
            health.failed();
        }
        assert!(health.is_resting());
    }

    #[tokio::test(start_paused = true)]
    async fn rare_failures_are_forgiven() {
        let health = Health::default();
        for _ in 0..10 {
            assert_eq!(health.failed(), None);
            advance(PROBATION).await;
            health.succeeded();
        }
    }
}
