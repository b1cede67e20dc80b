//! What `ottla verify` makes of power cuts and of damage.

use super::*;
use crate::audit::verify::{Report, Verification};

impl Site {
    pub(in crate::broker::tests) async fn verify(&self) -> Report {
        let location = format!("memory:{}", self.prefix);
        let store = Store::over(self.bucket.clone(), self.prefix.as_str().into(), location);
        self.verify_with(Some(store), self.settings.tier.is_default).await
    }

    async fn verify_with(&self, store: Option<Store>, is_default_tier: bool) -> Report {
        let verification = Verification {
            disk: Arc::new(self.disk.clone()),
            data_dir: self.data_dir.path().into(),
            store,
            is_default_tier,
            progress: Arc::default(),
        };
        verification.run().await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_power_cut_leaves_is_no_damage() {
    let mut notes = String::new();
    for seed in 0..30 {
        let (mut site, mut random) = (Site::with_volumes(2, &[]), fastrand::Rng::with_seed(seed));
        let ((broker, mut ledger), durability) = (site.run_compacted(&[1, 2]).await, seed % 2);
        broker.configure(&[("durability", ["durable", "relaxed"][durability as usize])]).await;
        broker.configure(&[("segment.index.bytes", ["24", "800"][random.usize(..2)])]).await;
        site.disk.fail_after(random.u64(100..900));
        for step in 0..40 {
            if ledger.write_any(&broker, &mut random).await.is_err() {
                break;
            }
            if step % 15 == 14 {
                broker.lifecycle.compaction_pass().await;
            }
        }
        site.cut_power(broker, seed).await;
        let report = site.verify().await;
        assert_eq!(report.problems, [], "seed {seed}");
        notes += &report.notes.concat();
    }
    assert!(
        notes.contains("restores that from the journal") && notes.contains("torn tail"),
        "{notes}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_to_any_byte_of_a_batch_is_found_at_its_offset() {
    let site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    broker.partition().leader().volume.checkpoint().await.unwrap();
    let size = broker.segment_bytes() / 4;
    for (base_offset, position) in (0..size).flat_map(|it| [(4, size + it), (8, size + it)]) {
        site.flip(&broker, 1, base_offset, position);
        let Report { problems, to_accept_losses, .. } = site.verify().await;
        let lost = format!("--set log.accept.lost.offsets=t-0:{0}-{0}", base_offset + 1);
        assert_eq!((problems.len(), to_accept_losses), (1, Some(lost)), "byte {position}");
        site.flip(&broker, 1, base_offset, position);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tier_that_is_gone_is_damage_whether_or_not_it_was_given() {
    for is_default in [true, false] {
        let mut site = Site::new();
        site.settings.tier.is_default = is_default;
        let broker = site.start_filled().await;
        site.tier_below(&broker, 8, 8).await;
        site.stop(broker).await;
        assert_eq!(site.verify().await.problems, []);
        site.bucket = InMemory::new();
        let lost = site.verify().await.to_accept_losses;
        assert_eq!(lost.as_deref(), Some("--set log.accept.lost.offsets=t-0:0-7"));
        // Only the default one is known to be where it is looked for.
        assert_eq!(site.verify_with(None, true).await.problem_count, usize::from(is_default));
    }
}
