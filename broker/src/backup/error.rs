//! Why the store cannot be used, or not by this broker, and what to do about it.

use crate::disk::StorageError;
use crate::tier::{ObjectId, Store, TierError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum BackupError {
    #[error("cannot reach the tier {location}: {cause}")]
    Unreachable { location: String, cause: TierError },
    #[error("cannot use the tier {location}: {cause}; {remedy}")]
    Refused { location: String, cause: TierError, remedy: &'static str },
    #[error("cannot use the tier {location}: {cause}{}", manifest_remedy(cause))]
    Unreadable { location: String, cause: TierError },
    #[error(
        "the tier {location} lacks {object}, which this broker uploaded to {previous}; start with \
         that --tier, or copy its objects over; if they are lost for good, set \
         tier.accept.missing.objects=true"
    )]
    Lacking { location: String, previous: String, object: ObjectId },
    #[error(
        "{unreachable}; this broker's objects were uploaded to {previous}, so a new place must \
         answer once to show that it has them; correct --tier, or bring it up"
    )]
    Moved { unreachable: Box<Self>, previous: String },
    #[error(
        "{0}; this data directory has just been restored or was fenced, so the tier must answer \
         once to show that no other broker has it; correct --tier, or bring it up"
    )]
    Unproven(Box<Self>),
    #[error(
        "the tier {location} belongs to another broker, of cluster {cluster_id}; to bring that one \
         back, run `ottla restore` with this --tier; for a new broker, choose another prefix"
    )]
    Foreign { location: String, cluster_id: String },
    #[error(
        "the tier {location} was last written, at {time}, from another data directory of this \
         cluster: this one has been taken over, or is an older copy. To go on from the tier, run \
         `ottla restore` into a new --data-dir. To go on from this directory, copy the tier's \
         folder {cluster_id} to an unused prefix, and give that as --tier"
    )]
    Superseded { location: String, cluster_id: String, time: String },
    #[error(
        "the tier {location} has no manifest, and holds {cluster_id}/{object}, which this data \
         directory does not know: it may be an older copy, and would delete what was uploaded \
         since. Put the manifests back and run `ottla restore`. To go on from this directory, move \
         such objects aside, or copy the folder {cluster_id} to an unused prefix and give that as \
         --tier"
    )]
    Unaccounted { location: String, cluster_id: String, object: ObjectId },
    #[error("{0}")]
    Barred(String),
    #[error("cannot write a manifest: {0}")]
    Unwritable(std::io::Error),
    #[error(transparent)]
    Catalog(#[from] StorageError),
}

impl BackupError {
    pub(super) fn of(store: &Store, cause: TierError) -> Self {
        let location = store.location.clone();
        match store.remedy(&cause) {
            Some(remedy) => Self::Refused { location, cause, remedy },
            None => Self::Unreachable { location, cause },
        }
    }

    /// For what went wrong in reading a manifest.
    pub(super) fn of_manifest(store: &Store, cause: TierError) -> Self {
        match cause {
            TierError::Damaged { .. } | TierError::UnknownFormat { .. } => {
                Self::Unreadable { location: store.location.clone(), cause }
            }
            _ => Self::of(store, cause),
        }
    }
}

fn manifest_remedy(cause: &TierError) -> &'static str {
    match cause {
        TierError::Damaged { .. } => {
            "; it was left as it is. If this data directory was the last to write there, move the \
             manifests folder aside, and the broker writes a new one"
        }
        _ => "",
    }
}
