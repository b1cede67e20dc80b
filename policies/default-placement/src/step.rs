//! The smallest changes to a layout: which are allowed, what they copy, and what they do to goals.

use super::bands::Bands;
use super::goal::Goal;
use super::layout::Layout;
use super::load::{Load, Measure};

/// Shifting less does too little for even disk use to be worth a move.
const SHIFT_BYTES_MIN: f64 = 64.0 * 1024.0;
/// So does gaining less than this share of what is moved, unless a volume reaches its band by it.
const YIELD_MIN: f64 = 0.1;

/// A partition's part on `from` passes to `to`.
#[derive(Clone, Copy)]
pub struct Change {
    pub partition: usize,
    pub from: usize,
    pub to: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Both have a replica, and only the lead passes.
    Handover,
    /// The replica moves, and if it leads it goes on leading.
    Move,
}

/// A change, perhaps traded for one the other way, which lets it pass between volumes that are at
/// the edge of a band.
pub struct Step {
    change: Change,
    back: Option<Change>,
    /// What `to` gains and `from` loses, all told.
    pub shift: Load,
}

impl Change {
    /// `None` if it is impossible, or would spread the partition over racks less well.
    #[inline]
    pub fn new(layout: &Layout, partition: usize, from: usize, to: usize) -> Option<Self> {
        let it = &layout.partitions[partition];
        let (source, target) = (&layout.volumes[from], &layout.volumes[to]);
        if it.replicas.contains(&to) {
            let may_lead = it.replicas.first() == Some(&from) && from != to && !it.lags_on(target);
            return may_lead.then_some(Self { partition, from, to, kind: Kind::Handover });
        }
        let change = Self { partition, from, to, kind: Kind::Move };
        let is_allowed = it.replicas.contains(&from)
            && (source.rack == target.rack || change.rack_gain(layout) >= 0)
            && (target.is_destination && !(layout.keep_replicas && it.was_on(source))
                || it.was_on(target) && !it.lags_on(target));
        is_allowed.then_some(change)
    }

    /// For a move to another rack: by how many the pairs of replicas that share a rack fall.
    fn rack_gain(self, layout: &Layout) -> isize {
        let replicas = &layout.partitions[self.partition].replicas;
        let crowd = |volume: usize| layout.in_rack(layout.volumes[volume].rack, replicas) as isize;
        crowd(self.from) - 1 - crowd(self.to)
    }

    /// Whether it adds a copy to the plan. Sending a planned copy elsewhere does not.
    pub fn copies(self, layout: &Layout) -> bool {
        let (it, target) = (&layout.partitions[self.partition], &layout.volumes[self.to]);
        self.kind == Kind::Move
            && it.was_on(&layout.volumes[self.from])
            && (!it.was_on(target) || it.lags_on(target))
    }

    fn shift(self, layout: &Layout) -> Load {
        let it = &layout.partitions[self.partition];
        let (replica, leadership) = (Load::of_replica(it.bytes), Load::of_leadership(it.traffic));
        match self.kind {
            Kind::Handover => leadership,
            Kind::Move if it.replicas.first() == Some(&self.from) => replica.plus(1.0, leadership),
            Kind::Move => replica,
        }
    }

    fn make(self, layout: &mut Layout) {
        let mut replicas = layout.lift(self.partition);
        for replica in &mut replicas {
            if *replica == self.from {
                *replica = self.to;
            } else if *replica == self.to {
                *replica = self.from;
            }
        }
        layout.put(self.partition, replicas);
    }
}

impl Step {
    /// `back` is of the same kind as `change`, for another partition.
    pub fn new(layout: &Layout, change: Change, back: Option<Change>) -> Self {
        let shift = change.shift(layout);
        Self { change, back, shift: back.map_or(shift, |it| shift.plus(-1.0, it.shift(layout))) }
    }

    /// Whether it fits on the disks, and takes no volume further from any of these goals.
    pub fn spares(&self, goals: &[Goal], layout: &Layout, bands: &Bands) -> bool {
        let (Change { from, to, .. }, bytes) = (self.change, self.shift[Measure::Bytes]);
        let spares = |&goal: &Goal| {
            let (topic, amount) = self.effect(goal, layout);
            let is_spared = |topic, amount: f64| {
                let gauge = |volume| bands.gauge(goal, layout, topic, volume);
                amount == 0.0 || gauge(to).allows(amount) && gauge(from).allows(-amount)
            };
            is_spared(topic, amount)
                && match (goal, self.back) {
                    (Goal::EvenTopics, Some(back)) => {
                        is_spared(layout.partitions[back.partition].topic, -amount)
                    }
                    // Even an empty replica is kept off a full disk, since it will grow.
                    (Goal::Capacity(Measure::Bytes), None) if self.change.kind == Kind::Move => {
                        bands.gauge(goal, layout, topic, to).over() <= 0.0
                    }
                    _ => true,
                }
        };
        let (gainer, gain) = if bytes < 0.0 { (from, -bytes) } else { (to, bytes) };
        goals.iter().rev().all(spares)
            && !(gain > 0.0 && layout.volumes[gainer].overflows_with(gain))
    }

    pub fn advances(&self, goal: Goal, layout: &Layout, bands: &Bands) -> bool {
        let (topic, amount) = self.effect(goal, layout);
        let excess = |volume, amount| {
            let gauge = bands.gauge(goal, layout, topic, volume);
            (gauge.excess(), gauge.plus(amount).excess())
        };
        let ends = [excess(self.change.from, -amount), excess(self.change.to, amount)];
        let gain: f64 = ends.iter().map(|(before, after)| before - after).sum();
        if goal != Goal::Even(Measure::Bytes) || gain <= 0.0 {
            return gain > 0.0;
        }
        let size = |change: Change| layout.partitions[change.partition].bytes;
        let moved = size(self.change) + self.back.map_or(0.0, size);
        let arrives = ends.iter().any(|&(before, after)| before > 0.0 && after == 0.0);
        amount >= SHIFT_BYTES_MIN && (arrives || gain >= YIELD_MIN * moved)
    }

    /// The change's topic, and how much of what the goal measures passes from `from` to `to`.
    #[inline(always)]
    fn effect(&self, goal: Goal, layout: &Layout) -> (usize, f64) {
        if goal != Goal::EvenTopics {
            return (0, self.shift[goal.measure()]);
        }
        let topic = |change: Change| layout.partitions[change.partition].topic;
        let cancels = self.back.is_some_and(|back| topic(back) == topic(self.change));
        (topic(self.change), if self.change.kind == Kind::Move && !cancels { 1.0 } else { 0.0 })
    }

    pub fn take(self, layout: &mut Layout) {
        [self.change].into_iter().chain(self.back).for_each(|change| change.make(layout));
    }
}
