//! Trades a partition for a lighter one, where no change will do by itself.

use super::super::step::{Change, Kind, Step};
use super::{Aim, COST_OF_A_CHANGE, COST_OF_A_GLANCE, Search};

/// Trying every pair would take too long, so a change is offered for only the lightest few.
const OFFERS: usize = 4;

impl Search<'_, '_> {
    /// Says whether it took a step.
    pub(super) fn trade(&mut self, aim: &Aim, kind: Kind) -> bool {
        // A trade changes no replica count.
        if aim.goal.is_about_all_replicas() || kind == Kind::Move && self.layout.keep_replicas {
            return false;
        }
        let (steps_before, usable) = (self.steps_taken, self.layout.usable.clone());
        for &from in &usable {
            for &to in &usable {
                self.effort_left -= 2 * COST_OF_A_GLANCE;
                // Taking back a planned move is left out, since the next plan could not do so.
                let is_open = |volume: usize| self.layout.volumes[volume].is_destination;
                if (kind == Kind::Handover || is_open(from) && is_open(to))
                    && self.is_needed(aim, from, to)
                {
                    self.trade_between(aim, kind, from, to);
                }
            }
        }
        self.steps_taken > steps_before
    }

    fn trade_between(&mut self, aim: &Aim, kind: Kind, from: usize, to: usize) {
        let mut effort = 0;
        let mut change = |partition: &usize, from, to| {
            let holds = self.layout.partitions[*partition].replicas.contains(&from);
            effort += if holds { COST_OF_A_CHANGE } else { COST_OF_A_GLANCE };
            holds
                .then(|| Change::new(self.layout, *partition, from, to))?
                .filter(|it| it.kind == kind)
        };
        let forth = Vec::from_iter(aim.partitions.iter().filter_map(|it| change(it, from, to)));
        let lightest = if kind == Kind::Handover { &self.by_traffic } else { &self.by_size };
        let backs = lightest.iter().filter_map(|it| change(it, to, from));
        let mut backs = Vec::from_iter(backs.take(forth.len() * OFFERS));
        backs.reverse();
        self.effort_left -= effort;

        // As in a sweep: the heaviest that are needed in full, then the lightest that do any good.
        let (mut forth, measure) =
            (Vec::from_iter(forth.into_iter().map(Some)), aim.goal.measure());
        let heaviest_first = (0..forth.len()).rev().filter(|_| aim.weighs()).map(|at| (at, true));
        for (at, in_full) in heaviest_first.chain((0..forth.len()).map(|at| (at, false))) {
            if !self.is_needed(aim, from, to) {
                return;
            }
            let Some(change) = forth[at] else { continue };
            let needed = self.gauge(aim, from).over().max(self.gauge(aim, to).under());
            let taken = (0..backs.len()).rev().take(OFFERS).find(|&offer| {
                self.effort_left -= COST_OF_A_CHANGE;
                let step = Step::new(self.layout, change, Some(backs[offer]));
                (!in_full || step.shift[measure] <= needed) && self.attempt(aim, step, false)
            });
            if let Some(offer) = taken {
                backs.remove(offer);
                forth[at] = None;
            }
        }
    }

    fn is_needed(&self, aim: &Aim, from: usize, to: usize) -> bool {
        let (from, to) = (self.gauge(aim, from), self.gauge(aim, to));
        let has_room = from.under() < 0.0 && to.over() < 0.0;
        has_room && (from.over() > 0.0 || to.under() > 0.0) && !self.is_spent()
    }
}
