//! How long a client may keep the broker waiting: a while, but only a moment if others need what
//! it holds.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

/// For each step of a frame, in either direction.
const STALL_MAX: Duration = Duration::from_secs(30);
const STALL_MAX_IN_SHORTAGE: Duration = Duration::from_secs(1);
/// A shorter wait for memory is only backpressure.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// Tells those who hold a part of the budget that others are waiting for it.
#[derive(Default)]
pub(super) struct Shortage(Notify);

impl Shortage {
    /// Must be repeated for as long as it lasts.
    pub fn report(&self) {
        self.0.notify_waiters();
    }

    /// Reports it until the wait is over.
    pub async fn during<T>(&self, waiting: impl Future<Output = T>) -> T {
        let mut waiting = pin!(waiting);
        loop {
            match timeout(REPORT_INTERVAL, &mut waiting).await {
                Ok(got) => return got,
                Err(_) => self.report(),
            }
        }
    }

    /// Ends when a holder who does nothing from now on has to give way.
    pub async fn outwaited(&self) {
        sleep(STALL_MAX_IN_SHORTAGE).await;
        self.0.notified().await;
    }
}

/// One step of reading or writing a frame, for a client who holds what `shortage` is about.
pub(super) async fn unless_stalled<T>(
    shortage: Option<&Shortage>,
    io: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let outwaited = async {
        match shortage {
            Some(shortage) => shortage.outwaited().await,
            None => std::future::pending().await,
        }
        io::Error::new(ErrorKind::TimedOut, "the client sat on memory that others were waiting for")
    };
    let stalled =
        |_| io::Error::new(ErrorKind::TimedOut, "the client stalled in the middle of a frame");
    // In a block, so that a step that need not wait does not even read the clock.
    let giving_up = async { timeout(STALL_MAX, outwaited).await.unwrap_or_else(stalled) };
    tokio::select! {
        biased;
        outcome = io => outcome,
        error = giving_up => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_stall_is_cut_short_only_while_others_wait() {
        let (shortage, start) = (Shortage::default(), Instant::now());
        let stall = || unless_stalled::<()>(Some(&shortage), pending());
        shortage.report();
        assert!(stall().await.is_err());
        assert_eq!(start.elapsed(), STALL_MAX);

        assert!(shortage.during(stall()).await.is_err());
        let allowed = STALL_MAX_IN_SHORTAGE..=STALL_MAX_IN_SHORTAGE + REPORT_INTERVAL;
        assert!(allowed.contains(&(start.elapsed() - STALL_MAX)));
    }
}
