//! Who reads a partition and when each segment was last read, for policies. A restart forgets both.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ottla_policy_sdk::{self as sdk, Timestamp};
use parking_lot::Mutex;

use crate::clock::UnixMillis;
use crate::record::Offset;

/// For each partition. Beyond it the readers that lag most are kept, since they need the old data.
const READERS_MAX: usize = 32;
const READER_LIFETIME_MS: UnixMillis = 5 * 60 * 1000;

/// Stands for a connection, which counts as a reader only until the last clone is dropped.
#[derive(Clone, Default)]
pub(crate) struct Presence(Arc<()>);

/// Recognises a connection, without keeping it present.
pub(crate) struct Trace(Weak<()>);

impl Presence {
    pub fn trace(&self) -> Trace {
        Trace(Arc::downgrade(&self.0))
    }
}

impl Trace {
    pub fn is_present(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn is_of(&self, Presence(who): &Presence) -> bool {
        self.0.as_ptr() == Arc::as_ptr(who)
    }
}

/// Allocates nothing until the partition is read.
#[derive(Default)]
pub(crate) struct Reads {
    readers: Mutex<Vec<Reader>>,
    /// By base offset, which a segment keeps when it leaves the disk.
    segments: Mutex<BTreeMap<Offset, UnixMillis>>,
}

struct Reader {
    presence: Trace,
    offset: Offset,
    last_fetch: UnixMillis,
}

impl Reader {
    fn counts(&self, now: UnixMillis) -> bool {
        self.presence.is_present() && now.saturating_sub(self.last_fetch) <= READER_LIFETIME_MS
    }
}

impl Reads {
    pub fn note_fetch(&self, who: &Presence, offset: Offset, now: UnixMillis) {
        let mut readers = self.readers.lock();
        if let Some(known) = readers.iter_mut().find(|it| it.presence.is_of(who)) {
            (known.offset, known.last_fetch) = (offset, now);
            return;
        }
        readers.retain(|reader| reader.counts(now));
        let new = || Reader { presence: who.trace(), offset, last_fetch: now };
        if readers.len() < READERS_MAX {
            readers.push(new());
        } else if let Some(foremost) = readers.iter_mut().max_by_key(|reader| reader.offset)
            && offset < foremost.offset
        {
            *foremost = new();
        }
    }

    pub(super) fn note_segment(&self, base_offset: Offset, now: UnixMillis) {
        self.segments.lock().insert(base_offset, now);
    }

    pub fn readers(&self, now: UnixMillis) -> Vec<sdk::Reader> {
        let readers = self.readers.lock();
        let present = readers.iter().filter(|reader| reader.counts(now));
        present
            .map(|it| sdk::Reader::new(it.offset, Timestamp::from_millis(it.last_fetch)))
            .collect()
    }

    pub fn last_read(&self, base_offset: Offset) -> Option<Timestamp> {
        self.segments.lock().get(&base_offset).copied().map(Timestamp::from_millis)
    }

    /// Frees what is known of readers that have gone, and of segments that start below `offset`.
    pub fn forget(&self, offset: Offset, now: UnixMillis) {
        let mut readers = self.readers.lock();
        readers.retain(|reader| reader.counts(now));
        readers.shrink_to_fit();
        drop(readers);
        let mut segments = self.segments.lock();
        *segments = segments.split_off(&offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(reads: &Reads, now: UnixMillis) -> Vec<Offset> {
        let mut offsets = Vec::from_iter(reads.readers(now).iter().map(|reader| reader.offset));
        offsets.sort_unstable();
        offsets
    }

    #[test]
    fn a_reader_counts_once_until_it_leaves_or_falls_silent() {
        let (reads, [leaving, silent]) = (Reads::default(), <[Presence; 2]>::default());
        reads.note_fetch(&leaving, 1, 0);
        reads.note_fetch(&silent, 2, 0);
        reads.note_fetch(&silent, 3, 10);
        assert_eq!(offsets(&reads, 10), [1, 3]);
        drop(leaving);
        assert_eq!(offsets(&reads, 10), [3]);
        assert_eq!(offsets(&reads, READER_LIFETIME_MS + 10), [3]);
        assert!(offsets(&reads, READER_LIFETIME_MS + 11).is_empty());
        reads.forget(0, READER_LIFETIME_MS + 11);
        assert_eq!(reads.readers.lock().capacity(), 0);
    }

    #[test]
    fn of_too_many_readers_the_laggards_are_kept() {
        let reads = Reads::default();
        let mut crowd = Vec::from_iter((0..100).map(|offset| (offset, Presence::default())));
        fastrand::Rng::with_seed(1).shuffle(&mut crowd);
        crowd.iter().for_each(|(offset, who)| reads.note_fetch(who, *offset, 0));
        assert!(offsets(&reads, 0).into_iter().eq(0..READERS_MAX as Offset));
    }
}
