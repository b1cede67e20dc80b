//! Keeps policies on every volume: a state file of their versions, and each module under its hash.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::policy::Policy;
use crate::disk::{Disk, Home, Mirror, Quorum, Result, State, StateFile, StorageError, if_present};
use crate::policy::Digest;

pub(crate) const FILE_NAME: &str = "policies.state";
pub(crate) const MODULES_DIR: &str = "policy-modules";

#[derive(Default)]
pub(super) struct Stored(pub BTreeMap<String, Policy>);

/// Replaces all that is known of a policy.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub name: String,
    #[serde(flatten)]
    pub policy: Policy,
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
    quorum: Arc<Quorum>,
    mirror: Mirror<Stored>,
    stored: Stored,
}

impl Store {
    pub fn open(quorum: &Arc<Quorum>) -> Result<Self> {
        let (mirror, stored) = Mirror::open(quorum, FILE_NAME)?;
        let store = Self { quorum: quorum.clone(), mirror, stored };
        // One that cannot be written to has blown its fuse, and is left out.
        quorum.working().iter().for_each(|home| _ = store.copy_modules(home));
        Ok(store)
    }

    pub fn attach(&mut self, home: Home) -> Result<()> {
        self.copy_modules(&home)?;
        self.mirror.attach(home, &self.stored.snapshot())
    }

    pub fn let_go_of_failed_volumes(&mut self) {
        _ = self.mirror.commit(&[], || self.stored.snapshot());
    }

    pub fn policies(&self) -> &BTreeMap<String, Policy> {
        &self.stored.0
    }

    /// From the first volume that has it whole.
    pub fn module(&self, digest: &Digest) -> Result<Vec<u8>> {
        let nowhere = StorageError::io("read", MODULES_DIR.as_ref(), std::io::ErrorKind::NotFound);
        let mut found = Err(nowhere);
        for home in self.quorum.working() {
            found = found.or_else(|_| read_module(&*self.quorum.disk, &home.dir, digest));
        }
        found
    }

    /// It stays for as long as a version refers to it, from the next commit on.
    pub fn add_module(&mut self, digest: &Digest, wasm: &[u8]) -> Result<()> {
        let (disk, name, wasm) = (self.quorum.disk.clone(), file_name(digest), wasm.to_vec());
        self.mirror.everywhere(move |home| write_module(&*disk, &home.dir, &name, &wasm))
    }

    pub fn commit(&mut self, name: &str, policy: Policy) -> Result<()> {
        let record = Record { name: name.into(), policy };
        self.mirror.commit(std::slice::from_ref(&record), || self.stored.snapshot())?;
        self.stored.apply(record);
        let (disk, used) = (self.quorum.disk.clone(), self.used().map(file_name).collect());
        // The record is safe whatever becomes of this.
        _ = self.mirror.everywhere(move |home| remove_unused_modules(&*disk, &home.dir, &used));
        Ok(())
    }

    pub fn used(&self) -> impl Iterator<Item = &Digest> {
        self.policies().values().flat_map(Policy::versions).map(|version| &version.module)
    }

    /// A module that no volume has is reported when it is needed.
    fn copy_modules(&self, home: &Home) -> Result<()> {
        let modules = self.used().filter_map(|digest| Some((digest, self.module(digest).ok()?)));
        modules.into_iter().try_for_each(|(digest, wasm)| {
            let (disk, name) = (self.quorum.disk.clone(), file_name(digest));
            Mirror::<Stored>::at(home, move |home| write_module(&*disk, &home.dir, &name, &wasm))
        })
    }
}

/// Of the file in a volume's directory. Blocks.
pub(crate) fn check_format(disk: &dyn Disk, dir: &Path) -> Result<()> {
    StateFile::<Stored>::check_format(disk, &dir.join(FILE_NAME))
}

/// Reads a volume's whole copy, and each module that it names. Blocks.
pub(crate) fn check_files(disk: &dyn Disk, dir: &Path) -> Result<()> {
    let (Stored(policies), _) = StateFile::read(disk, &dir.join(FILE_NAME))?;
    let mut versions = policies.values().flat_map(Policy::versions);
    versions.try_for_each(|version| read_module(disk, dir, &version.module).map(drop))
}

fn read_module(disk: &dyn Disk, volume: &Path, digest: &Digest) -> Result<Vec<u8>> {
    let path = volume.join(MODULES_DIR).join(file_name(digest));
    let wasm = Some(disk.read(&path)?).filter(|it| Digest::of(it) == *digest);
    wasm.ok_or_else(|| StorageError::damaged(&path, "it does not match its hash"))
}

/// Gives new volumes these policies. None depends on a file, since the new machine may have none:
/// that would unload it, or pause it. Blocks.
pub(crate) fn restore(
    quorum: &Arc<Quorum>,
    policies: &BTreeMap<String, Policy>,
    modules: &BTreeMap<Digest, Bytes>,
) -> Result<()> {
    let mut store = Store::open(quorum)?;
    modules.iter().try_for_each(|(digest, wasm)| store.add_module(digest, wasm))?;
    let records = policies.clone().into_iter().map(|(name, mut policy)| {
        policy.forget_files();
        Record { name, policy }
    });
    store.mirror.commit(&Vec::from_iter(records), Vec::new)
}

fn write_module(disk: &dyn Disk, volume: &Path, name: &str, wasm: &[u8]) -> Result<()> {
    let modules = volume.join(MODULES_DIR);
    if disk.read(&modules.join(name)).is_ok_and(|present| present == wasm) {
        // An earlier run may have ended before it synced the name.
        return disk.sync_dir(&modules);
    }
    disk.create_dir_durably(&modules)?;
    disk.replace(&modules.join(name), wasm)
}

fn remove_unused_modules(disk: &dyn Disk, volume: &Path, used: &HashSet<String>) -> Result<()> {
    let modules = volume.join(MODULES_DIR);
    let present = if_present(disk.list(&modules))?.unwrap_or_default();
    for unused in present.iter().filter(|file| !used.contains(*file)) {
        if let Err(error) = disk.remove_file(&modules.join(unused)) {
            tracing::warn!(%error, "a module that is no longer needed stays on the disk");
        }
    }
    Ok(())
}

pub(super) fn file_name(digest: &Digest) -> String {
    format!("{}.wasm", digest.as_str())
}
