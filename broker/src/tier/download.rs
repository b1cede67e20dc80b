//! Reads a range of an object in one request, and hands it out piece by piece as it arrives.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectStoreExt};

use super::store::Backend;
use super::{ObjectId, Store, TierError};

pub(super) struct Download<'a> {
    store: &'a Store,
    object: ObjectId,
    /// What has not been taken yet.
    range: Range<u64>,
    body: Option<BoxStream<'static, object_store::Result<Bytes>>>,
    arrived: Bytes,
}

impl<'a> Download<'a> {
    /// Asks for nothing until the first piece is taken.
    pub fn new(store: &'a Store, object: ObjectId, range: Range<u64>) -> Self {
        Self { store, object, range, body: None, arrived: Bytes::new() }
    }

    /// The next `len` bytes. After an error it is of no more use.
    pub async fn take(&mut self, len: usize) -> Result<Vec<u8>, TierError> {
        let (path, wanted) =
            (self.store.path(self.object), self.range.start..self.range.start + len as u64);
        let piece = match self.store.backend {
            // The crate would stream a file in small steps, each with a change of thread.
            Backend::Directory(_) => {
                self.store.objects.get_range(&path, wanted.clone()).await?.into()
            }
            Backend::Multipart(_) => self.receive(len).await?,
        };
        self.range.start = wanted.end;
        if piece.len() == len {
            Ok(piece)
        } else {
            Err(TierError::damaged(self.object, "it is shorter than it was"))
        }
    }

    async fn receive(&mut self, len: usize) -> object_store::Result<Vec<u8>> {
        let body = match &mut self.body {
            Some(body) => body,
            None => {
                let options = GetOptions::new().with_range(Some(self.range.clone()));
                let found =
                    self.store.objects.get_opts(&self.store.path(self.object), options).await?;
                self.body.insert(found.into_stream().fuse().boxed())
            }
        };
        let mut piece = Vec::with_capacity(len);
        while piece.len() < len {
            if self.arrived.is_empty() {
                let Some(more) = body.try_next().await? else { break };
                self.arrived = more;
            }
            let taken = self.arrived.split_to(self.arrived.len().min(len - piece.len()));
            piece.extend_from_slice(&taken);
        }
        Ok(piece)
    }
}
