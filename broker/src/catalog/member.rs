//! What the catalog knows of each volume. Part of the stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::disk::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: i32,
    pub place: Place,
    pub standing: Standing,
    /// While it is away: how far its catalog had come. A copy that is older is not the volume.
    pub left_at: Stamp,
}

/// How to find a volume that the settings do not name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// From the data directory, unless it is absolute.
    pub path: PathBuf,
    pub rack: String,
    pub capacity: Option<u64>,
    /// Without these, its addresses follow from the first volume's.
    pub listen: Option<String>,
    pub advertise: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Online,
    Failed,
    /// It failed, and the broker went on although that left no majority.
    Abandoned,
    /// On purpose, and until an operator says otherwise.
    Offline,
}

impl Standing {
    pub fn counts(self) -> bool {
        matches!(self, Self::Online | Self::Failed)
    }
}

/// A point at which some volumes went on without a majority. The others may have gone on too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub id: u64,
    pub at: Stamp,
}
