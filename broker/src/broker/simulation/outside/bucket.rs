//! A bucket behind a network. A request that has left takes effect even if its sender has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartId,
    MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions,
    PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

use super::Life;
use crate::backup::Manifest;
use crate::broker::simulation::chance::{one_in, wait};
use crate::broker::simulation::notes::{Breach, Event, count, fail, trace};
use crate::restore::Role;

#[derive(Default)]
pub struct Bucket {
    objects: InMemory,
    uploads: Mutex<BTreeMap<MultipartId, Upload>>,
    /// And whether it is held fair for now.
    weather: Mutex<(Weather, bool)>,
    /// The keys of what the newest manifest lists.
    listed: Mutex<BTreeSet<String>>,
}

struct Upload {
    /// The machine that has to finish or abort it.
    keeper: Option<Role>,
    parts: BTreeMap<usize, Bytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Weather {
    #[default]
    Fair,
    Slow,
    Down,
    /// Replies get lost. The caller hears of a failure, or its client sends the request again.
    Flaky,
    /// A bit of what is downloaded is flipped.
    Rotten,
}

/// One process's client.
#[derive(Clone)]
pub struct Link {
    bucket: Arc<Bucket>,
    life: Life,
    role: Option<Role>,
}

impl Bucket {
    pub fn link(self: &Arc<Self>, life: &Life, role: Option<Role>) -> Link {
        Link { bucket: self.clone(), life: life.clone(), role }
    }

    pub fn set_weather(&self, weather: Weather) {
        self.weather.lock().0 = weather;
    }

    pub fn hold_fair(&self, is_held: bool) {
        self.weather.lock().1 = is_held;
    }

    fn weather(&self) -> Weather {
        let (weather, is_held) = *self.weather.lock();
        if is_held { Weather::Fair } else { weather }
    }

    fn keys(&self) -> Vec<String> {
        let keys = self.objects.list(None).map_ok(|object| object.location.to_string());
        at_once(keys.try_collect()).unwrap()
    }

    /// The newest.
    pub fn manifest(&self) -> Option<Manifest> {
        let key = self.keys().into_iter().rfind(|key| key.ends_with(".manifest"))?;
        let bytes = at_once(at_once(self.objects.get(&key.as_str().into())).unwrap().bytes());
        Some(Manifest::parse(&key, &bytes.unwrap()).unwrap())
    }

    /// An object that the newest manifest does not list.
    pub fn stray(&self) -> Option<String> {
        let is_object =
            |key: &String| !key.ends_with(".manifest") && !key.ends_with("cluster.json");
        self.keys().into_iter().find(|key| is_object(key) && !self.listed.lock().contains(key))
    }

    /// At every moment, the bucket must have all that a restore would need.
    fn check_after(&self, action: &str, path: &Path) {
        let mut listed = self.listed.lock();
        if (action, path.extension()) == ("put", Some("manifest"))
            && let Some(manifest) = self.manifest()
        {
            let key = |object| format!("prefix/{}/{object}", manifest.writer.cluster_id);
            *listed = manifest.objects().map(key).collect();
        } else if !listed.contains(path.as_ref()) {
            return;
        }
        if let Some(key) = listed.difference(&self.keys().into_iter().collect()).next() {
            fail(Breach::Deleted, format!("the newest manifest lists {key}, which is not there"));
        }
    }

    /// A successor has to abort the uploads that the newest manifest names.
    pub fn hand_over(&self, successor: Role) {
        let named = self.manifest().into_iter().flat_map(|it| it.unfinished).filter_map(|it| it.1);
        for id in named {
            self.uploads.lock().entry(id).and_modify(|upload| upload.keeper = Some(successor));
        }
    }

    /// `docs/storage.md` says why those that are empty, or a lost machine's, can be left behind.
    pub fn unfinished_upload(&self, keeper: Option<Role>) -> Option<MultipartId> {
        let uploads = self.uploads.lock();
        let mut own = uploads.iter().filter(|(_, it)| it.keeper == keeper && !it.parts.is_empty());
        own.next().map(|(id, _)| id.clone())
    }
}

fn at_once<T>(in_memory: impl Future<Output = T>) -> T {
    in_memory.now_or_never().unwrap()
}

fn failure(cause: &'static str) -> Error {
    Error::Generic { store: "simulation", source: cause.into() }
}

fn no_upload(id: &MultipartId) -> Error {
    Error::NotFound { path: id.clone(), source: "there is no such upload".into() }
}

impl Link {
    async fn request<T: Send + 'static>(
        &self,
        action: &'static str,
        path: &Path,
        effect: impl Fn(&Bucket, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.life.is_cancelled() {
            return std::future::pending().await;
        }
        let writes = !matches!(action, "get" | "list");
        if writes && self.role == Some(Role::Drill) {
            fail(Breach::Trespass, format!("a drill asks to {action} {path}"));
        }
        let (bucket, path) = (self.bucket.clone(), path.clone());
        let weather = bucket.weather();
        let latency = move || if weather == Weather::Slow { 1..=1500 } else { 1..=20 };
        let served = tokio::spawn(async move {
            wait(latency()).await;
            if weather == Weather::Down {
                count(Event::StoreOutage);
                return Err(failure("the store is down"));
            }
            let outcome = effect(&bucket, &path);
            trace!("store: {action} {path}: {:?}", outcome.as_ref().map(drop).map_err(drop));
            if matches!(action, "put" | "delete") {
                bucket.check_after(action, &path);
            }
            wait(latency()).await;
            match weather {
                Weather::Slow => count(Event::SlowStore),
                Weather::Flaky if one_in(3) => {
                    count(Event::StoredThenFailed);
                    return Err(failure("the reply was lost"));
                }
                Weather::Flaky if one_in(3) => {
                    count(Event::RepeatedRequest);
                    return effect(&bucket, &path);
                }
                _ => {}
            }
            outcome
        });
        served.await?
    }
}

#[async_trait]
impl ObjectStore for Link {
    async fn put_opts(&self, path: &Path, body: PutPayload, how: PutOptions) -> Result<PutResult> {
        let put = move |bucket: &Bucket, path: &Path| {
            at_once(bucket.objects.put_opts(path, body.clone(), how.clone()))
        };
        self.request("put", path, put).await
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        let get = move |bucket: &Bucket, path: &Path| {
            let mut found = at_once(bucket.objects.get_opts(path, how.clone()))?;
            if bucket.weather() == Weather::Rotten && !how.head && fastrand::bool() {
                let whole = at_once(bucket.objects.get_opts(path, how.clone()))?;
                let mut bytes = Vec::from(at_once(whole.bytes())?);
                if let Some(byte) = fastrand::choice(&mut bytes) {
                    *byte ^= 1 << fastrand::u8(..8);
                    count(Event::DamagedDownload);
                }
                found.payload = GetResultPayload::Stream(stream::iter([Ok(bytes.into())]).boxed());
            }
            Ok(found)
        };
        self.request("get", path, get).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let link = self.clone();
        let delete = move |path: Path| {
            let link = link.clone();
            let delete = |bucket: &Bucket, path: &Path| at_once(bucket.objects.delete(path));
            async move { link.request("delete", &path, delete).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (link, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let list = |bucket: &Bucket, prefix: &Path| {
            Ok(stream::iter(at_once(bucket.objects.list(Some(prefix)).collect::<Vec<_>>())))
        };
        stream::once(async move { link.request("list", &prefix, list).await }).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let list = |bucket: &Bucket, prefix: &Path| {
            at_once(bucket.objects.list_with_delimiter(Some(prefix)))
        };
        self.request("list", &prefix.cloned().unwrap_or_default(), list).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("an upload without an id could not be aborted after a crash")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("the broker copies no object")
    }
}

#[async_trait]
impl MultipartStore for Link {
    async fn create_multipart(&self, path: &Path) -> Result<MultipartId> {
        let keeper = self.role;
        let create = move |bucket: &Bucket, _: &Path| {
            let id = format!("{:x}", fastrand::u64(..));
            bucket.uploads.lock().insert(id.clone(), Upload { keeper, parts: BTreeMap::new() });
            Ok(id)
        };
        self.request("begin", path, create).await
    }

    async fn put_part(
        &self,
        path: &Path,
        id: &MultipartId,
        index: usize,
        part: PutPayload,
    ) -> Result<PartId> {
        let (id, part) = (id.clone(), Bytes::from(part));
        let put = move |bucket: &Bucket, _: &Path| {
            let mut uploads = bucket.uploads.lock();
            uploads.get_mut(&id).ok_or_else(|| no_upload(&id))?.parts.insert(index, part.clone());
            Ok(PartId { content_id: index.to_string() })
        };
        self.request("put a part of", path, put).await
    }

    async fn complete_multipart(
        &self,
        path: &Path,
        id: &MultipartId,
        parts: Vec<PartId>,
    ) -> Result<PutResult> {
        let id = id.clone();
        let complete = move |bucket: &Bucket, path: &Path| {
            let sent = bucket.uploads.lock().remove(&id).ok_or_else(|| no_upload(&id))?.parts;
            let parts = parts.iter().map(|part| sent[&part.content_id.parse().unwrap()].clone());
            count(Event::MultipartUpload);
            at_once(bucket.objects.put(path, parts.collect()))
        };
        self.request("complete", path, complete).await
    }

    async fn abort_multipart(&self, path: &Path, id: &MultipartId) -> Result<()> {
        let id = id.clone();
        let abort = move |bucket: &Bucket, _: &Path| {
            bucket.uploads.lock().remove(&id).ok_or_else(|| no_upload(&id))?;
            count(Event::AbortedUpload);
            Ok(())
        };
        self.request("abort", path, abort).await
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a simulated bucket")
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
