//! Goes through the partitions, and passes each that helps from a fuller volume to an emptier one.
//!
//! Where a goal counts, the smallest go first, since they count as much as any and copy the least.
//! Where it weighs, the heaviest that are not too heavy go first, so that few need to.

use super::super::goal::Goal;
use super::super::load::Measure;
use super::super::step::{Change, Step};
use super::ends::{Ends, Need};
use super::{Aim, COST_OF_A_CHANGE, COST_OF_A_GLANCE, Search, weight};

#[derive(Clone, Copy, PartialEq)]
pub enum Cost {
    Nothing,
    Copy,
}

#[derive(Clone, Copy)]
struct Pass {
    cost: Cost,
    need: Need,
    is_gentle: bool,
}

impl Search<'_, '_> {
    /// Says whether it took a step.
    pub(super) fn sweep(&mut self, aim: &Aim, cost: Cost) -> bool {
        let (steps_before, layout) = (self.steps_taken, &*self.layout);
        let mut partitions = aim.partitions.to_vec();
        partitions.retain(|&partition| match (cost, &layout.partitions[partition]) {
            (Cost::Nothing, it) => aim.is_about_leaders() || !it.is_untouched(&layout.volumes),
            (Cost::Copy, it) => it.before.is_some() && !layout.keep_replicas,
        });
        self.effort_left -= COST_OF_A_CHANGE * aim.partitions.len() as i64;

        let aim = &Aim { partitions: &partitions, ..*aim };
        let mut pass = |need, is_gentle| self.pass(aim, Pass { cost, need, is_gentle });
        if aim.goal == Goal::Even(Measure::Replicas) {
            pass(Need::BothEndsAndBytes, true);
        }
        pass(Need::BothEnds, true);
        pass(Need::OneEnd, true);
        pass(Need::OneEnd, false);
        if aim.weighs() {
            pass(Need::Part, false);
        }
        self.steps_taken > steps_before
    }

    fn pass(&mut self, aim: &Aim, pass: Pass) {
        let count = aim.partitions.len();
        if count == 0 {
            return;
        }
        let mut ends = Ends::new(self, aim, pass.need);
        self.effort_left -= COST_OF_A_CHANGE * self.layout.usable.len() as i64;
        let heaviest_first =
            pass.need == Need::BothEndsAndBytes || aim.weighs() && pass.need != Need::Part;
        for at in 0..count {
            if ends.weight_max <= 0.0 || self.is_spent() {
                return;
            }
            let partition = aim.partitions[if heaviest_first { count - 1 - at } else { at }];
            while let Some(change) = self.pass_on(aim, partition, &ends, pass) {
                ends.follow(change, self, aim);
                self.effort_left -= 2 * COST_OF_A_GLANCE * self.layout.usable.len() as i64;
            }
        }
    }

    /// Makes one change to a partition, if there is a good one.
    fn pass_on(&mut self, aim: &Aim, partition: usize, ends: &Ends, pass: Pass) -> Option<Change> {
        self.effort_left -= 2 * COST_OF_A_GLANCE;
        let it = &self.layout.partitions[partition];
        // Amounts are whole numbers, so any need at all is one of at least 1.
        let least = if pass.need == Need::Part { 1.0 } else { weight(it, aim.goal) };
        let (bytes, holders) = (it.bytes, if aim.is_about_leaders() { 1 } else { usize::MAX });
        if least > ends.weight_max {
            return None;
        }
        for giver in ends.givers.iter().rev() {
            self.effort_left -= COST_OF_A_GLANCE;
            let mut replicas = self.layout.partitions[partition].replicas.iter().take(holders);
            if bytes > giver.bytes_max || !replicas.any(|&replica| replica == giver.volume) {
                continue;
            }
            for taker in &ends.takers {
                self.effort_left -= COST_OF_A_GLANCE;
                if bytes > taker.bytes_max || pass.need.between(giver.need, taker.need) < least {
                    continue;
                }
                self.effort_left -= COST_OF_A_CHANGE;
                let Some(change) = Change::new(self.layout, partition, giver.volume, taker.volume)
                else {
                    continue;
                };
                if change.copies(self.layout) == (pass.cost == Cost::Copy)
                    && self.attempt(aim, Step::new(self.layout, change, None), pass.is_gentle)
                {
                    return Some(change);
                }
            }
        }
        None
    }
}
