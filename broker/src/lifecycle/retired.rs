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
        let mut all = self.0.lock();
        // Stopping this drain must not undo an earlier one that emptied the volume.
        let earlier = all.get(&volume).filter(|it| it.since > now - RETIREMENT_MS);
        let task = earlier.map_or(task, |it| it.task);
        all.insert(volume, Retirement { since: now, task });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_drain_undoes_only_what_it_began() {
        let (retired, [first, second]) = (Retired::default(), [1, 2].map(Uuid::from_u128));
        retired.add(3, first, 0);
        [1, 3].into_iter().for_each(|volume| retired.add(volume, second, 1));
        retired.undo(&[second].into());
        assert_eq!(retired.volumes(2, &HashSet::new()), [3].into());
    }
}
