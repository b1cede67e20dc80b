//! Each goal by itself, and how they rank.

use GoalStatus::{AlreadyMet, Fixed, NotApplicable, Unknown, Violated};

use super::*;

#[test]
fn a_follower_leaves_the_rack_that_it_shares() {
    let mut facts = broker("aab");
    add(&mut facts, "t", &[1, 2], &[0]);
    let plan = plan(&facts);
    assert_eq!((plan.status(RACKS), plan.replicas()), (Fixed, vec![vec![1, 3]]));
}

#[test]
fn too_few_racks_are_used_evenly() {
    let mut facts = broker("aaabb").with_goals([RACKS, EVEN_RACKS]);
    add(&mut facts, "t", &[1, 2, 3, 4], &[5]);
    let plan = plan(&facts);
    assert_eq!((plan.status(RACKS), plan.status(EVEN_RACKS), plan.copies), (Violated, Fixed, 1));
}

#[test]
fn only_the_replicas_over_the_cap_move() {
    let mut facts = broker("ab").with_goals([REPLICA_CAPACITY]);
    add(&mut facts, "t", &[1], &[0; 10_003]);
    let plan = plan(&facts);
    assert_eq!((plan.status(REPLICA_CAPACITY), plan.copies), (Fixed, 3));
}

#[test]
fn a_full_disk_loses_just_enough() {
    let mut facts = broker("ab").with_goals([DISK_CAPACITY]);
    add(&mut facts, "t", &[1], &[500, 290, 60, 40, 10]);
    let plan = plan(&facts);
    assert_eq!((plan.status(DISK_CAPACITY), plan.used()), (Fixed, vec![800, 100]));
}

#[test]
fn counts_are_evened_with_the_smallest_partitions() {
    let mut facts = broker("ab").with_goals([REPLICAS]);
    add(&mut facts, "t", &[1], &[90, 1, 80, 2]);
    let plan = plan(&facts);
    assert_eq!((plan.status(REPLICAS), plan.mib_copied), (Fixed, 3));
}

#[test]
fn disk_use_goes_by_capacity() {
    let mut facts = broker("ab").with_goals([DISK_USE]);
    facts.volumes[1].capacity = ByteSize::mib(3000);
    add(&mut facts, "t", &[1], &[10; 40]);
    let plan = plan(&facts);
    assert_eq!((plan.status(DISK_USE), plan.used()), (Fixed, vec![110, 290]));
}

#[test]
fn partitions_are_traded_where_a_move_would_upset_the_counts() {
    let mut facts = broker("ab");
    add(&mut facts, "t", &[1], &[100, 100]);
    add(&mut facts, "t", &[2], &[10, 10]);
    let plan = plan(&facts);
    assert_eq!([plan.status(REPLICAS), plan.status(DISK_USE)], [AlreadyMet, Fixed]);
    assert_eq!((plan.used(), plan.copies), (vec![110, 110], 2));
}

#[test]
fn topics_that_have_a_volume_each_are_mixed() {
    let mut facts = broker("abcd");
    for (topic, id) in ["t", "u", "v", "w"].into_iter().zip(1..) {
        add(&mut facts, topic, &[id], &[1; 8]);
    }
    let plan = plan(&facts);
    assert_eq!([plan.status(REPLICAS), plan.status(TOPICS)], [AlreadyMet, Fixed]);
}

#[test]
fn leaders_are_evened_without_a_copy_and_only_among_those_in_sync() {
    let mut facts = broker("ab");
    add(&mut facts, "t", &[1, 2], &[10; 4]);
    facts.assignments[..2].iter_mut().for_each(|it| it.out_of_sync = vec![2]);
    let plan = plan(&facts);
    assert_eq!(plan.status(LEADERS), Fixed);
    assert_eq!(plan.replicas(), [[1, 2], [1, 2], [2, 1], [2, 1]]);
}

#[test]
fn busy_leaders_are_traded_for_quiet_ones() {
    let mut facts = broker("ab");
    add(&mut facts, "busy", &[1, 2], &[10; 2]);
    add(&mut facts, "quiet", &[2, 1], &[10; 2]);
    for (assignment, traffic) in facts.assignments.iter_mut().zip([900, 900, 5, 5]) {
        assignment.written_per_second = Some(ByteSize::mib(traffic));
    }
    let plan = plan(&facts);
    assert_eq!((plan.status(LEADERS), plan.status(TRAFFIC), plan.copies), (AlreadyMet, Fixed, 0));
}

#[test]
fn of_two_goals_that_conflict_the_first_wins() {
    let mut facts = broker("ab");
    add(&mut facts, "t", &[1], &[300, 100, 100, 100]);
    for goals in [[REPLICAS, DISK_USE], [DISK_USE, REPLICAS]] {
        let plan = plan(&facts.clone().with_goals(goals));
        assert_eq!(goals.map(|goal| plan.status(goal)), [Fixed, Violated]);
    }
}

#[test]
fn goals_that_cannot_be_pursued_say_why() {
    let goals = ["CpuCapacityGoal", "TidyGoal", DISK_USE, TRAFFIC, REPLICAS];
    let mut facts = broker("ab").with_goals(goals);
    facts.volumes[0].capacity = ByteSize::ZERO;
    let statuses = Vec::from_iter(plan(&facts).answer.goals.iter().map(|goal| goal.status));
    assert_eq!(statuses, [NotApplicable, Unknown, NotApplicable, NotApplicable, AlreadyMet]);
}

#[test]
fn traffic_is_never_a_reason_to_copy() {
    let mut facts = broker("ab").with_goals([TRAFFIC]);
    add(&mut facts, "t", &[1], &[13; 2]);
    facts.assignments.iter_mut().for_each(|it| it.written_per_second = Some(ByteSize::mib(50)));
    let plan = plan(&facts);
    assert_eq!((plan.status(TRAFFIC), plan.copies), (Violated, 0));
}

#[test]
fn a_trickle_of_traffic_counts_as_even() {
    let mut facts = broker("ab").with_goals([TRAFFIC]);
    add(&mut facts, "t", &[1, 2], &[13; 2]);
    facts.assignments.iter_mut().for_each(|it| it.written_per_second = Some(ByteSize::kib(100)));
    let plan = plan(&facts);
    assert_eq!((plan.status(TRAFFIC), plan.answer.proposals.len()), (AlreadyMet, 0));
}

#[test]
fn disk_use_goes_by_the_replicas_whatever_else_is_on_the_disk() {
    let mut facts = broker("ab").with_goals([DISK_USE]);
    add(&mut facts, "t", &[1], &[10; 4]);
    facts.volumes.iter_mut().for_each(|it| it.used = ByteSize::mib(600));
    let plan = plan(&facts);
    assert_eq!((plan.status(DISK_USE), plan.mib_copied), (Fixed, 20));
}

#[test]
fn kilobytes_are_not_worth_a_move() {
    for (largest, status) in [(ByteSize::kib(900), AlreadyMet), (ByteSize::mib(50), Violated)] {
        let mut facts = broker("ab").with_goals([DISK_USE]);
        add(&mut facts, "t", &[1], &[0; 4]);
        facts.assignments.iter_mut().for_each(|it| it.local_bytes = Some(ByteSize::kib(5)));
        facts.assignments[0].local_bytes = Some(largest);
        let plan = plan(&facts);
        assert_eq!((plan.status(DISK_USE), plan.copies), (status, 0));
    }
}

#[test]
fn a_full_disk_gains_replicas_only_for_goals_that_come_before_its_capacity() {
    let mut facts = broker("ab");
    add(&mut facts, "t", &[1], &[1; 4]);
    facts.volumes.iter_mut().for_each(|it| it.used = ByteSize::mib(850));
    let copies = |goals| plan(&facts.clone().with_goals(goals)).copies;
    assert_eq!([[DISK_CAPACITY, REPLICAS], [REPLICAS, DISK_CAPACITY]].map(copies), [0, 2]);
}

#[test]
fn the_first_replica_takes_the_lead_back_if_it_is_in_sync() {
    let mut facts = broker("ab").with_goals([PREFERRED]);
    add(&mut facts, "t", &[1, 2], &[10; 2]);
    facts.assignments.iter_mut().for_each(|it| it.leader = Some(2));
    facts.assignments[1].out_of_sync = vec![1];
    let whole = plan(&facts);
    assert_eq!((whole.status(PREFERRED), whole.replicas()), (Fixed, vec![vec![1, 2], vec![2, 1]]));
    facts.requests.pop();
    assert_eq!(plan(&facts).status(PREFERRED), Violated);
}

#[test]
fn names_ignore_case() {
    let plan = plan(&broker("a").with_goals(["rackawaregoal", "CPUCAPACITYGOAL"]));
    assert_eq!([plan.status(RACKS), plan.status("CpuCapacityGoal")], [AlreadyMet, NotApplicable]);
}
