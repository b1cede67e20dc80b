//! Holds downloads within a fixed number of bytes.
//!
//! Room is claimed before a download starts. What arrives is then held for its reader, until that
//! is done with it or has gone quiet. So too many readers take turns, and do not evict each
//! other's downloads unread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::TierError;

const HOLD: Duration = Duration::from_secs(5);
/// A failed download is not tried again sooner.
const FAILURE_HOLD: Duration = Duration::from_millis(500);
/// Also bounds the number of entries.
const ENTRY_BYTES_MIN: usize = 16 << 10;

pub(super) type Polled<T> = Poll<Result<T, TierError>>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Now,
    /// Read-ahead, which gets three quarters of the cache at most.
    Soon,
}

pub(super) struct Cache<K, V> {
    capacity: usize,
    /// The last download that a reader needed at once found no room, mostly for unsent responses.
    is_clogged: AtomicBool,
    entries: Mutex<BTreeMap<K, Entry<V>>>,
}

struct Entry<V> {
    value: Polled<Arc<V>>,
    bytes: usize,
    held_until: Instant,
}

impl<V> Entry<V> {
    fn is_spare(&self, now: Instant) -> bool {
        self.value.is_ready() && !self.is_being_sent() && self.held_until <= now
    }

    fn is_being_sent(&self) -> bool {
        matches!(&self.value, Poll::Ready(Ok(value)) if Arc::strong_count(value) > 1)
    }

    fn is_due_for_retry(&self, now: Instant) -> bool {
        matches!(self.value, Poll::Ready(Err(_))) && self.held_until <= now
    }
}

impl super::Reader {
    /// Whether readers are waiting for clients to take their responses. A cache that is only busy
    /// makes room by itself.
    pub fn is_clogged(&self) -> bool {
        self.chunks.is_clogged.load(Relaxed)
    }
}

impl<K: Copy + Ord, V> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, is_clogged: false.into(), entries: Mutex::default() }
    }

    pub fn read_ahead_bytes(&self) -> usize {
        self.capacity / 4 * 3
    }

    /// `None` if it has to be downloaded.
    pub fn get(&self, key: K) -> Option<Polled<Arc<V>>> {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        let entry = entries.get_mut(&key).filter(|entry| !entry.is_due_for_retry(now))?;
        entry.held_until = entry.held_until.max(now);
        Some(entry.value.clone())
    }

    /// Notes whether a reader will be back for more of `key`.
    pub fn hold(&self, key: K, is_needed: bool) {
        if let Some(entry) = self.entries.lock().get_mut(&key) {
            entry.held_until = Instant::now() + if is_needed { HOLD } else { Duration::ZERO };
        }
    }

    /// Takes on the download of `wanted`, each with its size, if there is room for all of them and
    /// nobody else has. The caller must then [`Self::fill`] them.
    pub fn claim(&self, wanted: &[(K, usize)], need: Need) -> bool {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        entries.retain(|_, entry| !entry.is_due_for_retry(now));
        let charge = |bytes: usize| bytes.max(ENTRY_BYTES_MIN);
        let wanted_bytes: usize = wanted.iter().map(|&(_, bytes)| charge(bytes)).sum();
        let (mut spare, mut spare_bytes, mut held_bytes) = (Vec::new(), 0, 0);
        for (key, entry) in entries.iter() {
            if entry.is_spare(now) {
                spare.push((entry.held_until, *key));
                spare_bytes += entry.bytes;
            } else {
                held_bytes += entry.bytes;
            }
        }
        let fits = match need {
            // What is larger than the whole cache still has to be readable.
            Need::Now => held_bytes + wanted_bytes <= self.capacity || held_bytes == 0,
            Need::Soon => held_bytes + wanted_bytes <= self.read_ahead_bytes(),
        };
        if need == Need::Now {
            let unsent = entries.values().filter(|it| it.is_being_sent()).map(|it| it.bytes);
            let is_clogged = !fits && 2 * unsent.sum::<usize>() >= held_bytes;
            self.is_clogged.store(is_clogged, Relaxed);
        }
        if !fits || wanted.iter().any(|(key, _)| entries.contains_key(key)) {
            return false;
        }
        spare.sort_unstable_by_key(|&(last_used, _)| std::cmp::Reverse(last_used));
        while held_bytes + spare_bytes + wanted_bytes > self.capacity
            && let Some((_, oldest)) = spare.pop()
        {
            spare_bytes -= entries.remove(&oldest).map_or(0, |entry| entry.bytes);
        }
        for &(key, bytes) in wanted {
            entries
                .insert(key, Entry { value: Poll::Pending, bytes: charge(bytes), held_until: now });
        }
        true
    }

    pub fn fill(&self, key: K, value: Result<V, TierError>) {
        if let Some(entry) = self.entries.lock().get_mut(&key) {
            entry.held_until = Instant::now() + if value.is_ok() { HOLD } else { FAILURE_HOLD };
            entry.value = Poll::Ready(value.map(Arc::new));
        }
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.entries.lock().values().map(|entry| entry.bytes).sum()
    }
}
