//! What each assignor promises, for any subscriptions and any earlier assignment.

use std::collections::BTreeSet;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::*;

/// Topics are numbered from 0, as members are.
#[derive(Clone, Debug)]
struct Group {
    partition_counts: Vec<i32>,
    subscriptions: Vec<BTreeSet<usize>>,
}

fn topic_id(topic: usize) -> Uuid {
    Uuid::from_u128(topic as u128)
}

impl Group {
    fn alike(partition_counts: Vec<i32>, members: usize) -> Self {
        Self {
            subscriptions: vec![(0..partition_counts.len()).collect(); members],
            partition_counts,
        }
    }

    fn pools(&self, links_max: usize) -> Option<Vec<Pool>> {
        let mut audiences = BTreeMap::<_, Vec<_>>::new();
        for (member, topics) in self.subscriptions.iter().enumerate() {
            audiences.entry(topics).or_default().push(member);
        }
        let sized = |&topic: &usize| (topic_id(topic), self.partition_counts[topic]);
        let audiences =
            audiences.into_iter().map(|(it, members)| (members, it.iter().map(sized).collect()));
        Pool::all(audiences, links_max)
    }

    /// Also checks that every wanted partition goes to exactly one member, who wants it.
    fn assign(&self, assignor: Assignor, previous: &[Partitions]) -> Vec<Partitions> {
        let none = Partitions::new();
        let previous = (0..self.subscriptions.len()).map(|it| previous.get(it).unwrap_or(&none));
        let shares = assign(assignor, &self.pools(usize::MAX).unwrap(), &Vec::from_iter(previous));

        let wanted = BTreeSet::from_iter(self.subscriptions.iter().flatten().copied()).into_iter();
        let wanted = wanted
            .flat_map(|it| (0..self.partition_counts[it]).map(move |index| (topic_id(it), index)));
        let mut given = Vec::from_iter(shares.iter().flatten().copied());
        given.sort();
        assert_eq!(given, Vec::from_iter(wanted));
        for (share, topics) in shares.iter().zip(&self.subscriptions) {
            assert!(share.iter().all(|(id, _)| topics.contains(&(id.as_u128() as usize))));
        }
        shares
    }

    fn assert_balanced(&self, shares: &[Partitions]) {
        let mut least_loads = vec![usize::MAX; self.partition_counts.len()];
        for (share, topics) in shares.iter().zip(&self.subscriptions) {
            topics.iter().for_each(|&it| least_loads[it] = least_loads[it].min(share.len()));
        }
        for share in shares {
            assert!(
                share.iter().all(|(id, _)| share.len() <= least_loads[id.as_u128() as usize] + 1)
            );
        }
    }
}

/// How many partitions members have lost.
fn taken_away(before: &[Partitions], after: &[Partitions]) -> usize {
    before.iter().zip(after).map(|(before, after)| before.difference(after).count()).sum()
}

fn any_group() -> impl Strategy<Value = Group> {
    (vec(1..20, 6), vec(btree_set(0..6_usize, 0..=6), 1..9))
        .prop_map(|(partition_counts, subscriptions)| Group { partition_counts, subscriptions })
}

proptest! {
    #![proptest_config(crate::fuzz::seeded(256))]

    #[test]
    fn uniform_is_balanced_and_then_at_rest(earlier in any_group(), group in any_group()) {
        let shares = group.assign(Assignor::Uniform, &earlier.assign(Assignor::Range, &[]));
        group.assert_balanced(&shares);
        prop_assert_eq!(group.assign(Assignor::Uniform, &shares), shares);
    }

    #[test]
    fn uniform_moves_the_fewest_it_can_if_all_subscribe_alike(
        counts in vec(1..40, 1..4),
        (before, after) in (1..12_usize, 1..12_usize),
    ) {
        let earlier = Group::alike(counts.clone(), before).assign(Assignor::Range, &[]);
        let shares = Group::alike(counts.clone(), after).assign(Assignor::Uniform, &earlier);
        let total = counts.iter().sum::<i32>() as usize;
        let (each, extra) = (total / after, total % after);
        let held = Vec::from_iter(earlier.iter().take(after).map(Partitions::len));
        let surplus: usize = held.iter().map(|held| held.saturating_sub(each)).sum();
        let may_keep_one_more = held.iter().filter(|&&held| held > each).count().min(extra);
        prop_assert_eq!(taken_away(&earlier, &shares), surplus - may_keep_one_more);
    }

    #[test]
    fn range_cuts_each_topic_into_even_runs(group in any_group()) {
        let shares = group.assign(Assignor::Range, &[]);
        for topic in 0..group.partition_counts.len() {
            let subscribers = shares.iter().zip(&group.subscriptions).filter(|(_, it)| it.contains(&topic));
            let runs = Vec::from_iter(subscribers.map(|(share, _)| {
                Vec::from_iter(share.iter().filter(|it| it.0 == topic_id(topic)).map(|it| it.1))
            }));
            prop_assert!(runs.concat().is_sorted());
            prop_assert!(runs.iter().all(|run| (0..=1).contains(&(runs[0].len() - run.len()))));
        }
    }
}

#[test]
fn range_keeps_the_same_partitions_of_equal_topics_together() {
    for share in Group::alike(vec![7, 7], 3).assign(Assignor::Range, &[]) {
        let of = |topic| {
            Vec::from_iter(share.iter().filter(|it| it.0 == topic_id(topic)).map(|it| it.1))
        };
        assert_eq!(of(0), of(1));
    }
}

#[test]
fn uniform_gives_each_member_some_of_each_topic() {
    for share in Group::alike(vec![6, 6], 3).assign(Assignor::Uniform, &[]) {
        assert_eq!(share.iter().filter(|it| it.0 == topic_id(0)).count(), 2);
    }
}

#[test]
fn uniform_takes_only_a_newcomers_share_from_members_with_other_subscriptions() {
    let mut group =
        Group { partition_counts: vec![12, 12], subscriptions: vec![[0].into(), [1].into()] };
    let before = group.assign(Assignor::Uniform, &[]);
    group.subscriptions.push([0, 1].into());
    let after = group.assign(Assignor::Uniform, &before);
    assert_eq!((after[2].len(), taken_away(&before, &after)), (8, 8));
}

#[test]
fn uniform_balances_ten_thousand_partitions_over_a_thousand_members() {
    let mut chance = fastrand::Rng::with_seed(1);
    let some_topics = |_| BTreeSet::from_iter((0..50).map(|_| chance.usize(..100)));
    let differing = Group {
        partition_counts: vec![100; 100],
        subscriptions: (0..1000).map(some_topics).collect(),
    };
    for group in [Group::alike(vec![100; 100], 1000), differing] {
        let first = Group { subscriptions: group.subscriptions[..1].into(), ..group.clone() };
        let shares = group.assign(Assignor::Uniform, &first.assign(Assignor::Uniform, &[]));
        group.assert_balanced(&shares);
    }
}

#[test]
fn subscriptions_that_are_too_tangled_make_no_pools() {
    assert!(Group::alike(vec![1; 4], 4).pools(4).is_some());
    assert!(Group::alike(vec![1; 5], 4).pools(4).is_none());
    assert!(Group::alike(vec![1; 4], 5).pools(4).is_none());
}
