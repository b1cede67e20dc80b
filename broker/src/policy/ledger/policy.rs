//! The versions of one named policy, and the steps between them. This is a stored format: a field
//! that is added needs a default, and none may change meaning.

use ottla_policy_sdk::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::{Decision, Digest, Mode, Settings};

/// So many rollbacks in a row are possible.
const EARLIER_MAX: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policy {
    pub active: Option<Version>,
    pub shadow: Option<Version>,
    /// Those that were active before, the oldest first.
    pub earlier: Vec<Version>,
    /// Its files as they were last obeyed. Only a change to them counts as a new wish, so that they
    /// do not undo a rollback, a promotion or an unloading.
    pub files: Option<Fingerprint>,
    /// Files that an operator has decided against. This outlives them, since a mount that is away
    /// looks just like a removal.
    pub overruled: Option<Fingerprint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub module: Digest,
    pub decisions: Vec<Decision>,
    #[serde(flatten)]
    pub settings: Settings,
    /// Whether it depends on a file in the policy directory.
    pub from_file: bool,
    pub loaded: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    /// Of the module and of what its settings mean.
    pub contents: Digest,
    pub has_settings: bool,
}

impl Version {
    pub(super) fn behaves_like(&self, other: &Self) -> bool {
        (&self.module, &self.settings) == (&other.module, &other.settings)
    }

    pub(super) fn retains(&self) -> bool {
        self.decisions.contains(&Decision::Retention)
    }
}

impl Policy {
    pub fn version(&self, mode: Mode) -> Option<&Version> {
        match mode {
            Mode::Active => self.active.as_ref(),
            Mode::Shadow => self.shadow.as_ref(),
        }
    }

    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.active.iter().chain(&self.shadow).chain(&self.earlier)
    }

    pub fn is_loaded(&self) -> bool {
        self.versions().next().is_some()
    }

    /// What a new version takes over of the settings that it leaves out.
    pub fn settings(&self, mode: Mode) -> Settings {
        let present = self.version(mode).or(self.active.as_ref()).or(self.shadow.as_ref());
        present.map(|version| version.settings.clone()).unwrap_or_default()
    }

    pub fn load(&mut self, version: Version, mode: Mode) {
        if mode == Mode::Shadow {
            self.shadow = Some(version);
            return;
        }
        // Files have one mode at a time, and nothing needs to shadow itself.
        self.shadow.take_if(|it| it.from_file && version.from_file || it.behaves_like(&version));
        self.earlier.extend(self.active.take().filter(|it| !it.behaves_like(&version)));
        self.earlier.drain(..self.earlier.len().saturating_sub(EARLIER_MAX));
        self.active = Some(version);
    }

    pub fn promote(&mut self) -> Result<(), String> {
        let shadow = self.shadow.take().ok_or("it has no shadow; load one with --shadow")?;
        self.load(shadow, Mode::Active);
        Ok(())
    }

    /// Goes back one version, or to the newest whose hash starts with `to`. Later ones are dropped.
    /// Before the first version there was none.
    pub fn roll_back(&mut self, to: Option<&str>) -> Result<(), String> {
        self.active.as_ref().ok_or("it has no active version")?;
        if let Some(hash) = to {
            let position = self.earlier.iter().rposition(|it| it.module.as_str().starts_with(hash));
            let unknown = || format!("no earlier version's hash starts with {hash}; see `list`");
            self.earlier.truncate(position.ok_or_else(unknown)? + 1);
        }
        self.active = self.earlier.pop();
        Ok(())
    }

    pub fn unload(&mut self, only_shadow: bool) {
        self.shadow = None;
        if !only_shadow {
            (self.active, self.earlier) = (None, Vec::new());
        }
    }

    pub fn overrule_files(&mut self) {
        self.overruled = self.last_files().cloned();
    }

    /// Those last obeyed, or those that were overruled before they went.
    pub fn last_files(&self) -> Option<&Fingerprint> {
        self.files.as_ref().or(self.overruled.as_ref())
    }

    /// For when its files are gone: the versions that remain do not depend on them.
    pub fn forget_files(&mut self) {
        self.files = None;
        let versions = self.active.iter_mut().chain(&mut self.shadow).chain(&mut self.earlier);
        versions.for_each(|version| version.from_file = false);
    }
}
