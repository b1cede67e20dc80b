//! How a broker shares out its file descriptors.

use rustix::process::{Resource, getrlimit};

/// What the shares leave is for the store and the volumes' own files.
#[derive(Clone, Copy)]
pub(crate) struct Descriptors(usize);

impl Descriptors {
    /// All that the process may open.
    pub fn of_process() -> Self {
        Self(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize)
    }

    pub fn half(self) -> Self {
        Self(self.0 / 2)
    }

    pub fn for_clients(self) -> usize {
        self.0 / 2
    }

    /// A browser takes six connections.
    pub fn for_http(self) -> usize {
        (self.0 / 32).clamp(16, 64)
    }

    pub fn for_segments(self) -> usize {
        self.0 / 4
    }

    pub fn for_unsent_responses(self) -> usize {
        self.0 / 8
    }
}
