//! What a fetch from the disk may cost, and on which thread.

use super::*;
use crate::broker::{Broker, Descriptors};
use crate::disk::{self, FileRange};
use crate::partition::ReadError;
use crate::record::fuzz::bytes_of;
use crate::wire::client::{decode_response, encode_request};
use crate::wire::{fetch, produce};

/// The range of one read from offset 0, and the offset that follows it.
fn read(broker: &Running, bytes: usize) -> Result<(FileRange, Offset), ReadError> {
    let partition = broker.partition();
    let limit = Limit { end_offset: partition.high_watermark(), bytes, at_least_one: true };
    match broker.core.partitions.read(&partition, 0, limit, Isolation::ReadCommitted, 0)? {
        Read::Disk { range, next_offset, .. } => Ok((range, next_offset)),
        _ => panic!("it is on the disk"),
    }
}

#[tokio::test]
async fn a_fetch_of_what_is_cached_is_answered_without_a_change_of_thread() {
    let site = Site::new();
    let starting =
        Broker::start_in(site.settings.clone(), site.surroundings(), Descriptors::of_process());
    let broker = starting.await.unwrap();
    let ask = async |frame| broker.node.clone().take_request(1, frame).await?.await;
    let topic = NewTopic { name: "t".into(), ..NewTopic::default() };
    broker.node.topics.create(topic, false).await.unwrap();
    let batch = Builder::times(&[site.clock.now()]).build();
    let records = Some(bytes_of(std::slice::from_ref(&batch)).into());
    let partition_data = vec![produce::RequestPartition { index: 0, records }];
    let topic = produce::RequestTopic { name: "t".into(), partition_data, ..Default::default() };
    let write = produce::Request { acks: -1, topic_data: vec![topic], ..Default::default() };
    ask(encode_request(&write, 9)).await.unwrap();

    let partitions = vec![fetch::RequestPartition::default()];
    let topics = vec![fetch::RequestTopic { topic: "t".into(), partitions, ..Default::default() }];
    let request = encode_request(&fetch::Request { topics, ..Default::default() }, 12);
    // Many times, since a thread could be done before it is awaited.
    for _ in 0..20 {
        let frame = tokio::task::unconstrained(ask(request.clone())).now_or_never();
        let response = decode_response::<fetch::Request>(frame.unwrap().unwrap(), 12).unwrap();
        assert_eq!(response.responses[0].partitions[0].records.len(), batch.header.size);
    }
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn the_first_read_of_an_inherited_segment_is_left_to_a_thread_and_is_no_sign_of_damage() {
    let mut site = Site::new();
    let broker = site.start_filled().await;
    broker.partition().leader().volume.checkpoint().await.unwrap();
    let disk = site.disk.restart();
    let broker = site.restart(broker, disk).await;
    let is_cached = |bytes| match disk::from_cache(|| read(&broker, bytes)) {
        Err(ReadError::Disk(error)) if error.is_uncached() => false,
        outcome => outcome.map(|_| true).unwrap(),
    };
    assert!(!is_cached(0));
    assert_eq!(read(&broker, 0).unwrap().1, 1);
    assert!(is_cached(0));
    assert!(!is_cached(usize::MAX), "the other batches have yet to be checked");
    assert_eq!(read(&broker, usize::MAX).unwrap().1, BATCHES_PER_SEGMENT);
    assert!(is_cached(usize::MAX));
    let segment = broker.partition().leader().log.segment_at(0).unwrap();
    assert!(!segment.is_damaged.load(std::sync::atomic::Ordering::Relaxed));
}

#[tokio::test]
async fn a_volume_that_is_late_or_has_failed_is_read_only_by_threads_that_may_wait() {
    let site = Site::new();
    let broker = site.start_filled().await;
    let fuse = broker.partition().leader().volume.fuse.clone();
    let is_left_to_a_thread = || {
        read(&broker, 0).unwrap();
        let prompt = disk::from_cache(|| read(&broker, 0));
        matches!(prompt, Err(ReadError::Disk(error)) if error.is_uncached())
    };
    assert!(!is_left_to_a_thread());
    let late = || Ok(fuse.tick() > 0 && is_left_to_a_thread());
    assert!(fuse.attempt(disk::Pace::Prompt, late).unwrap());
    fuse.pull();
    assert!(is_left_to_a_thread());
}

/// Aborted transactions are looked up as far as that offset.
#[tokio::test]
async fn a_read_that_damage_cuts_short_tells_the_offset_at_which_it_ends() {
    let site = Site::new();
    let broker = site.start_filled().await;
    let (FileRange { file, len: batch_bytes, .. }, _) = read(&broker, 0).unwrap();
    file.write_at(2 * batch_bytes as u64, &[0xff]).unwrap();
    for bytes in [2 * batch_bytes, 3 * batch_bytes - 1] {
        let (range, next_offset) = read(&broker, bytes).unwrap();
        assert_eq!((range.len, next_offset), (2 * batch_bytes, 2));
    }
}
