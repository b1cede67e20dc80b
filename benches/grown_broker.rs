//! A broker that has outgrown its disks, for the placement benchmark and a test of the same size.

use ottla_policy_sdk::{Assignment, ByteSize, PlacementFacts, Proposal, Timestamp, Topic, Volume};

/// In GiB. The racks take turns, and the last four volumes are new and empty.
const CAPACITIES: [u64; 12] =
    [2000, 2000, 3000, 3000, 3000, 4000, 2000, 4000, 4000, 6000, 4000, 3000];
const RACKS: usize = 4;
const OLD_VOLUMES: usize = 8;
const FACTOR: usize = 3;
/// Enough to take the smallest volumes over 80%.
const DATA: ByteSize = ByteSize::gib(4600);

/// Asks to rebalance every partition. They were dealt out to the old volumes with no regard to size.
///
/// Topics have 1 to 100 partitions. Their sizes and traffic follow Pareto distributions with a shape
/// of 1.16, by which a fifth hold about four fifths, and vary threefold within a topic.
pub fn facts(partitions: usize) -> PlacementFacts {
    let mut state = 1_u64;
    let mut random = move || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1_u64 << 53) as f64
    };
    let (mut facts, mut weights) = (PlacementFacts::new(Timestamp::EPOCH, []), Vec::new());
    while weights.len() < partitions {
        let count = [1, 3, 6, 12, 12, 24, 50, 100][(random() * 8.0) as usize];
        let count = count.min(partitions - weights.len()) as i32;
        let name = format!("topic-{}", weights.len());
        let [size, traffic] = [(); 2].map(|()| random().max(0.001).powf(-1.0 / 1.16));
        for index in 0..count {
            let first = (random() * OLD_VOLUMES as f64) as usize;
            let replicas =
                Vec::from_iter((first..first + FACTOR).map(|it| (it % OLD_VOLUMES) as i32));
            let traffic = ByteSize::new((traffic * (0.5 + random()) * 4096.0) as u64);
            facts.assignments.push(Assignment::new(&name, index, replicas).with_traffic(traffic));
            weights.push(size * (0.5 + random()));
        }
        facts = facts.with_requests(Topic::new(name), 0..count, FACTOR as u16);
    }

    let scale = DATA.as_u64() as f64 / weights.iter().sum::<f64>();
    let mut used = [0; CAPACITIES.len()];
    for (assignment, weight) in facts.assignments.iter_mut().zip(weights) {
        let bytes = (weight * scale) as u64;
        assignment.local_bytes = Some(ByteSize::new(bytes));
        assignment.replicas.iter().for_each(|&id| used[id as usize] += bytes);
    }
    facts.volumes.extend((0..CAPACITIES.len()).map(|id| {
        let volume = Volume::new(id as i32, format!("rack-{}", id % RACKS));
        volume.with_usage(ByteSize::new(used[id]), ByteSize::gib(CAPACITIES[id]))
    }));
    facts
}

/// What a plan comes to, worked out with none of the policy's code.
#[derive(Debug)]
pub struct Figures {
    /// The lowest and highest count on a volume, over the mean. Capacity plays no part.
    pub replicas: [f64; 2],
    /// The lowest and highest share of a volume that is used, over that share of all together.
    pub disk_use: [f64; 2],
    pub replicas_moved: usize,
    pub bytes_moved: u64,
    /// No plan gets disk use within 10% for less. Whatever volumes lack of the band has to be copied
    /// to them, and whatever they have above it has to be copied away; one copy may do both.
    pub bytes_moved_min: u64,
}

impl Figures {
    /// There is a proposal for every assignment, in their order.
    pub fn of(facts: &PlacementFacts, proposals: &[Proposal]) -> Self {
        let (mut counts, mut used) = ([0.0; CAPACITIES.len()], [0.0; CAPACITIES.len()]);
        let (mut replicas_moved, mut bytes_moved) = (0, 0);
        for (before, after) in facts.assignments.iter().zip(proposals) {
            assert_eq!((&before.topic, before.partition), (&after.topic, after.partition));
            let bytes = before.local_bytes.unwrap_or_default().as_u64();
            for id in &after.replicas {
                counts[*id as usize] += 1.0;
                used[*id as usize] += bytes as f64;
                if !before.replicas.contains(id) {
                    replicas_moved += 1;
                    bytes_moved += bytes;
                }
            }
        }
        let mean = counts.iter().sum::<f64>() / counts.len() as f64;
        let per_gib = used.iter().sum::<f64>() / CAPACITIES.iter().sum::<u64>() as f64;
        let fair = CAPACITIES.map(|gib| gib as f64 * per_gib);
        let before = || facts.volumes.iter().map(|it| it.used.as_u64() as f64).zip(fair);
        let lacking: f64 = before().map(|(used, fair)| (0.9 * fair - used).max(0.0)).sum();
        let above: f64 = before().map(|(used, fair)| (used - 1.1 * fair).max(0.0)).sum();
        Self {
            replicas: range(counts.iter().map(|count| count / mean)),
            disk_use: range(used.iter().zip(fair).map(|(used, fair)| used / fair)),
            replicas_moved,
            bytes_moved,
            bytes_moved_min: lacking.max(above) as u64,
        }
    }
}

fn range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::MAX, f64::MIN], |[low, high], value| [low.min(value), high.max(value)])
}

impl std::fmt::Display for Figures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { replicas, disk_use, replicas_moved, .. } = self;
        let [moved, least] = [self.bytes_moved, self.bytes_moved_min].map(ByteSize::new);
        write!(f, "replicas {replicas:.3?} and disk use {disk_use:.3?} times the mean; ")?;
        write!(f, "{replicas_moved} replicas and {moved} moved, against a lower bound of {least}")
    }
}
