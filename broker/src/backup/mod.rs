//! The store as a backup: the manifest that describes it, and who may write under its prefix.
//!
//! Each manifest is created under the next number, which only one writer can do. That is the
//! fence: a broker evicts only what its newest manifest lists, and deletes only what that left out.

mod claim;
mod error;
mod follower;
mod format;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gather;
mod manifest;
mod points;
mod rounds;
mod shelf;
mod strays;
#[cfg(test)]
mod tests;
mod view;
mod writer;

use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync;

pub(crate) use claim::refuse_used_prefix;
pub(crate) use error::BackupError;
pub(crate) use follower::{FollowError, Follower};
pub(crate) use manifest::{
    Edition, Groups, Keeping, Log, Manifest, Point, Policies, Saved, SegmentCopy, Topic, Writer,
    WriterState,
};
pub(crate) use rounds::Rounds;
#[cfg(test)]
pub(crate) use rounds::Setback;
pub(crate) use shelf::Shelf;

use crate::lifecycle::{Core, Lifecycle};

/// A broker's writer of manifests.
pub(crate) struct Backup {
    core: Arc<Core>,
    lifecycle: Arc<Lifecycle>,
    saved: Mutex<Saved>,
    /// What the newest manifest has of that, once the store has answered.
    stored: Mutex<Option<Arc<Saved>>>,
    /// Held from gathering a manifest until it is stored.
    desk: sync::Mutex<writer::Desk>,
}

impl Backup {
    /// Makes no request.
    pub fn new(core: Arc<Core>, lifecycle: Arc<Lifecycle>) -> Arc<Self> {
        let (saved, stored, desk) = Default::default();
        let backup = Arc::new(Self { core, lifecycle, saved, stored, desk });
        let [scribe, archivist] = [(); 2].map(|()| Arc::downgrade(&backup));
        let write = Box::new(move || {
            let scribe = scribe.upgrade();
            async move {
                // Its own task tries again, and reports.
                if let Some(backup) = scribe {
                    _ = backup.flush().await;
                }
            }
            .boxed()
        });
        let recall = Box::new(move |log, end_offset| archivist.upgrade()?.history(log, end_offset));
        backup.core.tenure.appoint(write, recall);
        backup
    }

    pub fn start(self: &Arc<Self>) {
        if !self.is_drill() {
            self.core.tasks.spawn(self.clone().keep_writing());
            self.core.tasks.spawn(self.clone().keep_looking());
            self.core.tasks.spawn(self.clone().keep_finding_strays());
        }
    }

    /// The newest manifest's at first. It means nothing until the tenure is held.
    pub fn saved(&self) -> Saved {
        self.saved.lock().clone()
    }

    /// Takes in a cut, which the next manifest has whole. Its objects must be in the store, and
    /// count as being uploaded until this returns.
    pub fn update<T>(&self, change: impl FnOnce(&mut Saved) -> T) -> T {
        let outcome = change(&mut self.saved.lock());
        self.core.tenure.want_manifest();
        outcome
    }

    pub fn is_drill(&self) -> bool {
        self.core.is_drill()
    }

    fn shelf(&self) -> Shelf<'_> {
        Shelf(&self.core.store)
    }
}
