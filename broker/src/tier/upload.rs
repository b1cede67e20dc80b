//! Writes one object, in a single request or as a stream of parts.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use tokio_util::task::AbortOnDropHandle;

use super::store::Backend;
use super::{ObjectId, Store, TierError};
use crate::disk::background;

/// The size of every part but the last: some stores insist on equal ones.
pub(crate) const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT_MAX: usize = 2;

/// If it is dropped unfinished, [`Store::delete`] clears up after it.
pub(crate) struct Upload {
    path: Path,
    target: Target,
    in_flight: VecDeque<Sending>,
    parts: Vec<PartId>,
    stored_bytes: u64,
}

struct Sending {
    task: AbortOnDropHandle<object_store::Result<Option<PartId>>>,
    bytes: u64,
}

enum Target {
    Whole(Arc<dyn ObjectStore>),
    /// Has an id, by which it can be aborted even after a crash.
    Multipart(Arc<dyn MultipartStore>, String),
    /// Begins at the first part, so that nothing exists before the caller has recorded it.
    Staged(Arc<dyn ObjectStore>, Option<Box<dyn MultipartUpload>>),
}

impl Store {
    /// Stores no data yet. Unless it is `in_parts`, the upload takes exactly one.
    pub async fn begin_upload(
        &self,
        object: ObjectId,
        in_parts: bool,
    ) -> Result<Upload, TierError> {
        let path = self.path(object);
        let target = match &self.backend {
            _ if !in_parts => Target::Whole(self.objects.clone()),
            Backend::Multipart(store) => {
                Target::Multipart(store.clone(), store.create_multipart(&path).await?)
            }
            Backend::Directory(_) => Target::Staged(self.objects.clone(), None),
        };
        Ok(Upload { path, target, in_flight: VecDeque::new(), parts: Vec::new(), stored_bytes: 0 })
    }
}

impl Upload {
    pub fn id(&self) -> Option<String> {
        if let Target::Multipart(_, id) = &self.target { Some(id.clone()) } else { None }
    }

    /// Those of the parts that are known to have arrived.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    /// Starts sending `part` as soon as few enough are on their way.
    pub async fn send(&mut self, part: Bytes) -> Result<(), TierError> {
        self.settle(PARTS_IN_FLIGHT_MAX - 1).await?;
        let (path, index) = (self.path.clone(), self.parts.len() + self.in_flight.len());
        let bytes = part.len() as u64;
        let task = match &mut self.target {
            Target::Whole(store) => {
                let store = store.clone();
                background::spawn(async move { store.put(&path, part.into()).await.map(|_| None) })
            }
            Target::Multipart(store, id) => {
                let (store, id) = (store.clone(), id.clone());
                background::spawn(async move {
                    store.put_part(&path, &id, index, part.into()).await.map(Some)
                })
            }
            Target::Staged(store, upload) => {
                let upload = match upload {
                    Some(upload) => upload,
                    None => upload.insert(store.put_multipart(&path).await?),
                };
                let sending = upload.put_part(part.into());
                background::spawn(async move { sending.await.map(|()| None) })
            }
        };
        self.in_flight.push_back(Sending { task: AbortOnDropHandle::new(task), bytes });
        Ok(())
    }

    /// Once this succeeds the object is stored durably.
    pub async fn finish(mut self) -> Result<(), TierError> {
        self.settle(0).await?;
        match self.target {
            Target::Whole(_) | Target::Staged(_, None) => {}
            Target::Multipart(store, id) => {
                _ = store.complete_multipart(&self.path, &id, self.parts).await?
            }
            Target::Staged(_, Some(mut upload)) => _ = upload.complete().await?,
        }
        Ok(())
    }

    async fn settle(&mut self, in_flight_max: usize) -> object_store::Result<()> {
        while self.in_flight.len() > in_flight_max
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.parts.extend(oldest.task.await??);
            self.stored_bytes += oldest.bytes;
        }
        Ok(())
    }
}
