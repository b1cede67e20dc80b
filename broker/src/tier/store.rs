//! A prefix of an S3 bucket, or a directory, and one cluster's folder in it.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use object_store::local::LocalFileSystem;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{ObjectId, RemoteSegment, TierError};
use crate::config::TierLocation;
use crate::disk::{self, Disk, OsDisk, Space, StorageError, if_present};

const MARKER_KEY: &str = "cluster.json";
const MARKER_BYTES_MAX: u64 = 4096;
const VERSION: u32 = 1;

#[derive(Clone)]
pub(crate) struct Store {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) backend: Backend,
    pub(super) prefix: Path,
    /// The cluster's folder.
    pub(super) root: Path,
    /// Whether it can create an object on the condition that the key is free.
    pub(super) is_conditional: OnceCell<bool>,
    /// Where the store is, for messages and to notice that it has changed.
    pub location: String,
}

/// What an interrupted upload leaves behind depends on this.
#[derive(Clone)]
pub(super) enum Backend {
    Multipart(Arc<dyn MultipartStore>),
    Directory(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
}

impl Store {
    /// Makes a directory that is missing, and no request. Blocks.
    pub fn open(location: &TierLocation) -> Result<Self, TierError> {
        if let TierLocation::Directory(path) = location {
            OsDisk.create_dir_durably(path).map_err(local_error)?;
        }
        Self::visit(location)
    }

    /// Makes nothing. Blocks.
    pub fn visit(location: &TierLocation) -> Result<Self, TierError> {
        match location {
            #[cfg(feature = "s3")]
            TierLocation::S3(settings) => super::s3::store(settings),
            #[cfg(not(feature = "s3"))]
            TierLocation::S3(_) => unreachable!("the settings of this build take no bucket"),
            TierLocation::Directory(path) => {
                let missing = |cause| local_error(StorageError::io("find", path, cause));
                let path = path.canonicalize().map_err(missing)?;
                let files = LocalFileSystem::new_with_prefix(&path)?;
                let objects = Arc::new(files.with_fsync(true).with_automatic_cleanup(true));
                let location = format!("file://{}", path.display());
                Ok(Self::new(objects, Backend::Directory(path), Path::default(), location))
            }
        }
    }

    pub fn over(store: impl ObjectStore + MultipartStore, prefix: Path, location: String) -> Self {
        let store = Arc::new(store);
        Self::new(store.clone(), Backend::Multipart(store), prefix, location)
    }

    fn new(
        objects: Arc<dyn ObjectStore>,
        backend: Backend,
        prefix: Path,
        location: String,
    ) -> Self {
        let (root, is_conditional) = (prefix.clone(), OnceCell::new());
        Self { objects, backend, prefix, root, is_conditional, location }
    }

    /// The same store, with the objects of that cluster.
    pub fn of_cluster(&self, cluster_id: &str) -> Self {
        Self { root: self.prefix.clone().join(cluster_id), ..self.clone() }
    }

    pub(super) fn path(&self, key: impl std::fmt::Display) -> Path {
        self.root.parts().chain(Path::from(key.to_string()).parts()).collect()
    }

    /// Whether the segment's object is there, at its full size.
    pub async fn holds(&self, segment: &RemoteSegment) -> Result<bool, TierError> {
        let head = found(self.objects.head(&self.path(segment.object)).await)?;
        Ok(head.is_some_and(|head| head.size == segment.object_size))
    }

    /// Of a directory. A bucket has no end. Blocks.
    pub fn space(&self) -> Option<Space> {
        match &self.backend {
            Backend::Directory(path) => OsDisk.space(path).ok(),
            Backend::Multipart(_) => None,
        }
    }

    /// Whether it is a directory on the file system that holds `path`. Blocks.
    pub fn is_beside(&self, path: &std::path::Path) -> bool {
        let Backend::Directory(own) = &self.backend else { return false };
        let devices = [own, path].map(|it| it.metadata().map(|it| it.dev()));
        matches!(devices, [Ok(a), Ok(b)] if a == b)
    }

    /// A directory whose file system is gone still takes writes, and loses them at the next mount.
    pub async fn check_mounted(&self) -> Result<(), TierError> {
        if let Backend::Directory(_) = self.backend {
            self.objects.head(&self.path(MARKER_KEY)).await?;
        }
        Ok(())
    }

    /// Checks the format of the cluster's folder, or marks it if it is new. That also shows
    /// whether the bucket is there and the keys are good.
    pub async fn mark(&self) -> Result<(), TierError> {
        if !self.is_marked().await? {
            let (path, own) = self.marker();
            self.objects.put(&path, own.into()).await?;
        }
        Ok(())
    }

    /// Fails if the cluster's folder has another format.
    pub async fn is_marked(&self) -> Result<bool, TierError> {
        let path = self.path(MARKER_KEY);
        let Some(marker) = self.read_path(&path, MARKER_BYTES_MAX).await? else { return Ok(false) };
        match serde_json::from_slice(&marker) {
            Ok(Marker { format: VERSION }) => Ok(true),
            Ok(Marker { format: found }) => {
                Err(TierError::UnknownFormat { key: path.to_string(), found, known: VERSION })
            }
            Err(cause) => Err(TierError::damaged(path, cause)),
        }
    }

    pub(super) fn marker(&self) -> (Path, String) {
        (self.path(MARKER_KEY), format!("{{\"format\":{VERSION}}}\n"))
    }

    /// Removes an object, or whatever its unfinished upload left. Repeating it is harmless.
    pub async fn delete(
        &self,
        object: ObjectId,
        upload_id: Option<&String>,
    ) -> Result<(), TierError> {
        let path = self.path(object);
        if let (Backend::Multipart(store), Some(id)) = (&self.backend, upload_id) {
            found(store.abort_multipart(&path, id).await)?;
        }
        self.remove_path(&path).await
    }

    pub(super) async fn remove_path(&self, path: &Path) -> Result<(), TierError> {
        if let Backend::Directory(root) = &self.backend {
            // The crate stages writes under these names, and neither lists nor deletes them.
            for staged in (1u32..).map(|attempt| root.join(format!("{path}#{attempt}"))) {
                let removed = disk::run(move || if_present(OsDisk.remove_file(&staged))).await;
                if removed.map_err(local_error)?.is_none() {
                    break;
                }
            }
        }
        Ok(found(self.objects.delete(path).await).map(drop)?)
    }

    /// What to do about `error`, unless it is an outage that may pass by itself.
    pub fn remedy(&self, error: &TierError) -> Option<&'static str> {
        const KEYS: &str = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete there";
        let error = match (error, &self.backend) {
            (TierError::Timeout, _) => return None,
            (TierError::Store(error), Backend::Multipart(_)) => error,
            _ => return Some("mend it, or choose another place with --tier"),
        };
        match status(error) {
            Some(404) => Some("create the bucket, or correct its name in --tier"),
            Some(401 | 403) => Some(KEYS),
            status if status == Some(400) || error.to_string().contains("redirect") => {
                Some("check the bucket's name and quota, AWS_REGION and AWS_ENDPOINT_URL")
            }
            _ => None,
        }
    }

    /// What one who only reads can do about `error`.
    pub fn remedy_for_reader(&self, error: &TierError) -> &'static str {
        let status = if let TierError::Store(error) = error { status(error) } else { None };
        match status {
            Some(404) => "check the bucket's name in --tier, AWS_REGION and AWS_ENDPOINT_URL",
            Some(401 | 403) => {
                "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list and read there"
            }
            _ => self.remedy(error).unwrap_or("check --tier and AWS_ENDPOINT_URL, and try again"),
        }
    }
}

/// Of the store's answer. For most, the crate tells it only in its message.
pub(super) fn status(error: &Error) -> Option<u16> {
    error.to_string().split_once("status code: ")?.1.get(..3)?.parse().ok()
}

pub(super) fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn local_error(cause: impl std::error::Error + Send + Sync + 'static) -> TierError {
    Error::Generic { store: "directory", source: Box::new(cause) }.into()
}
