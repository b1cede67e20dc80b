//! A bucket in memory, with a hook that decides what becomes of each request.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, future, stream};
use object_store::memory::InMemory;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::*;
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Read,
    Put,
    /// A put on the condition that the key is free.
    Create,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    Fail,
    /// It takes effect, and its answer is lost.
    FailAfter,
    IgnoreCondition,
    /// With this HTTP status.
    Refuse(u16),
}

type Hook = Box<dyn FnMut(Verb, &str) -> Fate + Send>;

#[derive(Clone, Default)]
pub struct Meddler(Arc<Mutex<Option<Hook>>>);

pub struct Meddled(pub InMemory, pub Meddler);

impl Meddler {
    pub fn set(&self, hook: impl FnMut(Verb, &str) -> Fate + Send + 'static) {
        *self.0.lock() = Some(Box::new(hook));
    }

    pub fn desist(&self) {
        *self.0.lock() = None;
    }

    fn fate(&self, verb: Verb, key: &Path) -> Fate {
        self.0.lock().as_mut().map_or(Fate::Pass, |hook| hook(verb, key.as_ref()))
    }
}

impl Fate {
    async fn meet<T>(self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let cause = match self {
            Self::Pass | Self::IgnoreCondition => return request.await,
            Self::Fail => "no connection".into(),
            Self::FailAfter => {
                _ = request.await;
                "no answer".into()
            }
            Self::Refuse(status) => format!("status code: {status}"),
        };
        Err(Error::Generic { store: "meddled", source: cause.into() })
    }
}

#[async_trait]
impl ObjectStore for Meddled {
    async fn put_opts(
        &self,
        key: &Path,
        bytes: PutPayload,
        mut opts: PutOptions,
    ) -> Result<PutResult> {
        let verb = if opts.mode == PutMode::Create { Verb::Create } else { Verb::Put };
        let fate = self.1.fate(verb, key);
        if fate == Fate::IgnoreCondition {
            opts.mode = PutMode::Overwrite;
        }
        fate.meet(self.0.put_opts(key, bytes, opts)).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(key, opts).await
    }

    async fn get_opts(&self, key: &Path, opts: GetOptions) -> Result<GetResult> {
        self.1.fate(Verb::Read, key).meet(self.0.get_opts(key, opts)).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let (bucket, meddler) = (self.0.clone(), self.1.clone());
        let delete = move |key: Path| {
            let (bucket, fate) = (bucket.clone(), meddler.fate(Verb::Delete, &key));
            async move { fate.meet(bucket.delete(&key)).await.map(|()| key.clone()) }
        };
        keys.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let fate = self.1.fate(Verb::Read, &prefix.cloned().unwrap_or_default());
        stream::once(fate.meet(future::ok(self.0.list(prefix)))).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let fate = self.1.fate(Verb::Read, &prefix.cloned().unwrap_or_default());
        fate.meet(self.0.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, opts: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, opts).await
    }
}

#[async_trait]
impl MultipartStore for Meddled {
    async fn create_multipart(&self, key: &Path) -> Result<MultipartId> {
        self.1.fate(Verb::Put, key).meet(self.0.create_multipart(key)).await
    }

    async fn put_part(
        &self,
        key: &Path,
        id: &MultipartId,
        index: usize,
        bytes: PutPayload,
    ) -> Result<PartId> {
        self.1.fate(Verb::Put, key).meet(self.0.put_part(key, id, index, bytes)).await
    }

    async fn complete_multipart(
        &self,
        key: &Path,
        id: &MultipartId,
        parts: Vec<PartId>,
    ) -> Result<PutResult> {
        self.1.fate(Verb::Put, key).meet(self.0.complete_multipart(key, id, parts)).await
    }

    async fn abort_multipart(&self, key: &Path, id: &MultipartId) -> Result<()> {
        self.1.fate(Verb::Delete, key).meet(self.0.abort_multipart(key, id)).await
    }
}

impl fmt::Debug for Meddled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Meddled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Meddled")
    }
}
