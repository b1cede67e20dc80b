//! Shuts out the clients' changes, in a broker that only serves what it has.
//!
//! Reads and consumer groups go on. Background work is not its concern.

use std::sync::OnceLock;

use crate::wire::{ApiError, ErrorCode};

/// Open until it is closed, and then closed for good.
#[derive(Default)]
pub(crate) struct Gate(OnceLock<String>);

impl Gate {
    /// Clients are told the first `reason`, which should include the remedy.
    pub fn close(&self, reason: impl Into<String>) {
        _ = self.0.set(reason.into());
    }

    /// Why it is closed, if it is.
    pub fn reason(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    /// Fails with a code that no client retries, and that leaves room for the reason.
    pub fn check(&self) -> Result<(), ApiError> {
        self.reason().map_or(Ok(()), |it| Err(ApiError::new(ErrorCode::POLICY_VIOLATION, it)))
    }
}
