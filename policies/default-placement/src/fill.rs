//! Gives each partition as many replicas as it is to have, on usable volumes, and moves no others.

use super::bands::REPLICAS_MAX;
use super::layout::{Layout, Partition};
use super::load::Measure::{Leaders, Replicas};

/// `None` if there are too few volumes.
pub fn fill(layout: &mut Layout) -> Option<()> {
    let mut in_rack = vec![0; layout.volumes.len()];
    for index in 0..layout.partitions.len() {
        let Partition { request, replicas, .. } = &layout.partitions[index];
        let factor = usize::from(request.replication_factor);
        let is_usable = |&volume: &usize| layout.volumes[volume].is_usable;
        if replicas.len() == factor && replicas.iter().all(is_usable) {
            continue;
        }
        let current = layout.lift(index);
        let partition = &layout.partitions[index];
        let mut replicas = survivors(layout, partition, &current, factor);
        let rack = |volume: usize| layout.volumes[volume].rack;
        replicas.iter().for_each(|&volume| in_rack[rack(volume)] += 1);
        while replicas.len() < factor {
            let volume = newcomer(layout, partition, &replicas, &in_rack)?;
            in_rack[rack(volume)] += 1;
            replicas.push(volume);
        }
        replicas.iter().for_each(|&volume| in_rack[rack(volume)] = 0);
        layout.put(index, replicas);
    }
    Some(())
}

/// Up to `factor` of the current replicas, the leader first.
fn survivors(
    layout: &Layout,
    partition: &Partition,
    current: &[usize],
    factor: usize,
) -> Vec<usize> {
    let mut kept = Vec::with_capacity(factor.min(layout.usable.len()));
    while kept.len() < factor {
        let left =
            current.iter().filter(|&&it| layout.volumes[it].is_usable && !kept.contains(&it));
        let best = left.min_by_key(|&&position| {
            let volume = &layout.volumes[position];
            let load = volume.load[if kept.is_empty() { Leaders } else { Replicas }];
            let follows = current.first() != Some(&position);
            (layout.in_rack(volume.rack, &kept), partition.lags_on(volume), follows, load as i64)
        });
        let Some(&best) = best else { break };
        kept.push(best);
    }
    // Kafka fails over in the followers' order, so that stays as it was.
    let Some((leader, followers)) = kept.split_first() else { return kept };
    let followers = current.iter().filter(|it| followers.contains(it));
    Vec::from_iter([leader].into_iter().chain(followers).copied())
}

/// The best volume for one more replica, which leads if it is the first.
fn newcomer(
    layout: &Layout,
    partition: &Partition,
    chosen: &[usize],
    in_rack: &[i64],
) -> Option<usize> {
    // A volume that is about to lead is about to gain a replica by that.
    let (per_replica, per_leader) = if chosen.is_empty() { (1, 1 << 24) } else { (1 << 24, -1) };
    let (mut best, mut best_rank) = (None, i64::MAX);
    for (position, volume) in layout.volumes.iter().enumerate() {
        let (replicas, leaders) = (volume.load[Replicas], volume.load[Leaders]);
        let is_full =
            replicas >= REPLICAS_MAX || volume.used() + partition.bytes > volume.bytes_max;
        // Comparing these is most of what creation costs, so they are packed into one number.
        let rank = (in_rack[volume.rack] << 50)
            + (i64::from(is_full) << 49)
            + replicas as i64 * per_replica
            + leaders as i64 * per_leader;
        if rank > best_rank || !volume.is_destination || chosen.contains(&position) {
            continue;
        }
        let of_topic = |volume| layout.topic_replicas(partition.topic, volume);
        if rank < best_rank || best.is_some_and(|best| of_topic(position) < of_topic(best)) {
            (best, best_rank) = (Some(position), rank);
        }
    }
    best
}
