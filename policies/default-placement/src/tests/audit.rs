//! Carries a plan out and judges it, in whole numbers and the plainest way.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

pub fn racks_of<'a>(facts: &'a PlacementFacts, replicas: &[i32]) -> BTreeSet<&'a str> {
    let holders = facts.volumes.iter().filter(|volume| replicas.contains(&volume.id));
    holders.map(|volume| &*volume.rack).collect()
}

pub fn is_usable(facts: &PlacementFacts, id: i32) -> bool {
    facts.volumes.iter().any(|volume| volume.id == id && volume.accepts_replicas())
}

/// Checks on the way that only requested partitions move, and only as they may.
pub fn carry_out(facts: &PlacementFacts, answer: PlacementAnswer) -> Plan {
    let proposals = answer.proposals.iter().map(|it| ((&*it.topic, it.partition), &it.replicas));
    let mut proposals = BTreeMap::from_iter(proposals);
    assert_eq!(proposals.len(), answer.proposals.len(), "a partition is named twice");
    let keys = facts.assignments.iter().map(|it| (&*it.topic, it.partition));
    let rows = BTreeMap::from_iter(keys.zip(0..));

    let (mut after, mut copies, mut mib_copied) = (facts.clone(), 0, 0);
    for request in &facts.requests {
        let key = (&*request.topic.name, request.partition);
        let row = rows.get(&key).copied().unwrap_or_else(|| {
            after.assignments.push(Assignment::new(key.0, key.1, []));
            after.assignments.len() - 1
        });
        let assignment = &mut after.assignments[row];
        let (old, size) = (assignment.replicas.clone(), assignment.local_bytes.unwrap_or_default());
        let new = proposals.remove(&key).unwrap_or(&old).clone();

        let factor = usize::from(request.replication_factor);
        assert_eq!([new.len(), BTreeSet::from_iter(&new).len()], [factor; 2], "{key:?}: {new:?}");
        assert!(new.iter().all(|&id| is_usable(facts, id)), "{key:?}: {new:?}");
        let survivors = Vec::from_iter(old.iter().copied().filter(|&id| is_usable(facts, id)));
        let racks_min = racks_of(facts, &survivors).len().min(factor);
        assert!(racks_of(facts, &new).len() >= racks_min, "{key:?}: {old:?} to {new:?}");
        if facts.keep_replicas {
            let kept = survivors.iter().filter(|id| new.contains(id)).count();
            assert_eq!(kept, survivors.len().min(factor), "{key:?}: {old:?} to {new:?}");
            let lags = |id| assignment.out_of_sync.contains(id);
            let leads_anew = new[0] != assignment.leader.or(old.first().copied()).unwrap_or(-1);
            assert!(!(leads_anew && lags(&new[0])) || survivors.iter().all(lags), "{key:?}");
        }

        for volume in &mut after.volumes {
            match (old.contains(&volume.id), new.contains(&volume.id)) {
                (true, false) => volume.used = volume.used - size,
                (false, true) => {
                    assert!(facts.is_destination(volume.id), "{key:?}: {new:?}");
                    volume.used = volume.used + size;
                    (copies, mib_copied) = (copies + 1, mib_copied + (size.as_u64() >> 20));
                }
                _ => {}
            }
        }
        assignment.out_of_sync.retain(|id| new.contains(id));
        (assignment.leader, assignment.replicas) = (Some(new[0]), new);
    }
    assert!(proposals.is_empty(), "not requested: {proposals:?}");
    Plan { answer, after, copies, mib_copied }
}

pub fn check_statuses(before: &PlacementFacts, plan: &Plan) {
    for goal in &plan.answer.goals {
        if matches!(goal.status, GoalStatus::NotApplicable | GoalStatus::Unknown) {
            continue;
        }
        let expected = match (holds(before, &goal.name), holds(&plan.after, &goal.name)) {
            (_, false) => GoalStatus::Violated,
            (false, true) => GoalStatus::Fixed,
            (true, true) => GoalStatus::AlreadyMet,
        };
        assert_eq!(goal.status, expected, "{}", goal.name);
    }
}

pub fn holds(facts: &PlacementFacts, goal: &str) -> bool {
    let usable = Vec::from_iter(facts.volumes.iter().filter(|volume| volume.accepts_replicas()));
    let sums = |of: &dyn Fn(&Assignment, i32) -> u64| {
        Vec::from_iter(usable.iter().map(|v| facts.assignments.iter().map(|it| of(it, v.id)).sum()))
    };
    let has = |it: &Assignment, id| u64::from(it.replicas.contains(&id));
    let leads = |it: &Assignment, id| u64::from(it.leader.unwrap_or(it.replicas[0]) == id);
    let equally = |loads: Vec<u64>, slack| is_even(&loads, &vec![1; loads.len()], slack);
    let bytes = |size: Option<ByteSize>| size.unwrap_or_default().as_u64();
    let used = Vec::from_iter(usable.iter().map(|volume| volume.used.as_u64()));
    let capacities = Vec::from_iter(usable.iter().map(|volume| volume.capacity.as_u64()));
    let mut partitions = facts.assignments.iter().map(|it| &it.replicas);
    match goal {
        RACKS => partitions.all(|replicas| racks_of(facts, replicas).len() == replicas.len()),
        EVEN_RACKS => partitions.all(|replicas| {
            let count = |volume: &Volume| {
                let rack = facts.volumes.iter().filter(|other| other.rack == volume.rack);
                rack.filter(|other| replicas.contains(&other.id)).count()
            };
            facts
                .volumes
                .iter()
                .all(|any| usable.iter().all(|other| count(any) <= count(other) + 1))
        }),
        REPLICA_CAPACITY => sums(&has).iter().all(|&count| count <= 10_000),
        DISK_CAPACITY => used.iter().zip(capacities).all(|(used, all)| used * 5 <= all * 4),
        REPLICAS => equally(sums(&has), 0),
        DISK_USE => {
            is_even(&sums(&|it, id| has(it, id) * bytes(it.local_bytes)), &capacities, 1 << 20)
        }
        TOPICS => {
            BTreeSet::from_iter(facts.assignments.iter().map(|it| &it.topic)).iter().all(|&topic| {
                let counts = sums(&|it, id| has(it, id) * u64::from(it.topic == *topic));
                let (total, volumes) = (counts.iter().sum::<u64>(), counts.len() as u64);
                let gap = (2 * total / volumes).clamp(2, 40);
                counts
                    .iter()
                    .all(|&it| it + gap >= total / volumes && it <= total.div_ceil(volumes) + gap)
            })
        }
        LEADERS => equally(sums(&leads), 0),
        TRAFFIC => equally(sums(&|it, id| leads(it, id) * bytes(it.written_per_second)), 1 << 20),
        PREFERRED => facts.assignments.iter().all(|it| leads(it, it.replicas[0]) == 1),
        _ => panic!("there is no {goal}"),
    }
}

/// Whether each load is within a tenth of its share or within `slack`, or less than 1 from it.
fn is_even(loads: &[u64], shares: &[u64], slack: u128) -> bool {
    let [loads, shares] =
        [loads, shares].map(|all| Vec::from_iter(all.iter().map(|&it| u128::from(it))));
    let (total, whole) = (loads.iter().sum::<u128>(), shares.iter().sum::<u128>());
    loads.iter().zip(shares).all(|(load, share)| {
        let gap = (load * whole).abs_diff(total * share);
        gap * 10 <= total * share || gap <= slack * whole || gap < whole
    })
}
