//! Makes a volume's first failure final, and knows how long its disk has kept anyone waiting.
//!
//! After a failed sync Linux may drop the pages and report success the next time, so nothing
//! that follows could be trusted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Result, StorageError};

pub(crate) struct Fuse {
    path: PathBuf,
    failure: OnceLock<StorageError>,
    /// Whether the disk itself reported a failure, before or after the fuse blew.
    has_erred: AtomicBool,
    blown: CancellationToken,
    under_way: Mutex<UnderWay>,
}

/// How long work may take on a sound disk.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// A few writes and a sync. If that takes long, the disk hangs.
    Prompt,
    /// There is no telling.
    Open,
}

/// Time is counted in a watchdog's ticks, so that a pause of the whole process blames no disk.
#[derive(Default)]
struct UnderWay {
    ticks: u64,
    /// For each piece of work, the tick at which it began if it is to be prompt.
    begun: Vec<Option<u64>>,
}

impl Fuse {
    pub fn new(path: &Path) -> Arc<Self> {
        let (failure, has_erred, blown, under_way) = Default::default();
        Arc::new(Self { path: path.to_owned(), failure, has_erred, blown, under_way })
    }

    pub fn failure(&self) -> Option<&StorageError> {
        self.failure.get()
    }

    pub fn is_intact(&self) -> bool {
        self.failure().is_none()
    }

    pub fn has_erred(&self) -> bool {
        self.has_erred.load(SeqCst)
    }

    pub fn blow(&self, error: StorageError) {
        self.has_erred.store(true, SeqCst);
        self.give_up(error);
    }

    /// Blows it for a disk that may only be late.
    pub fn give_up(&self, error: StorageError) {
        if self.failure.set(error.clone()).is_ok() {
            tracing::error!(%error, "a volume has failed, and takes no more writes");
        }
        self.blown.cancel();
    }

    /// Lets no more work start, though nothing is wrong.
    pub fn pull(&self) {
        _ = self.failure.set(StorageError::io("use", &self.path, std::io::Error::other("offline")));
        self.blown.cancel();
    }

    /// Does `work` unless earlier work has failed. If it fails, so does all later work.
    pub fn attempt<T>(&self, pace: Pace, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.watch(pace, || self.unless_it_panics(work).inspect_err(|it| self.blow(it.clone())))
    }

    /// Runs `work` on a blocking thread, and stops waiting for it if the fuse blows.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        pace: Pace,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fuse = self.clone();
        self.unless_blown(super::run(move || fuse.watch(pace, || fuse.unless_it_panics(work))))
            .await?
    }

    /// Like [`Self::run`] for work that writes, whose failure is final.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        pace: Pace,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let fuse = self.clone();
        self.unless_blown(super::run(move || fuse.attempt(pace, work))).await?
    }

    pub async fn unless_blown<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => Ok(outcome),
            () = self.blown.cancelled() => Err(self.failure.wait().clone()),
        }
    }

    /// Returns for how many ticks the oldest prompt work has been under way.
    pub fn tick(&self) -> u64 {
        self.under_way.lock().ticks += 1;
        self.ticks_waited()
    }

    pub fn ticks_waited(&self) -> u64 {
        let under_way = self.under_way.lock();
        under_way.begun.iter().flatten().min().map_or(0, |begun| under_way.ticks - begun)
    }

    /// Whether its disk has failed, or may be hanging.
    pub fn is_in_trouble(&self) -> bool {
        !self.is_intact() || self.ticks_waited() > 0
    }

    /// Once this holds for a fuse that has blown, nothing that it let through can still write.
    pub fn is_idle(&self) -> bool {
        self.under_way.lock().begun.is_empty()
    }

    fn watch<T>(&self, pace: Pace, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut under_way = self.under_way.lock();
        if let Some(failure) = self.failure() {
            return Err(failure.clone());
        }
        let begun = matches!(pace, Pace::Prompt).then_some(under_way.ticks);
        under_way.begun.push(begun);
        drop(under_way);

        let outcome = work();
        let all = &mut self.under_way.lock().begun;
        all.iter().position(|it| *it == begun).map(|index| all.swap_remove(index));
        outcome
    }

    /// A bug must not leave a lane dead and its clients waiting.
    fn unless_it_panics<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let panicked =
            |_| Err(StorageError::io("write", &self.path, std::io::Error::other("a panic")));
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
    }
}
