//! What `ottla verify` makes of power cuts and of damage.

use super::*;
use crate::audit::verify::{Report, Verification};

impl Site {
    pub(in crate::broker::tests) async fn verify(&self) -> Report {
        let store = Store::over(self.bucket.clone(), self.prefix.as_str().into(), "memory".into());
        let verification = Verification {
            disk: Arc::new(self.disk.clone()),
            data_dir: self.data_dir.path().into(),
            store: Some(store),
            is_default_tier: self.settings.tier.is_default,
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
