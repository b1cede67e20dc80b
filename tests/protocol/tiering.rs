//! Tiering to a directory: uploads, evictions, reads from the tier, and the removal of objects.

use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use kafka_protocol::ResponseError::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::harness::*;

fn setup() -> Setup {
    Setup::new().tiered().brisk().set("log.segment.bytes", 1 << 20)
}

fn bytes_out(broker: &Broker, source: &str) -> usize {
    broker.metric("ottla_fetched_bytes_total", &[&format!(r#"source="{source}""#)]) as usize
}

/// Writes seven records to `events`, and waits until the first six are in the tier alone.
fn fill_and_evict(broker: &Broker) -> Vec<Bytes> {
    let mut client = broker.client();
    client.create_topic("events", 1, &[("local.retention.bytes", "1")]);
    let values = client.fill("events", 7);
    eventually("the closed segments leave the disk", || broker.setup.segments("events").len() == 1);
    assert_eq!(client.offset("events", EARLIEST_LOCAL), 6);
    values
}

#[test]
fn closed_segments_are_uploaded_at_once_and_read_from_disk_while_they_are_hot() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let values = client.fill("events", 5);
    eventually("both are uploaded", || broker.metric("ottla_tier_uploads_total", &[]) == 2.0);
    assert_eq!((broker.setup.objects().len(), broker.setup.segments("events").len()), (2, 3));
    let ends = [EARLIEST, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD, LATEST];
    assert_eq!(ends.map(|end| client.offset("events", end)), [0, 0, 3, 4, 5]);

    assert!(client.values("events") == values);
    assert_eq!(bytes_out(&broker, "tier"), 0);
    assert!(broker.metric("ottla_policy_calls_total", &[r#"decision="hotset""#]) > 0.0);
}

#[test]
fn a_consumer_crosses_from_the_tier_to_the_disk_unnoticed() {
    let mut broker = setup().start();
    let values = fill_and_evict(&broker);
    eventually("they are counted", || broker.metric("ottla_tier_evictions_total", &[]) == 3.0);
    // A clean stop uploads the tail, which stays on the disk too.
    for (stop, tiered) in [Broker::kill, Broker::stop, Broker::kill].into_iter().zip([5, 5, 6]) {
        let mut client = broker.client();
        assert!(client.values("events") == values);
        assert_eq!(bytes_out(&broker, "tier") / FILLER_BYTES, 6);
        assert_eq!(bytes_out(&broker, "disk") / FILLER_BYTES, 1);
        let ends = [EARLIEST, EARLIEST_LOCAL, LATEST_TIERED, LATEST];
        assert_eq!(ends.map(|end| client.offset("events", end)), [0, 6, tiered, 7]);
        broker = stop(broker).start();
    }
    assert_eq!(broker.setup.objects().len(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn the_tier_has_threads_of_a_lower_priority_and_nothing_else_is_lowered() {
    let broker = setup().start();
    let values = fill_and_evict(&broker);
    assert!(broker.client().values("events") == values);
    let usual = rustix::process::getpriority_process(None).unwrap();
    eventually("each thread has set its priority", || {
        let (tier, others): (Vec<_>, Vec<_>) =
            broker.threads().into_iter().partition(|(name, _)| name == "background");
        !tier.is_empty()
            && tier.iter().all(|&(_, niceness)| niceness == 19.min(usual + 10))
            && others.iter().all(|&(_, niceness)| niceness == usual)
    });
}

#[test]
fn the_tier_gives_back_the_very_batches_and_finds_any_offset_or_time() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let start = now_ms() - 100_000;
    // The largest timestamp is early in the log, in the middle of a batch.
    let time_of = |offset: i64| start + if offset == 151 { 5000 } else { offset * 10 };
    for (base, codec) in (0..300).step_by(3).zip(Codec::ALL.into_iter().cycle()) {
        let batch = Batch::of((base..base + 3).map(|seed| noise(seed as u64, 12_000)));
        client.append("events", &batch.timestamps((base..).map(time_of)).codec(codec));
    }
    let first_batch = |client: &mut Client, offset| {
        let mut request = long_poll("events", &[(0, offset)]);
        request.topics[0].partitions[0].partition_max_bytes = 1;
        client.call(FETCH_VERSION, &request).responses.remove(0).partitions.remove(0).records
    };
    let observe = |client: &mut Client| {
        let times = (0..300).step_by(7).map(time_of).chain([MAX_TIMESTAMP, start + 5001]);
        let found: Vec<_> = times.map(|time| client.list_offset("events", time)).collect();
        let read: Vec<_> = (0..300).rev().step_by(7).map(|at| first_batch(client, at)).collect();
        (found, read)
    };
    let from_disk = observe(&mut client);
    assert_eq!(client.offset("events", MAX_TIMESTAMP), 151);

    client.set_topic_config("events", "local.retention.bytes", "1");
    eventually("the closed segments leave the disk", || broker.setup.segments("events").len() == 1);
    assert!(client.offset("events", EARLIEST_LOCAL) > 200);
    let from_tier = observe(&mut client);
    assert_eq!(from_tier.0, from_disk.0);
    assert!(from_tier.1 == from_disk.1);
}

#[test]
fn one_fetch_reads_many_partitions_from_the_tier_within_its_limit() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[("local.retention.bytes", "1")]);
    for partition in [0, 1, 2].repeat(3) {
        client.produce("events", partition, &Batch::of([noise(0, FILLER_BYTES)]));
    }
    eventually("each has evicted", || broker.metric("ottla_tier_evictions_total", &[]) == 3.0);

    let mut counts = |max_bytes| {
        let request = long_poll("events", &[(0, 0), (1, 0), (2, 0)]).with_max_bytes(max_bytes);
        let partitions = client.call(FETCH_VERSION, &request).responses.remove(0).partitions;
        partitions.iter().map(|partition| records(&partition.records).len()).collect::<Vec<_>>()
    };
    eventually("one response has all three", || counts(i32::MAX) == [2, 2, 2]);
    assert_eq!(counts(1).iter().sum::<usize>(), 1);
    assert_eq!(counts(FILLER_BYTES as i32 * 7 / 2).iter().sum::<usize>(), 3);
}

#[test]
fn the_tail_of_an_idle_partition_reaches_the_tier_under_confluents_setting() {
    let broker = setup().set("confluent.tier.local.hotset.ms", 100).start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    // A timestamp in the future must not pin it to the disk.
    client.append("events", &Batch::of(["a", "b"]).timestamps([now_ms() + 1_800_000; 2]));
    eventually("it is evicted", || client.offset("events", EARLIEST_LOCAL) == 2);
    assert_eq!(client.values("events"), ["a", "b"]);
}

#[test]
fn without_a_tier_url_a_topic_has_to_opt_in() {
    let broker = Setup::new().brisk().set("log.segment.bytes", 1 << 20).start();
    let mut client = broker.client();
    client.create_topic("local", 1, &[]);
    client.fill("local", 3);
    client.create_topic(
        "tiered",
        1,
        &[("remote.storage.enable", "true"), ("local.retention.bytes", "1")],
    );
    let values = client.fill("tiered", 3);
    eventually("it is evicted", || client.offset("tiered", EARLIEST_LOCAL) == 2);
    assert!(client.values("tiered") == values);
    assert_eq!(client.offset("local", LATEST_TIERED), -1);
    assert_eq!(files(&broker.setup.data_dir(), "segment").len(), 1);
}

#[test]
fn retention_counts_each_byte_once_and_removes_objects() {
    let broker = setup().start();
    let values = fill_and_evict(&broker);
    let mut client = broker.client();
    client.set_topic_config("events", "retention.bytes", "1500000");
    eventually("the oldest object is gone", || broker.setup.objects().len() == 2);
    assert!(client.values("events") == values[2..]);
    assert_eq!(error(client.fetch("events", 0, 1).error_code), Some(OffsetOutOfRange));

    client.set_topic_config("events", "retention.ms", "1");
    eventually("everything expires", || client.offset("events", EARLIEST) == 7);
    let broker = broker.kill().start();
    assert_eq!(broker.client().offset("events", EARLIEST), 7);
    eventually("all objects are gone", || broker.setup.objects().is_empty());
}

#[test]
fn deleting_a_topic_removes_its_objects_and_not_those_of_its_successor() {
    let broker = setup().set("confluent.tier.topic.delete.check.interval.ms", 50).start();
    fill_and_evict(&broker);
    let old_objects = broker.setup.objects();
    broker.client().delete_topic("events");
    let values = fill_and_evict(&broker);
    eventually("the old objects are gone", || old_objects.iter().all(|object| !object.exists()));
    assert!(broker.client().values("events") == values);
}

#[test]
fn the_removal_of_a_deleted_topics_objects_survives_a_crash() {
    let broker = setup().set("confluent.tier.topic.delete.check.interval.ms", 50).start();
    fill_and_evict(&broker);
    let outage = Outage::begin(&broker.setup);
    broker.client().delete_topic("events");
    let setup = broker.kill();
    outage.end();
    assert_eq!(setup.objects().len(), 3);

    let broker = setup.start();
    eventually("the objects are gone", || broker.setup.objects().is_empty());
}

#[test]
fn while_the_store_is_down_writes_go_on_and_nothing_is_evicted() {
    let broker = setup().start();
    let mut values = fill_and_evict(&broker);
    let mut client = broker.client();
    let outage = Outage::begin(&broker.setup);
    values.extend(client.fill("events", 4));
    let passes = || broker.metric("ottla_policy_calls_total", &[r#"decision="hotset""#]);
    let before = passes();
    eventually("the hotset is looked at again", || passes() > before + 3.0);
    assert_eq!(client.offset("events", EARLIEST_LOCAL), 6);
    assert_eq!(client.consume("events", 0, 6).len(), 5);

    // An error that consumers retry. OFFSET_OUT_OF_RANGE would make them skip the records.
    let failed = client.call(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    assert_eq!(error(failed.responses[0].partitions[0].error_code), Some(KafkaStorageError));

    outage.end();
    eventually("uploads catch up", || client.offset("events", EARLIEST_LOCAL) == 10);
    eventually("reads work again", || client.fetch("events", 0, 0).error_code == 0);
    assert!(client.values("events") == values);
}

#[test]
fn an_outage_that_outlasts_the_disk_refuses_writes_until_the_store_is_back() {
    let setup = setup().set("volume.reserve.bytes", 1 << 20);
    let config = setup.root().join("ottla.toml");
    fs::write(&config, format!("[[volume]]\ncapacity = {}", 8 << 20)).unwrap();
    let broker = setup.flag("--config", config).start();
    let (mut values, mut client) = (fill_and_evict(&broker), broker.client());
    let mut write = || {
        let value = noise(values.len() as u64, FILLER_BYTES);
        let refusal = error(client.produce("events", 0, &Batch::of([value.clone()])).error_code);
        values.extend(refusal.is_none().then(|| value.into()));
        refusal
    };
    let outage = Outage::begin(&broker.setup);
    let (taken, refusal) = (0..).find_map(|count| Some((count, write()?))).unwrap();
    assert!(taken * FILLER_BYTES > 4 << 20 && refusal == KafkaStorageError, "{taken} {refusal}");
    assert_eq!(broker.get("/healthz"), "ok\n");

    outage.end();
    eventually("it takes writes again", || write().is_none());
    eventually("it has caught up", || broker.setup.segments("events").len() == 1);
    assert!(client.values("events") == values);
}

#[test]
fn while_the_store_is_down_retention_still_frees_the_disk() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("retention.bytes", "1")]);
    let _outage = Outage::begin(&broker.setup);
    client.fill("events", 5);
    eventually("the closed segments are deleted", || broker.setup.segments("events").len() == 1);
    assert_eq!(client.offset("events", EARLIEST), 4);
}

#[test]
fn a_producer_is_remembered_after_its_records_have_left_the_disk() {
    let broker = setup().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("local.retention.bytes", "1")]);
    let batch = Batch::of(["once"]).producer(client.new_producer(), 0, 0);
    client.append("events", &batch);
    client.fill("events", 3);
    eventually("it is evicted", || client.offset("events", EARLIEST_LOCAL) > 0);
    assert_eq!(broker.kill().start().client().append("events", &batch), 0);
}

#[test]
fn a_damaged_object_is_never_served() {
    let broker = setup().start();
    let values = fill_and_evict(&broker);
    let setup = broker.stop();
    for object in setup.objects() {
        let mut bytes = fs::read(&object).unwrap();
        bytes[FILLER_BYTES / 2] ^= 1;
        fs::write(object, bytes).unwrap();
    }

    let broker = setup.start();
    let mut client = broker.client();
    let response = client.call(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    let partition = &response.responses[0].partitions[0];
    assert_eq!(
        (error(partition.error_code), records(&partition.records).len()),
        (Some(KafkaStorageError), 0)
    );
    assert!(client.consume("events", 0, 6)[0].value.as_ref() == Some(&values[6]));
}

#[test]
fn a_store_that_lacks_the_objects_is_refused() {
    let broker = setup().start();
    fill_and_evict(&broker);
    let setup = broker.stop();
    let elsewhere = setup.root().join("elsewhere");
    fs::create_dir(&elsewhere).unwrap();
    let complaint = setup.flag("--tier", format!("file://{}", elsewhere.display())).fail_to_start();
    assert!(complaint.contains("elsewhere"), "{complaint}");
}

/// A file stands where the tier's directory was, so that every request fails, even for root.
pub struct Outage {
    dir: PathBuf,
    file: PathBuf,
}

impl Outage {
    pub fn begin(setup: &Setup) -> Self {
        let outage = Self { dir: setup.tier_dir(), file: setup.root().join("stand-in") };
        fs::write(&outage.file, "").unwrap();
        outage.swap();
        outage
    }

    pub fn end(self) {
        self.swap();
    }

    /// In one step, or an upload could make a new directory in between.
    fn swap(&self) {
        renameat_with(CWD, &self.dir, CWD, &self.file, RenameFlags::EXCHANGE).unwrap();
    }
}
