//! Why a broker does not start: each cause with its remedy.

use crate::backup::{BackupError, FollowError};
use crate::cluster::{Fault, ListenError, Refusal, VolumeError};
use crate::config::ConfigError;
use crate::disk::StorageError;
use crate::policy;
use crate::tier::TierError;
use crate::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "log.cleanup.policy would compact topic {topic}, which is tiered; start without compact in \
         it, and give that topic cleanup.policy=delete first"
    )]
    CompactsTier { topic: String },
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[cfg(feature = "http")]
    #[error(transparent)]
    Token(#[from] crate::http::token::TokenError),
    #[cfg(not(feature = "http"))]
    #[error("this build has no HTTP port; turn on the feature `http` of the crate ottla")]
    NoHttp,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{0}; SASL needs them from the operating system")]
    Sasl(std::io::Error),
    #[error(transparent)]
    Survey(Refusal),
    #[error(transparent)]
    Volume(VolumeError),
    #[error("{0}{remedy}", remedy = storage_remedy(.0))]
    Storage(#[from] StorageError),
    #[error("cannot use the tier: {0}; mend it, or choose another place with --tier")]
    Tier(#[from] TierError),
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Follow(#[from] FollowError),
    #[error(transparent)]
    Policies(#[from] policy::OpenError),
}

impl From<Refusal> for StartError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Fault(Fault::Storage(error)) => error.into(),
            other => Self::Survey(other),
        }
    }
}

impl From<VolumeError> for StartError {
    fn from(error: VolumeError) -> Self {
        match error {
            VolumeError::Storage(error) | VolumeError::Fault(Fault::Storage(error)) => error.into(),
            other => Self::Volume(other),
        }
    }
}

fn storage_remedy(error: &StorageError) -> &'static str {
    match error {
        StorageError::Io { .. } => {
            "; check its permissions and free space, or choose another --data-dir"
        }
        StorageError::Damaged { .. } => {
            "; it was left as it is: restore the whole data directory from a copy"
        }
        StorageError::UnknownFormat { .. } | StorageError::Uncached => "",
        StorageError::NoMajority { .. } => "; to start without them, add --accept-data-loss",
    }
}
