//! Spreads each partition over racks, then evens out the volumes' replica and leader counts.
//!
//! A partition that exists keeps its leader and as many of its replicas as it can.

use ottla_policy_sdk::{GoalStatus, Placement, PlacementAnswer, PlacementFacts, export};

/// It has no parameters.
#[derive(serde::Deserialize)]
pub struct Spread;

export!(Spread: Placement);

const RACK_AWARE: &str = "RackAwareGoal";

impl Placement for Spread {
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
        let mut answer = PlacementAnswer::new("spread over racks, on the least loaded volumes");
        let mut loads = Loads::of(facts);
        let mut shares_a_rack = false;
        for requests in facts.requests.chunk_by(|a, b| a.topic.name == b.topic.name) {
            let existing = loads.turn_to(&requests[0].topic.name, facts);
            for request in requests {
                let current = existing.get(request.partition as usize).copied().unwrap_or_default();
                let Some(replicas) = loads.place(current, request.replication_factor.into()) else {
                    return PlacementAnswer::refuse("too few volumes accept replicas");
                };
                shares_a_rack |= replicas.iter().any(|&r| loads.in_rack_of(r, &replicas) > 1);
                answer.place(request, replicas.iter().map(|&replica| loads.0[replica].id));
            }
        }
        let status = if shares_a_rack { GoalStatus::Violated } else { GoalStatus::Fixed };
        answer.report(RACK_AWARE, status);
        for goal in facts.goals.iter().filter(|goal| *goal != RACK_AWARE) {
            answer.report(goal, GoalStatus::Unknown);
        }
        answer
    }
}

#[derive(Default)]
struct Load {
    id: i32,
    /// The same number for all volumes of a rack.
    rack: usize,
    replicas: i32,
    leaders: i32,
    /// Of the topic that is being placed.
    topic_replicas: i32,
}

/// The volumes that accept replicas. Its methods refer to them by position.
struct Loads(Vec<Load>);

impl Loads {
    fn of(facts: &PlacementFacts) -> Self {
        let usable = facts.volumes.iter().filter(|volume| volume.accepts_replicas());
        let loads = usable.map(|volume| Load {
            id: volume.id,
            rack: facts.volumes.iter().take_while(|other| other.rack != volume.rack).count(),
            ..Load::default()
        });
        let mut loads = Self(loads.collect());
        for assignment in &facts.assignments {
            loads.count(&assignment.replicas, 1);
        }
        loads
    }

    /// Starts on another topic, and returns its replicas by partition index.
    fn turn_to<'a>(&mut self, topic: &str, facts: &'a PlacementFacts) -> Vec<&'a [i32]> {
        let mut existing: Vec<&[i32]> = Vec::new();
        for assignment in facts.assignments.iter().filter(|assignment| assignment.topic == topic) {
            let index = assignment.partition as usize;
            existing.resize(existing.len().max(index + 1), &[]);
            existing[index] = &assignment.replicas;
        }
        for load in &mut self.0 {
            let held = existing.iter().filter(|replicas| replicas.contains(&load.id));
            load.topic_replicas = held.count() as i32;
        }
        existing
    }

    fn count(&mut self, ids: &[i32], change: i32) {
        for load in self.0.iter_mut().filter(|load| ids.contains(&load.id)) {
            load.replicas += change;
            load.topic_replicas += change;
            load.leaders += if ids[0] == load.id { change } else { 0 };
        }
    }

    fn in_rack_of(&self, volume: usize, replicas: &[usize]) -> usize {
        replicas.iter().filter(|&&replica| self.0[replica].rack == self.0[volume].rack).count()
    }

    /// Chooses `factor` volumes, the leader first, for a partition that is now on `current`.
    fn place(&mut self, current: &[i32], factor: usize) -> Option<Vec<usize>> {
        self.count(current, -1);
        let mut chosen = Vec::with_capacity(factor);
        while chosen.len() < factor {
            let free = (0..self.0.len()).filter(|volume| !chosen.contains(volume));
            let best = free.min_by_key(|&volume| {
                let load = &self.0[volume];
                let place = current.iter().position(|&id| id == load.id).unwrap_or(usize::MAX);
                let counts = if chosen.is_empty() {
                    [load.leaders, load.replicas, load.topic_replicas]
                } else {
                    // A volume that is about to lead is about to gain a replica by that.
                    [load.replicas, -load.leaders, load.topic_replicas]
                };
                (self.in_rack_of(volume, &chosen), place, counts)
            })?;
            chosen.push(best);
        }
        self.count(&Vec::from_iter(chosen.iter().map(|&volume| self.0[volume].id)), 1);
        Some(chosen)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ottla_policy_sdk::{Assignment, Timestamp, Topic, Volume};

    use super::*;

    /// Volume `n` is in the rack that the `n`th letter names, counting from 1.
    fn broker(racks: &str) -> PlacementFacts {
        let volumes = (1..).zip(racks.chars()).map(|(id, rack)| Volume::new(id, rack));
        PlacementFacts::new(Timestamp::EPOCH, volumes)
    }

    fn place(facts: &PlacementFacts) -> Vec<Vec<i32>> {
        Spread.placement(facts).proposals.into_iter().map(|proposal| proposal.replicas).collect()
    }

    /// How many more of `ids` the most mentioned volume has than the least mentioned.
    fn imbalance(facts: &PlacementFacts, ids: &[i32]) -> usize {
        let counts = facts.volumes.iter().map(|v| ids.iter().filter(|&&id| id == v.id).count());
        counts.clone().max().unwrap() - counts.min().unwrap()
    }

    #[test]
    fn new_partitions_span_racks_and_load_volumes_evenly() {
        for racks in ["abc", "abcde", "aabbcc", "abcabcabc", "aaabbbcccddd"] {
            for (partitions, factor) in (1..40).flat_map(|n| [(n, 1), (n, 2), (n, 3)]) {
                let facts = broker(racks).with_requests(Topic::new("t"), 0..partitions, factor);
                let placed = place(&facts);
                assert_eq!(placed.len(), partitions as usize);
                for replicas in &placed {
                    let used = replicas.iter().map(|&id| racks.as_bytes()[id as usize - 1]);
                    assert_eq!(BTreeSet::from_iter(used).len(), usize::from(factor));
                }
                let leaders = Vec::from_iter(placed.iter().map(|replicas| replicas[0]));
                assert!(imbalance(&facts, &leaders) <= 1, "{racks}: {placed:?}");
                assert!(imbalance(&facts, &placed.concat()) <= 2, "{racks}: {placed:?}");
            }
        }
    }

    #[test]
    fn other_topics_count_towards_the_load() {
        let others = [Assignment::new("a", 0, [1]), Assignment::new("b", 0, [3])];
        let facts = broker("abc").with_assignments(others).with_requests(Topic::new("t"), [0], 1);
        assert_eq!(place(&facts), [[2]]);
    }

    #[test]
    fn changing_the_factor_keeps_the_leader_and_the_spread() {
        let facts = broker("aabc").with_assignments([Assignment::new("t", 0, [2, 1, 3])]);
        assert_eq!(place(&facts.clone().with_requests(Topic::new("t"), [0], 2)), [[2, 3]]);
        assert_eq!(place(&facts.with_requests(Topic::new("t"), [0], 4)), [[2, 3, 4, 1]]);
    }

    #[test]
    fn offline_and_draining_volumes_are_left() {
        let mut facts = broker("abcd")
            .with_assignments([Assignment::new("t", 0, [1, 2])])
            .with_requests(Topic::new("t"), [0], 2);
        facts.volumes[0].draining = true;
        facts.volumes[2].online = false;
        assert_eq!(place(&facts), [[2, 4]]);
        facts.volumes[3].online = false;
        assert!(Spread.placement(&facts).refused);
    }

    #[test]
    fn goals_are_reported() {
        let statuses = |factor| {
            let facts = broker("aab").with_requests(Topic::new("t"), [0], factor);
            let answer = Spread.placement(&facts.with_goals([RACK_AWARE, "TidyGoal"]));
            Vec::from_iter(answer.goals.iter().map(|goal| goal.status))
        };
        assert_eq!(statuses(2), [GoalStatus::Fixed, GoalStatus::Unknown]);
        assert_eq!(statuses(3), [GoalStatus::Violated, GoalStatus::Unknown]);
    }
}
