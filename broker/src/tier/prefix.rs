//! Small objects that are read and written whole, and listings.
//!
//! Keys that are given as text lie directly below the prefix, whichever cluster uses it.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, future};
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};

use super::store::{Backend, found, status};
use super::{ObjectId, Store, TierError};

impl Store {
    /// Of a key below the prefix, as the commands take it.
    pub fn url_of(&self, key: impl std::fmt::Display) -> String {
        let url = self.location.rsplit_once(" at http").filter(|it| it.0.starts_with("s3://"));
        format!("{}/{key}", url.map_or(&*self.location, |it| it.0).trim_end_matches('/'))
    }

    pub(super) fn at_prefix(&self, key: &str) -> Path {
        self.prefix.parts().chain(Path::from(key).parts()).collect()
    }

    /// Of the objects directly in `folder`, each with its ETag.
    pub async fn names_in(&self, folder: &str) -> Result<Vec<(String, Option<String>)>, TierError> {
        let listing = self.objects.list_with_delimiter(Some(&self.at_prefix(folder))).await?;
        let objects = listing.objects.into_iter();
        Ok(objects.filter_map(|it| Some((it.location.filename()?.to_owned(), it.e_tag))).collect())
    }

    /// The cluster's objects. Keys that no broker would make are left out.
    pub fn list(&self) -> impl Stream<Item = Result<ObjectId, TierError>> + Send + Unpin + use<> {
        let root = format!("{}/", self.root);
        self.objects.list(Some(&self.root)).err_into().try_filter_map(move |it| {
            future::ok(it.location.as_ref().strip_prefix(&root).and_then(ObjectId::parse))
        })
    }

    pub async fn read(&self, key: &str, bytes_max: u64) -> Result<Option<Bytes>, TierError> {
        self.read_path(&self.at_prefix(key), bytes_max).await
    }

    /// All of one of the cluster's objects, if it is there.
    pub async fn read_object(
        &self,
        object: ObjectId,
        bytes_max: u64,
    ) -> Result<Option<Bytes>, TierError> {
        self.read_path(&self.path(object), bytes_max).await
    }

    pub(super) async fn read_path(
        &self,
        path: &Path,
        bytes_max: u64,
    ) -> Result<Option<Bytes>, TierError> {
        match found(self.objects.get(path).await)? {
            Some(object) if object.meta.size > bytes_max => {
                Err(TierError::damaged(path, format!("it has over {bytes_max} bytes")))
            }
            Some(object) => Ok(Some(object.bytes().await?)),
            None => Ok(None),
        }
    }

    pub async fn remove(&self, key: &str) -> Result<(), TierError> {
        self.remove_path(&self.at_prefix(key)).await
    }

    /// Stores an object unless its key is taken, and tells whether it did.
    pub async fn create(&self, key: &str, bytes: Bytes) -> Result<bool, TierError> {
        let path = self.at_prefix(key);
        let mode = match self.is_conditional.get_or_try_init(|| self.try_conditions()).await? {
            true => PutMode::Create,
            false if found(self.objects.head(&path).await)?.is_some() => return Ok(false),
            false => PutMode::Overwrite,
        };
        match self.objects.put_opts(&path, bytes.into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the store refuses to create the cluster's marker when that is there.
    async fn try_conditions(&self) -> Result<bool, TierError> {
        let (path, marker) = self.marker();
        for _ in 0..2 {
            match self.objects.put_opts(&path, marker.clone().into(), PutMode::Create.into()).await
            {
                Err(Error::AlreadyExists { .. }) => return Ok(true),
                Err(error) if !self.lacks_conditions(&error) => return Err(error.into()),
                _ => {}
            }
        }
        tracing::warn!(
            "the tier {} has no conditional writes, so a second broker that writes there at the \
             same instant as this one is noticed only at the next manifest",
            self.location
        );
        Ok(false)
    }

    fn lacks_conditions(&self, error: &Error) -> bool {
        let says = |words| error.to_string().contains(words);
        match self.backend {
            Backend::Multipart(_) => status(error) == Some(501) || says("<Code>NotImplemented"),
            // It has no hard links.
            Backend::Directory(_) => says("not supported") || says("not permitted"),
        }
    }
}
