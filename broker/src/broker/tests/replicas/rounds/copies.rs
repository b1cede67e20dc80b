//! Copies of compacted topics and of policies: kept current, and swept once they are superseded.

use super::super::ledger::{Ledger, PLAIN};
use super::*;
use crate::metrics::Count;

impl Site {
    async fn modules(&self) -> Vec<String> {
        self.keys().await.into_iter().filter(|key| key.ends_with(".wasm")).collect()
    }
}

impl Running {
    /// The offsets of the records in the copies that the manifest lists.
    async fn copied_offsets(&self) -> Vec<Offset> {
        let mut offsets = Vec::new();
        for copy in self.point_of(self.log()).await.copies {
            let (tier, from) = (&self.core.partitions.tier, copy.segment.object.base_offset);
            let all = Limit { end_offset: Offset::MAX, bytes: 1 << 20, at_least_one: true };
            let batches = tier.download_batches(&copy.segment, from, all).await.unwrap().unwrap();
            let headers = record::batches(&batches).map(|batch| batch.unwrap().0);
            offsets.extend(headers.filter(|it| it.record_count > 0).map(|it| it.base_offset));
        }
        offsets
    }

    async fn round_and_sweep(&self) {
        self.rounds.round().await.unwrap();
        self.lifecycle.sweep().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_new_segments_are_copied_and_what_compaction_replaces_is_swept() {
    let mut site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for text in ["a=1", "b=1", "a=2", "a=3", "c=1"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    broker.round_and_sweep().await;
    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    ledger.put(&broker, PLAIN, "c=2").await;
    broker.round_and_sweep().await;
    assert_eq!(
        (broker.core.metrics.topics.total(Count::Uploads), site.segment_objects().await),
        (1, 3)
    );
    assert_eq!(broker.copied_offsets().await, [0, 1, 2, 3, 4, 5]);

    broker.lifecycle.compaction_pass().await;
    assert_eq!(broker.rounds.lag(), Duration::ZERO);
    broker.look().await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    assert_eq!(broker.copied_offsets().await, [1, 3, 5]);
    assert_eq!(site.segment_objects().await, broker.segment_count() - 1);

    for (switch, objects) in [(Some("false"), 0), (None, broker.segment_count() - 1)] {
        let change = |old: &crate::config::Overrides| {
            let mut new = old.clone();
            new.remove("remote.storage.enable");
            new.extend(switch.map(|it| ("remote.storage.enable".into(), it.into())));
            Ok(new)
        };
        broker.topics.reconfigure("t", false, change).await.unwrap();
        broker.round_and_sweep().await;
        assert_eq!(site.segment_objects().await, objects);
    }
    broker.topics.delete(broker.log().topic).await.unwrap();
    broker.round_and_sweep().await;
    assert_eq!(site.segment_objects().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_drops_no_record_in_favour_of_one_that_a_cut_lacks_or_has_open() {
    let site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for text in ["a=1", "a=2", "b=1", "c=1"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    ledger.put(&broker, 1, "b=2").await;
    site.refuse_puts(".segment");
    assert!(broker.rounds.round().await.is_err());

    ledger.end(&broker, 1, true).await;
    ledger.put(&broker, PLAIN, "c=2").await;
    broker.close_segment().await;
    broker.lifecycle.compaction_pass().await;
    site.meddler.desist();
    broker.look().await.unwrap();
    assert_eq!(broker.copied_offsets().await, [1, 2, 3, 4]);

    broker.lifecycle.compaction_pass().await;
    broker.round_and_sweep().await;
    assert_eq!(broker.copied_offsets().await, [1, 4, 5, 6]);
}

/// A read-only broker would otherwise have consumers wait for a marker that may be gone.
#[tokio::test(flavor = "multi_thread")]
async fn a_point_forgets_the_aborts_that_were_compacted_between_its_cut_and_its_copies() {
    let site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, 1, "a=aborted").await;
    broker.close_segment().await;
    ledger.end(&broker, 1, false).await;
    ledger.put(&broker, 1, "a=1").await;
    ledger.end(&broker, 1, true).await;
    site.refuse_puts(".segment");
    assert!(broker.rounds.round().await.is_err());

    for _ in 0..2 {
        broker.lifecycle.compaction_pass().await;
        site.clock.advance(48 * 60 * MINUTE);
    }
    site.meddler.desist();
    broker.look().await.unwrap();
    assert_eq!(broker.copied_offsets().await, [2, 3]);
    assert_eq!(broker.point_of(broker.log()).await.history.transactions.spanning(&(0..4)), []);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_holds_up_compaction_for_one_lag_and_then_its_cut_does_not_count() {
    let site = Site::backed_up(1, &["tier.upload.lag.ms=1"]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, PLAIN, "a=1").await;
    site.refuse_puts(".segment");
    assert!(broker.rounds.round().await.is_err());
    ledger.put(&broker, PLAIN, "a=2").await;
    broker.close_segment().await;
    persist(async || broker.look().await.is_err() && broker.partition().compactable_end() == 2)
        .await;
    broker.lifecycle.compaction_pass().await;

    site.meddler.desist();
    broker.round_and_sweep().await;
    assert_eq!(
        (broker.copied_offsets().await, broker.point_of(broker.log()).await.end_offset),
        (vec![1], 2)
    );
    assert_eq!(
        (broker.core.metrics.topics.total(Count::Uploads), site.segment_objects().await),
        (1, 1)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_that_an_unclean_election_gave_out_again_are_copied_again() {
    let site = Site::backed_up(3, &[]);
    let (broker, _) = site.run_compacted(&[1, 2]).await;
    broker.cluster.take_offline(2, false).await.unwrap();
    Ledger::default().put(&broker, PLAIN, "a=1").await;
    broker.rounds.round().await.unwrap();
    let lost = broker.point_of(broker.log()).await.copies;

    broker.cluster.take_offline(1, true).await.unwrap();
    broker.cluster.bring_online(2, false).await.unwrap();
    broker.elect(Election::Unclean).await.unwrap();
    Ledger::default().put(&broker, PLAIN, "a=2").await;
    broker.round_and_sweep().await;
    let copies = broker.point_of(broker.log()).await.copies;
    assert_eq!((copies.len(), copies[0].segment.size), (1, lost[0].segment.size));
    assert_ne!(copies[0].segment.object, lost[0].segment.object);
}

#[tokio::test(flavor = "multi_thread")]
async fn copies_follow_retention_and_give_way_to_the_tier_when_compaction_is_turned_off() {
    let site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    broker.configure(&[("cleanup.policy", "compact,delete"), ("retention.ms", "90000")]).await;
    for text in ["a=1", "b=1"] {
        ledger.put(&broker, PLAIN, text).await;
        broker.round_and_sweep().await;
        site.clock.advance(MINUTE);
    }
    broker.lifecycle.retention_pass().await.unwrap();
    broker.round_and_sweep().await;
    assert_eq!((broker.copied_offsets().await, site.segment_objects().await), (vec![1], 1));

    broker.configure(&[("cleanup.policy", "delete")]).await;
    broker.round_and_sweep().await;
    let point = broker.point_of(broker.log()).await;
    assert_eq!((point.end_offset, point.copies, site.segment_objects().await), (2, vec![], 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_module_is_uploaded_once_and_swept_with_its_last_version() {
    let mut site = Site::backed_up(1, &[]);
    let broker = site.run().await;
    site.install_puppet(&broker, "t", "upload_below = 1");
    broker.round_and_sweep().await;
    let first = site.modules().await;

    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    site.install_puppet(&broker, "t", "upload_below = 2");
    broker.round_and_sweep().await;
    let policies = broker.newest().await.policies;
    assert_eq!((policies.loaded["puppet"].versions().count(), site.modules().await), (2, first));
    let object = *policies.modules.values().next().unwrap();
    assert!(broker.core.store.read_object(object, u64::MAX).await.unwrap().unwrap() == PUPPET);

    let unload = crate::policy::Step::Unload { only_shadow: false };
    broker.core.policies.take("puppet", &unload).unwrap();
    broker.round_and_sweep().await;
    assert!(site.modules().await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_mends_a_compacted_log_and_one_that_is_damaged_can_be_made_anew() {
    let site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for text in ["a=1", "b=1", "a=2"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    broker.compact().await;
    broker.round_and_sweep().await;
    let (name, bytes) = site.segments(&broker, 1).pop_first().unwrap();
    let path = site.log_dir(&broker, 1).join(name);
    site.disk.open(&path).unwrap().write_at(70, &[!bytes[70]]).unwrap();
    assert_eq!(site.verify().await.problems[0].good_copies.len(), 1);
    assert_eq!(broker.cluster.scrub().await.repaired_batches, 1);
    site.stop(broker).await;
    site.disk.remove_file(&path).unwrap();
    let broker = site.run().await;
    assert_eq!(site.disk.read(&path).unwrap(), bytes);

    let key = site.keys().await.into_iter().find(|key| key.ends_with(".segment")).unwrap();
    site.bucket.put(&key.as_str().into(), "not what it was".into()).await.unwrap();
    assert!(site.verify().await.problems[0].remedy.contains("remote.storage.enable=false"));
    let with = broker.core.partitions.topic("t").unwrap().entry.overrides.clone();
    broker.configure(&[("remote.storage.enable", "false")]).await;
    broker.round_and_sweep().await;
    broker.topics.reconfigure("t", false, |_| Ok(with)).await.unwrap();
    broker.round_and_sweep().await;
    assert_eq!((site.verify().await.problems, broker.copied_offsets().await), (vec![], vec![1, 2]));
}
