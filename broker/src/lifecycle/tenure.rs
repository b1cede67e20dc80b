//! What this broker may do to the store, by the newest manifest that it has written.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};

use futures_util::future::BoxFuture;
use parking_lot::RwLock;

use crate::log::{History, LogId};
use crate::record::Offset;
use crate::tier::ObjectId;

/// Has the layer above write a manifest.
type Scribe = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// Asks the layer above what it knows of a log that ends at an offset.
type Archivist = Box<dyn Fn(LogId, Offset) -> Option<History> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Tenure {
    hold: RwLock<Hold>,
    is_manifest_wanted: AtomicBool,
    scribe: OnceLock<Scribe>,
    archivist: OnceLock<Archivist>,
}

#[derive(Default)]
pub(crate) enum Hold {
    /// The store has yet to show that it is the right one, and that it is this broker's.
    #[default]
    Unproven,
    /// The tier is inside the data directory. That one's lock guards it, and it has no manifest.
    Private,
    Listed {
        listed: HashSet<ObjectId>,
        /// Those that belonged to no log already before the manifest was written.
        released: HashSet<ObjectId>,
    },
    /// Another broker has the prefix, as the text says.
    Fenced(String),
}

impl Tenure {
    /// A fence is for good.
    pub fn set(&self, next: Hold) {
        let mut hold = self.hold.write();
        if !matches!(*hold, Hold::Fenced(_)) {
            *hold = next;
        }
    }

    /// Whether anything may be uploaded.
    pub fn is_held(&self) -> bool {
        matches!(*self.hold.read(), Hold::Private | Hold::Listed { .. })
    }

    pub fn fence(&self) -> Option<String> {
        if let Hold::Fenced(reason) = &*self.hold.read() { Some(reason.clone()) } else { None }
    }

    /// Whether a broker that had only the store would find the object.
    pub fn lists(&self, object: ObjectId) -> bool {
        match &*self.hold.read() {
            Hold::Listed { listed, .. } => listed.contains(&object),
            hold => matches!(hold, Hold::Private),
        }
    }

    /// Whether a loose object may be deleted.
    pub fn releases(&self, object: ObjectId) -> bool {
        match &*self.hold.read() {
            Hold::Listed { released, .. } => released.contains(&object),
            hold => matches!(hold, Hold::Private),
        }
    }

    /// For a change that the catalog's stamp does not show.
    pub fn want_manifest(&self) {
        self.is_manifest_wanted.store(true, Release);
    }

    pub fn take_want(&self) -> bool {
        self.is_manifest_wanted.swap(false, AcqRel)
    }

    pub fn appoint(&self, scribe: Scribe, archivist: Archivist) {
        _ = self.scribe.set(scribe);
        _ = self.archivist.set(archivist);
    }

    /// What the backup knows of a log that has nothing left but the tier, up to `end_offset`.
    pub fn history(&self, log: LogId, end_offset: Offset) -> Option<History> {
        self.archivist.get()?(log, end_offset)
    }

    /// Tries to bring the manifest up to date, for those who cannot wait for its turn.
    pub(super) async fn renew(&self) {
        if let Some(scribe) = self.scribe.get().filter(|_| self.is_held()) {
            scribe().await;
        }
    }
}
