//! What becomes of a policy when its files change, are bad, or go.

use super::directory::Files;
use super::policy::{Fingerprint, Policy};
use super::{ChangeError, Ledger, Upload};
use crate::policy::report::printable;
use crate::policy::wasm::{Code, Failure};
use crate::policy::{Decision, Mode, Scope, Wishes};

/// With more names than this in the ledger, files that go are forgotten even if overruled.
const REMEMBERED_MAX: usize = 1024;

/// It follows from the files and the stored state, so a start finds it again.
pub(super) enum Fault {
    Rejected {
        cause: String,
        files: Fingerprint,
        /// The topics whose data the files may have been meant to keep.
        may_retain: Option<Scope>,
    },
    /// The file of a retention module, which nobody has unloaded.
    Gone,
}

impl Ledger {
    /// The policies that had files when the directory was last looked at.
    pub fn with_files(&self) -> impl Iterator<Item = String> {
        let with_files = self.store.policies().iter().filter(|(_, policy)| policy.files.is_some());
        with_files.map(|(name, _)| name.clone())
    }

    /// Whether the files are those last obeyed, and so need no compiling.
    pub fn knows(&mut self, name: &str, files: &Files) -> bool {
        let (policy, files) = (self.policy(name), Some(files.fingerprint()));
        if policy.last_files() != files.as_ref() {
            return false;
        }
        if policy.files.is_none() {
            self.commit_or_complain(name, Policy { files, ..policy.clone() });
        }
        if self.faults.remove(name).is_some() {
            tracing::info!("the files of policy `{}` are back as they were", printable(name));
        } else if !policy.is_loaded() {
            let name = printable(name);
            tracing::warn!(
                "policy `{name}` stays unloaded until its files change, or it is loaded"
            );
        }
        self.show_fault(name);
        true
    }

    /// `code` is what came of compiling the module, if that could be read.
    pub fn files_changed(&mut self, name: &str, files: Files, code: Result<Code, Failure>) {
        let (mut policy, fingerprint) = (self.policy(name), files.fingerprint());
        let had_settings = policy.last_files().is_some_and(|it| it.has_settings);
        let wishes = files.wishes.unwrap_or_else(|| match had_settings {
            // It would suddenly govern every topic, or stop being a shadow.
            true => Err(format!(r#"{name}.toml is gone; topics = ".*" stands for no settings"#)),
            false => Ok(Wishes::default()),
        });
        let may_retain = match (&code, &wishes) {
            (Ok(code), _) if !code.decisions.contains(&Decision::Retention) => None,
            (_, Ok(Wishes { mode: Mode::Shadow, .. })) => None,
            (_, Ok(wishes)) => Some(wishes.topics.clone().unwrap_or_default()),
            (_, Err(_)) => Some(Scope::default()),
        };

        (policy.files, policy.overruled) = (Some(fingerprint.clone()), None);
        self.faults.remove(name);
        let loaded = code.map_err(ChangeError::from).and_then(|code| {
            let upload =
                Upload { wasm: files.wasm.as_deref().unwrap_or_default(), program: code.into() };
            self.load_over(name, policy, upload, wishes.map_err(ChangeError::Refused)?, true)
        });
        let Err(cause) = loaded else { return };

        let cause = printable(&cause.to_string());
        let consequence = match (self.policy(name).active, &may_retain) {
            (Some(_), _) => "its last good version stays active",
            (None, Some(_)) => "nothing is deleted from its topics until it is fixed or removed",
            (None, None) => "it takes no part",
        };
        tracing::error!("cannot load policy `{}`, so {consequence}: {cause}", printable(name));
        self.faults.insert(name.into(), Fault::Rejected { cause, files: fingerprint, may_retain });
        self.show_fault(name);
    }

    /// Pauses a retention module as if its file were gone, and leaves all else for the return.
    pub fn directory_gone(&mut self, name: &str) {
        if self.policy(name).active.is_some_and(|active| active.from_file && active.retains()) {
            self.files_gone(name);
        }
    }

    pub fn files_gone(&mut self, name: &str) {
        let (present, shown) = (self.policy(name), printable(name));
        let mut next = present.clone();
        self.faults.remove(name);
        match &present.active {
            Some(active) if active.from_file && active.retains() => {
                tracing::error!(
                    "the file of policy `{shown}` is gone, so nothing is deleted from its topics; \
                     put it back, or run `ottla policy unload {shown}`"
                );
                self.faults.insert(name.into(), Fault::Gone);
            }
            active => {
                next.shadow.take_if(|shadow| shadow.from_file);
                if active.as_ref().is_some_and(|active| active.from_file) {
                    (next.active, next.earlier) = (None, Vec::new());
                }
                if next != present {
                    tracing::info!("unloading policy `{shown}`, whose file is gone");
                }
                next.forget_files();
                next.overruled.take_if(|_| self.store.policies().len() > REMEMBERED_MAX);
            }
        }
        if next != present {
            self.commit_or_complain(name, next);
        }
        self.show_fault(name);
    }

    fn commit_or_complain(&mut self, name: &str, next: Policy) {
        if let Err(error) = self.commit(name, next, None) {
            tracing::error!("policy `{}` stays as it is: {error}", printable(name));
        }
    }

    /// An operator's word about the active version is the last one, until the files change again.
    pub(super) fn overrule(&self, name: &str, next: &mut Policy) {
        match self.faults.get(name) {
            // That only confirms the removal, and says nothing against the files.
            Some(Fault::Gone) => return next.forget_files(),
            Some(Fault::Rejected { files, .. }) => next.files = Some(files.clone()),
            None => {}
        }
        if !next.active.as_ref().is_some_and(|active| active.from_file) {
            next.overrule_files();
        }
    }

    /// Ends a fault that has been overruled.
    pub(super) fn settle_fault(&mut self, name: &str) {
        let recorded = self.policy(name).files;
        let is_overruled = match self.faults.get(name) {
            Some(Fault::Gone) => recorded.is_none(),
            Some(Fault::Rejected { files, .. }) => recorded.as_ref() == Some(files),
            None => false,
        };
        if is_overruled {
            self.faults.remove(name);
        }
        self.show_fault(name);
    }

    pub(super) fn show_fault(&self, name: &str) {
        let is_faulty = self.faults.contains_key(name) || self.is_broken(name);
        let exists = is_faulty || self.policy(name).is_loaded();
        self.metrics.set_rejected(&printable(name), exists.then_some(is_faulty));
    }

    fn is_broken(&self, name: &str) -> bool {
        matches!(self.running.get(&(name.into(), Mode::Active)), Some(Err(_)))
    }

    /// The topics from which nothing may be deleted, for want of this policy.
    pub(super) fn pause(&self, name: &str) -> Option<&Scope> {
        let active = self.store.policies().get(name).and_then(|policy| policy.active.as_ref());
        match (active, self.faults.get(name)) {
            (Some(active), fault) if self.is_broken(name) || matches!(fault, Some(Fault::Gone)) => {
                active.retains().then_some(&active.settings.topics)
            }
            (None, Some(Fault::Rejected { may_retain, .. })) => may_retain.as_ref(),
            _ => None,
        }
    }
}
