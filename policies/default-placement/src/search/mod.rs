//! Looks for steps towards each goal in turn, the cheapest first.
//!
//! Every step brings one goal nearer and leaves the earlier ones no worse, so the search ends.

mod ends;
mod racks;
mod sweep;
mod trade;

use super::bands::{Bands, Gauge};
use super::goal::{EVEN, Goal};
use super::layout::{Layout, Partition};
use super::load::Measure;
use super::order::sorted;
use super::step::{Kind, Step};

// A call that runs out of fuel gives no plan at all, so the search keeps its own count, roughly in
// units of fuel. It allows itself about two thirds of what the default limits give for the facts.
const EFFORT: i64 = 140_000_000;
const EFFORT_PER_EXISTING_PARTITION: i64 = 14_000;
const COST_OF_A_REFILL: i64 = 5000;
/// For each volume. A request brings too few facts to pay for choosing among many.
const COST_OF_A_NEW_REPLICA: i64 = 40;
const COST_OF_A_GLANCE: i64 = 60;
const COST_OF_A_CHANGE: i64 = 280;
const COST_OF_A_STEP: i64 = 1200;

pub struct Search<'a, 'facts> {
    layout: &'a mut Layout<'facts>,
    bands: &'a Bands,
    /// Every partition, the lightest first.
    by_size: Vec<usize>,
    by_traffic: Vec<usize>,
    effort_left: i64,
    steps_taken: u64,
}

/// One set of bands to get the volumes into.
struct Aim<'a> {
    goal: Goal,
    /// The goal and those before it.
    binding: &'a [Goal],
    /// Those, and all that are about evenness.
    gentle: &'a [Goal],
    /// For [`Goal::EvenTopics`].
    topic: usize,
    /// The partitions that can help, the lightest first.
    partitions: &'a [usize],
}

impl Aim<'_> {
    fn is_about_leaders(&self) -> bool {
        matches!(self.goal.measure(), Measure::Leaders | Measure::Traffic)
    }

    /// Whether partitions differ in what they do for it.
    fn weighs(&self) -> bool {
        matches!(self.goal.measure(), Measure::Bytes | Measure::Traffic)
    }
}

impl<'a, 'facts> Search<'a, 'facts> {
    pub fn new(layout: &'a mut Layout<'facts>, bands: &'a Bands) -> Self {
        let all = Vec::from_iter(0..layout.partitions.len());
        let by_size = sorted(&all, |partition| layout.partitions[partition].bytes as u64);
        let by_traffic = sorted(&by_size, |partition| layout.partitions[partition].traffic as u64);
        let efforts = layout.partitions.iter().map(|it| match it.before {
            Some(_) if it.is_untouched(&layout.volumes) => EFFORT_PER_EXISTING_PARTITION,
            Some(_) => EFFORT_PER_EXISTING_PARTITION - COST_OF_A_REFILL,
            None => -COST_OF_A_NEW_REPLICA * (it.replicas.len() * layout.volumes.len()) as i64,
        });
        let effort_left = EFFORT + efforts.sum::<i64>();
        Self { layout, bands, by_size, by_traffic, effort_left, steps_taken: 0 }
    }

    /// Says whether it ran out of steps before it ran out of effort.
    pub fn pursue(mut self, goals: &[Goal]) -> bool {
        // A later goal's steps can open a way for an earlier one, so it goes round until all rest.
        let mut rested_at = vec![None; goals.len()];
        for rank in (0..goals.len()).cycle() {
            if rested_at[rank] == Some(self.steps_taken) || self.is_spent() {
                break;
            }
            self.advance(goals[rank], &goals[..=rank]);
            rested_at[rank] = Some(self.steps_taken);
        }
        !self.is_spent()
    }

    /// Takes steps towards a goal until there are none.
    fn advance(&mut self, goal: Goal, binding: &[Goal]) {
        if let Goal::Racks(_) = goal {
            return self.spread_over_racks(binding);
        }
        if goal.is_met(self.layout, self.bands) {
            return;
        }
        let all = &self.layout.partitions;
        let is_traffic = goal.measure() == Measure::Traffic;
        let mut partitions = if is_traffic { &self.by_traffic } else { &self.by_size }.clone();
        partitions.retain(|&it| weight(&all[it], goal) > 0.0);
        let topic = |it: usize| if goal == Goal::EvenTopics { all[it].topic } else { 0 };
        let partitions = sorted(&partitions, |it| topic(it) as u64);
        let gentle =
            &Vec::from_iter(binding.iter().copied().filter(|it| !EVEN.contains(it)).chain(EVEN));
        let groups = partitions.chunk_by(|&a, &b| topic(a) == topic(b));
        let aims =
            groups.map(|it| Aim { goal, binding, gentle, topic: topic(it[0]), partitions: it });
        let aims = Vec::from_iter(aims);
        self.effort_left -= COST_OF_A_CHANGE * partitions.len() as i64;

        loop {
            let steps_before = self.steps_taken;
            aims.iter().for_each(|aim| while self.improve(aim) {});
            // One topic's steps can open a way for another's.
            if aims.len() == 1 || self.steps_taken == steps_before {
                return;
            }
        }
    }

    /// Uses the cheapest means that does any good, and says if there was one.
    fn improve(&mut self, aim: &Aim) -> bool {
        self.effort_left -= COST_OF_A_GLANCE * self.layout.usable.len() as i64;
        let is_met = self.layout.usable.iter().all(|&it| self.gauge(aim, it).excess() == 0.0);
        if is_met || self.is_spent() {
            return false;
        }
        self.sweep(aim, sweep::Cost::Nothing)
            || match aim.goal {
                // Ten seconds of traffic say too little about the future to copy anything for.
                Goal::Even(Measure::Traffic) => self.trade(aim, Kind::Handover),
                _ => self.sweep(aim, sweep::Cost::Copy) || self.trade(aim, Kind::Move),
            }
    }

    /// Takes a step if it advances the aim and spares the goals that bind it. A `gentle` one must
    /// spare later goals too, which saves them the work of making up for it.
    fn attempt(&mut self, aim: &Aim, step: Step, gentle: bool) -> bool {
        self.effort_left -= COST_OF_A_CHANGE;
        if !step.advances(aim.goal, self.layout, self.bands) {
            return false;
        }
        self.effort_left -= COST_OF_A_STEP;
        let is_good =
            step.spares(if gentle { aim.gentle } else { aim.binding }, self.layout, self.bands);
        if is_good {
            self.take(step);
        }
        is_good
    }

    fn take(&mut self, step: Step) {
        step.take(self.layout);
        self.steps_taken += 1;
        self.effort_left -= COST_OF_A_STEP;
    }

    fn gauge(&self, aim: &Aim, volume: usize) -> Gauge {
        self.bands.gauge(aim.goal, self.layout, aim.topic, volume)
    }

    fn is_spent(&self) -> bool {
        self.effort_left < 0
    }
}

/// The most that one change to a partition can shift of what a goal measures.
fn weight(partition: &Partition, goal: Goal) -> f64 {
    match goal.measure() {
        Measure::Bytes => partition.bytes,
        Measure::Traffic => partition.traffic,
        Measure::Replicas | Measure::Leaders => 1.0,
    }
}
