//! What a start makes of volumes that are missing, old, swapped, foreign or have gone on alone.

use VolumeState::{Failed, Online};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn any_one_of_three_may_be_missing_and_is_not_taken_for_new() {
    for lost in 1..=3 {
        let mut site = Site::with_volumes(3, &[]);
        let broker = site.run_with(&[1, 2, 3]).await;
        site.cut_power(broker, 0).await;
        site.unplug(lost);
        let broker = site.run().await;
        assert_eq!(broker.states()[lost as usize - 1], Failed);
        assert!(site.disk.list(&site.dir(lost)).is_err(), "nothing is written to a mount point");
        broker.write_all(10..12).await;
        broker.assert_has(12).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_minority_starts_only_at_the_operators_risk() {
    let mut site = Site::with_volumes(3, &[]);
    site.stop(site.run_with(&[1, 2, 3]).await).await;
    let (disks, _) = (site.unplug(1), site.unplug(2));
    assert!(site.refusal().await.contains("only 1 of 3 volumes"));
    let broker = site.run_at_risk().await;
    broker.write_all(10..12).await;
    site.stop(broker).await;

    // The two make a majority of what they know, and are behind.
    let third = site.unplug(3);
    [1, 2].into_iter().for_each(|volume| site.plug(volume, &disks));
    assert!(site.refusal().await.contains("older than"));
    site.plug(3, &third);
    let broker = site.run().await;
    site.assert_level(&broker).await;
    broker.assert_has(12).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_the_survivor_goes_on_and_a_start_sees_if_both_have() {
    let mut site = Site::with_volumes(2, &[]);
    site.stop(site.run_with(&[1, 2]).await).await;
    let second = site.unplug(2);
    let broker = site.run().await;
    broker.write_all(10..13).await;
    site.stop(broker).await;

    let first = site.unplug(1);
    site.plug(2, &second);
    let broker = site.run_at_risk().await;
    assert_eq!(broker.write(10, 99).await, Ok(10));
    site.stop(broker).await;

    site.plug(1, &first);
    assert!(site.refusal().await.contains("each gone on alone"));
    let broker = site.run_at_risk().await;
    site.assert_level(&broker).await;
    assert_eq!(broker.values().await[9..], [9, 99]);
    let folders = site.disk.list(&site.dir(1).join("set-aside")).unwrap();
    let kept = folders
        .iter()
        .flat_map(|it| site.disk.list(&site.dir(1).join("set-aside").join(it)).unwrap());
    let kept = std::collections::BTreeSet::from_iter(kept);
    assert!(
        kept.iter().eq(["catalog", "groups.state", "policies.state", "t-0", "transactions.state"]),
        "{kept:?}"
    );
    site.stop(broker).await;
    assert_eq!(site.run().await.states(), [Online; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_the_one_that_missed_a_commit_does_not_start_alone_though_nothing_says_it_failed() {
    let mut site = Site::with_volumes(2, &[]);
    // Without its tasks, the broker never gets to record the failure.
    let broker = site.start().await;
    site.afflict(1, Ailment::Fails);
    let record = crate::catalog::Record::ProducerIds { next: 5_000 };
    broker.core.catalog.commit(vec![record]).await.unwrap();
    site.cut_power(broker, 0).await;

    let second = site.unplug(2);
    assert!(site.refusal().await.contains("the others may be newer"));
    site.plug(2, &second);
    let offsets = site.dir(2).join("groups.state");
    site.disk.afflict(&offsets, Some(Ailment::Fails));
    assert!(site.refusal().await.contains("groups.state"));
    site.disk.afflict(&offsets, None);
    let first = site.unplug(1);
    let broker = site.run().await;
    assert_eq!(broker.core.catalog.read().next_producer_id, 5_000);

    // Once it is back, it may be the survivor itself.
    site.plug(1, &first);
    broker.cluster.bring_online(1, false).await.unwrap();
    site.cut_power(broker, 0).await;
    site.unplug(2);
    assert_eq!(site.run().await.core.catalog.read().next_producer_id, 5_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_copy_of_a_volume_catches_up_but_never_leads() {
    for (replicas, is_of_same_run) in [(&[1, 2, 3][..], false), (&[1], false), (&[1], true)] {
        let mut site = Site::with_volumes(3, &[]);
        let mut broker = site.run_with(replicas).await;
        let backup = site.disk.backup();
        if !is_of_same_run {
            site.stop(broker).await;
            broker = site.run().await;
        }
        broker.write_all(10..20).await;
        site.stop(broker).await;

        site.plug(1, &backup);
        if replicas.len() == 1 {
            site.run_at_risk().await.assert_has(10).await;
        } else {
            let broker = site.run().await;
            site.assert_level(&broker).await;
            broker.assert_has(20).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn swapped_and_foreign_volumes_are_named_and_left_alone() {
    let (site, other) = (Site::with_volumes(3, &[]), Site::with_volumes(3, &[]));
    site.stop(site.run_with(&[1, 2, 3]).await).await;
    let disks = site.disk.backup();
    site.disk.restore(&site.dir(1), &disks, &site.dir(2));
    site.disk.restore(&site.dir(2), &disks, &site.dir(1));
    assert!(site.refusal().await.contains("is volume 2, not volume 1"));

    // It has been started more often, so its catalog looks newer.
    for _ in 0..3 {
        other.stop(other.run().await).await;
    }
    site.plug(2, &disks);
    site.disk.restore(&site.dir(1), &other.disk, &other.dir(1));
    let broker = site.run().await;
    broker.assert_has(10).await;
    let refusal = broker.cluster.bring_online(1, true).await.unwrap_err();
    assert!(refusal.to_string().contains("belongs to another cluster"), "{refusal}");
    let catalog = |site: &Site| site.disk.read(&site.dir(1).join("catalog")).unwrap();
    assert!(catalog(&site) == catalog(&other));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_only_volume_is_not_made_anew_on_an_empty_mount_point() {
    let mut site = Site::with_volumes(1, &[]);
    site.stop(site.run_with(&[1]).await).await;
    site.unplug(1);
    assert!(site.refusal().await.contains("is empty or missing"));
    assert!(site.run_at_risk().await.core.partitions.topics().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn volumes_are_added_by_the_settings_and_remembered_without_them() {
    let mut site = Site::with_volumes(1, &[]);
    site.stop(site.run_with(&[1]).await).await;
    for count in ["volumes=3", "volumes=1"] {
        site.settings =
            Settings::for_test(site.data_dir.path(), &[count, "default.replication.factor=3"]);
        let broker = site.run().await;
        assert_eq!(broker.states(), [Online; 3]);
        broker.assert_has(10).await;
        site.stop(broker).await;
    }
    let site = Site::with_volumes(2, &["default.replication.factor=3"]);
    assert!(site.refusal().await.contains("start with --volumes 3, or set it to 2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_in_the_very_first_start_needs_no_operator() {
    let mut site = Site::with_volumes(3, &[]);
    for changes in (0..).step_by(7) {
        site.disk = MemoryDisk::default();
        site.disk.fail_after(changes);
        let has_started = site.try_to_start().await.is_ok();
        site.disk = site.disk.cut_power(changes);
        assert_eq!(site.start().await.states(), [Online; 3], "after {changes} changes");
        if has_started {
            break;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_of_two_that_fails_while_starting_has_not_gone_on_alone() {
    let site = Site::with_volumes(2, &[]);
    site.stop(site.run_with(&[1, 2]).await).await;
    let checkpoint = site.dir(2).join("checkpoint");
    site.disk.afflict(&checkpoint, Some(Ailment::Fails));
    let broker = site.run().await;
    assert_eq!(broker.states(), [Online, Failed]);
    site.stop(broker).await;
    site.disk.afflict(&checkpoint, None);
    site.assert_level(&site.run().await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_of_two_that_has_been_away_does_not_go_on_if_the_other_fails_while_starting() {
    let site = Site::with_volumes(2, &[]);
    let broker = site.run_with(&[1, 2]).await;
    site.fail(&broker, 1).await;
    broker.write_all(10..13).await;
    site.stop(broker).await;
    site.mend(1);

    let offsets = site.dir(2).join("groups.state");
    site.disk.afflict(&offsets, Some(Ailment::Fails));
    assert!(site.refusal().await.contains("groups.state"));
    site.disk.afflict(&offsets, None);
    let broker = site.run().await;
    site.assert_level(&broker).await;
    broker.assert_has(13).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_whose_writes_hang_does_not_hold_up_a_start() {
    let site = Site::with_volumes(3, &["replica.lag.time.max.ms=1000"]);
    site.stop(site.run_with(&[1, 2, 3]).await).await;
    site.disk.afflict(&site.dir(1).join("catalog"), Some(Ailment::Hangs));
    let broker = site.run().await;
    assert_eq!(broker.states()[0], Failed);
    site.disk.afflict(&site.dir(1).join("catalog"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn starts_that_reach_one_volume_alone_do_not_make_it_the_newest() {
    let site = Site::with_volumes(3, &[]);
    site.stop(site.run().await).await;
    for round in 0..3 {
        // Those two can be read and synced, until they are written to.
        let limited = [1, 2].map(|volume| site.dir(volume).join("catalog"));
        limited.iter().for_each(|file| site.disk.afflict(file, Some(Ailment::IsFull)));
        let drafts = limited.each_ref().map(|file| file.with_added_extension("new"));
        drafts.iter().for_each(|file| site.disk.afflict(file, Some(Ailment::Fails)));
        assert!(site.try_to_start().await.is_err(), "round {round}");
        limited.iter().chain(&drafts).for_each(|file| site.disk.afflict(file, None));
    }
    let third = site.unplug(3);
    site.stop(site.run_with(&[1, 2]).await).await;
    site.plug(3, &third);
    site.run().await.assert_has(10).await;
}
