//! The default placement at full size within the default limits, and the limits on a move.

#[path = "../../../../benches/grown_broker.rs"]
mod grown_broker;

use std::collections::HashSet;

use ottla_policy_sdk::{Assignment, GoalStatus, PlacementAnswer};

use self::grown_broker::Figures;
use super::*;

/// Checks that every partition is in three racks.
fn plan(facts: &PlacementFacts) -> PlacementAnswer {
    let answer = Host::start(&[]).policies.placement(facts.clone()).unwrap();
    for proposal in &answer.proposals {
        let racks = proposal.replicas.iter().map(|&id| &facts.volumes[id as usize].rack);
        assert_eq!(HashSet::<_>::from_iter(racks).len(), 3, "{proposal:?}");
    }
    answer
}

fn plan_evenly_at_little_cost(facts: &PlacementFacts) -> PlacementAnswer {
    let answer = plan(facts);
    let figures = Figures::of(facts, &answer.proposals);
    let mut ends = [figures.replicas, figures.disk_use].into_iter().flatten();
    assert!(ends.all(|end| (0.9..=1.1).contains(&end)), "{figures}");
    let least = figures.bytes_moved_min;
    assert!((least..least + least / 20).contains(&figures.bytes_moved), "{figures}");
    answer
}

#[test]
fn ten_thousand_partitions_are_evened_out_over_unequal_volumes() {
    let answer = plan_evenly_at_little_cost(&grown_broker::facts(10_000));
    assert_mentions(&answer.reason, "evened out goal by goal");
    // The goals before it leave some topics with no step to take.
    let mut others = answer.goals.iter().filter(|it| it.name != "TopicReplicaDistributionGoal");
    assert!(others.all(|goal| goal.status != GoalStatus::Violated), "{:?}", answer.goals);
}

#[test]
fn so_are_a_hundred_thousand_without_the_cap_on_replicas() {
    plan_evenly_at_little_cost(&grown_broker::facts(100_000).with_goals([
        "RackAwareGoal",
        "DiskCapacityGoal",
        "ReplicaDistributionGoal",
        "DiskUsageDistributionGoal",
        "TopicReplicaDistributionGoal",
        "LeaderReplicaDistributionGoal",
        "LeaderBytesInDistributionGoal",
    ]));
}

#[test]
fn goals_out_of_reach_do_not_use_up_the_fuel() {
    for (partitions, factor) in [(10_000, 3), (100_000, 3), (100_000, 1)] {
        // One of the three racks is a single volume. With one replica, most bytes cannot be moved.
        let mut facts = grown_broker::facts(partitions);
        for volume in &mut facts.volumes {
            volume.rack = ["a", "b"][volume.id as usize % 2].into();
            volume.capacity = volume.capacity + volume.capacity;
        }
        facts.volumes[9].rack = "c".into();
        facts.assignments.iter_mut().for_each(|it| it.replicas.truncate(factor.into()));
        facts.requests.iter_mut().for_each(|it| it.replication_factor = factor);
        let answer = Host::start(&[]).policies.placement(facts).unwrap();
        assert!(answer.goals.iter().any(|goal| goal.status == GoalStatus::Violated));
    }
}

#[test]
fn a_hundred_thousand_partitions_are_created_at_once() {
    let mut facts = grown_broker::facts(100);
    facts.requests.clear();
    let facts = facts.with_requests(topic("new"), 0..100_000, 3);
    let host = Host::start(&[]);
    assert_eq!(host.policies.placement(facts).unwrap().proposals.len(), 100_000);
}

#[test]
fn the_default_decides_in_place_of_a_module_that_moves_what_it_may_not() {
    let host = Host::with_puppet("replicas = [3, 2]");
    let volumes = (1..=4).map(|id| Volume::new(id, id.to_string()));
    let facts = PlacementFacts::new(NOW, volumes)
        .with_assignments([Assignment::new("t", 0, [1, 2])])
        .with_requests(topic("t"), [0], 2);
    let place = |facts| host.policies.placement(facts).unwrap().proposals.remove(0).replicas;
    assert_eq!(place(facts.clone().with_destinations([3])), [3, 2]);
    assert_eq!(place(facts.clone().with_destinations([4])), [1, 2]);
    assert_eq!(place(facts.with_keep_replicas(true)), [1, 2]);
}
