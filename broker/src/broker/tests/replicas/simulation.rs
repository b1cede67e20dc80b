//! Random failures, returns, moves and power cuts under a producer that never stops.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

pub(super) const VOLUMES: i32 = 4;

pub(super) fn seeds() -> impl Iterator<Item = fastrand::Rng> {
    let count = std::env::var("OTTLA_SEEDS").map_or(12, |count| count.parse().unwrap());
    (0..count).inspect(|seed| eprintln!("seed {seed}")).map(fastrand::Rng::with_seed)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_acknowledged_record_is_there_once_and_in_order_on_every_replica() {
    for mut random in seeds() {
        let mut site = Site::with_volumes(VOLUMES as usize, &[]);
        let (broker, mut acknowledged) = (site.run_with(&[1, 2, 3]).await, 10);
        // Each record is retried until it is acknowledged, at the offset that is its value.
        let produce = async |broker: &Running| {
            if let Ok(offset) = broker.write(acknowledged, acknowledged.into()).await {
                assert_eq!(offset, i64::from(acknowledged));
                acknowledged += 1;
            }
        };
        let broker = endure(&mut site, broker, &mut random, produce).await;
        broker.write_all(acknowledged..acknowledged + 1).await;
        site.assert_level(&broker).await;
        broker.assert_has(i64::from(acknowledged) + 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compacted_log_keeps_just_what_was_committed_on_every_replica() {
    for mut random in seeds() {
        let mut site = Site::with_volumes(VOLUMES as usize, &[]);
        let (broker, mut ledger) = site.run_compacted(&[1, 2, 3]).await;
        broker.configure(&[("delete.retention.ms", "0"), ("segment.index.bytes", "40")]).await;
        let mut writes = random.fork();
        let produce = async |broker: &Running| {
            let write = async {
                for _ in 0..4 {
                    _ = ledger.write_any(broker, &mut writes).await;
                }
            };
            tokio::join!(write, broker.lifecycle.compaction_pass());
        };
        let broker = endure(&mut site, broker, &mut random, produce).await;
        ledger.conclude(&broker).await;
        site.assert_level(&broker).await;
        ledger.assert_table(&broker).await;
    }
}

/// Does `work` over and over through four lives of the broker, and returns a fifth that is whole.
pub(super) async fn endure(
    site: &mut Site,
    mut broker: Running,
    random: &mut fastrand::Rng,
    mut work: impl AsyncFnMut(&Running),
) -> Running {
    for _life in 0..4 {
        let is_over = AtomicBool::new(false);
        let working = async {
            while !is_over.load(SeqCst) {
                work(&broker).await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let disturbing = async {
            for _ in 0..random.usize(1..10) {
                disturb(site, &broker, random).await;
            }
            // The power goes in the middle of whatever is under way.
            site.disk.fail_after(random.u64(..60));
            let volume = random.i32(1..=VOLUMES);
            _ = broker.cluster.bring_online(volume, false).await;
            tokio::time::sleep(Duration::from_millis(random.u64(..10))).await;
            is_over.store(true, SeqCst);
        };
        tokio::join!(working, disturbing);
        site.cut_power(broker, random.u64(..)).await;
        broker = site.run().await;
    }
    for volume in 1..=VOLUMES {
        broker.cluster.bring_online(volume, false).await.unwrap();
    }
    eventually(|| broker.assignment().moving.is_none() && broker.assignment().leader > 0).await;
    broker
}

/// Any of these may be refused.
async fn disturb(site: &Site, broker: &Running, random: &mut fastrand::Rng) {
    let (volume, cluster) = (random.i32(1..=VOLUMES), &broker.cluster);
    let action = random.u8(..9);
    eprintln!(
        "action {action} on volume {volume}: {:?}, {:?}",
        broker.states(),
        broker.assignment()
    );
    match action {
        0 | 1 => site.afflict(volume, Ailment::Fails),
        2 => _ = cluster.take_offline(volume, false).await,
        3..=5 => {
            site.mend(volume);
            _ = cluster.bring_online(volume, false).await;
        }
        6 | 7 => {
            let mut replicas = Vec::from_iter(1..=VOLUMES);
            random.shuffle(&mut replicas);
            replicas.truncate(random.usize(1..=3));
            _ = broker.move_to((random.u8(..4) > 0).then(|| Target::new(replicas))).await;
        }
        _ => _ = broker.elect(Election::Preferred).await,
    }
    tokio::time::sleep(Duration::from_millis(random.u64(..15))).await;
}
