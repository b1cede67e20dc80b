//! The volumes that `remove_broker` has emptied, and that placement therefore leaves empty.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::clock::UnixMillis;

/// As in Cruise Control.
const RETIREMENT_MS: UnixMillis = 14 * 24 * 60 * 60 * 1000;

#[derive(Default)]
pub(crate) struct Retired(Mutex<BTreeMap<i32, Retirement>>);

struct Retirement {
    since: UnixMillis,
    /// The task that drains it.
    task: Uuid,
}

impl Retired {
    pub fn add(&self, volume: i32, task: Uuid, now: UnixMillis) {
        self.0.lock().insert(volume, Retirement { since: now, task });
    }

    pub fn forget(&self, volume: i32) {
        self.0.lock().remove(&volume);
    }

    /// A drain that is stopped retires nothing.
    pub fn undo(&self, stopped: &HashSet<Uuid>) {
        self.0.lock().retain(|_, it| !stopped.contains(&it.task));
    }

    /// As they would be if these tasks were `stopped`.
    pub fn volumes(&self, now: UnixMillis, stopped: &HashSet<Uuid>) -> BTreeSet<i32> {
        let holds = |it: &Retirement| it.since > now - RETIREMENT_MS && !stopped.contains(&it.task);
        self.0.lock().iter().filter(|(_, it)| holds(it)).map(|(&volume, _)| volume).collect()
    }
}
