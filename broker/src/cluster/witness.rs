//! What the data directory remembers of its volumes, so that a start can tell an empty mount point
//! from a new volume, and the survivor of two from the one that it left behind.
//!
//! It only ever speaks against a start, or for one volume of two. Losing it loses no data.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::identity::{Copy, VERSION, read_json, write_json};
use crate::catalog::{Contents, Fork, Place};
use crate::disk::{Disk, Lane, Stamp, StorageError};

pub(super) const FILE_NAME: &str = "cluster.json";
/// The data directory may be on the very disk that has just hung.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub(super) struct Testimony {
    format: u32,
    pub cluster_id: String,
    /// Of the catalog, when the volumes last changed.
    stamp: Stamp,
    last_fork: Option<Fork>,
    pub volumes: BTreeMap<i32, Place>,
}

impl Testimony {
    pub fn of(catalog: &Contents, stamp: Stamp) -> Self {
        Self {
            format: VERSION,
            cluster_id: catalog.cluster_id.clone(),
            stamp,
            last_fork: catalog.forks.last().copied(),
            volumes: catalog.members.values().map(|it| (it.id, it.place.clone())).collect(),
        }
    }

    /// Blocks.
    pub fn read(disk: &dyn Disk, data_dir: &Path) -> Result<Option<Self>, StorageError> {
        read_json(disk, &data_dir.join(FILE_NAME)).or_else(|error| match error {
            StorageError::UnknownFormat { .. } => Err(error),
            _ => {
                tracing::warn!(%error, "starting without it");
                Ok(None)
            }
        })
    }

    /// Blocks.
    pub fn write(&self, disk: &dyn Disk, data_dir: &Path) -> Result<(), StorageError> {
        write_json(disk, &data_dir.join(FILE_NAME), self)
    }

    /// Whether `copy` has all that the catalog had when this was written.
    pub fn is_met_by(&self, copy: &Copy) -> bool {
        copy.stamp >= self.stamp
            && self.last_fork.is_none_or(|it| copy.contents.forks.contains(&it))
    }
}

pub(super) struct Witness(Lane<(Testimony, oneshot::Sender<()>)>);

impl Witness {
    pub fn new(disk: Arc<dyn Disk>, data_dir: &Path) -> Self {
        let data_dir = data_dir.to_owned();
        Self(Lane::new(move |queued: Vec<(Testimony, _)>| {
            if let Some(Err(error)) = queued.last().map(|it| it.0.write(&*disk, &data_dir)) {
                tracing::warn!(%error, "a start may not notice if it gets a volume that is behind");
            }
        }))
    }

    pub async fn record(&self, testimony: Testimony) {
        // The sender is dropped once the write is over.
        let (writing, written) = oneshot::channel();
        self.0.clear();
        self.0.push((testimony, writing));
        _ = tokio::time::timeout(WRITE_TIMEOUT, written).await;
    }
}
