//! Watches the policy directory, in which a policy is `NAME.wasm` with an optional `NAME.toml`.
//!
//! It polls, since no notification sees through every way of replacing a file or a mount.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::policy::Fingerprint;
use crate::policy::report::printable;
use crate::policy::{Digest, Wishes};

pub(crate) const MODULE_BYTES_MAX: usize = 16 << 20;

pub(in crate::policy) struct Directory {
    pub path: PathBuf,
    /// As of the last scan. That is a mount or a deployment under way, and nobody's wish.
    pub is_missing: bool,
    watched: BTreeMap<String, Watched>,
    /// Settings without a module, which may be a misspelling that leaves one without settings.
    orphans: BTreeSet<String>,
}

#[derive(Default)]
struct Watched {
    /// As of the last scan.
    seen: Option<Stamps>,
    is_reported: bool,
}

/// Changes whenever a file is written or replaced, or a link comes to point at another.
type Stamp = Result<(u64, u64, [i64; 4]), io::ErrorKind>;

#[derive(Clone, PartialEq)]
struct Stamps {
    wasm: Stamp,
    toml: Option<Stamp>,
}

/// What a policy's files hold, or why that cannot be said.
pub(in crate::policy) struct Files {
    pub wasm: Result<Vec<u8>, String>,
    pub wishes: Option<Result<Wishes, String>>,
}

impl Directory {
    /// The policies `expected` are reported even if they have no files.
    pub fn new(path: &Path, expected: impl Iterator<Item = String>) -> Self {
        Self {
            path: path.into(),
            is_missing: false,
            orphans: BTreeSet::new(),
            watched: expected.map(|name| (name, Watched::default())).collect(),
        }
    }

    /// The policies whose files have changed and then stayed as they are for one more scan. That
    /// waits out an editor that removes before it writes, and a copy of both files.
    pub fn scan(&mut self) -> io::Result<Vec<String>> {
        let listed = self.list()?;
        if std::mem::replace(&mut self.is_missing, listed.is_none()) && listed.is_some() {
            // What has not come back with the directory has now been removed.
            self.watched.values_mut().for_each(|it| *it = Watched::default());
        }
        let (modules, settings) = listed.unwrap_or_default();
        let orphans = &settings - &modules;
        for name in orphans.difference(&self.orphans).map(|name| printable(name)) {
            tracing::warn!("{name}.toml has no effect while there is no {name}.wasm beside it");
        }
        self.orphans = orphans;
        let mut present = BTreeMap::new();
        for name in modules {
            present.insert(name.clone(), self.stamps(&name));
            self.watched.entry(name).or_default();
        }
        self.watched.retain(|name, it| {
            self.is_missing || it.seen.is_some() || !it.is_reported || present.contains_key(name)
        });
        let mut settled = Vec::new();
        for (name, watched) in &mut self.watched {
            let stamps = present.remove(name);
            if watched.seen != stamps {
                *watched = Watched { seen: stamps, is_reported: false };
            } else if !std::mem::replace(&mut watched.is_reported, true) {
                settled.push(name.clone());
            }
        }
        Ok(settled)
    }

    /// Every policy that is there or is expected, without waiting for any to settle.
    pub fn first_scan(&mut self) -> io::Result<Vec<String>> {
        self.scan()?;
        self.watched.values_mut().for_each(|watched| watched.is_reported = true);
        Ok(self.watched.keys().cloned().collect())
    }

    /// A policy's files as the last scan saw them, or `None` if it saw none.
    pub fn read(&self, name: &str) -> Option<Files> {
        let seen = self.watched.get(name)?.seen.as_ref()?;
        let wishes = seen.toml.is_some().then(|| {
            let file = Wishes::file_beside(&self.file(name, "wasm"));
            let wishes = read(&file.unwrap_or_else(|| self.file(name, "toml")))
                .and_then(|text| Wishes::from_file(&text));
            wishes.map(Wishes::completed).map_err(|cause| format!("{name}.toml: {cause}"))
        });
        let wasm = read(&self.file(name, "wasm"));
        if self.stamps(name) == *seen {
            return Some(Files { wasm, wishes });
        }
        let cause = "its files changed while they were read".to_owned();
        Some(Files { wasm: Err(cause.clone()), wishes: Some(Err(cause)) })
    }

    /// The names that have a module, and those that have settings, if the directory is there.
    fn list(&self) -> io::Result<Option<(BTreeSet<String>, BTreeSet<String>)>> {
        let (mut modules, mut settings) = (BTreeSet::new(), BTreeSet::new());
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            entries => entries?,
        };
        for entry in entries {
            match entry?.file_name().to_string_lossy().rsplit_once('.') {
                // Hidden files belong to editors, rsync and Kubernetes.
                Some((name, _)) if name.is_empty() || name.starts_with('.') => false,
                Some((name, "wasm")) => modules.insert(name.into()),
                Some((name, "toml")) => settings.insert(name.into()),
                _ => false,
            };
        }
        Ok(Some((modules, settings)))
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.path.join(format!("{name}.{extension}"))
    }

    fn stamps(&self, name: &str) -> Stamps {
        let stamp = |path: &Path| {
            let file = fs::metadata(path).map_err(|error| error.kind())?;
            let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
            Ok((file.ino(), file.len(), times))
        };
        let module = self.file(name, "wasm");
        Stamps { wasm: stamp(&module), toml: Wishes::file_beside(&module).map(|it| stamp(&it)) }
    }
}

impl Files {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let meaning = (self.wasm.as_ref().map(|wasm| Digest::of(wasm)), &self.wishes);
        let contents = Digest::of(&serde_json::to_vec(&meaning).unwrap_or_default());
        Fingerprint { contents, has_settings: self.wishes.is_some() }
    }
}

/// A module or its settings, within the bound on their size.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    // Opening a pipe would never return.
    let outcome = fs::metadata(path).and_then(|file| match file.is_file() {
        true => fs::File::open(path)?.take(MODULE_BYTES_MAX as u64 + 1).read_to_end(&mut bytes),
        false => Err(io::Error::other("it is not a regular file")),
    });
    match outcome {
        Ok(..=MODULE_BYTES_MAX) => Ok(bytes),
        Ok(_) => Err(format!("it is larger than {} MiB", MODULE_BYTES_MAX >> 20)),
        Err(error) => Err(error.to_string()),
    }
}
