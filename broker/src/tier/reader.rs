//! Serves reads of remote segments from the cache, and keeps it filled ahead of each reader.
//!
//! A read never waits. It starts what is missing and says "not yet"; the download goes on
//! whether or not that fetch does, so a store slower than a poll still makes progress.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::cache::{Cache, Need, Polled};
use super::download::Download;
use super::object::{CHUNK_BYTES, Footer};
use super::trails::Trails;
use super::{ObjectId, RemoteSegment, Store, TierError};
use crate::clock::UnixMillis;
use crate::disk::{self, background};
use crate::metrics::{Count, Metrics};
use crate::record::{self, Aborted, Found, Limit, Marker, Offset, Open};
use crate::throttle::throttled;

/// Read-ahead takes this many chunks in one request: as many as leave its window eight requests.
const SPAN_CHUNKS: (u64, u64) = (4, 8);
/// Each takes a connection, and so a descriptor.
const DOWNLOADS_MAX: usize = 32;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) struct Reader {
    store: Arc<Store>,
    /// Apart from the chunks, or each could keep the other out.
    footers: Arc<Cache<ObjectId, Footer>>,
    pub(super) chunks: Arc<Cache<(ObjectId, usize), Vec<u8>>>,
    trails: Trails,
    /// Fires whenever a read that was pending may be worth another try.
    pub progress: Notify,
    pub(super) download_slots: Semaphore,
    pub metrics: Metrics,
}

/// Consecutive batches, and the aborted transactions that overlap them.
pub(crate) struct Excerpt {
    pub batches: Bytes,
    pub next_offset: Offset,
    pub aborted: Vec<Aborted>,
}

/// A range of an object, and how it becomes an entry of a cache.
struct Piece<K, D> {
    key: K,
    range: Range<u64>,
    decode: D,
}

struct SharedChunk(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedChunk {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Reader {
    /// How many segments, from the one being read on, are worth passing to [`Self::read`].
    pub const SEGMENTS_AHEAD: usize = 8;

    pub fn new(store: Arc<Store>, cache_bytes: usize, metrics: Metrics) -> Arc<Self> {
        let footers = Cache::new(cache_bytes / 8).into();
        let chunks = Arc::new(Cache::new(cache_bytes - cache_bytes / 8));
        Arc::new(Self {
            store,
            footers,
            trails: Trails::new(chunks.read_ahead_bytes()),
            chunks,
            progress: Notify::new(),
            download_slots: Semaphore::new(DOWNLOADS_MAX),
            metrics,
        })
    }

    /// The batch of `segment` that holds offset `from`, and those after it in the same chunk.
    pub fn read(
        self: &Arc<Self>,
        segment: &RemoteSegment,
        following: &[RemoteSegment],
        from: Offset,
        limit: Limit,
    ) -> Polled<Excerpt> {
        let excerpt = self.excerpt(segment, from, limit)?;
        let next_offset = if let Poll::Ready(it) = &excerpt { Some(it.next_offset) } else { None };
        let window_bytes = self.trails.follow(segment.object, from, next_offset);
        if window_bytes > 0 {
            self.read_ahead(std::iter::once(segment).chain(following), from, window_bytes);
        }
        excerpt.map(Ok)
    }

    fn excerpt(
        self: &Arc<Self>,
        segment: &RemoteSegment,
        from: Offset,
        limit: Limit,
    ) -> Polled<Excerpt> {
        let footer = ready!(self.footer(segment, Need::Now))?;
        let index = footer.chunk_at(from);
        let chunk = ready!(self.chunk(segment.object, &footer, index))?;

        let (mut taken, mut offsets, mut is_full) = (0..0, from..from, false);
        let (mut open, mut aborted) = (Open::default(), Vec::new());
        for batch in record::batches(&chunk) {
            let (header, records) =
                batch.map_err(|cause| TierError::damaged(segment.object, cause))?;
            aborted.extend(open.follow(&header, Marker::of(&header, records)));
            if header.last_offset() < from {
                taken = taken.end + header.size..taken.end + header.size;
            } else if !is_full && limit.admits(taken.len(), &header) {
                (taken.end, offsets.end) = (taken.end + header.size, header.end_offset());
            } else if open.first_offset().is_some_and(|first| first < offsets.end) {
                // Only a later marker can tell what became of a batch that is taken.
                is_full = true;
            } else {
                break;
            }
        }
        self.chunks.hold((segment.object, index), taken.end < chunk.len());
        if taken.end == chunk.len() && index + 1 == footer.chunks.len() {
            self.footers.hold(segment.object, false);
        }
        aborted.extend(footer.aborted.iter().filter(|it| it.overlaps(&offsets)));
        let batches = Bytes::from_owner(SharedChunk(chunk)).slice(taken);
        let aborted = Aborted::within(&offsets, aborted);
        Poll::Ready(Ok(Excerpt { batches, next_offset: offsets.end, aborted }))
    }

    /// What a [read](Self::read) comes to, or `None` if the store has lost it.
    pub async fn download_batches(
        self: &Arc<Self>,
        segment: &RemoteSegment,
        from: Offset,
        limit: Limit,
    ) -> Result<Option<Bytes>, TierError> {
        match self.wait_for(|| self.read(segment, &[], from, limit)).await {
            Ok(Excerpt { batches, .. }) => Ok(Some(batches).filter(|it| !it.is_empty())),
            Err(error) if error.is_loss() => self.store.check_mounted().await.map(|()| None),
            Err(error) => Err(error),
        }
    }

    /// The offsets that a loss at `offset` takes with it: its chunk's, or without a footer all.
    pub fn lost_with(&self, segment: &RemoteSegment, offset: Offset) -> Range<Offset> {
        match self.footers.get(segment.object) {
            Some(Poll::Ready(Ok(footer))) => footer.offsets_of(footer.chunk_at(offset)),
            _ => segment.object.base_offset..segment.end_offset,
        }
    }

    /// The first record at or after offset `from` whose time is `target` or later.
    pub async fn find_time(
        self: &Arc<Self>,
        segment: &RemoteSegment,
        from: Offset,
        target: UnixMillis,
    ) -> Result<Option<Found>, TierError> {
        let object = segment.object;
        let footer = self.wait_for(|| self.footer(segment, Need::Now)).await?;
        self.footers.hold(object, false);
        let chunks = footer.chunks.iter().enumerate().skip(footer.chunk_at(from));
        for (index, _) in chunks.filter(|(_, chunk)| chunk.max_timestamp >= target) {
            let chunk = self.wait_for(|| self.chunk(object, &footer, index)).await?;
            self.chunks.hold((object, index), false);
            let search = move || {
                record::batches(&chunk).find_map(|batch| match batch {
                    Ok((header, _)) if header.max_timestamp < target => None,
                    Ok((header, records)) => header.find_time(records, from, target).transpose(),
                    Err(cause) => Some(Err(cause)),
                })
            };
            if let Some(found) = disk::run(search).await {
                return found.map(Some).map_err(|cause| TierError::damaged(object, cause));
            }
        }
        Ok(None)
    }

    pub(super) async fn wait_for<T>(&self, poll: impl Fn() -> Polled<T>) -> Result<T, TierError> {
        let waiting = async {
            loop {
                let progress = self.progress.notified();
                if let Poll::Ready(outcome) = poll() {
                    return outcome;
                }
                // Room in the cache can also come free by itself.
                _ = timeout(Duration::from_millis(100), progress).await;
            }
        };
        timeout(LOOKUP_TIMEOUT, waiting).await.unwrap_or(Err(TierError::Timeout))
    }

    fn footer(self: &Arc<Self>, &segment: &RemoteSegment, need: Need) -> Polled<Arc<Footer>> {
        self.footers.get(segment.object).unwrap_or_else(|| {
            let range = segment.footer_position..segment.object_size;
            if self.footers.claim(&[(segment.object, (range.end - range.start) as usize)], need) {
                let decode = move |bytes: Vec<u8>| Footer::parse(&segment, &bytes);
                let piece = Piece { key: segment.object, range, decode };
                self.download(segment.object, self.footers.clone(), vec![piece]);
            }
            Poll::Pending
        })
    }

    fn chunk(
        self: &Arc<Self>,
        object: ObjectId,
        footer: &Footer,
        index: usize,
    ) -> Polled<Arc<Vec<u8>>> {
        self.chunks.get((object, index)).unwrap_or_else(|| {
            self.load_chunks(object, footer, index..index + 1, Need::Now);
            Poll::Pending
        })
    }

    /// Starts on the chunks after the one that holds offset `from`, across as many segments as it takes.
    fn read_ahead<'a>(
        self: &Arc<Self>,
        segments: impl Iterator<Item = &'a RemoteSegment>,
        from: Offset,
        window_bytes: u64,
    ) {
        let span_chunks =
            (window_bytes / 8 / CHUNK_BYTES as u64).clamp(SPAN_CHUNKS.0, SPAN_CHUNKS.1) as usize;
        let mut ahead = 0;
        for segment in segments {
            // Even the first beyond the window, or that would stall there for a round trip.
            let footer = self.footer(segment, Need::Soon);
            if ahead >= window_bytes {
                return;
            }
            let Poll::Ready(Ok(footer)) = footer else {
                ahead += segment.size;
                continue;
            };
            let is_being_read = segment.object.base_offset <= from;
            let mut index = if is_being_read { footer.chunk_at(from) + 1 } else { 0 };
            while index < footer.chunks.len() && ahead < window_bytes {
                let span = index..footer.chunks.len().min(index + span_chunks);
                let missing =
                    span.take_while(|&it| self.chunks.get((segment.object, it)).is_none());
                let span = index..index + missing.count();
                if !span.is_empty() && !self.load_chunks(segment.object, &footer, span, Need::Soon)
                {
                    return;
                }
                ahead += u64::from(footer.chunks[index].size);
                index += 1;
            }
        }
    }

    /// Downloads consecutive chunks in one request, if the cache has room for them.
    fn load_chunks(
        self: &Arc<Self>,
        object: ObjectId,
        footer: &Footer,
        indexes: Range<usize>,
        need: Need,
    ) -> bool {
        let Some(chunks) = footer.chunks.get(indexes.clone()) else { return false };
        let keyed = indexes.map(|index| (object, index)).zip(chunks.iter().copied());
        let wanted = Vec::from_iter(keyed.clone().map(|(key, chunk)| (key, chunk.size as usize)));
        if !self.chunks.claim(&wanted, need) {
            return false;
        }
        let pieces = keyed.map(|(key, chunk)| Piece {
            key,
            range: chunk.range(),
            decode: move |stored| chunk.decode(object, stored),
        });
        self.download(object, self.chunks.clone(), pieces.collect());
        true
    }

    /// Fills the claimed entries of `cache`, each as soon as its piece has arrived.
    fn download<K, V, D>(
        self: &Arc<Self>,
        object: ObjectId,
        cache: Arc<Cache<K, V>>,
        pieces: Vec<Piece<K, D>>,
    ) where
        K: Copy + Ord + Send + 'static,
        V: Send + Sync + 'static,
        D: FnOnce(Vec<u8>) -> Result<V, TierError> + Send + 'static,
    {
        let Some((first, last)) = pieces.first().zip(pieces.last()) else { return };
        let (reader, whole) = (self.clone(), first.range.start..last.range.end);
        background::spawn(async move {
            let (topics, tier) = (&reader.metrics.topics, &reader.metrics.tier);
            tier.queued_downloads.inc();
            let (_slot, started) = (reader.download_slots.acquire().await, Instant::now());
            tier.queued_downloads.dec();
            let (mut download, mut failure) =
                (Ok(Download::new(&reader.store, object, whole.clone())), None);
            for Piece { key, range, decode } in pieces {
                let stored = match &mut download {
                    Ok(download) => {
                        let taking = download.take((range.end - range.start) as usize);
                        let taken = timeout_at(started + DOWNLOAD_TIMEOUT, taking).await;
                        taken.unwrap_or(Err(TierError::Timeout))
                    }
                    Err(error) => Err(TierError::clone(error)),
                };
                let value = match stored {
                    Ok(stored) => {
                        topics.add(object.topic, Count::DownloadedBytes, stored.len() as u64);
                        disk::run(move || decode(stored)).await
                    }
                    Err(error) => {
                        download = Err(error.clone());
                        Err(error)
                    }
                };
                failure = failure.or_else(|| value.as_ref().err().cloned());
                if range.end == whole.end {
                    reader.report(object, started, failure.as_ref());
                }
                cache.fill(key, value);
                reader.progress.notify_waiters();
            }
        });
    }

    fn report(&self, object: ObjectId, started: Instant, failure: Option<&TierError>) {
        let (topics, tier) = (&self.metrics.topics, &self.metrics.tier);
        tier.download_time.observe(started.elapsed());
        topics.add(object.topic, Count::Downloads, 1);
        tier.failed_download.set(failure);
        if let Some(error) = failure {
            topics.add(object.topic, Count::DownloadFailures, 1);
            throttled!(warn, %object, %error, "download failed");
        }
    }
}
