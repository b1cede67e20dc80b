//! The bound on what is not in the bucket yet, its metric, and the uploads at a stop.

use rustix::process::Signal;

use crate::groups::{commit, commit_request};
use crate::harness::*;
use crate::tiering::Outage;

fn lag(broker: &Broker) -> f64 {
    broker.metric("ottla_tier_backup_lag_seconds", &[])
}

fn append_to_each(client: &mut Client, topic: &str, partitions: i32) {
    for partition in 0..partitions {
        assert_eq!(client.produce(topic, partition, &Batch::of(["a"])).error_code, 0);
    }
}

#[test]
fn an_idle_tail_is_uploaded_though_no_hotset_pass_comes_and_stays_on_the_disk() {
    let setup = Setup::new().tiered().set("remote.log.manager.task.interval.ms", 3_600_000);
    let broker = setup.set("tier.upload.lag.ms", 200).start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[]);
    client.create_topic("scratch", 1, &[("remote.storage.enable", "false")]);
    client.append("scratch", &Batch::of(["a"]));
    for (offset, time) in (0..).zip([now_ms() + 1_800_000, now_ms() - 86_400_000, -1]) {
        client.append("events", &Batch::of(["a"]).timestamps([time]));
        eventually("it can be restored", || lag(&broker) == 0.0);
        assert_eq!(client.offset("events", LATEST_TIERED), offset);
    }
    assert_eq!((broker.setup.objects().len(), client.offset("events", EARLIEST_LOCAL)), (3, 0));
}

#[test]
fn the_hotset_takes_a_tail_off_the_disk_by_the_brokers_clock() {
    let broker = Setup::new().tiered().brisk().start();
    let mut client = broker.client();
    client.create_topic("old", 1, &[("local.retention.ms", "3600000")]);
    client.append("old", &Batch::of(["a"]).timestamps([now_ms() - 86_400_000]));
    client.create_topic("events", 1, &[("local.retention.ms", "100")]);
    for (end, time) in (1..).zip([now_ms() + 1_800_000, now_ms() - 86_400_000, -1]) {
        client.append("events", &Batch::of(["a"]).timestamps([time]));
        eventually("it is evicted", || client.offset("events", EARLIEST_LOCAL) == end);
    }
    assert_eq!(client.offset("old", LATEST_TIERED), -1);
}

#[test]
fn a_stop_uploads_every_tail_and_the_offsets() {
    let broker = Setup::new().tiered().set("tier.stop.timeout.ms", PATIENCE.as_millis()).start();
    let mut client = broker.client();
    client.create_topic("events", 100, &[]);
    append_to_each(&mut client, "events", 100);
    assert_eq!(commit(&mut client, 8, &commit_request("billing", &[("events", 0, 1, "")])), [None]);
    assert!(lag(&broker) > 0.0);

    let broker = broker.stop().start();
    assert_eq!((broker.setup.objects().len(), lag(&broker)), (100, 0.0));
    assert_eq!(broker.stop().objects().len(), 100);
}

#[test]
fn a_stop_without_the_store_says_what_it_left_and_the_next_start_uploads_that() {
    let broker = Setup::new().tiered().start();
    let mut client = broker.client();
    client.create_topic("events", 2, &[]);
    append_to_each(&mut client, "events", 2);
    let outage = Outage::begin(&broker.setup);
    let (setup, log) = broker.stop_and_read_log(Signal::TERM);
    assert!(log.contains("before the backup is complete") && log.contains("events-1"), "{log}");

    outage.end();
    let broker = setup.brisk().set("tier.upload.lag.ms", 200).start();
    eventually("it has caught up", || lag(&broker) == 0.0);
    assert_eq!(broker.setup.objects().len(), 2);

    let outage = Outage::begin(&broker.setup);
    append_to_each(&mut broker.client(), "events", 1);
    broker.await_verdict("/readyz", 200, &["degraded", "tier_failing", "backup_behind"]);
    outage.end();
    broker.await_verdict("/readyz", 200, &["ok"]);
}

#[test]
fn a_broker_without_a_tier_url_uploads_nothing_at_a_stop_and_has_no_such_metric() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[("remote.storage.enable", "true")]);
    broker.client().append("events", &Batch::of(["a"]));
    assert!(!broker.get("/metrics").contains("backup_lag"));
    assert!(files(&broker.stop().data_dir(), "segment").is_empty());
}
