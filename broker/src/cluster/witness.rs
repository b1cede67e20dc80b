//! What the data directory remembers of its volumes, so that a start can tell an empty mount point
//! from a new volume, and the survivor of two from the one that it left behind.
//!
//! It only ever speaks against a start, or for one volume of two. Losing it loses no data.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::identity::{Copy, VERSION, read_json, write_json};
use crate::catalog::{Contents, Fork, Place};
use crate::disk::{self, Disk, Lane, Quorum, Stamp, StorageError};

pub(super) const FILE_NAME: &str = "cluster.json";
/// The data directory may be on the very disk that has just hung.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Testimony {
    format: u32,
    pub cluster_id: String,
    /// Of the catalog, when the volumes last changed.
    stamp: Stamp,
    last_fork: Option<Fork>,
    /// The volume that has since taken a commit without any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alone: Option<i32>,
    pub volumes: BTreeMap<i32, Place>,
}

impl Testimony {
    pub fn of(catalog: &Contents, stamp: Stamp) -> Self {
        Self {
            format: VERSION,
            cluster_id: catalog.cluster_id.clone(),
            stamp,
            last_fork: catalog.forks.last().copied(),
            alone: None,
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

/// Keeps the file in step. Nobody waits long for it.
pub(super) struct Witness {
    book: Arc<Book>,
    /// Each sender is dropped once a write is over.
    writes: Lane<oneshot::Sender<()>>,
}

struct Book {
    disk: Arc<dyn Disk>,
    data_dir: PathBuf,
    latest: Mutex<Option<Testimony>>,
    writing: Mutex<()>,
    /// Held from when `latest` names a volume as alone until that is written.
    announcing: Mutex<()>,
}

impl Witness {
    pub fn new(quorum: &Quorum, data_dir: &Path) -> Self {
        let (latest, writing, announcing) = Default::default();
        let (disk, data_dir) = (quorum.disk.clone(), data_dir.to_owned());
        let book = Arc::new(Book { disk, data_dir, latest, writing, announcing });
        let (told, written) = (book.clone(), book.clone());
        quorum.on_lone_commit(move |volume| told.announce(volume));
        Self { book, writes: Lane::new(move |_waiting| written.write()) }
    }

    pub async fn record(&self, testimony: Testimony, quorum: &Quorum) {
        {
            let mut latest = self.book.latest.lock();
            let alone = latest.as_ref().and_then(|it| it.alone).filter(|&it| quorum.is_alone(it));
            *latest = Some(Testimony { alone, ..testimony });
        }
        let (writing, written) = oneshot::channel();
        self.writes.clear();
        self.writes.push(writing);
        _ = tokio::time::timeout(WRITE_TIMEOUT, written).await;
    }
}

impl Book {
    /// The catalog records only some milliseconds later that a volume has failed. Without this, that
    /// one could start alone, and lack what the other has acknowledged meanwhile. Blocks.
    fn announce(self: &Arc<Self>, volume: i32) {
        let _announcing = self.announcing.lock();
        let is_news = self.latest.lock().as_mut().is_some_and(|it| {
            it.volumes.keys().any(|&other| other != volume)
                && it.alone.replace(volume) != Some(volume)
        });
        if is_news {
            let book = self.clone();
            disk::wait_at_most(WRITE_TIMEOUT, move || book.write());
        }
    }

    /// Blocks.
    fn write(&self) {
        let _writing = self.writing.lock();
        let latest = self.latest.lock().clone();
        if let Some(Err(error)) = latest.map(|it| it.write(&*self.disk, &self.data_dir)) {
            tracing::warn!(%error, "a start may not notice if it gets a volume that is behind");
        }
    }
}
