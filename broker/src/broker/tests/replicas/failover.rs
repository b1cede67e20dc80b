//! Volumes that fail, hang, crawl and vanish while the broker runs, and come back.

use VolumeState::{Failed, Offline, Online};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_meets_the_leaders_failure_is_acknowledged_by_the_others() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2, 3]).await;
    site.afflict(1, Ailment::Fails);
    broker.write_all(10..20).await;
    eventually(|| broker.assignment().leader == 2).await;
    assert_eq!((broker.assignment().in_sync, broker.assignment().leader_epoch), (vec![2, 3], 1));
    assert_eq!(broker.states(), [Failed, Online, Online]);
    assert_eq!(broker.write(19, 19).await, Ok(19), "a retry is still known");

    assert!(broker.cluster.bring_online(1, false).await.is_err());
    site.mend(1);
    broker.cluster.bring_online(1, false).await.unwrap();
    broker.write_all(20..30).await;
    site.assert_level(&broker).await;
    assert_eq!(broker.elect(Election::Preferred).await, Ok(()));
    broker.assert_has(30).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_that_hangs_is_given_up_and_returns_when_it_answers() {
    let site = Site::with_volumes(3, &["replica.lag.time.max.ms=1000"]);
    let broker = site.run_with(&[1, 2, 3]).await;
    site.afflict(1, Ailment::Hangs);
    broker.write_all(10..20).await;
    assert_eq!(broker.states()[0], Failed);
    let refusal = broker.cluster.bring_online(1, false).await.unwrap_err();
    assert!(refusal.to_string().contains("has not finished a write"), "{refusal}");

    site.mend(1);
    site.assert_level(&broker).await;
    broker.assert_has(20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_that_crawls_leaves_the_in_sync_sets_and_stays_online() {
    let site = Site::with_volumes(3, &["replica.lag.time.max.ms=2000"]);
    let broker = site.run().await;
    let new =
        NewTopic { name: "t".into(), assignments: vec![vec![1, 2, 3]; 200], ..NewTopic::default() };
    broker.topics.create(new, false).await.unwrap();
    // No one write is slow enough to count as a hang, but together they take a minute.
    site.disk.afflict(&site.dir(1).join("logs"), Some(Ailment::Takes(Duration::from_millis(100))));
    let topic = broker.core.partitions.topic("t").unwrap();
    let ends = Vec::from_iter(topic.online().map(|partition| {
        (
            partition,
            partition.append(Builder::times(&[0]).build(), &topic.config, 0).unwrap().end_offset,
        )
    }));
    for (partition, end_offset) in ends {
        partition.acknowledge(end_offset, Acks::Committed).await.unwrap();
    }
    eventually(|| broker.assignment().in_sync == [2, 3]).await;
    assert_eq!(broker.states(), [Online; 3]);

    site.disk.afflict(&site.dir(1).join("logs"), None);
    site.assert_level(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_emptied_volume_is_rebuilt_with_its_producers_and_without_what_is_tiered() {
    let mut site = Site::with_volumes(3, &[]);
    site.settings.tier.is_default = false;
    let broker = site.start().await;
    broker.create_on(&[1, 2, 3]).await;
    broker.configure(&[("remote.storage.enable", "true")]).await;
    broker.write_all(0..8).await;
    broker.produce(2).await;
    site.tier_below(&broker, 8, 8).await;
    assert_eq!(site.segment_objects().await, 2, "one object for each segment");

    broker.cluster.start();
    site.unplug(3);
    eventually(|| broker.states()[2] == Failed).await;
    broker.cluster.bring_online(3, false).await.unwrap();
    site.assert_level(&broker).await;
    assert!(site.segments(&broker, 3).keys().eq([&PathBuf::from(format!("{:020}.log", 8))]));

    for volume in [1, 2] {
        broker.cluster.take_offline(volume, false).await.unwrap();
    }
    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    assert_eq!(broker.states(), [Offline, Offline, Online]);
    assert_eq!(broker.write(7, 7).await, Ok(7), "the producer's last batch was never copied");
    assert_eq!(broker.consume().await, Vec::from_iter(0..10));
    assert!(
        broker
            .core
            .policy_listings()
            .iter()
            .any(|it| it.name == "puppet" && it.latest_failure.is_none())
    );
    assert!(broker.cluster.take_offline(3, true).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_are_never_evicted_into_the_default_tier() {
    let site = Site::with_volumes(2, &[]);
    let broker = site.start().await;
    broker.create_on(&[1, 2]).await;
    broker.configure(&[("remote.storage.enable", "true")]).await;
    broker.write_all(0..10).await;
    site.tier_below(&broker, 8, 8).await;
    assert_eq!((site.segment_objects().await, broker.disk_start()), (2, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_majority_reads_go_on_and_writes_wait_for_a_volume_or_an_operator() {
    for accepts_loss in [false, true] {
        let site = Site::with_volumes(3, &[]);
        let broker = site.run_with(&[1, 2, 3]).await;
        site.fail(&broker, 1).await;
        site.fail(&broker, 2).await;
        let refusal = broker.write(10, 10).await.unwrap_err();
        assert!(refusal.message.contains("--accept-data-loss"), "{refusal}");
        assert_eq!(broker.assignment().leader, 3);
        broker.assert_has(10).await;
        assert!(broker.cluster.take_offline(1, false).await.is_err());

        site.mend(1);
        match accepts_loss {
            true => broker.cluster.take_offline(1, true).await.unwrap(),
            false => broker.cluster.bring_online(1, false).await.unwrap(),
        };
        broker.write_all(10..20).await;
        site.stop(broker).await;
        site.mend(2);
        let broker = site.run().await;
        broker.cluster.bring_online(1, false).await.unwrap();
        site.assert_level(&broker).await;
        broker.assert_has(20).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_behind_leads_only_on_request_and_the_old_leader_is_then_cut_back() {
    for by_config in [false, true] {
        let mut site = Site::with_volumes(3, &[]);
        let broker = site.run_with(&[1, 2]).await;
        broker.cluster.take_offline(2, false).await.unwrap();
        broker.write_all(10..19).await;
        broker.cluster.take_offline(1, false).await.unwrap();
        assert_eq!(
            broker.elect(Election::Unclean).await,
            Err(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)
        );
        assert_eq!(broker.cluster.bring_online(2, false).await.unwrap().leaderless, 1);

        match by_config {
            true => broker.configure(&[("unclean.leader.election.enable", "true")]).await,
            false => broker.elect(Election::Unclean).await.unwrap(),
        }
        eventually(|| broker.assignment().leader == 2).await;
        for sequence in 10..13 {
            assert_eq!(
                broker.write(sequence, -i64::from(sequence) + 100).await,
                Ok(sequence.into())
            );
        }
        broker.cluster.bring_online(1, false).await.unwrap();
        site.assert_level(&broker).await;
        assert!(
            broker.core.metrics.copied_bytes.get() < broker.segment_bytes(),
            "it was cut, not emptied"
        );

        // Volume 1's journal still has the records that were cut.
        broker.cluster.take_offline(2, false).await.unwrap();
        site.cut_power(broker, 1).await;
        assert_eq!(site.run().await.values().await[9..], [9, 90, 89, 88]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_replica_does_not_come_back_empty_unless_that_is_accepted() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[2]).await;
    site.unplug(2);
    eventually(|| broker.states()[1] == Failed).await;
    assert_eq!(broker.cluster.bring_online(2, false).await.unwrap().leaderless, 1);
    assert_eq!(broker.write(0, 0).await.unwrap_err().code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    assert_eq!(broker.cluster.bring_online(2, true).await.unwrap().leaderless, 0);
    broker.write_all(0..1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_volume_serves_reads_after_it_fails_and_writes_once_it_is_mended() {
    let site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    site.afflict(1, Ailment::Fails);
    assert_eq!(broker.write(10, 10).await.unwrap_err().code, ErrorCode::KAFKA_STORAGE_ERROR);
    broker.assert_has(10).await;
    site.mend(1);
    broker.cluster.bring_online(1, false).await.unwrap();
    broker.write_all(10..12).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_topic_that_is_deleted_while_a_volume_is_away_leaves_it_on_its_return() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2, 3]).await;
    broker.cluster.take_offline(3, false).await.unwrap();
    broker.topics.delete(broker.log().topic).await.unwrap();
    eventually(|| broker.core.catalog.read().deleted_topics.is_empty()).await;
    broker.cluster.bring_online(3, false).await.unwrap();
    assert!(site.disk.list(&site.dir(3).join("logs")).unwrap().is_empty());
    assert!(site.disk.list(&site.dir(3).join("set-aside")).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hang_that_costs_the_majority_leaves_the_operator_in_charge() {
    let site = Site::with_volumes(3, &["replica.lag.time.max.ms=1000"]);
    let broker = site.run_with(&[1, 2, 3]).await;
    site.fail(&broker, 1).await;
    site.afflict(2, Ailment::Hangs);
    assert_eq!(broker.write(10, 10).await.unwrap_err().code, ErrorCode::KAFKA_STORAGE_ERROR);
    broker.cluster.take_offline(2, true).await.unwrap();
    broker.write_all(10..12).await;
    site.mend(2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_that_hangs_only_in_its_checkpoint_is_noticed_too() {
    let site = Site::with_volumes(
        3,
        &["replica.lag.time.max.ms=1000", "log.flush.offset.checkpoint.interval.ms=100"],
    );
    let broker = site.run_with(&[1, 2, 3]).await;
    for file in ["checkpoint", "catalog"] {
        site.disk.afflict(&site.dir(3).join(file), Some(Ailment::Hangs));
    }
    broker.write_all(10..11).await;
    eventually(|| broker.states()[2] == Failed).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_copy_that_is_brought_online_never_passes_for_the_volume() {
    for changes in (0..).step_by(5) {
        let mut site = Site::with_volumes(3, &[]);
        let broker = site.run_with(&[1]).await;
        let backup = site.disk.backup();
        broker.write_all(10..12).await;
        broker.cluster.take_offline(1, false).await.unwrap();
        site.plug(1, &backup);
        site.disk.fail_after(changes);
        let is_done = broker.cluster.bring_online(1, false).await.is_ok();
        site.cut_power(broker, changes).await;

        let broker = site.run().await;
        assert_eq!(
            broker.cluster.bring_online(1, false).await.unwrap().leaderless,
            1,
            "after {changes} changes"
        );
        if is_done {
            break;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_that_hangs_in_the_middle_of_a_round_of_syncs_returns_too() {
    let site = Site::with_volumes(3, &["replica.lag.time.max.ms=1000"]);
    let broker = site.run().await;
    let assignments = vec![vec![1, 2, 3]; 2];
    broker
        .topics
        .create(NewTopic { name: "t".into(), assignments, ..NewTopic::default() }, false)
        .await
        .unwrap();
    let afflict = |ailment| {
        for journal in ["journal-a", "journal-b"] {
            site.disk.afflict(&site.dir(1).join(journal), ailment);
        }
    };
    let topic = broker.core.partitions.topic("t").unwrap();
    let append = |index: usize, bytes| {
        let batch = Builder::values(&[&vec![0; bytes]]).build();
        topic.partitions[index].as_ref().unwrap().append(batch, &topic.config, 0).unwrap();
    };
    // While one round dawdles, the next gathers a log for the journal and one to sync in place.
    afflict(Some(Ailment::Takes(Duration::from_millis(200))));
    append(0, 1);
    tokio::time::sleep(Duration::from_millis(50)).await;
    append(0, 1);
    append(1, 2000);
    let log = topic.partitions[0].as_ref().unwrap().leader().log;
    eventually(|| log.committed() > 0).await;
    afflict(Some(Ailment::Hangs));
    append(0, 1);
    // Its state says so before the in-sync set does.
    eventually(|| broker.states()[0] == Failed && broker.assignment().out_of_sync() == [1]).await;
    afflict(None);
    site.assert_level(&broker).await;
}
