//! Follows the policy directory, in which a policy is `NAME.wasm` with an optional `NAME.toml`.
//!
//! A version takes over only once it has compiled, started and accepted its parameters. Until then
//! the last good one stays. If there is none, deletion pauses for the topics that it may be for.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bindings::Decision;
use super::module::{DEFAULT_NAME, Module};
use super::report::{Metrics, Throttle, printable};
use super::roster::{Hold, Roster};
use super::sandbox::Code;
use super::settings::{Scope, Settings};

const FILE_BYTES_MAX: u64 = 16 << 20;

pub(super) struct Directory {
    path: PathBuf,
    metrics: Metrics,
    entries: BTreeMap<String, Entry>,
    generation: u32,
    complaints: Throttle,
}

struct Entry {
    /// The files as they were last tried.
    tried: Stamps,
    standing: Standing,
}

enum Standing {
    /// The last good version, and whether that had a `NAME.toml`.
    Active { module: Arc<Module>, has_settings: bool },
    /// It has never loaded. These are the topics whose data it may have been meant to keep.
    Rejected { may_retain: Option<Scope> },
}

/// Changes whenever a file is written or replaced, or a link comes to point at another.
type Stamp = Result<(u64, u64, [i64; 4]), io::ErrorKind>;

#[derive(PartialEq)]
struct Stamps {
    wasm: Stamp,
    toml: Option<Stamp>,
}

impl Directory {
    pub fn new(path: &Path, metrics: Metrics) -> Self {
        let (entries, complaints) = (BTreeMap::new(), Throttle::per_minute(1));
        Self { path: path.into(), metrics, entries, generation: 0, complaints }
    }

    /// Loads what has changed since the last scan, and says whether anything had.
    pub fn scan(&mut self) -> io::Result<bool> {
        let names = self.list()?;
        let mut changed = false;
        for (name, _) in self.entries.extract_if(.., |name, _| !names.contains(name)) {
            tracing::info!("unloaded policy `{}`, whose file is gone", printable(&name));
            self.metrics.forget(&name);
            changed = true;
        }
        for name in names {
            let stamps = self.stamps(&name);
            if self.entries.get(&name).is_none_or(|entry| entry.tried != stamps) {
                self.update(name, stamps);
                changed = true;
            }
        }
        Ok(changed)
    }

    pub fn report_unreadable(&self, cause: &io::Error) {
        if self.complaints.allows() {
            let path = self.path.display();
            tracing::error!("cannot read {path}, so the policies stay as they are: {cause}");
        }
    }

    pub fn roster(&mut self) -> Roster {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let (mut modules, mut holds) = (Vec::new(), Vec::new());
        for (name, entry) in &self.entries {
            match &entry.standing {
                Standing::Active { module, .. } => modules.push(Arc::clone(module)),
                Standing::Rejected { may_retain } => holds.extend(
                    may_retain.clone().map(|topics| Hold { policy: printable(name), topics }),
                ),
            }
        }
        Roster { generation: self.generation, modules, holds, reminders: Throttle::per_minute(2) }
    }

    fn list(&self) -> io::Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for entry in fs::read_dir(&self.path)? {
            let file = entry?.file_name();
            // Hidden files belong to editors, rsync and Kubernetes.
            let name = file.to_string_lossy().strip_suffix(".wasm").map(String::from);
            names.extend(name.filter(|name| !name.starts_with('.')));
        }
        Ok(names)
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
        // A link that leads nowhere is a fault, and not the same as having no settings.
        let toml = self.file(name, "toml");
        let absent =
            fs::symlink_metadata(&toml).is_err_and(|e| e.kind() == io::ErrorKind::NotFound);
        Stamps { wasm: stamp(&self.file(name, "wasm")), toml: (!absent).then(|| stamp(&toml)) }
    }

    fn update(&mut self, name: String, stamps: Stamps) {
        let previous = self.entries.remove(&name).map(|entry| entry.standing);
        let had_settings = matches!(previous, Some(Standing::Active { has_settings: true, .. }));
        let has_settings = stamps.toml.is_some();

        // Settings are read first, so that the time spent compiling shows up a half-written file.
        let settings = match (has_settings, had_settings) {
            (true, _) => self.read_settings(&name),
            (false, false) => Ok(Settings::default()),
            // It would suddenly govern every topic.
            (false, true) => Err(r#"it is gone; topics = ".*" stands for no settings"#.into()),
        };
        let settings = settings.map_err(|cause| format!("{name}.toml: {cause}"));
        let code = self.compile(&name);
        let settled = self.stamps(&name) == stamps;

        let may_retain = match (&code, &settings) {
            _ if !settled => Some(Scope::default()),
            (Ok(code), _) if !code.decisions.contains(&Decision::Retention) => None,
            (_, Ok(settings)) => Some(settings.topics.clone()),
            (_, Err(_)) => Some(Scope::default()),
        };
        let loaded = code.and_then(|code| {
            if !settled {
                return Err("its files changed while they were read".into());
            }
            let module = Module::custom(&name, code, settings?, &self.metrics);
            module.validate().map(|()| module).map_err(|failure| failure.to_string())
        });
        if is_valid_name(&name) {
            self.metrics.set_rejected(&name, loaded.is_err());
        }

        let standing = match loaded {
            Ok(module) => {
                let decisions = Vec::from_iter(module.decisions().iter().map(|d| d.name()));
                tracing::info!("loaded policy `{name}` for {}", decisions.join(", "));
                Standing::Active { module: Arc::new(module), has_settings }
            }
            Err(cause) => Standing::after_rejection(&name, &cause, previous, may_retain),
        };
        self.entries.insert(name, Entry { tried: stamps, standing });
    }

    fn compile(&self, name: &str) -> Result<Code, String> {
        if !is_valid_name(name) {
            return Err(format!(
                "rename it: a name has only letters, digits, `.`, `_` and `-`, and is not \
                 `{DEFAULT_NAME}`"
            ));
        }
        let wasm = read(&self.file(name, "wasm")).map_err(|error| error.to_string())?;
        Code::compile(&wasm).map_err(|failure| failure.to_string())
    }

    fn read_settings(&self, name: &str) -> Result<Settings, String> {
        let bytes = read(&self.file(name, "toml")).map_err(|error| error.to_string())?;
        // A write that failed or has just begun leaves this, and it would mean every topic.
        if bytes.trim_ascii().is_empty() {
            return Err(r#"it is empty; topics = ".*" stands for no settings"#.into());
        }
        Settings::parse(str::from_utf8(&bytes).map_err(|error| error.to_string())?)
    }
}

impl Standing {
    fn after_rejection(
        name: &str,
        cause: &str,
        previous: Option<Self>,
        may_retain: Option<Scope>,
    ) -> Self {
        let (standing, consequence) = match previous {
            Some(active @ Self::Active { .. }) => (active, "its last good version stays active"),
            _ if may_retain.is_some() => (
                Self::Rejected { may_retain },
                "nothing is deleted from its topics until it is fixed or removed",
            ),
            _ => (Self::Rejected { may_retain }, "it takes no part"),
        };
        let (name, cause) = (printable(name), printable(cause));
        tracing::error!("cannot load policy `{name}`, so {consequence}: {cause}");
        standing
    }
}

/// Names become metric labels.
fn is_valid_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !name.is_empty() && name != DEFAULT_NAME && name.bytes().all(is_plain)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would never return.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if fs::File::open(path)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64
        > FILE_BYTES_MAX
    {
        return Err(io::Error::other(format!("it is larger than {} MiB", FILE_BYTES_MAX >> 20)));
    }
    Ok(bytes)
}
