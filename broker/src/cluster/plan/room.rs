//! Whether a plan fills a disk. A policy sees each volume alone, but volumes can share one.

use std::collections::BTreeMap;

use super::Plan;
use crate::cluster::{Snapshot, VolumeView};

const SHARE_MAX: f64 = 0.8;
/// Taking no more than this share of what is free is not what fills a disk.
const NEGLIGIBLE: f64 = 0.01;

/// What bounds a volume: its own capacity, or else its file system. All in bytes.
struct Room {
    capacity: f64,
    used: f64,
    /// The part of `used` that is no replica, if the bound is a file system.
    other_files: Option<f64>,
    /// What the plan adds, less what it frees.
    gain: f64,
}

/// Describes a disk that the plan takes over the limit, or further over it.
pub(super) fn full_disk(plan: &Plan) -> Option<String> {
    disk_over(plan, SHARE_MAX)
}

/// Describes a disk on which the copies would not fit at all.
pub(super) fn overfull_disk(plan: &Plan) -> Option<String> {
    disk_over(plan, 1.0)
}

fn disk_over(plan: &Plan, share_max: f64) -> Option<String> {
    let (volumes, loads) = (&plan.before.volumes, plan.before.loads());
    let mut gains = BTreeMap::<i32, f64>::new();
    for change in &plan.changes {
        for (holders, sign) in [(&change.to, 1.0), (&change.from, -1.0)] {
            holders
                .iter()
                .for_each(|&id| *gains.entry(id).or_default() += sign * change.bytes as f64);
        }
    }
    gains.iter().filter(|(_, gain)| **gain > 0.0).find_map(|(id, _)| {
        let volume = volumes.get(id)?;
        let sharers = || volumes.iter().filter(|it| it.0 == id || volume.is_filled_by(it.1));
        let held: u64 = sharers().filter_map(|(id, _)| Some(loads.get(id)?.bytes)).sum();
        let used = volume.facts.used.as_u64();
        let room = Room {
            capacity: volume.facts.capacity.as_u64() as f64,
            used: used as f64,
            other_files: (!volume.has_own_capacity).then(|| used.saturating_sub(held) as f64),
            gain: sharers().filter_map(|(id, _)| gains.get(id)).sum(),
        };
        Some(format!("the disk of broker {id} {}", room.complaint(share_max)?))
    })
}

/// If so, no move makes any disk fuller or emptier in the end.
pub(super) fn is_all_one_disk(snapshot: &Snapshot) -> bool {
    let online = || snapshot.volumes.values().filter(|it| it.facts.online);
    online().next().is_some_and(|first| online().all(|it| it.is_filled_by(first)))
}

impl VolumeView {
    /// Whether what is written to `other` counts as used here.
    fn is_filled_by(&self, other: &Self) -> bool {
        !self.has_own_capacity && self.device.is_some() && self.device == other.device
    }
}

impl Room {
    fn complaint(&self, share_max: f64) -> Option<String> {
        let Self { capacity, used, other_files, gain } = *self;
        let is_negligible = gain <= NEGLIGIBLE * (capacity - used).max(0.0);
        if capacity == 0.0 || is_negligible || used + gain <= share_max * capacity {
            return None;
        }
        let percent = |bytes: f64| format!("{:.1}%", 100.0 * bytes / capacity);
        let advice = other_files.map(|bytes| {
            format!(
                ", and other files take {} of it (a volume with a `capacity` counts only its own)",
                percent(bytes)
            )
        });
        Some(format!("would be {} full{}", percent(used + gain), advice.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Volume};

    use super::super::PlannedMove;
    use super::*;
    use crate::log::LogId;

    /// Volumes from 1 on these devices, each of 100 GiB of which other files take 85.
    fn crowded(devices: &[u64]) -> Snapshot {
        let view = |(id, &device)| {
            let facts = Volume::new(id, "").with_usage(ByteSize::gib(85), ByteSize::gib(100));
            let (host, path) = Default::default();
            (id, VolumeView { host, path, facts, device: Some(device), has_own_capacity: false })
        };
        Snapshot { volumes: (1..).zip(devices).map(view).collect(), partitions: Vec::new() }
    }

    fn verdict(devices: &[u64], size: ByteSize, to: &[i32]) -> Option<String> {
        full_disk(&plan(devices, size, to))
    }

    fn plan(devices: &[u64], size: ByteSize, to: &[i32]) -> Plan {
        let change = PlannedMove {
            log: LogId { topic: Default::default(), partition: 0 },
            topic: "t".into(),
            old_leader: Some(1),
            from: vec![1],
            to: to.into(),
            bytes: size.as_u64(),
        };
        let (before, after) = (crowded(devices), crowded(devices));
        let (skipped, goals, reason) = Default::default();
        Plan { before, after, changes: vec![change], skipped, goals, reason }
    }

    #[test]
    fn no_waiver_lets_through_copies_that_fit_only_one_at_a_time() {
        use super::super::{Waivers, goals::check_hard_ones};
        let waivers = Waivers { hard_goals: true, ..Waivers::default() };
        let check =
            |gib| check_hard_ones(&plan(&[7, 7, 7], ByteSize::gib(gib), &[1, 2, 3]), waivers);
        assert!(check(7).is_ok() && check(8).is_err());
    }

    #[test]
    fn a_negligible_addition_is_let_through() {
        assert_eq!(verdict(&[7, 7, 7], ByteSize::new(438), &[1, 2, 3]), None);
    }

    #[test]
    fn a_move_within_a_file_system_adds_nothing() {
        assert_eq!(verdict(&[7, 7], ByteSize::gib(5), &[2]), None);
        assert!(verdict(&[7, 8], ByteSize::gib(5), &[2]).is_some());
        assert!(is_all_one_disk(&crowded(&[7, 7])) && !is_all_one_disk(&crowded(&[7, 8])));
    }

    #[test]
    fn copies_on_one_file_system_add_up_and_other_files_are_named() {
        assert_eq!(
            verdict(&[7, 7, 7], ByteSize::gib(2), &[1, 2, 3]).unwrap(),
            "the disk of broker 2 would be 89.0% full, and other files take 85.0% of it \
             (a volume with a `capacity` counts only its own)"
        );
    }
}
