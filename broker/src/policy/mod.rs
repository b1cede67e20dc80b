//! The policy host: runs WebAssembly modules for the four decisions, and checks what they answer.
//!
//! Callers only ever get answers that passed the checks, whatever a module does. From the top down:
//!
//! - [`decide`] and [`append`] take the broker's questions, and [`trial`] those of an operator;
//! - the [`ledger`] knows which versions are loaded, and the [`history`] what they answered;
//! - an [`outcome`] is settled among the [`roster`]'s running [`module`]s;
//! - [`ask`] checks one answer, which came out of the sandbox in [`wasm`] or from [`native`] code.

mod append;
mod ask;
mod codecs;
mod comparison;
mod decide;
mod decision;
mod digest;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod gauges;
mod given;
mod health;
mod history;
mod ledger;
mod module;
mod native;
mod outcome;
mod pool;
mod report;
mod roster;
mod sampler;
mod settings;
mod standing;
#[cfg(test)]
mod tests;
mod trial;
mod wasm;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use arc_swap::ArcSwap;
use ottla_policy_sdk::{Share, Topic};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub(crate) use append::BatchTopic;
pub(crate) use ask::{Question, Verdict};
pub(crate) use comparison::{Difference, Totals};
pub(crate) use decide::{Cut, PlacementError, Ruling};
pub(crate) use decision::Decision;
pub(crate) use digest::Digest;
use gauges::Load;
pub(crate) use gauges::{SAMPLE_BYTES, sample};
pub(crate) use given::{Body, Embedder, Given, NotLoaded};
use history::History;
pub(crate) use history::{Entry, Search};
use ledger::directory::Directory;
pub(crate) use ledger::directory::{MODULE_BYTES_MAX, read as read_file};
pub(crate) use ledger::{
    ChangeError, FILE_NAME, Listing, MODULES_DIR, Policy, State, Step, Version, check_files,
    check_format, restore,
};
use ledger::{Ledger, Upload};
pub(crate) use module::DEFAULT_NAME;
pub(crate) use native::{Native, Natives, Value as NativeValue};
use report::Metrics;
use roster::{FormerScopes, Roster};
use sampler::Sampler;
pub(crate) use settings::{Limits, Mode, Parameters, Scope, Settings, Wishes};
pub use trial::Workbench;
pub(crate) use trial::{Candidate, Comparison, Cost, Inspection, Report};
pub(crate) use wasm::forgo_signals;
use wasm::{Cache, Code, Failure};

use crate::clock::Clock;
use crate::disk::{self, Home, Quorum, StorageError};
use crate::throttle::Throttle;

pub(crate) struct Policies {
    /// Locked before the ledger, which stays free while a file is compiled.
    directory: Mutex<Option<Directory>>,
    ledger: Mutex<Ledger>,
    roster: ArcSwap<Roster>,
    former_scopes: Mutex<FormerScopes>,
    /// Moves on each second, and after the roster has changed. An answer stands within one.
    epoch: AtomicU32,
    history: History,
    cache: Arc<Cache>,
    load: Load,
    sampler: Sampler,
    metrics: Metrics,
    complaints: Throttle,
}

/// Where the host keeps what.
pub(crate) struct Places<'a> {
    /// Watched, and never written to. Without one, nothing on the real disk is touched.
    pub policy_dir: Option<&'a Path>,
    /// For compiled code. Like the policy directory, it is on the real disk.
    pub cache_dir: &'a Path,
    /// Versions and modules are kept on its volumes.
    pub quorum: &'a Arc<Quorum>,
    /// On the quorum's disk.
    pub decision_log_dir: &'a Path,
    pub decision_log_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error("cannot use the policy directory {}: {cause}; fix it, or choose another with --policy-dir", path.display())]
    Directory { path: PathBuf, cause: io::Error },
    #[error("cannot run WebAssembly on this machine: {0}")]
    Runtime(Failure),
    #[error(transparent)]
    Given(#[from] NotLoaded),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Every method here blocks, except those from [`Self::tick`] on.
impl Policies {
    /// Starts what was loaded before, then what has changed in the policy directory, which is made
    /// if need be. A bad module is logged, and does not stop the start, unless the `embedder`
    /// gives it.
    pub fn open(
        places: Places,
        embedder: Embedder,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, OpenError> {
        let Places { policy_dir, cache_dir, quorum, decision_log_dir, decision_log_bytes } = places;
        let unusable = |cause| OpenError::Directory {
            path: policy_dir.map(Path::to_owned).unwrap_or_default(),
            cause,
        };
        policy_dir.map_or(Ok(()), std::fs::create_dir_all).map_err(unusable)?;
        let cache_dir = embedder.cache_dir.as_deref().unwrap_or(cache_dir);
        let cache = Arc::new(policy_dir.map(|it| Cache::open(cache_dir, it)).unwrap_or_default());
        let metrics = Metrics::default();
        let mut ledger = Ledger::open(
            quorum,
            cache.clone(),
            embedder.all_natives(),
            metrics.clone(),
            clock.clone(),
        )?;
        let roster = ledger.roster();
        // Defaults compile on first use. But a batch must not wait for that, and the first topic
        // need not wait for all of it. A broker without a policy directory takes no topics.
        if policy_dir.is_some() {
            let placement = roster.default_for(Decision::Placement).clone();
            disk::spawn(move || _ = placement.code());
        }
        let compression = Decision::Compression;
        roster.default_for(compression).try_out(compression).map_err(OpenError::Runtime)?;

        let mut directory = policy_dir.map(|it| Directory::new(it, ledger.with_files()));
        let changed = directory.as_mut().map_or(Ok(Vec::new()), Directory::first_scan);
        let changed = changed.map_err(unusable)?;
        let policies = Self {
            directory: Mutex::new(directory),
            ledger: Mutex::new(ledger),
            roster: ArcSwap::from_pointee(roster),
            former_scopes: Mutex::default(),
            epoch: 0.into(),
            history: History::new(
                quorum.disk.clone(),
                decision_log_dir.into(),
                decision_log_bytes,
                clock,
            ),
            cache,
            load: Load::new(),
            sampler: Sampler::new(),
            metrics,
            complaints: Throttle::per_minute(1),
        };
        if let Some(directory) = &*policies.directory.lock() {
            changed.iter().for_each(|name| policies.follow(directory, name));
        }
        embedder.given.into_iter().try_for_each(|given| policies.install_given(given))?;
        Ok(policies)
    }

    /// Gives a volume a copy of every version.
    pub fn attach(&self, home: Home) -> disk::Result<()> {
        self.ledger.lock().attach(home)
    }

    pub fn let_go_of_failed_volumes(&self) {
        self.ledger.lock().let_go_of_failed_volumes();
    }

    /// Follows the files that have changed, and then stayed as they are since the last call.
    pub fn refresh(&self) {
        let Some(directory) = &mut *self.directory.lock() else { return };
        match directory.scan() {
            Ok(changed) => changed.iter().for_each(|name| self.follow(directory, name)),
            Err(cause) if self.complaints.allows() => {
                let path = directory.path.display();
                tracing::error!("cannot read {path}, so the policies stay as they are: {cause}");
            }
            Err(_) => {}
        }
    }

    fn follow(&self, directory: &Directory, name: &str) {
        match directory.read(name) {
            None if directory.is_missing => self.change(|ledger| ledger.directory_gone(name)),
            None => self.change(|ledger| ledger.files_gone(name)),
            Some(files) if self.change(|ledger| ledger.knows(name, &files)) => {}
            Some(files) => {
                let wasm = files.wasm.as_ref().map_err(|cause| Failure::Unusable(cause.clone()));
                let code = wasm.and_then(|wasm| Code::compile(wasm, &self.cache));
                self.change(|ledger| ledger.files_changed(name, files, code));
            }
        }
    }

    /// Makes a module a policy's active version or its shadow, as `wishes` say.
    pub fn install(&self, name: &str, wasm: &[u8], wishes: Wishes) -> Result<(), ChangeError> {
        let code = Code::compile(wasm, &self.cache)?;
        self.change(|ledger| ledger.load(name, Upload { wasm, program: code.into() }, wishes))
    }

    pub fn take(&self, name: &str, step: &Step) -> Result<(), ChangeError> {
        self.change(|ledger| ledger.take(name, step))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let outcome = change(&mut ledger);
        self.former_scopes.lock().add(&self.roster.load());
        self.roster.store(Arc::new(ledger.roster()));
        self.epoch.fetch_add(1, Release);
        outcome
    }

    /// The custom policies by name, then the defaults, each with its share of `topics`.
    pub fn list(&self, topics: &[Arc<Topic>]) -> Vec<Listing> {
        self.ledger.lock().list(&self.roster.load(), topics)
    }

    /// All that the ledger has on each policy, for a backup.
    pub fn loaded(&self) -> BTreeMap<String, Policy> {
        self.ledger.lock().policies().clone()
    }

    pub fn module(&self, digest: &Digest) -> disk::Result<Vec<u8>> {
        self.ledger.lock().wasm(digest)
    }

    /// The newest entries of the decision log that match, the newest first.
    pub fn decisions(&self, search: &Search) -> disk::Result<Vec<Entry>> {
        self.history.search(search)
    }

    /// The question of an entry in the decision log, unless newer ones have pushed it out.
    pub fn question(&self, entry: u64) -> disk::Result<Option<Question>> {
        let mut found = None;
        self.history
            .visit_facts(|id| id == entry, |_, question| found.replace(question).is_some())?;
        Ok(found)
    }

    /// Writes out what the decision log has queued.
    pub fn flush(&self) {
        self.history.flush();
    }

    /// Call this once a second.
    pub fn tick(&self) {
        self.load.measure();
        self.sampler.tick();
        self.epoch.fetch_add(1, Release);
    }

    /// How much of its cores' time the process has used lately.
    pub fn load(&self) -> Share {
        self.load.get()
    }

    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    /// The active ones that keep failing, by name.
    pub fn failing(&self) -> Vec<String> {
        let roster = self.roster.load();
        roster.modules.iter().filter(|it| it.is_failing()).map(|it| it.name.clone()).collect()
    }

    /// Those whose files do not load, or are gone.
    pub fn rejected(&self) -> Vec<String> {
        self.metrics.rejected_names.lock().iter().cloned().collect()
    }

    /// Whether nothing is deleted from a topic, for want of a policy.
    pub fn pauses(&self, topic: &Topic) -> bool {
        self.roster.load().pauses_for(topic).is_some()
    }
}
