//! The one place where work leaves the runtime's threads.
//!
//! A simulation has only one thread. There the work is a task, and the seed decides when it runs.

use std::num::NonZero;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::simulated;

/// Runs work that blocks, or computes for long, away from the runtime's threads.
pub(crate) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    join(spawn(work)).await
}

pub(super) async fn join<T>(running: JoinHandle<T>) -> T {
    match running.await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// Like [`run`], for work that starts now and that nobody needs to wait for.
#[expect(clippy::disallowed_methods, reason = "the one place that takes a thread")]
pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    #[cfg(test)]
    if simulated::is_on() {
        return tokio::spawn(async move {
            simulated::pause().await;
            let value = work();
            simulated::pause().await;
            value
        });
    }
    tokio::task::spawn_blocking(work)
}

/// For a caller that is about to block until they are done.
pub(super) fn spawn_all(works: impl Iterator<Item = impl FnOnce() + Send + 'static>) {
    #[cfg(test)]
    if simulated::is_on() {
        let mut works = Vec::from_iter(works);
        fastrand::shuffle(&mut works);
        return works.into_iter().for_each(|work| work());
    }
    works.for_each(|work| drop(spawn(work)));
}

/// For work on a disk that may hang. It goes on when the caller no longer waits. Blocks.
pub(crate) fn wait_at_most(limit: Duration, work: impl FnOnce() + Send + 'static) {
    let (done, finished) = mpsc::channel();
    spawn_all(std::iter::once(move || {
        work();
        _ = done.send(());
    }));
    _ = finished.recv_timeout(limit);
}

/// How many threads can compute at once.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    simulated::shrunk(*CORES, 2)
}
