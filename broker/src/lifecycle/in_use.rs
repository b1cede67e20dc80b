//! Keeps the sweep away from objects that are loose in the catalog, but not given up: uploads that
//! are under way, and what only the backup has a use for.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Lifecycle, Tasks};
use crate::tier::ObjectId;

/// There must be only one for an object.
pub(crate) struct InUse {
    object: ObjectId,
    all: Arc<Mutex<HashSet<ObjectId>>>,
    sweep_wanted: Arc<Notify>,
    tasks: Tasks,
}

impl Lifecycle {
    pub fn keep(&self, object: ObjectId) -> InUse {
        self.uploading.lock().insert(object);
        let (all, sweep_wanted) = (self.uploading.clone(), self.sweep_wanted.clone());
        InUse { object, all, sweep_wanted, tasks: self.core.tasks.clone() }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        // A stop drops an upload at any point, even while the commit that records it is queued.
        if !self.tasks.are_stopping() {
            self.all.lock().remove(&self.object);
            self.sweep_wanted.notify_one();
        }
    }
}
