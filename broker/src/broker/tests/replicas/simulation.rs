//! Random failures, returns, moves and power cuts under a producer that never stops.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

pub(super) const VOLUMES: i32 = 4;

#[tokio::test(flavor = "multi_thread")]
async fn every_acknowledged_record_is_there_once_and_in_order_on_every_replica() {
    let seeds = std::env::var("OTTLA_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        eprintln!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut site = Site::with_volumes(VOLUMES as usize, &[]);
        let (mut broker, mut acknowledged) = (site.run_with(&[1, 2, 3]).await, 10);
        for _life in 0..4 {
            let is_over = AtomicBool::new(false);
            let disturbing = async {
                for _ in 0..random.usize(1..10) {
                    disturb(&site, &broker, &mut random).await;
                }
                // The power goes in the middle of whatever is under way.
                site.disk.fail_after(random.u64(..60));
                let volume = random.i32(1..=VOLUMES);
                _ = broker.cluster.bring_online(volume, false).await;
                tokio::time::sleep(Duration::from_millis(random.u64(..10))).await;
                is_over.store(true, SeqCst);
            };
            tokio::join!(produce(&broker, &mut acknowledged, &is_over), disturbing);
            site.cut_power(broker, random.u64(..)).await;
            broker = site.run().await;
        }

        for volume in 1..=VOLUMES {
            broker.cluster.bring_online(volume, false).await.unwrap();
        }
        eventually(|| broker.assignment().moving.is_none() && broker.assignment().leader > 0).await;
        broker.write_all(acknowledged..acknowledged + 1).await;
        site.assert_level(&broker).await;
        broker.assert_has(i64::from(acknowledged) + 1).await;
    }
}

/// Retries each record until it is acknowledged, which must be at the offset that is its value.
async fn produce(broker: &Running, acknowledged: &mut i32, is_over: &AtomicBool) {
    while !is_over.load(SeqCst) {
        let value = i64::from(*acknowledged);
        if let Ok(offset) = broker.write(*acknowledged, value).await {
            assert_eq!(offset, value);
            *acknowledged += 1;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Any of these may be refused.
pub(super) async fn disturb(site: &Site, broker: &Running, random: &mut fastrand::Rng) {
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
