//! Background work, which ends at its next `await` when the broker stops.

use std::panic::Location;
use std::sync::{Arc, OnceLock};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
    death: Arc<OnceLock<Origin>>,
}

/// Where in the source a task was started.
type Origin = &'static Location<'static>;

/// Lives in a task, and notes its origin if it panics.
struct Witness(Origin, Arc<OnceLock<Origin>>);

impl Drop for Witness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = self.1.set(self.0);
        }
    }
}

impl Tasks {
    #[track_caller]
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let witness = Witness(Location::caller(), self.death.clone());
        let task = async move {
            let _witness = witness;
            task.await;
        };
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Runs `work` to its end even if the caller gives up. `None` if the broker stops first.
    pub async fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (done, outcome) = oneshot::channel();
        self.spawn(async move { _ = done.send(work.await) });
        outcome.await.ok()
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.idle().await;
    }

    /// The first task that has panicked. Nothing takes up its work again.
    pub fn death(&self) -> Option<Origin> {
        self.death.get().copied()
    }

    pub fn are_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Waits until no task is running.
    pub async fn idle(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}
