//! Threads of a low priority, for the bulk of the tier's work: codecs, hashes and HTTP.
//!
//! That comes in slices of milliseconds, for which a producer must not wait. The threads last as
//! long as the process, so only a process that is nothing but a broker [`allow`]s them. Elsewhere the
//! work stays on the caller's runtime.
//!
//! Work here must not push to a [`Lane`](super::Lane), which would be drained at this priority.

use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

#[cfg(feature = "cli")]
pub(crate) fn allow() {
    IS_ALLOWED.store(true, Relaxed);
}

/// Starts the threads when it is first called.
pub(crate) fn handle() -> Option<&'static Handle> {
    static RUNTIME: LazyLock<Option<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        #[cfg(target_os = "linux")]
        lower_priority(&mut builder);
        builder.thread_name("background").enable_all().build().ok()
    });
    IS_ALLOWED.load(Relaxed).then(|| RUNTIME.as_ref().map(Runtime::handle)).flatten()
}

/// Only on Linux does each thread have a priority of its own.
#[cfg(target_os = "linux")]
fn lower_priority(builder: &mut Builder) {
    use rustix::process::{getpriority_process, setpriority_process};
    /// A tenth of another thread's share, so that uploads go on even when no core is ever idle.
    const NICENESS: i32 = 10;
    let lowered = getpriority_process(None).unwrap_or(0) + NICENESS;
    builder.on_thread_start(move || _ = setpriority_process(None, lowered));
}

/// What `task` spawns or [`run`](super::run)s is in the background too.
pub(crate) fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let _inside = handle().map(Handle::enter);
    tokio::spawn(task)
}

/// Like [`disk::run`](super::run).
pub(crate) async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let running = {
        let _inside = handle().map(Handle::enter);
        super::spawn(work)
    };
    super::threads::join(running).await
}
