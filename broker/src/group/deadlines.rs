//! Keys that each fall due at one time. Every operation takes logarithmic time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) struct Deadlines<Time> {
    by_key: BTreeMap<Arc<str>, Time>,
    by_time: BTreeSet<(Time, Arc<str>)>,
}

impl<Time> Default for Deadlines<Time> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<Time: Ord + Copy> Deadlines<Time> {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn contains(&self, key: &str) -> bool {
        self.by_key.contains_key(key)
    }

    /// Replaces any deadline that `key` had.
    pub fn set(&mut self, key: &Arc<str>, due: Time) {
        if let Some(previous) = self.by_key.insert(key.clone(), due) {
            self.by_time.remove(&(previous, key.clone()));
        }
        self.by_time.insert((due, key.clone()));
    }

    /// Returns whether `key` had a deadline.
    pub fn cancel(&mut self, key: &str) -> bool {
        self.by_key.remove_entry(key).is_some_and(|(key, due)| self.by_time.remove(&(due, key)))
    }

    pub fn earliest(&self) -> Option<Time> {
        self.by_time.first().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<Arc<str>> {
        if self.earliest()? > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
