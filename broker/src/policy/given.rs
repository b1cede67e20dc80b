//! The policies that an embedding program gives its broker, at the start or later.

use std::path::PathBuf;
use std::sync::Arc;

use super::ledger::Upload;
use super::module::Program;
use super::native::{Native, Natives};
use super::{ChangeError, Decision, Failure, Policies, Wishes};

/// What such a program brings to a start. The binary brings nothing.
#[derive(Default)]
pub(crate) struct Embedder {
    pub natives: Natives,
    /// Loaded before anything is decided.
    pub given: Vec<Given>,
    /// For compiled code, in place of the data directory.
    pub cache_dir: Option<PathBuf>,
}

pub(crate) struct Given {
    pub name: String,
    pub body: Body,
    pub wishes: Wishes,
}

#[derive(Clone)]
pub(crate) enum Body {
    Module(Arc<[u8]>),
    Native(Native),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load policy `{}`: {cause}", name.escape_debug())]
pub(crate) struct NotLoaded {
    pub name: String,
    pub cause: ChangeError,
}

impl Embedder {
    /// With these, the versions that an earlier run has loaded can run again.
    pub(super) fn all_natives(&self) -> Natives {
        for given in &self.given {
            if let Body::Native(native) = &given.body {
                self.natives.add(native.clone());
            }
        }
        self.natives.clone()
    }
}

/// Both block.
impl Policies {
    pub fn install_given(&self, Given { name, body, wishes }: Given) -> Result<(), NotLoaded> {
        let installed = match body {
            Body::Module(wasm) => self.install(&name, &wasm, wishes),
            Body::Native(native) => {
                let stand_in = native.stand_in.clone();
                let upload = Upload { wasm: stand_in.as_bytes(), program: Program::Native(native) };
                self.change(|ledger| ledger.load(&name, upload, wishes))
            }
        };
        installed.map_err(|cause| NotLoaded { name, cause })
    }

    /// Waits until the default is compiled, so that the first new topic need not. In an unoptimised
    /// build, that takes longer than clients wait.
    pub fn prepare_placement(&self) -> Result<(), Failure> {
        let default = self.roster.load().default_for(Decision::Placement).clone();
        default.code().map(drop)
    }
}
