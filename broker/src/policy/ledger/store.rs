//! Keeps policies across restarts: a state file of their versions, and each module under its hash.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::policy::Policy;
use crate::disk::{Disk, Fuse, Result, State, StateFile, StorageError, if_present};
use crate::policy::Digest;

pub(crate) const FILE_NAME: &str = "policies.state";
const MODULES_DIR: &str = "policy-modules";

#[derive(Default)]
struct Stored(BTreeMap<String, Policy>);

/// Replaces all that is known of a policy.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    name: String,
    #[serde(flatten)]
    policy: Policy,
}

impl State for Stored {
    type Record = Record;
    const NAME: &'static str = "policies";
    const VERSION: u32 = 1;

    fn apply(&mut self, Record { name, policy }: Record) {
        if policy == Policy::default() {
            self.0.remove(&name);
        } else {
            self.0.insert(name, policy);
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        self.0.clone().into_iter().map(|(name, policy)| Record { name, policy }).collect()
    }
}

pub(super) struct Store {
    disk: Arc<dyn Disk>,
    modules: PathBuf,
    file: StateFile<Stored>,
    fuse: Fuse,
    stored: Stored,
}

impl Store {
    pub fn open(disk: &Arc<dyn Disk>, volume_dir: &Path) -> Result<Self> {
        let (path, modules) = (volume_dir.join(FILE_NAME), volume_dir.join(MODULES_DIR));
        let (file, stored) = StateFile::open(disk, &path)?;
        Ok(Self { disk: disk.clone(), modules, file, fuse: Fuse::new(&path), stored })
    }

    pub fn policies(&self) -> &BTreeMap<String, Policy> {
        &self.stored.0
    }

    pub fn module(&self, digest: &Digest) -> Result<Vec<u8>> {
        let path = self.modules.join(file_name(digest));
        let wasm = Some(self.disk.read(&path)?).filter(|wasm| Digest::of(wasm) == *digest);
        wasm.ok_or_else(|| StorageError::damaged(&path, "it does not match its hash"))
    }

    /// It stays for as long as a version refers to it, from the next commit on.
    pub fn add_module(&self, digest: &Digest, wasm: &[u8]) -> Result<()> {
        let path = self.modules.join(file_name(digest));
        if self.disk.read(&path).is_ok_and(|present| present == wasm) {
            // An earlier run may have ended before it synced the name.
            return self.disk.sync_dir(&self.modules);
        }
        self.disk.create_dir_durably(&self.modules)?;
        self.disk.replace(&path, wasm)
    }

    pub fn commit(&mut self, name: &str, policy: Policy) -> Result<()> {
        let record = Record { name: name.into(), policy };
        self.fuse.attempt(|| self.file.commit(std::slice::from_ref(&record)))?;
        self.stored.apply(record);
        // The record is safe whatever becomes of these.
        _ = self.fuse.attempt(|| self.file.rewrite_if_grown(|| self.stored.snapshot()));
        if let Err(error) = self.remove_unused_modules() {
            tracing::warn!(%error, "a module that is no longer needed stays on the disk");
        }
        Ok(())
    }

    fn remove_unused_modules(&self) -> Result<()> {
        let versions = self.policies().values().flat_map(Policy::versions);
        let used = HashSet::<_>::from_iter(versions.map(|version| file_name(&version.module)));
        let present = if_present(self.disk.list(&self.modules))?.unwrap_or_default();
        let mut unused = present.iter().filter(|file| !used.contains(*file));
        unused.try_for_each(|file| self.disk.remove_file(&self.modules.join(file)))
    }
}

fn file_name(digest: &Digest) -> String {
    format!("{}.wasm", digest.as_str())
}
