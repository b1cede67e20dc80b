//! Has the allocator give back what a burst of load has left free.
//!
//! By itself it does that only in the course of its work, and each thread only for its own pages.
//! So a broker that went quiet would keep all of it. Under steady load nothing is forced until
//! memory is tight, since the same pages would have to be faulted in again.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rustix::time::ClockId::ProcessCPUTime;
use tokio::runtime::{Builder, Handle};

use crate::clock::cpu_time;
use crate::disk;
use crate::http::resident_bytes;

const INTERVAL: Duration = Duration::from_secs(3);
const PRESSURE_INTERVAL: Duration = Duration::from_millis(250);
/// A burst has passed when an interval's CPU time is below the peak's, divided by this.
const LULL_DIVISOR: u32 = 4;
const HOLD_MAX: Duration = Duration::from_millis(20);

/// Returns to the system what has been free for some seconds. With `true`, it returns all free pages
/// but those of other threads. The binary passes it in, so that no embedder links the allocator.
pub type Collect = fn(bool);

/// The runtime's workers and its blocking threads.
static THREADS: AtomicUsize = AtomicUsize::new(0);

pub(super) fn count_threads(runtime: &mut Builder) -> &mut Builder {
    runtime
        .on_thread_start(|| _ = THREADS.fetch_add(1, Relaxed))
        .on_thread_stop(|| _ = THREADS.fetch_sub(1, Relaxed))
}

pub(super) async fn keep_collecting(collect: Collect) {
    let (mut before, mut peak) = (Duration::ZERO, Duration::ZERO);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let spent = cpu_time(ProcessCPUTime).saturating_sub(before);
        peak = peak.max(spent);
        if spent < peak / LULL_DIVISOR {
            collect_on_every_thread(collect).await;
            peak = spent;
        } else {
            disk::run(move || collect(false)).await;
        }
        before = cpu_time(ProcessCPUTime);
    }
}

/// Loads that come in many sizes leave pages free faster than they use them again, and those could
/// come to more than the budget. So while more than `bytes` are resident, none are kept.
pub(super) async fn keep_collecting_above(bytes: usize, collect: Collect) {
    loop {
        tokio::time::sleep(PRESSURE_INTERVAL).await;
        if resident_bytes().is_some_and(|resident| resident > bytes) {
            disk::run(move || collect(true)).await;
        }
    }
}

async fn collect_on_every_thread(collect: Collect) {
    let workers = Handle::current().metrics().num_workers();
    let blocking = THREADS.load(Relaxed).saturating_sub(workers);
    // The shared pages take longest, and are gone before a worker is held up.
    join_all(jobs(blocking, collect).map(disk::spawn)).await;
    join_all(jobs(workers, collect).map(|job| tokio::spawn(async { job() }))).await;
}

/// Work cannot be sent to a given thread. So each job holds on to its own until all have one. A
/// thread that misses out is busy, and has a use for its pages.
fn jobs(count: usize, collect: Collect) -> impl Iterator<Item = impl FnOnce() + Send> {
    let begun = Arc::new(AtomicUsize::new(0));
    let job = move || {
        let deadline = Instant::now() + HOLD_MAX;
        begun.fetch_add(1, Relaxed);
        collect(true);
        while begun.load(Relaxed) < count && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
    };
    std::iter::repeat_n(job, count)
}
