//! Spreads each partition over racks, then improves on that goal by goal, copying little.
//!
//! [`fill`] gives each requested partition the right number of replicas, and [`search`] then takes
//! steps that bring a goal nearer at no cost to an earlier one, until it finds none. Whether it
//! finds one depends on where replicas are and not on how they got there, so a plan that has been
//! carried out leaves nothing to propose.
//!
//! A goal that cannot be met is reported, and is no reason to refuse: a topic must still be created
//! on a crowded broker, and a replica on a full disk is better than none.

mod bands;
mod fill;
mod goal;
mod layout;
mod load;
mod order;
mod search;
mod step;
#[cfg(test)]
mod tests;

use ottla_policy_sdk::{GoalStatus, Placement, PlacementAnswer, PlacementFacts, export};

use self::bands::Bands;
use self::goal::Goal;
use self::layout::Layout;
use self::search::Search;

/// It has no parameters.
#[derive(serde::Deserialize)]
pub struct Spread;

export!(Spread: Placement);

impl Placement for Spread {
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
        let mut layout = Layout::of(facts, goal::restores_leaders(facts));
        let wanted = Goal::wanted(facts, &layout);
        let goals = Vec::from_iter(wanted.iter().filter_map(|(_, goal)| goal.ok()));
        let bands = Bands::of(&layout);
        let met_before = Vec::from_iter(goals.iter().filter(|goal| goal.is_met(&layout, &bands)));

        if fill::fill(&mut layout).is_none() {
            return PlacementAnswer::refuse("too few volumes accept replicas");
        }
        // Steps change no total, so these bands hold to the end.
        let bands = Bands::of(&layout);
        let is_finished = Search::new(&mut layout, &bands).pursue(&goals);
        if let Some(volume) = layout.volumes.iter().find(|volume| volume.overflows_with(0.0)) {
            return PlacementAnswer::refuse(format!("the copies overfill volume {}", volume.id));
        }

        let mut answer = PlacementAnswer::new(if is_finished {
            "spread over racks, then evened out goal by goal"
        } else {
            "the search was cut short; another plan may get further"
        });
        for partition in &layout.partitions {
            let ids = partition.replicas.iter().map(|&volume| layout.volumes[volume].id);
            if !partition.is_already_on(ids.clone()) {
                answer.place(partition.request, ids);
            }
        }
        for (name, goal) in wanted {
            let status = match goal {
                Err(status) => status,
                Ok(goal) if !goal.is_met(&layout, &bands) => GoalStatus::Violated,
                Ok(goal) if met_before.contains(&&goal) => GoalStatus::AlreadyMet,
                Ok(_) => GoalStatus::Fixed,
            };
            answer.report(name, status);
        }
        answer
    }
}
