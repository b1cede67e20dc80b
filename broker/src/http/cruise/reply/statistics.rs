//! How evenly the load lies on the volumes that are online: Cruise Control's `clusterModelStats`.

use serde_json::{Value, json};

use super::figures::{Spread, kilobytes, megabytes};
use crate::cluster::{Load, Snapshot};

pub(super) fn statistics(snapshot: &Snapshot) -> Value {
    let mut loads = snapshot.loads();
    loads.retain(|&id, _| snapshot.is_online(id));
    let spread = |figure: fn(&Load) -> f64| Spread::of(loads.values().map(figure));
    let topics = Vec::from_iter(snapshot.topics().map(|partitions| {
        let held = |&id| partitions.iter().filter(|it| it.volumes().any(|own| own == id)).count();
        Spread::of(loads.keys().map(|id| held(id) as f64))
    }));
    let over_topics = |figure: fn(&Spread) -> f64| Spread::of(topics.iter().map(figure));
    let topic_replicas = Spread {
        mean: over_topics(|it| it.mean).mean,
        max: over_topics(|it| it.max).max,
        min: over_topics(|it| it.min).min,
        deviation: over_topics(|it| it.deviation).mean,
    };
    let row = |pick: fn(Spread) -> f64| {
        json!({
            "cpu": null,
            "disk": pick(spread(|it| megabytes(it.bytes))),
            "networkInbound": pick(spread(|it| kilobytes(it.leader_in + it.follower_in))),
            "networkOutbound": pick(spread(|it| kilobytes(it.out))),
            "potentialNwOut": pick(spread(|it| kilobytes(it.potential_out))),
            "replicas": pick(spread(|it| it.replicas as f64)),
            "leaderReplicas": pick(spread(|it| it.leaders as f64)),
            "topicReplicas": pick(topic_replicas),
        })
    };
    json!({
        "metadata": {
            "brokers": snapshot.volumes.len(),
            "replicas": snapshot.partitions.iter().map(|it| it.replicas.len()).sum::<usize>(),
            "topics": topics.len(),
        },
        "statistics": {
            "AVG": row(|it| it.mean),
            "MAX": row(|it| it.max),
            "MIN": row(|it| it.min),
            "STD": row(|it| it.deviation),
        },
    })
}

/// The share of the partitions that can be measured, out of 100.
pub(super) fn coverage(snapshot: &Snapshot) -> f64 {
    match snapshot.partitions.len() {
        0 => 100.0,
        all => {
            100.0 * snapshot.partitions.iter().filter(|it| it.leader.is_some()).count() as f64
                / all as f64
        }
    }
}
