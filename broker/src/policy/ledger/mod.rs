//! Which policies are loaded, in which versions, and every way in which that changes.
//!
//! The ledger is the truth, and the policy directory and the admin API are two ways of writing to
//! it. A version takes over only once it has compiled, started, accepted its parameters and been
//! synced. Until then the last good one stays.

pub(super) mod directory;
mod files;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod listing;
mod policy;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_policy_sdk::Timestamp;

use files::Fault;
pub(crate) use listing::{Listing, State};
pub(crate) use policy::{Policy, Version};
use store::Store;
pub(crate) use store::{FILE_NAME, MODULES_DIR, check_files, check_format, restore};

use super::module::{DEFAULT_NAME, Module, Program, Role};
use super::native::Natives;
use super::report::Metrics;
use super::roster::{Pause, Roster};
use super::wasm::{Cache, Code, Failure};
use super::{Decision, Digest, Mode, Settings, Wishes};
use crate::clock::Clock;
use crate::config::Kind;
use crate::disk::{self, Home, Quorum, StorageError};
use crate::throttle::Throttle;

const POLICIES_MAX: usize = 64;

pub(super) struct Ledger {
    store: Store,
    cache: Arc<Cache>,
    natives: Natives,
    metrics: Metrics,
    clock: Arc<dyn Clock>,
    /// By [`Decision`].
    defaults: [Arc<Module>; 4],
    /// One for each active version and each shadow. Only a restart can leave one that failed.
    running: BTreeMap<(String, Mode), Result<Arc<Module>, Failure>>,
    faults: BTreeMap<String, Fault>,
    generation: u32,
}

/// Why a policy was left as it is.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ChangeError {
    #[error("there is no such policy; `ottla policy list` shows those that there are")]
    Unknown,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Module(#[from] Failure),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// A new version: what is stored of it, and what runs.
pub(super) struct Upload<'a> {
    pub wasm: &'a [u8],
    pub program: Program,
}

/// What an operator can do to a loaded policy.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Promote,
    RollBack { to: Option<String> },
    Unload { only_shadow: bool },
}

impl Ledger {
    pub fn open(
        quorum: &Arc<Quorum>,
        cache: Arc<Cache>,
        natives: Natives,
        metrics: Metrics,
        clock: Arc<dyn Clock>,
    ) -> disk::Result<Self> {
        let defaults = Decision::ALL.map(|it| Module::default_for(it, &cache).published(&metrics));
        let (store, (running, faults, generation)) = (Store::open(quorum)?, Default::default());
        let mut ledger =
            Self { store, cache, natives, metrics, clock, defaults, running, faults, generation };
        for (name, policy) in ledger.store.policies().clone() {
            for mode in [Mode::Active, Mode::Shadow] {
                let Some(version) = policy.version(mode) else { continue };
                let module = ledger.revive(&name, mode, version).inspect_err(|failure| {
                    tracing::error!("cannot run policy `{name}`; load it again: {failure}");
                });
                ledger
                    .running
                    .insert((name.clone(), mode), module.map(|it| it.published(&ledger.metrics)));
            }
            ledger.show_fault(&name);
        }
        Ok(ledger)
    }

    pub fn attach(&mut self, home: Home) -> disk::Result<()> {
        self.store.attach(home)
    }

    pub fn let_go_of_failed_volumes(&mut self) {
        self.store.let_go_of_failed_volumes();
    }

    pub fn policies(&self) -> &BTreeMap<String, Policy> {
        self.store.policies()
    }

    pub fn wasm(&self, digest: &Digest) -> disk::Result<Vec<u8>> {
        self.store.module(digest)
    }

    pub fn roster(&mut self) -> Roster {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        let (mut modules, mut shadows, mut pauses) = (Vec::new(), Vec::new(), Vec::new());
        for name in self.names() {
            let running = |mode| self.running.get(&(name.clone(), mode))?.as_ref().ok().cloned();
            match self.pause(name) {
                Some(topics) => pauses.push(Pause { policy: name.clone(), topics: topics.clone() }),
                None => modules.extend(running(Mode::Active)),
            }
            shadows.extend(running(Mode::Shadow));
        }
        modules.extend(self.defaults.iter().cloned());
        let reminders = Throttle::per_minute(2);
        Roster { generation: self.generation, modules, shadows, pauses, reminders }
    }

    /// Starts a module as `wishes` say, and as the policy of that name where they say nothing.
    pub fn try_out(
        &self,
        name: &str,
        role: Role,
        program: Program,
        wishes: Wishes,
    ) -> Result<Module, ChangeError> {
        check_name(name)?;
        let inherits = wishes.parameters.is_none();
        let settings = wishes.clone().over(self.policy(name).settings(wishes.mode));
        let start = |settings| Module::custom(name, role, program.clone(), settings);
        match start(settings.clone()) {
            // It may be quite another module under the same name. But one that takes some of the
            // present parameters must not quietly fall back on its defaults.
            Err(failure @ Failure::Parameters(_)) if inherits => {
                let plain = start(Settings { parameters: BTreeMap::new(), ..settings.clone() });
                let shares_none = |it: &Module| {
                    !it.parameter_names.iter().any(|name| settings.parameters.contains_key(name))
                };
                Ok(plain.ok().filter(shares_none).ok_or(failure)?)
            }
            outcome => Ok(outcome?),
        }
    }

    pub fn load(&mut self, name: &str, upload: Upload, wishes: Wishes) -> Result<(), ChangeError> {
        self.load_over(name, self.policy(name), upload, wishes, false)
    }

    fn load_over(
        &mut self,
        name: &str,
        mut policy: Policy,
        Upload { wasm, program }: Upload,
        wishes: Wishes,
        from_file: bool,
    ) -> Result<(), ChangeError> {
        let loaded = self.store.policies().values().filter(|it| it.is_loaded());
        if !policy.is_loaded() && loaded.count() >= POLICIES_MAX {
            return Err(ChangeError::Refused(format!("{POLICIES_MAX} are loaded; unload one")));
        }
        let mode = wishes.mode;
        let module = self.try_out(name, Role::Loaded(mode), program, wishes)?;
        let version = Version {
            module: module.digest().clone(),
            decisions: module.decisions().into(),
            settings: module.settings.clone(),
            from_file,
            loaded: Timestamp::from_millis(self.clock.now()),
        };
        self.store.add_module(&version.module, wasm)?;
        let decisions = Vec::from_iter(version.decisions.iter().map(|it| it.name())).join(", ");
        let (hash, topics) =
            (version.module.to_string(), version.settings.topics.pattern().to_owned());
        policy.load(version, mode);
        if module.native().is_some() {
            // Their value is gone. A rollback would give this one topics that it was not meant for.
            policy.earlier.retain(|earlier| earlier.module != *module.digest());
        }
        if !from_file && mode == Mode::Active {
            self.overrule(name, &mut policy);
        }
        self.commit(name, policy, Some(module))?;
        let mode = if mode == Mode::Shadow { " as a shadow" } else { "" };
        tracing::info!(hash, topics, "loaded policy `{name}` for {decisions}{mode}");
        Ok(())
    }

    pub fn take(&mut self, name: &str, step: &Step) -> Result<(), ChangeError> {
        let mut policy = self.policy(name);
        if !policy.is_loaded() && !self.faults.contains_key(name) {
            return Err(ChangeError::Unknown);
        }
        let done = match step {
            Step::Promote => policy.promote().map(|()| "promoted"),
            // What is to be undone is more likely the harm to its files than the good version.
            Step::RollBack { .. }
                if policy.earlier.is_empty() && self.faults.contains_key(name) =>
            {
                Err("it has no earlier version; mend its files, or `unload` it".into())
            }
            Step::RollBack { to } => {
                policy.overrule_files();
                policy.roll_back(to.as_deref()).map(|()| "rolled back")
            }
            Step::Unload { only_shadow: true } if policy.shadow.is_none() => {
                Err("it has no shadow".into())
            }
            &Step::Unload { only_shadow } => {
                policy.unload(only_shadow);
                Ok(if only_shadow { "unloaded the shadow of" } else { "unloaded" })
            }
        };
        let done = done.map_err(ChangeError::Refused)?;
        if !matches!(step, Step::Unload { only_shadow: true }) {
            self.overrule(name, &mut policy);
        }
        let hash = policy.active.as_ref().map(|version| version.module.to_string());
        self.commit(name, policy, None)?;
        tracing::info!(hash, "{done} policy `{}`", name.escape_debug());
        Ok(())
    }

    /// The one route by which a policy changes. `fresh` is its new version, if that is running.
    fn commit(
        &mut self,
        name: &str,
        next: Policy,
        mut fresh: Option<Module>,
    ) -> Result<(), ChangeError> {
        let present = self.policy(name);
        let mut replaced = Vec::new();
        for mode in [Mode::Active, Mode::Shadow] {
            let fresh = fresh.take_if(|module| module.role == Role::Loaded(mode));
            let is_broken = matches!(self.running.get(&(name.into(), mode)), Some(Err(_)));
            // A native value may differ from the one before in more than its version shows.
            let is_due = fresh.as_ref().is_some_and(|it| is_broken || it.native().is_some());
            match (present.version(mode), next.version(mode)) {
                (Some(old), Some(new)) if old.behaves_like(new) && !is_due => {}
                (_, Some(new)) => replaced
                    .push((mode, Some(fresh.map_or_else(|| self.revive(name, mode, new), Ok)?))),
                (_, None) => replaced.push((mode, None)),
            }
        }
        self.store.commit(name, next)?;
        for (mode, module) in replaced {
            self.metrics.forget(name, mode);
            match module {
                Some(module) => {
                    module.native().into_iter().for_each(|it| self.natives.add(it.clone()));
                    self.running.insert((name.into(), mode), Ok(module.published(&self.metrics)))
                }
                None => self.running.remove(&(name.into(), mode)),
            };
        }
        self.natives.retain(|digest| self.store.used().any(|used| used == digest));
        self.settle_fault(name);
        Ok(())
    }

    /// Starts a stored version.
    fn revive(&self, name: &str, mode: Mode, version: &Version) -> Result<Module, Failure> {
        let wasm =
            self.store.module(&version.module).map_err(|it| Failure::Unusable(it.to_string()))?;
        let program = match self.natives.find(&wasm) {
            Some(native) => Program::Native(native?),
            None => Code::compile(&wasm, &self.cache)?.into(),
        };
        Module::custom(name, Role::Loaded(mode), program, version.settings.clone())
    }

    fn policy(&self, name: &str) -> Policy {
        self.store.policies().get(name).cloned().unwrap_or_default()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        let policies = self.store.policies().iter();
        let present = policies.filter(|(_, it)| it.files.is_some() || it.is_loaded());
        BTreeSet::from_iter(present.map(|(name, _)| name).chain(self.faults.keys())).into_iter()
    }
}

fn check_name(name: &str) -> Result<(), ChangeError> {
    if name.is_empty() || name == DEFAULT_NAME || !Kind::is_name(name) {
        return Err(ChangeError::Refused(format!(
            "it needs {}, and not `{DEFAULT_NAME}`",
            Kind::Name
        )));
    }
    Ok(())
}
