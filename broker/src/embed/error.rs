//! The one public error, and which kind each of the broker's own is.

use std::fmt;

use crate::backup::BackupError;
use crate::broker::StartError;
use crate::cluster::{Fault, ListenError, Refusal, VolumeError};
use crate::config::ConfigError;
use crate::disk::StorageError;
use crate::lifecycle::PassError;
use crate::policy::{ChangeError, NotLoaded, OpenError};
use crate::wire::{ApiError, ErrorCode};

/// Why a broker did not do what it was asked.
///
/// The message gives the cause and the remedy, and never a secret. Where it names a flag of
/// `ottla serve`, [`Builder`](crate::Builder) has a method or a setting of that name.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What the caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, topic, policy or argument is wrong, or this broker never does that. Change the call.
    Invalid,
    /// Something else has the port or the data directory. Stop it, or choose another.
    InUse,
    /// A disk, a volume, the tier or the operating system has failed. Try again once it is mended.
    Unavailable,
    /// What is stored is damaged, is another broker's or has a newer format. It was left as it is,
    /// and needs an operator.
    Data,
    /// The broker is not running. [Restart](crate::Broker::restart) it.
    Stopped,
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// Says what was being done.
    pub(super) fn during(self, action: fmt::Arguments) -> Self {
        Self { message: format!("cannot {action}: {}", self.message), ..self }
    }

    pub(super) fn of(cause: impl Cause) -> Self {
        Self::new(cause.kind(), cause)
    }

    /// In the words that a client would get.
    pub(super) fn refusal(ApiError { code, message }: ApiError) -> Self {
        let is_storage = code == ErrorCode::KAFKA_STORAGE_ERROR;
        Self::new(if is_storage { ErrorKind::Unavailable } else { ErrorKind::Invalid }, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// In place of `From`, which would show the broker's own errors in the public interface.
pub(super) trait Cause: fmt::Display {
    fn kind(&self) -> ErrorKind;
}

impl Cause for StartError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Config(_) | Self::Tls(_) | Self::CompactsTier { .. } => ErrorKind::Invalid,
            Self::Listen(cause) => cause.kind(),
            Self::Survey(Refusal::Fault(cause)) => cause.kind(),
            Self::Survey(_) => ErrorKind::Data,
            Self::Volume(cause) => cause.kind(),
            Self::Storage(cause) => cause.kind(),
            Self::Backup(cause) => cause.kind(),
            Self::Policies(OpenError::Given(cause)) => cause.kind(),
            Self::Policies(OpenError::Storage(cause)) => cause.kind(),
            Self::Tier(_) | Self::Follow(_) | Self::Policies(_) | Self::Sasl(_) => {
                ErrorKind::Unavailable
            }
            #[cfg(feature = "http")]
            Self::Token(_) => ErrorKind::Unavailable,
            #[cfg(not(feature = "http"))]
            Self::NoHttp => ErrorKind::Invalid,
        }
    }
}

impl Cause for ConfigError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }
}

impl Cause for ListenError {
    fn kind(&self) -> ErrorKind {
        if self.is_in_use() { ErrorKind::InUse } else { ErrorKind::Invalid }
    }
}

impl Cause for StorageError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Io { .. } | Self::NoMajority { .. } | Self::Uncached => ErrorKind::Unavailable,
            Self::Damaged { .. } | Self::UnknownFormat { .. } => ErrorKind::Data,
        }
    }
}

impl Cause for Fault {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Locked(_) => ErrorKind::InUse,
            Self::Settings(_) => ErrorKind::Invalid,
            Self::Empty(_) | Self::Silent(_) => ErrorKind::Unavailable,
            Self::Storage(cause) => cause.kind(),
            _ => ErrorKind::Data,
        }
    }
}

impl Cause for VolumeError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unknown(_) | Self::Refused(_) => ErrorKind::Invalid,
            Self::Fault(cause) => cause.kind(),
            Self::Listen(cause) => cause.kind(),
            Self::Storage(cause) => cause.kind(),
        }
    }
}

impl Cause for BackupError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreachable { .. }
            | Self::Refused { .. }
            | Self::Moved { .. }
            | Self::Unproven(_)
            | Self::Unwritable(_) => ErrorKind::Unavailable,
            Self::Catalog(cause) => cause.kind(),
            _ => ErrorKind::Data,
        }
    }
}

impl Cause for ChangeError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unknown | Self::Refused(_) | Self::Module(_) => ErrorKind::Invalid,
            Self::Storage(cause) => cause.kind(),
        }
    }
}

impl Cause for NotLoaded {
    fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }
}

impl Cause for PassError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Unavailable
    }
}
