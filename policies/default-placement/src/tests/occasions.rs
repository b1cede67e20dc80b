//! Creating, changing the factor, draining, healing and adding a volume.

use super::*;

/// How many more of `ids` the most mentioned volume has than the least mentioned.
fn imbalance(facts: &PlacementFacts, ids: &[i32]) -> usize {
    let counts = facts.volumes.iter().map(|v| ids.iter().filter(|&&id| id == v.id).count());
    counts.clone().max().unwrap() - counts.min().unwrap()
}

/// One partition, and a request for it that allows no needless move.
fn changing(racks: &str, assignment: Assignment, factor: u16) -> PlacementFacts {
    let facts = broker(racks).with_assignments([assignment]).with_keep_replicas(true);
    facts.with_requests(Topic::new("t"), [0], factor)
}

#[test]
fn new_partitions_span_racks_and_load_volumes_evenly() {
    for racks in ["abc", "abcde", "aabbcc", "abcabcabc", "aaabbbcccddd"] {
        for (partitions, factor) in (1..40).flat_map(|n| [(n, 1), (n, 2), (n, 3)]) {
            let facts = broker(racks).with_requests(Topic::new("t"), 0..partitions, factor);
            let plan = plan(&facts);
            assert_eq!(plan.status(RACKS), GoalStatus::AlreadyMet);
            let placed = plan.replicas();
            let leaders = Vec::from_iter(placed.iter().map(|replicas| replicas[0]));
            assert!(imbalance(&facts, &leaders) <= 1, "{racks}: {placed:?}");
            assert!(imbalance(&facts, &placed.concat()) <= 2, "{racks}: {placed:?}");
        }
    }
}

#[test]
fn new_partitions_go_where_there_are_fewest_and_then_fewest_of_their_topic() {
    let others = [("u", 0, 1), ("u", 1, 1), ("t", 0, 2), ("u", 2, 3)];
    let others = others.map(|(topic, index, id)| Assignment::new(topic, index, [id]));
    let facts = broker("abc").with_assignments(others).with_requests(Topic::new("t"), [1], 1);
    assert_eq!(plan(&facts).replicas()[4], [3]);
}

#[test]
fn new_partitions_avoid_a_full_disk() {
    let mut facts = broker("abc").with_requests(Topic::new("t"), 0..6, 2);
    facts.volumes[0].used = ByteSize::mib(850);
    assert!(!plan(&facts).replicas().concat().contains(&1));
}

#[test]
fn a_topic_is_created_however_many_goals_are_violated() {
    let mut facts = broker("aa");
    add(&mut facts, "old", &[1, 2], &[0; 10_001]);
    facts.requests.clear();
    facts.volumes[0].used = ByteSize::mib(850);
    facts.volumes[1].used = ByteSize::mib(1200);
    let plan = plan(&facts.with_requests(Topic::new("t"), 0..3, 2));
    assert_eq!(plan.answer.proposals.len(), 3);
    for goal in [RACKS, REPLICA_CAPACITY, DISK_CAPACITY] {
        assert_eq!(plan.status(goal), GoalStatus::Violated);
    }
}

#[test]
fn a_higher_factor_adds_a_rack_and_keeps_the_rest() {
    assert_eq!(plan(&changing("aabc", Assignment::new("t", 0, [2, 3]), 3)).replicas(), [[2, 3, 4]]);
}

#[test]
fn a_lower_factor_keeps_the_leader_the_spread_and_those_in_sync() {
    let lowered = |racks, assignment| plan(&changing(racks, assignment, 2)).replicas();
    let assignment = || Assignment::new("t", 0, [2, 1, 3]);
    assert_eq!(lowered("aab", assignment()), [[2, 3]]);
    assert_eq!(lowered("abc", assignment().with_out_of_sync([1])), [[2, 3]]);
    assert_eq!(lowered("abc", assignment().with_leader(3).with_out_of_sync([2])), [[3, 1]]);
}

#[test]
fn offline_and_draining_volumes_are_left_and_a_replica_in_sync_leads() {
    let mut facts = changing("abcde", Assignment::new("t", 0, [1, 2, 3]).with_out_of_sync([2]), 3);
    facts.volumes[0].draining = true;
    facts.volumes[3].online = false;
    assert_eq!(plan(&facts).replicas(), [[3, 2, 5]]);
    facts.volumes[4].online = false;
    assert!(Spread.placement(&facts).refused);
}

#[test]
fn healing_copies_only_what_was_lost() {
    let mut facts = broker("abcd").with_keep_replicas(true);
    add(&mut facts, "t", &[1, 2], &[10; 6]);
    facts.volumes[0].online = false;
    let plan = plan(&facts);
    assert_eq!(plan.used(), [0, 60, 30, 30]);
}

#[test]
fn a_drain_is_refused_only_if_the_data_does_not_fit() {
    let mut facts = broker("ab");
    add(&mut facts, "t", &[1], &[500]);
    add(&mut facts, "t", &[2], &[450]);
    facts.volumes[0].draining = true;
    assert_eq!(plan(&facts).status(DISK_CAPACITY), GoalStatus::Violated);
    facts.volumes[1].capacity = ByteSize::mib(900);
    assert_eq!(Spread.placement(&facts).reason, "the copies overfill volume 2");
}

#[test]
fn an_added_volume_is_the_only_one_to_gain() {
    let mut facts = broker("abc").with_destinations([3]);
    add(&mut facts, "t", &[1], &[10; 9]);
    assert_eq!(plan(&facts).used(), [60, 0, 30]);
}

#[test]
fn a_leader_that_has_taken_over_stays() {
    let facts = changing("ab", Assignment::new("t", 0, [1, 2]).with_leader(2), 2);
    assert_eq!(plan(&facts).replicas(), [[2, 1]]);
}

#[test]
fn senseless_facts_get_an_answer() {
    let most = ByteSize::new(u64::MAX);
    let assignments = [&[][..], &[9, 9], &[1, 1, 2], &[2]].into_iter().zip([-1, 0, 0, i32::MAX]);
    let assignments = assignments.map(|(replicas, index)| {
        Assignment::new("t", index, replicas)
            .with_leader(7)
            .with_local_bytes(most)
            .with_traffic(most)
    });
    for (racks, factor) in ["", "a", "aab"].into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 999)])
    {
        let mut facts = broker(racks).with_assignments(assignments.clone());
        facts.volumes.iter_mut().for_each(|it| (it.used, it.capacity) = (most, most));
        let facts = facts.with_requests(Topic::new("t"), [-1, 0, 0, i32::MAX], factor);
        let answer = Spread.placement(&facts);
        assert!(answer.refused || usize::from(factor) <= racks.len());
    }
}
