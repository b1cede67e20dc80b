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
use tokio::time::{Instant, timeout};

use super::cache::{Cache, Need, Polled};
use super::object::{Chunk, Footer};
use super::{ObjectId, RemoteSegment, Store, TierError};
use crate::clock::UnixMillis;
use crate::disk;
use crate::metrics::{Count, Metrics};
use crate::record::{self, Aborted, Found, Limit, Marker, Offset, Open};
use crate::throttle::throttled;

const READ_AHEAD_BYTES: u64 = 16 << 20;
/// Read-ahead takes this many chunks in one request.
const SPAN_CHUNKS: usize = 4;
/// Each takes a connection, and so a descriptor.
const DOWNLOADS_MAX: usize = 32;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) struct Reader {
    store: Arc<Store>,
    /// Apart from the chunks, or each could keep the other out.
    footers: Arc<Cache<ObjectId, Footer>>,
    pub(super) chunks: Arc<Cache<(ObjectId, usize), Vec<u8>>>,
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
        let chunks = Cache::new(cache_bytes - cache_bytes / 8).into();
        Arc::new(Self {
            store,
            footers,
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
        let footer = ready!(self.footer(segment, Need::Now))?;
        let index = footer.chunk_at(from);
        let chunk = self.chunk(segment.object, &footer, index);
        self.read_ahead(std::iter::once(segment).chain(following), index + 1);
        let chunk = ready!(chunk)?;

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
            let wanted = vec![(segment.object, (range.end - range.start) as usize)];
            if self.footers.claim(&wanted, need) {
                let decode = move |bytes: Bytes| vec![Footer::parse(&segment, &bytes)];
                self.download(segment.object, range, self.footers.clone(), wanted, decode);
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

    /// Starts on the chunks from `first` of the first segment on, across as many as it takes.
    fn read_ahead<'a>(
        self: &Arc<Self>,
        segments: impl Iterator<Item = &'a RemoteSegment>,
        mut first: usize,
    ) {
        let mut ahead = 0;
        for segment in segments {
            if ahead >= READ_AHEAD_BYTES {
                return;
            }
            let Poll::Ready(Ok(footer)) = self.footer(segment, Need::Soon) else {
                ahead += segment.size;
                continue;
            };
            let mut index = std::mem::take(&mut first);
            while index < footer.chunks.len() && ahead < READ_AHEAD_BYTES {
                let span = index..footer.chunks.len().min(index + SPAN_CHUNKS);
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
        let Some(chunks @ ([first, .., last] | [first @ last])) =
            footer.chunks.get(indexes.clone())
        else {
            return false;
        };
        let wanted = Vec::from_iter(
            indexes.zip(chunks).map(|(index, it)| ((object, index), it.size as usize)),
        );
        if !self.chunks.claim(&wanted, need) {
            return false;
        }
        let (start, chunks) = (first.range().start, chunks.to_vec());
        self.download(object, start..last.range().end, self.chunks.clone(), wanted, move |bytes| {
            let decode = |chunk: &Chunk| {
                let within =
                    (chunk.range().start - start) as usize..(chunk.range().end - start) as usize;
                chunk.decode(object, &bytes[within])
            };
            chunks.iter().map(decode).collect()
        });
        true
    }

    /// Fills the `claimed` entries of `cache` with what `decode` makes of a range of `object`.
    fn download<K: Copy + Ord + Send + 'static, V: Send + Sync + 'static>(
        self: &Arc<Self>,
        object: ObjectId,
        range: Range<u64>,
        cache: Arc<Cache<K, V>>,
        claimed: Vec<(K, usize)>,
        decode: impl FnOnce(Bytes) -> Vec<Result<V, TierError>> + Send + 'static,
    ) {
        let reader = self.clone();
        tokio::spawn(async move {
            let (topics, tier) = (&reader.metrics.topics, &reader.metrics.tier);
            tier.queued_downloads.inc();
            let (_slot, started) = (reader.download_slots.acquire().await, Instant::now());
            tier.queued_downloads.dec();
            let fetched = timeout(DOWNLOAD_TIMEOUT, reader.store.get(object, range)).await;
            tier.download_time.observe(started.elapsed());
            topics.add(object.topic, Count::Downloads, 1);
            let values = match fetched.unwrap_or(Err(TierError::Timeout)) {
                Ok(bytes) => {
                    topics.add(object.topic, Count::DownloadedBytes, bytes.len() as u64);
                    disk::run(move || decode(bytes)).await
                }
                Err(error) => claimed.iter().map(|_| Err(error.clone())).collect(),
            };
            let failure = values.iter().find_map(|value| value.as_ref().err());
            tier.failed_download.set(failure);
            if let Some(error) = failure {
                topics.add(object.topic, Count::DownloadFailures, 1);
                throttled!(warn, %object, %error, "download failed");
            }
            claimed.into_iter().zip(values).for_each(|((key, _), value)| cache.fill(key, value));
            reader.progress.notify_waiters();
        });
    }
}
