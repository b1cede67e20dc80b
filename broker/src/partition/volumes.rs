//! The broker's volumes, and which of them are open.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::config::VolumeSettings;
use crate::log::Volume;

#[derive(Default)]
pub(crate) struct Volumes(RwLock<BTreeMap<i32, Seat>>);

#[derive(Clone)]
pub(crate) struct Seat {
    pub settings: Arc<VolumeSettings>,
    /// One that fails is closed in a moment, unless no other works. It then serves what it has.
    pub open: Option<Arc<Volume>>,
}

impl Seat {
    pub fn working(&self) -> Option<&Arc<Volume>> {
        self.open.as_ref().filter(|volume| volume.fuse.is_intact())
    }
}

impl Volumes {
    /// By id.
    pub fn all(&self) -> Vec<Seat> {
        self.0.read().values().cloned().collect()
    }

    pub fn get(&self, id: i32) -> Option<Seat> {
        self.0.read().get(&id).cloned()
    }

    /// The volume, if it is open and has not failed.
    pub fn working(&self, id: i32) -> Option<Arc<Volume>> {
        self.0.read().get(&id)?.working().cloned()
    }

    pub fn is_working(&self, id: i32) -> bool {
        self.0.read().get(&id).and_then(Seat::working).is_some()
    }

    pub fn all_working(&self) -> Vec<Arc<Volume>> {
        self.0.read().values().filter_map(Seat::working).cloned().collect()
    }

    pub fn put(&self, settings: Arc<VolumeSettings>, open: Option<Arc<Volume>>) {
        self.0.write().insert(settings.id, Seat { settings, open });
    }

    pub fn close(&self, id: i32) -> Option<Arc<Volume>> {
        self.0.write().get_mut(&id)?.open.take()
    }

    pub fn forget(&self, id: i32) {
        self.0.write().remove(&id);
    }
}
