//! `uniform`: as even as the subscriptions allow, and moving few partitions.
//!
//! It first settles how many partitions of each pool each member gets, and only then which, so
//! that no member loses one only to be given another of the same pool. In the result, no member
//! has a partition that a member with two fewer could take.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::iter;

use super::Pool;
use crate::group::stored::{Partitions, TopicPartition};

/// How many subscribers all rounds of levelling may look at. Only a long chain of overlapping
/// subscriptions needs more, and its next assignment goes on from where this one stops.
const VISITS_MAX: usize = 16_000_000;

/// A pool as it is shared out. Its subscribers go by their place in it.
struct Deal<'a> {
    subscribers: &'a [usize],
    /// Each with the subscriber who had it before.
    partitions: Vec<(TopicPartition, Option<usize>)>,
    quotas: Vec<usize>,
}

pub(super) fn assign(pools: &[Pool], previous: &[&Partitions]) -> Vec<Partitions> {
    let mut owners = HashMap::new();
    for (member, share) in previous.iter().enumerate() {
        owners.extend(share.iter().map(|&partition| (partition, member)));
    }
    let mut loads = vec![0; previous.len()];
    let mut deals = Vec::from_iter(pools.iter().map(|pool| Deal::new(pool, &owners, &mut loads)));

    // The partitions that leave the least choice go first.
    deals.sort_by_key(|deal| deal.subscribers.len());
    deals.iter_mut().for_each(|deal| deal.fill(&mut loads));
    let visits_per_round: usize = deals.iter().map(|deal| deal.subscribers.len()).sum();
    for _ in 0..=VISITS_MAX / visits_per_round.max(1) {
        if deals.iter_mut().map(|deal| deal.level(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }
    let mut shares = vec![Partitions::new(); previous.len()];
    deals.into_iter().for_each(|deal| deal.hand_out(&mut shares));
    shares
}

impl<'a> Deal<'a> {
    /// Starts each subscriber off with what it had.
    fn new(pool: &'a Pool, owners: &HashMap<TopicPartition, usize>, loads: &mut [usize]) -> Self {
        let subscribers = &pool.subscribers[..];
        let (mut partitions, mut quotas) = (Vec::new(), vec![0; subscribers.len()]);
        for &(topic_id, count) in &pool.topics {
            for partition in (0..count).map(|index| (topic_id, index)) {
                let place =
                    owners.get(&partition).and_then(|it| subscribers.binary_search(it).ok());
                if let Some(place) = place {
                    quotas[place] += 1;
                    loads[subscribers[place]] += 1;
                }
                partitions.push((partition, place));
            }
        }
        // In this order, any run of them is a mix of the topics.
        partitions.sort_unstable_by_key(|&((topic_id, index), _)| (index, topic_id));
        Self { subscribers, partitions, quotas }
    }

    /// Each subscriber's load and place.
    fn standings(&self, loads: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.subscribers.iter().map(|&member| loads[member]).zip(0..)
    }

    /// Gives each partition that nobody has to the subscriber with the fewest.
    fn fill(&mut self, loads: &mut [usize]) {
        let mut lightest = BinaryHeap::from_iter(self.standings(loads).map(Reverse));
        for _ in self.quotas.iter().sum()..self.partitions.len() {
            let Some(Reverse((load, place))) = lightest.pop() else { return };
            self.quotas[place] += 1;
            loads[self.subscribers[place]] += 1;
            lightest.push(Reverse((load + 1, place)));
        }
    }

    /// Moves partitions from the heaviest to the lightest while that helps. Returns how many.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        let holders = self.standings(loads).filter(|&(_, place)| self.quotas[place] > 0);
        // Nobody both gives and takes here, so neither heap needs to hear of the other's changes.
        let mut heaviest = BinaryHeap::from_iter(holders);
        let mut lightest = BinaryHeap::from_iter(self.standings(loads).map(Reverse));
        let mut moves = 0;
        while let (Some((high, giver)), Some(Reverse((low, taker)))) =
            (heaviest.pop(), lightest.pop())
            && high >= low + 2
        {
            self.quotas[giver] -= 1;
            self.quotas[taker] += 1;
            loads[self.subscribers[giver]] -= 1;
            loads[self.subscribers[taker]] += 1;
            heaviest.extend((self.quotas[giver] > 0).then_some((high - 1, giver)));
            lightest.push(Reverse((low + 1, taker)));
            moves += 1;
        }
        moves
    }

    /// Each subscriber keeps as many of its own as its quota allows.
    fn hand_out(mut self, shares: &mut [Partitions]) {
        let mut free = Vec::new();
        for (partition, place) in self.partitions {
            match place.filter(|&place| self.quotas[place] > 0) {
                Some(place) => {
                    self.quotas[place] -= 1;
                    shares[self.subscribers[place]].insert(partition);
                }
                None => free.push(partition),
            }
        }
        let mut free = free.into_iter();
        for (&member, quota) in iter::zip(self.subscribers, self.quotas) {
            shares[member].extend(free.by_ref().take(quota));
        }
    }
}
