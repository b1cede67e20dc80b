//! The policy host: runs WebAssembly modules for the four decisions, and checks what they answer.
//!
//! Callers only ever get answers that passed the checks, whatever a module does. When a module
//! fails, the built-in default decides in its place, except for retention: then nothing is deleted.
//! Each decision's file holds its method of [`Policies`], with its checks.

mod bindings;
mod codecs;
mod component;
mod compression;
mod directory;
mod hotset;
mod module;
mod placement;
mod report;
mod retention;
mod roster;
mod sandbox;
mod settings;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use bindings::Decision;
pub(crate) use compression::BatchTopic;
use directory::Directory;
use module::Module;
pub(crate) use placement::PlacementError;
use report::Metrics;
use roster::Roster;

pub(crate) struct Policies {
    /// By [`Decision`].
    defaults: [Module; 4],
    directory: Mutex<Directory>,
    roster: ArcSwap<Roster>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("cannot use the policy directory {}: {cause}; fix it, or choose another with --policy-dir", path.display())]
    Directory { path: PathBuf, cause: io::Error },
    #[error("cannot run WebAssembly on this machine: {0}")]
    Runtime(sandbox::Failure),
}

impl Policies {
    /// Creates the directory if need be, and loads what is in it. A bad module is logged, and does
    /// not stop the start. Blocks.
    pub fn load(path: &Path, registry: &mut Registry) -> Result<Self, LoadError> {
        let metrics = Metrics::register(registry);
        let defaults = Decision::ALL.map(|decision| Module::default_for(decision, &metrics));
        // The other defaults compile on first use, but a batch must not wait for that.
        defaults[Decision::Compression as usize].validate().map_err(LoadError::Runtime)?;

        let mut directory = Directory::new(path, metrics);
        std::fs::create_dir_all(path)
            .and_then(|()| directory.scan())
            .map_err(|cause| LoadError::Directory { path: path.into(), cause })?;
        let roster = ArcSwap::from_pointee(directory.roster());
        Ok(Self { defaults, directory: Mutex::new(directory), roster })
    }

    /// Swaps in the modules whose files have changed. Blocks, but only briefly if none has.
    pub fn refresh(&self) {
        let mut directory = self.directory.lock();
        match directory.scan() {
            Ok(false) => {}
            Ok(true) => self.roster.store(Arc::new(directory.roster())),
            Err(cause) => directory.report_unreadable(&cause),
        }
    }

    fn default_for(&self, decision: Decision) -> &Module {
        &self.defaults[decision as usize]
    }

    /// Asks a custom module if there is one, and the default if there is none or it fails.
    fn ask_with_fallback<A>(
        &self,
        decision: Decision,
        custom: Option<&Module>,
        ask: impl Fn(&Module) -> Result<A, sandbox::Failure>,
    ) -> Option<A> {
        let attempt = |module: &Module, consequence| {
            ask(module).inspect_err(|failure| module.report(decision, failure, consequence)).ok()
        };
        custom
            .and_then(|module| attempt(module, "the default decides"))
            .or_else(|| attempt(self.default_for(decision), "nothing changes"))
    }
}
