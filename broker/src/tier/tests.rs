//! Objects written and read back through a store in memory.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use tokio::time::Instant;

use super::*;
use crate::config::TierLocation;
use crate::metrics::{Count, Metrics};
use crate::record::{self, Builder, Codec, Compression, Limit};

const RECORD_BYTES: usize = 300_000;
const EVERYTHING: Limit = Limit { end_offset: Offset::MAX, bytes: usize::MAX, at_least_one: true };

fn store() -> Arc<Store> {
    Arc::new(Store::over(InMemory::new(), "cluster".into(), "memory".into()))
}

fn object(partition: i32) -> ObjectId {
    ObjectId { topic: Uuid::from_u128(1), partition, base_offset: 0, writer_epoch: 1, attempt: 7 }
}

/// Uploads `count` batches of one record, every other three of them random, and returns their bytes.
async fn upload(
    store: &Store,
    partition: i32,
    count: i64,
    codec: Codec,
) -> (RemoteSegment, Vec<u8>) {
    let object = object(partition);
    let origin = Origin { object, topic_name: "t".into(), first_write: 0, last_write: 0 };
    let (mut encoder, mut all) = (Encoder::new(origin, Compression { codec, level: None }), vec![]);
    for offset in 0..count {
        let mut value = vec![offset as u8; RECORD_BYTES];
        if offset / 3 % 2 == 1 {
            fastrand::Rng::with_seed(offset as u64).fill(&mut value);
        }
        let mut batch = Builder::values(&[&value]).build();
        batch.header.base_offset = offset;
        let bytes = [&batch.header.encode()[..], &batch.records].concat();
        encoder.add(&batch.header, &bytes);
        all.extend(bytes);
    }
    let segment = encoder.finish(Vec::new()).unwrap();
    let mut upload = store.begin_upload(object, true).await.unwrap();
    while encoder.ready() > 0 {
        upload.send(encoder.take(500_000)).await.unwrap();
    }
    upload.finish().await.unwrap();
    (segment, all)
}

async fn read(
    reader: &Arc<Reader>,
    segment: &RemoteSegment,
    from: Offset,
) -> Result<Vec<u8>, TierError> {
    Ok(reader.wait_for(|| reader.read(segment, &[], from, EVERYTHING)).await?.batches.to_vec())
}

async fn read_all(reader: &Arc<Reader>, segment: &RemoteSegment) -> Result<Vec<u8>, TierError> {
    let (mut all, mut from) = (Vec::new(), 0);
    while from < segment.end_offset {
        let batches = read(reader, segment, from).await?;
        from += record::batches(&batches).count() as Offset;
        all.extend(batches);
    }
    Ok(all)
}

#[tokio::test]
async fn every_codec_gives_back_the_original_batches_and_never_makes_them_larger() {
    for codec in Codec::ALL {
        let store = store();
        let (segment, original) = upload(&store, 0, 12, codec).await;
        let reader = Reader::new(store, 64 << 20, Metrics::default());
        assert!(read_all(&reader, &segment).await.unwrap() == original, "{codec:?}");
        let most = if codec == Codec::None { 1.001 } else { 0.55 };
        assert!((segment.object_size as f64) < most * original.len() as f64, "{codec:?}");
    }
}

#[test]
fn a_chunk_is_compressed_only_if_that_saves_enough_even_after_one_that_was_not() {
    let origin =
        Origin { object: object(0), topic_name: "t".into(), first_write: 0, last_write: 0 };
    let mut encoder = Encoder::new(origin, Compression { codec: Codec::Zstd, level: Some(1) });
    for (offset, noise_bytes) in (0..).zip([990_000, 1_000_000, 400_000, 900_000]) {
        let mut value = vec![0; 1_000_000];
        fastrand::Rng::with_seed(1).fill(&mut value[..noise_bytes]);
        let mut batch = Builder::values(&[&value]).build();
        batch.header.base_offset = offset;
        encoder.add(&batch.header, &[&batch.header.encode()[..], &batch.records].concat());
    }
    let segment = encoder.finish(Vec::new()).unwrap();
    let whole = encoder.take(usize::MAX);
    let footer = object::Footer::parse(&segment, &whole[segment.footer_position as usize..]);
    let codecs = Vec::from_iter(footer.unwrap().chunks.iter().map(|chunk| chunk.codec));
    assert_eq!(codecs, [Codec::None, Codec::None, Codec::Zstd, Codec::Zstd]);
}

#[tokio::test]
async fn a_reader_finds_the_next_chunks_already_there() {
    let store = store();
    let (segment, _) = upload(&store, 0, 30, Codec::None).await;
    let metrics = Metrics::default();
    let reader = Reader::new(store.clone(), 64 << 20, metrics.clone());
    read(&reader, &segment, 0).await.unwrap();
    read(&reader, &segment, 3).await.unwrap();
    let has_all = || metrics.topics.total(Count::DownloadedBytes) + 12 == segment.object_size;
    reader.wait_for(|| if has_all() { Poll::Ready(Ok(())) } else { Poll::Pending }).await.unwrap();
    store.delete(segment.object, None).await.unwrap();
    read_all(&reader, &segment).await.unwrap();
}

/// Time passes only while the store is waited for, so it counts round trips.
#[tokio::test(start_paused = true)]
async fn a_cold_read_begins_after_two_round_trips_and_then_takes_few() {
    const ROUND_TRIP: Duration = Duration::from_secs(1);
    let far = ThrottleConfig { wait_get_per_call: ROUND_TRIP, ..ThrottleConfig::default() };
    let far = ThrottledStore::new(InMemory::new(), far);
    let store = Arc::new(Store::over(far, "cluster".into(), "memory".into()));
    let (segment, original) = upload(&store, 0, 240, Codec::None).await;
    let cold = || (Reader::new(store.clone(), 128 << 20, Metrics::default()), Instant::now());

    let (reader, started) = cold();
    read(&reader, &segment, 100).await.unwrap();
    assert_eq!(started.elapsed(), 2 * ROUND_TRIP);
    tokio::time::sleep(2 * ROUND_TRIP).await;
    assert_eq!(reader.metrics.topics.total(Count::Downloads), 2, "one look reads nothing ahead");

    let (reader, started) = cold();
    assert!(read_all(&reader, &segment).await.unwrap() == original);
    assert!(started.elapsed() <= 5 * ROUND_TRIP, "80 chunks took {:?}", started.elapsed());
}

#[tokio::test]
async fn an_object_that_is_cut_short_in_a_request_keeps_the_chunks_before_the_cut() {
    let store = store();
    let (segment, _) = upload(&store, 0, 18, Codec::None).await;
    let reader = Reader::new(store.clone(), 64 << 20, Metrics::default());
    read(&reader, &segment, 0).await.unwrap();
    let path = store.path(segment.object);
    let start = store.objects.get_range(&path, 0..13 * RECORD_BYTES as u64).await.unwrap();
    store.objects.put(&path, start.into()).await.unwrap();
    for from in [3, 6, 9] {
        read(&reader, &segment, from).await.unwrap();
    }
    for from in [12, 15] {
        assert!(read(&reader, &segment, from).await.unwrap_err().is_loss());
    }
}

#[tokio::test]
async fn a_download_counts_as_queued_until_it_has_a_slot() {
    let (store, metrics) = (store(), Metrics::default());
    let (segment, _) = upload(&store, 0, 1, Codec::None).await;
    let reader = Reader::new(store, 64 << 20, metrics.clone());
    let slots = &reader.download_slots;
    let others = slots.acquire_many(slots.available_permits() as u32).await;
    assert!(reader.read(&segment, &[], 0, EVERYTHING).is_pending());
    tokio::task::yield_now().await;
    assert_eq!(metrics.tier.queued_downloads.get(), 1);
    drop(others);
    read(&reader, &segment, 0).await.unwrap();
    assert_eq!(metrics.tier.queued_downloads.get(), 0);
}

#[tokio::test]
async fn many_readers_of_a_small_cache_all_finish_and_download_nothing_twice() {
    // The smaller cache cannot hold even one chunk.
    for cache_bytes in [3 << 20, 1 << 19] {
        let (store, metrics) = (store(), Metrics::default());
        let reader = Reader::new(store.clone(), cache_bytes, metrics.clone());
        let mut segments = Vec::new();
        for partition in 0..8 {
            segments.push(upload(&store, partition, 6, Codec::None).await);
        }
        futures_util::future::join_all(segments.iter().map(async |(segment, original)| {
            assert!(read_all(&reader, segment).await.unwrap() == *original);
            assert!(reader.chunks.bytes() <= cache_bytes.max(1 << 20));
        }))
        .await;
        let stored: u64 = segments.iter().map(|(segment, _)| segment.object_size).sum();
        // Only footers may be fetched again.
        assert!(metrics.topics.total(Count::DownloadedBytes) < stored + RECORD_BYTES as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_cache_is_clogged_only_by_responses_that_are_not_sent() {
    let reader = Reader::new(store(), 1 << 20, Metrics::default());
    let (cache, first) = (&reader.chunks, (object(0), 0));
    let claim = |partition| cache.claim(&[((object(partition), 0), 1 << 20)], cache::Need::Now);
    assert!(claim(0) && !claim(1) && !reader.is_clogged());
    cache.fill(first, Ok(Vec::new()));
    let unsent = cache.get(first);
    assert!(!claim(1) && reader.is_clogged());
    drop(unsent);
    cache.hold(first, true);
    assert!(!claim(1) && !reader.is_clogged());
}

#[tokio::test]
async fn a_damaged_object_is_never_served() {
    let store = store();
    let (segment, _) = upload(&store, 0, 6, Codec::Zstd).await;
    let path = store.path(segment.object);
    let whole = store.objects.get(&path).await.unwrap().bytes().await.unwrap();
    let (footer, end) = (segment.footer_position as usize, whole.len());
    for (position, message) in [
        (40, "chunk that ends at offset 3 fails its CRC"),
        (footer - 100, "chunk that ends at offset 6 fails its CRC"),
        (footer + 5, "footer fails its CRC"),
        (end - 9, "has format version 254"),
    ] {
        let mut damaged = whole.to_vec();
        damaged[position] ^= 0xff;
        store.objects.put(&path, damaged.into()).await.unwrap();
        let reader = Reader::new(store.clone(), 64 << 20, Metrics::default());
        let error = read_all(&reader, &segment).await.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[tokio::test]
async fn an_upload_to_a_directory_that_a_crash_cut_short_leaves_nothing_once_deleted() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Store::open(&TierLocation::Directory(dir.path().into())).unwrap().of_cluster("cluster");
    let mut upload = store.begin_upload(object(0), true).await.unwrap();
    upload.send("half".into()).await.unwrap();
    // A killed process runs no destructor.
    std::mem::forget(upload);
    let partition_dir = dir.path().join(store.path(object(0)).as_ref()).with_file_name("");
    let files = || std::fs::read_dir(&partition_dir).map_or(0, Iterator::count);
    assert_eq!(files(), 1);
    store.delete(object(0), None).await.unwrap();
    assert_eq!(files(), 0);
}

#[tokio::test]
async fn parts_on_their_way_do_not_count_as_stored() {
    let mut upload = store().begin_upload(object(0), true).await.unwrap();
    for (part, stored) in [("a", 0), ("bb", 0), ("ccc", 1), ("dddd", 3)] {
        upload.send(part.into()).await.unwrap();
        assert_eq!(upload.stored_bytes(), stored);
    }
}

#[tokio::test]
async fn a_directory_that_has_lost_its_marker_is_not_taken_for_the_store() {
    let dir = tempfile::tempdir().unwrap();
    let store =
        Store::open(&TierLocation::Directory(dir.path().into())).unwrap().of_cluster("cluster");
    store.mark().await.unwrap();
    store.check_mounted().await.unwrap();
    std::fs::remove_dir_all(dir.path().join("cluster")).unwrap();
    upload(&store, 0, 1, Codec::None).await;
    assert!(store.check_mounted().await.is_err());
}
