//! Why a restore did not happen, and what to do about it.

use crate::cluster::Fault;
use crate::disk::StorageError;
use crate::tier::{ObjectId, Store, TierError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RestoreError {
    #[error("say where the backup is, with --tier s3://BUCKET/PREFIX or --tier file:///PATH")]
    NoTier,
    #[error("cannot use the tier: {0}; give the --tier that the lost broker had")]
    Location(TierError),
    #[error(
        "the tier {0} holds no backup; give the --tier that the lost broker had, with just its \
         prefix, which has a folder `manifests`"
    )]
    NoBackup(String),
    #[error("cannot restore from {location}: {cause}{remedy}")]
    Tier { location: String, cause: TierError, remedy: String },
    #[error(
        "cannot write to {location}: {cause}{remedy}. Its broker may or may not have been fenced"
    )]
    InDoubt { location: String, cause: TierError, remedy: String },
    #[error(
        "cannot restore {what}: object {object} is missing or damaged; put it back, or go on \
         without it: add --set tier.accept.missing.objects=true"
    )]
    Lost { what: String, object: ObjectId },
    #[error(
        "the newest manifest does not list the records of {topic}-{partition} up to offset {end}; \
         `ottla verify` checks the tier"
    )]
    Incomplete { topic: String, partition: i32, end: i64 },
    #[error("another broker keeps writing manifests first; stop it, and restore again")]
    Contested,
    #[error("leader epochs or producer ids have run out; read the data with `serve --read-only`")]
    Exhausted,
    #[error("cannot make the lost broker's volumes again: {0}; choose others with --volumes")]
    Volumes(String),
    #[error("cannot write the manifest that takes over: {0}")]
    Encoding(std::io::Error),
    #[error(transparent)]
    Ground(Fault),
    #[error("{0}; mend that, and run the same command again")]
    Disk(#[from] StorageError),
}

impl From<Fault> for RestoreError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Storage(error @ StorageError::Io { .. }) => Self::Disk(error),
            other => Self::Ground(other),
        }
    }
}

impl RestoreError {
    pub(super) fn tier(store: &Store, cause: TierError) -> Self {
        let remedy = remedy(&cause, store.remedy_for_reader(&cause));
        Self::Tier { location: store.location.clone(), remedy, cause }
    }

    pub(super) fn in_doubt(store: &Store, cause: TierError) -> Self {
        let remedy = remedy(&cause, store.remedy(&cause).unwrap_or("try again when it answers"));
        Self::InDoubt { location: store.location.clone(), remedy, cause }
    }
}

fn remedy(cause: &TierError, of_store: &str) -> String {
    let remedy = match cause {
        TierError::UnknownFormat { .. } => return String::new(),
        TierError::Damaged { .. } => {
            "once no broker writes there, move it out of its folder to restore the one before"
        }
        _ => of_store,
    };
    format!("; {remedy}")
}
