//! Keeps compiled modules on disk, so that a start or a rollback need not compile them again.
//!
//! These files are native code, which runs outside the sandbox. So they are found only by the hash
//! of a module that the broker holds, in a directory that is its user's alone and that the policy
//! directory does not reach into. Anything doubtful is compiled afresh.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::crc;
use crate::policy::Digest;

const FILES_MAX: usize = 64;
const BYTES_MAX: u64 = 256 << 20;

/// The default one keeps nothing.
#[derive(Default)]
pub(in crate::policy) struct Cache(Option<PathBuf>);

impl Cache {
    /// The policy directory must exist.
    pub fn open(path: &Path, policy_dir: &Path) -> Self {
        let checked = Self::check(path, policy_dir).inspect_err(|cause| {
            tracing::warn!("compiled policies are not kept in {}: {cause}", path.display());
        });
        Self(checked.ok())
    }

    fn check(path: &Path, policy_dir: &Path) -> io::Result<PathBuf> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let (path, policy_dir) = (path.canonicalize()?, policy_dir.canonicalize()?);
        let directory = fs::metadata(&path)?;
        if path.starts_with(&policy_dir) || policy_dir.starts_with(&path) {
            Err(io::Error::other("it overlaps with the policy directory"))
        } else if directory.uid() != rustix::process::geteuid().as_raw()
            || directory.mode() & 0o022 != 0
        {
            Err(io::Error::other("other users can write to it"))
        } else {
            Ok(path)
        }
    }

    pub(super) fn get(&self, engine: &Engine, module: &Digest) -> Option<Component> {
        let (path, key) = self.locate(engine, module)?;
        let contents = fs::read(path).ok()?;
        let (code, seal) = contents.split_last_chunk()?;
        if *seal != Self::seal(&key, code) {
            return None;
        }
        #[expect(unsafe_code, reason = "loads native code")]
        // SAFETY: The bytes must be what `Component::serialize` gave. Only the broker's own user
        // can write to the directory, and the seal shows that `put` wrote them, whole, under this
        // name. Wasmtime itself refuses those of another version or configuration.
        let component = unsafe { Component::deserialize(engine, code) };
        component.ok()
    }

    /// A failure costs only the time to compile again.
    pub(super) fn put(&self, module: &Digest, component: &Component) {
        let Some((path, key)) = self.locate(component.engine(), module) else { return };
        let Ok(mut contents) = component.serialize() else { return };
        contents.extend(Self::seal(&key, &contents));
        if let Err(cause) = fs::write(&path, contents).and_then(|()| self.prune()) {
            tracing::debug!("cannot keep {}: {cause}", path.display());
        }
    }

    /// Code depends on the engine, and on the broker's way of wrapping a module.
    fn locate(&self, engine: &Engine, module: &Digest) -> Option<(PathBuf, String)> {
        let mut maker = DefaultHasher::new();
        (engine.precompile_compatibility_hash(), super::component::WIT).hash(&mut maker);
        env!("CARGO_PKG_VERSION").hash(&mut maker);
        let key = format!("{}-{:016x}", module.as_str(), maker.finish());
        Some((self.0.as_ref()?.join(&key), key))
    }

    fn seal(key: &str, code: &[u8]) -> [u8; 4] {
        crc::extend(crc::of(key.as_bytes()), code).to_le_bytes()
    }

    /// Removes the oldest files beyond the bounds.
    fn prune(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in self.0.iter().flat_map(fs::read_dir).flatten() {
            let entry = entry?;
            let metadata = entry.metadata()?;
            files.push((metadata.modified()?, metadata.len(), entry.path()));
        }
        files.sort_unstable_by(|a, b| b.cmp(a));
        let mut bytes = 0;
        for (newer_files, (_, len, path)) in files.into_iter().enumerate() {
            bytes += len;
            if newer_files >= FILES_MAX || bytes > BYTES_MAX {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
