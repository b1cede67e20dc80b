//! The latest offset of each key, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::record::Offset;

/// Stands for a key. The hash functions are secret, so no producer can make two keys collide.
type Digest = [u64; 2];

pub(super) struct Keys {
    hashers: [RandomState; 2],
    latest: HashMap<Digest, Offset>,
    count_max: usize,
}

impl Keys {
    pub fn within(bytes: usize) -> Self {
        // A table has a power of two of slots and fills 7 in 8. As it doubles, the old one is there too.
        const SLOT_BYTES: usize = (size_of::<(Digest, Offset)>() + 1) * 3 / 2 + 1;
        let slots = 1 << (bytes / SLOT_BYTES).max(8).ilog2();
        Self { hashers: Default::default(), latest: HashMap::new(), count_max: slots / 8 * 7 }
    }

    /// Says whether there was room.
    pub fn note(&mut self, key: &[u8], offset: Offset) -> bool {
        let digest = self.digest(key);
        if let Some(latest) = self.latest.get_mut(&digest) {
            *latest = offset;
            return true;
        }
        self.latest.len() < self.count_max && self.latest.insert(digest, offset).is_none()
    }

    pub fn has_later(&self, key: &[u8], offset: Offset) -> bool {
        self.latest.get(&self.digest(key)).is_some_and(|&latest| latest > offset)
    }

    fn digest(&self, key: &[u8]) -> Digest {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_takes_no_new_key_and_follows_those_it_has() {
        let mut keys = Keys::within(1 << 20);
        let taken = (0i64..).take_while(|&it| keys.note(&it.to_be_bytes(), it)).count();
        assert_eq!((taken, keys.latest.capacity()), (14_336, 14_336));
        assert!(keys.note(&5i64.to_be_bytes(), 20_000));
        let later = |key: i64| keys.has_later(&key.to_be_bytes(), key);
        assert_eq!([5, 6, 14_336].map(later), [true, false, false]);
    }
}
