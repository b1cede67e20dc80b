//! The broker as a plan would leave it. Volumes, topics and partitions are known by position.

use std::collections::HashMap;
use std::sync::Arc;

use ottla_policy_sdk::{Assignment, ByteSize, PlacementFacts, PlacementRequest};

use super::load::{Load, Measure};
use super::order::ranked;

const DISK_SHARE_MAX: f64 = 0.8;

pub struct Layout<'a> {
    pub volumes: Vec<Volume>,
    /// The volumes that accept replicas. Goals judge no others.
    pub usable: Vec<usize>,
    /// The requested ones, in their order. The rest only add to the loads.
    pub partitions: Vec<Partition<'a>>,
    pub topic_count: usize,
    pub keep_replicas: bool,
    /// By topic, then by volume.
    topic_replicas: Vec<i32>,
    usable_racks: Vec<usize>,
    worst_spread_of_the_rest: Racks,
}

pub struct Volume {
    pub id: i32,
    /// The same number for all volumes of a rack.
    pub rack: usize,
    pub is_usable: bool,
    pub is_destination: bool,
    /// Zero if it is not known.
    pub capacity: f64,
    /// Above this it counts as full.
    pub bytes_max: f64,
    pub load: Load,
    /// What is used besides its replicas. That can be all of a file system that volumes share.
    other_bytes: f64,
    used_before: f64,
}

pub struct Partition<'a> {
    pub request: &'a PlacementRequest,
    pub before: Option<&'a Assignment>,
    pub topic: usize,
    pub bytes: f64,
    pub traffic: f64,
    /// The leader first.
    pub replicas: Vec<usize>,
}

/// How a partition is spread over racks, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Racks {
    Apart,
    /// No rack has two replicas more than another.
    Even,
    Uneven,
}

impl<'a> Layout<'a> {
    /// With `restores_leaders`, a requested partition's first replica takes the lead if it can.
    pub fn of(facts: &'a PlacementFacts, restores_leaders: bool) -> Self {
        let mut topics = HashMap::new();
        let mut number = |name: &'a str| {
            let next = topics.len();
            *topics.entry(name).or_insert(next)
        };
        let mut partitions = Vec::with_capacity(facts.requests.len());
        for run in facts.requests.chunk_by(|a, b| Arc::ptr_eq(&a.topic, &b.topic)) {
            let topic = number(&run[0].topic.name);
            partitions.extend(run.iter().map(|request| Partition::new(request, topic)));
        }
        let runs = facts.assignments.chunk_by(|a, b| a.topic == b.topic);
        let runs = Vec::from_iter(runs.map(|run| (number(&run[0].topic), run)));

        let mut layout = Self::empty(facts, partitions, topics.len());
        let key = |topic: usize, partition: i32| (topic as u64) << 32 | u64::from(partition as u32);
        let requested =
            ranked(layout.partitions.iter().map(|it| key(it.topic, it.request.partition)));
        let mut replicas = Vec::new();
        for (topic, run) in runs {
            for assignment in run {
                let found =
                    requested.binary_search_by_key(&key(topic, assignment.partition), |it| it.0);
                layout.locate(assignment, restores_leaders && found.is_ok(), &mut replicas);
                layout.add(assignment, topic, &replicas, found.ok().map(|at| requested[at].1));
            }
        }
        for volume in &mut layout.volumes {
            volume.other_bytes = volume.used_before - volume.load[Measure::Bytes];
        }
        layout
    }

    fn empty(facts: &PlacementFacts, partitions: Vec<Partition<'a>>, topic_count: usize) -> Self {
        let volumes = Vec::from_iter(facts.volumes.iter().map(|volume| Volume {
            id: volume.id,
            rack: facts.volumes.iter().take_while(|other| other.rack != volume.rack).count(),
            is_usable: volume.accepts_replicas(),
            is_destination: volume.accepts_replicas() && facts.is_destination(volume.id),
            capacity: amount(Some(volume.capacity)),
            bytes_max: match volume.capacity {
                ByteSize::ZERO => f64::INFINITY,
                capacity => (amount(Some(capacity)) * DISK_SHARE_MAX).floor(),
            },
            load: Load::default(),
            other_bytes: 0.0,
            used_before: amount(Some(volume.used)),
        }));
        let usable = Vec::from_iter((0..volumes.len()).filter(|&it| volumes[it].is_usable));
        let has_usable = |&rack: &usize| usable.iter().any(|&it| volumes[it].rack == rack);
        Self {
            usable_racks: (0..volumes.len()).filter(has_usable).collect(),
            topic_replicas: vec![0; topic_count * volumes.len()],
            keep_replicas: facts.keep_replicas,
            worst_spread_of_the_rest: Racks::Apart,
            volumes,
            usable,
            partitions,
            topic_count,
        }
    }

    /// Finds an assignment's volumes, and puts the one that is to lead first.
    fn locate(&self, assignment: &Assignment, restores_leader: bool, replicas: &mut Vec<usize>) {
        replicas.clear();
        for &id in &assignment.replicas {
            let volume = self.volumes.iter().position(|volume| volume.id == id);
            replicas.extend(volume.filter(|volume| !replicas.contains(volume)));
        }
        let is_in_sync = |id| !assignment.out_of_sync.contains(id);
        if restores_leader && assignment.replicas.first().is_some_and(is_in_sync) {
            return;
        }
        let leads = |&volume: &usize| Some(self.volumes[volume].id) == assignment.leader;
        if let Some(leader) = replicas.iter().position(leads) {
            replicas.swap(0, leader);
        }
    }

    fn add(
        &mut self,
        assignment: &'a Assignment,
        topic: usize,
        replicas: &[usize],
        requested: Option<usize>,
    ) {
        let (bytes, traffic) =
            (amount(assignment.local_bytes), amount(assignment.written_per_second));
        self.count(topic, bytes, traffic, replicas, 1);
        if let Some(partition) = requested {
            let partition = &mut self.partitions[partition];
            (partition.before, partition.replicas) = (Some(assignment), replicas.into());
            (partition.bytes, partition.traffic) = (bytes, traffic);
        } else {
            self.worst_spread_of_the_rest =
                self.worst_spread_of_the_rest.max(self.spread(replicas));
        }
    }

    fn count(&mut self, topic: usize, bytes: f64, traffic: f64, replicas: &[usize], times: i32) {
        for &volume in replicas {
            self.topic_replicas[topic * self.volumes.len() + volume] += times;
            let load = &mut self.volumes[volume].load;
            *load = load.plus(times.into(), Load::of_replica(bytes));
        }
        if let Some(&leader) = replicas.first() {
            let load = &mut self.volumes[leader].load;
            *load = load.plus(times.into(), Load::of_leadership(traffic));
        }
    }

    /// Takes a partition off its volumes, until it is [put](Self::put) back.
    pub fn lift(&mut self, partition: usize) -> Vec<usize> {
        let Partition { topic, bytes, traffic, .. } = self.partitions[partition];
        let replicas = std::mem::take(&mut self.partitions[partition].replicas);
        self.count(topic, bytes, traffic, &replicas, -1);
        replicas
    }

    pub fn put(&mut self, partition: usize, replicas: Vec<usize>) {
        let Partition { topic, bytes, traffic, .. } = self.partitions[partition];
        self.count(topic, bytes, traffic, &replicas, 1);
        self.partitions[partition].replicas = replicas;
    }

    pub fn topic_replicas(&self, topic: usize, volume: usize) -> i32 {
        self.topic_replicas[topic * self.volumes.len() + volume]
    }

    pub fn has_capacities(&self) -> bool {
        self.usable.iter().all(|&volume| self.volumes[volume].capacity > 0.0)
    }

    pub fn in_rack(&self, rack: usize, replicas: &[usize]) -> usize {
        replicas.iter().filter(|&&replica| self.volumes[replica].rack == rack).count()
    }

    pub fn spread(&self, replicas: &[usize]) -> Racks {
        let rack = |replica: usize| self.volumes[replica].rack;
        if (1..replicas.len()).all(|at| self.in_rack(rack(replicas[at]), &replicas[..at]) == 0) {
            return Racks::Apart;
        }
        let crowds = replicas.iter().map(|&it| self.in_rack(rack(it), replicas));
        let most = crowds.max().unwrap_or(0);
        if self.usable_racks.iter().all(|&rack| self.in_rack(rack, replicas) + 1 >= most) {
            Racks::Even
        } else {
            Racks::Uneven
        }
    }

    pub fn worst_spread(&self) -> Racks {
        let spreads = self.partitions.iter().map(|partition| self.spread(&partition.replicas));
        spreads.fold(self.worst_spread_of_the_rest, Racks::max)
    }
}

impl Volume {
    pub fn used(&self) -> f64 {
        self.load[Measure::Bytes] + self.other_bytes
    }

    /// Whether the plan, with `bytes` more, would put more on it than there is room for.
    pub fn overflows_with(&self, bytes: f64) -> bool {
        let bytes = self.used() + bytes;
        self.capacity > 0.0 && bytes > self.capacity && bytes > self.used_before
    }
}

impl<'a> Partition<'a> {
    fn new(request: &'a PlacementRequest, topic: usize) -> Self {
        Self { request, before: None, topic, bytes: 0.0, traffic: 0.0, replicas: Vec::new() }
    }

    pub fn was_on(&self, volume: &Volume) -> bool {
        self.before.is_some_and(|before| before.replicas.contains(&volume.id))
    }

    pub fn lags_on(&self, volume: &Volume) -> bool {
        self.before.is_some_and(|before| before.out_of_sync.contains(&volume.id))
    }

    /// Whether it has just the replicas that it had, so that any move would be a copy.
    pub fn is_untouched(&self, volumes: &[Volume]) -> bool {
        self.before.is_some_and(|before| before.replicas.len() == self.replicas.len())
            && self.replicas.iter().all(|&volume| self.was_on(&volumes[volume]))
    }

    /// Whether proposing these volumes, the leader first, would change nothing.
    pub fn is_already_on(&self, ids: impl Iterator<Item = i32>) -> bool {
        self.before.is_some_and(|it| ids.eq(it.replicas.iter().copied()) && !has_stand_in(it))
    }
}

/// Whether a replica other than the first leads.
pub fn has_stand_in(assignment: &Assignment) -> bool {
    assignment.leader.is_some_and(|id| assignment.replicas.first() != Some(&id))
}

fn amount(size: Option<ByteSize>) -> f64 {
    size.map_or(0.0, |size| size.as_u64() as f64)
}
