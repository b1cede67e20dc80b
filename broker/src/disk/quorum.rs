//! Which volumes count towards a majority, and whether enough of them work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::{Disk, Fuse, StorageError};

/// A volume as a place for state files.
#[derive(Clone)]
pub(crate) struct Home {
    pub id: i32,
    pub dir: PathBuf,
    pub fuse: Arc<Fuse>,
}

impl Home {
    pub fn new(id: i32, dir: &Path) -> Self {
        Self { id, dir: dir.to_owned(), fuse: Fuse::new(dir) }
    }
}

/// Shared by all mirrored state.
pub(crate) struct Quorum {
    pub disk: Arc<dyn Disk>,
    voters: RwLock<BTreeSet<i32>>,
    /// Those that have, or had when they failed, a copy of every file.
    homes: RwLock<BTreeMap<i32, Home>>,
    on_lone_commit: OnceLock<Box<dyn Fn(i32) + Send + Sync>>,
}

impl Quorum {
    pub fn new(disk: Arc<dyn Disk>, voters: BTreeSet<i32>, homes: Vec<Home>) -> Arc<Self> {
        let homes = RwLock::new(homes.into_iter().map(|home| (home.id, home)).collect());
        Arc::new(Self { disk, voters: voters.into(), homes, on_lone_commit: OnceLock::new() })
    }

    #[cfg(test)]
    pub fn alone(disk: &super::MemoryDisk, dir: &str) -> Arc<Self> {
        Self::new(Arc::new(disk.clone()), [1].into(), vec![Home::new(1, Path::new(dir))])
    }

    /// Whether `present` are a majority of `voters`, or the survivor of exactly two.
    pub fn suffices(voters: &BTreeSet<i32>, present: impl IntoIterator<Item = i32>) -> bool {
        let count = present.into_iter().filter(|id| voters.contains(id)).count();
        2 * count > voters.len() || (count, voters.len()) == (1, 2)
    }

    pub fn set_voters(&self, voters: BTreeSet<i32>) {
        *self.voters.write() = voters;
    }

    pub fn seat(&self, home: Home) {
        self.homes.write().insert(home.id, home);
    }

    pub fn working(&self) -> Vec<Home> {
        self.homes.read().values().filter(|home| home.fuse.is_intact()).cloned().collect()
    }

    /// Whether no other volume that counts is working.
    pub fn is_alone(&self, volume: i32) -> bool {
        self.lone_voter(self.working().iter().map(|home| home.id)) == Some(volume)
    }

    /// Has `announce` told, before anyone else, of each commit that only one volume that counts has
    /// taken. It may block.
    pub fn on_lone_commit(&self, announce: impl Fn(i32) + Send + Sync + 'static) {
        _ = self.on_lone_commit.set(Box::new(announce));
    }

    /// Blocks.
    pub(super) fn note_commit(&self, holders: impl Iterator<Item = i32>) {
        if let Some((volume, announce)) = self.lone_voter(holders).zip(self.on_lone_commit.get()) {
            announce(volume);
        }
    }

    fn lone_voter(&self, present: impl Iterator<Item = i32>) -> Option<i32> {
        let voters = self.voters.read();
        let mut counting = present.filter(|id| voters.contains(id));
        counting.next().filter(|_| counting.next().is_none())
    }

    /// Why nothing can be committed, if that is so.
    pub fn failure(&self) -> Option<StorageError> {
        self.check(self.working().iter().map(|home| home.id)).err()
    }

    pub(super) fn check(&self, present: impl Iterator<Item = i32>) -> Result<(), StorageError> {
        let (voters, present) = (self.voters.read(), Vec::from_iter(present));
        if Self::suffices(&voters, present.iter().copied()) {
            return Ok(());
        }
        let homes = self.homes.read();
        let missing = Vec::from_iter(voters.iter().copied().filter(|id| !present.contains(id)));
        let cause = missing.iter().find_map(|id| homes.get(id)?.fuse.failure().cloned());
        Err(match cause {
            Some(cause) if missing.len() == voters.len() => cause,
            _ => StorageError::NoMajority { missing, of: voters.len() },
        })
    }
}
