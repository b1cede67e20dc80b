//! The memory that holds downloaded footers and chunks, within a fixed number of bytes.
//!
//! Room is claimed before a download starts. A chunk is held for its reader until it has been
//! read to its end or the reader has gone quiet, so too many readers wait their turn and do not
//! evict each other's downloads unread.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::object::Footer;
use super::{ObjectId, TierError};

const HOLD: Duration = Duration::from_secs(5);
/// A failed download is not tried again sooner.
const FAILURE_HOLD: Duration = Duration::from_millis(500);
/// Also bounds the number of entries.
const ENTRY_BYTES_MIN: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Footer(ObjectId),
    Chunk(ObjectId, usize),
}

#[derive(Clone)]
pub(super) enum Value {
    Loading,
    Failed(TierError),
    Footer(Arc<Footer>),
    Chunk(Arc<Vec<u8>>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Now,
    /// Read-ahead, which gets half of the cache at most.
    Soon,
}

pub(super) struct Cache {
    capacity: usize,
    entries: HashMap<Key, Entry>,
}

struct Entry {
    value: Value,
    bytes: usize,
    held_until: Instant,
}

impl Entry {
    fn is_spare(&self, now: Instant) -> bool {
        match &self.value {
            Value::Loading => false,
            // A response that is still being sent keeps the memory in use.
            Value::Chunk(chunk) if Arc::strong_count(chunk) > 1 => false,
            _ => self.held_until <= now,
        }
    }
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: HashMap::new() }
    }

    pub fn get(&mut self, key: Key) -> Option<Value> {
        let (entry, now) = (self.entries.get_mut(&key)?, Instant::now());
        match entry.value {
            Value::Failed(_) if entry.held_until <= now => return None,
            Value::Footer(_) => entry.held_until = now,
            _ => {}
        }
        Some(entry.value.clone())
    }

    /// Notes that a chunk was read, and whether its reader will be back for more of it.
    pub fn note_read(&mut self, key: Key, has_more: bool) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.held_until = Instant::now() + if has_more { HOLD } else { Duration::ZERO };
        }
    }

    /// Marks all of `wanted`, each with its size, as loading if there is room for them.
    pub fn claim(&mut self, wanted: &[(Key, usize)], need: Need) -> bool {
        let now = Instant::now();
        let charge = |bytes: usize| bytes.max(ENTRY_BYTES_MIN);
        let wanted_bytes: usize = wanted.iter().map(|&(_, bytes)| charge(bytes)).sum();
        let (mut spare, mut spare_bytes, mut held_bytes) = (Vec::new(), 0, 0);
        for (key, entry) in &self.entries {
            if entry.is_spare(now) {
                spare.push((entry.held_until, *key));
                spare_bytes += entry.bytes;
            } else {
                held_bytes += entry.bytes;
            }
        }
        let fits = match need {
            // A batch larger than the whole cache still has to be readable.
            Need::Now => held_bytes + wanted_bytes <= self.capacity || held_bytes == 0,
            Need::Soon => held_bytes + wanted_bytes <= self.capacity / 2,
        };
        if !fits {
            return false;
        }
        spare.sort_unstable_by_key(|&(last_used, _)| std::cmp::Reverse(last_used));
        while held_bytes + spare_bytes + wanted_bytes > self.capacity
            && let Some((_, oldest)) = spare.pop()
        {
            spare_bytes -= self.entries.remove(&oldest).map_or(0, |entry| entry.bytes);
        }
        for &(key, bytes) in wanted {
            let entry = Entry { value: Value::Loading, bytes: charge(bytes), held_until: now };
            self.entries.insert(key, entry);
        }
        true
    }

    pub fn fill(&mut self, key: Key, value: Value) {
        if let Some(entry) = self.entries.get_mut(&key) {
            let hold = match value {
                Value::Chunk(_) => HOLD,
                Value::Failed(_) => FAILURE_HOLD,
                Value::Loading | Value::Footer(_) => Duration::ZERO,
            };
            (entry.value, entry.held_until) = (value, Instant::now() + hold);
        }
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.entries.values().map(|entry| entry.bytes).sum()
    }
}
