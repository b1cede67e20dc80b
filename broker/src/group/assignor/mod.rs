//! Which member of a consumer group should have which partition. Members are numbered from 0.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use uuid::Uuid;

use super::stored::Partitions;
use crate::config::Assignor;

/// Topics, with their numbers of partitions, that all have the same subscribers. A group whose
/// members subscribe alike has one pool, however large it is.
#[derive(Debug)]
pub(super) struct Pool {
    pub topics: Vec<(Uuid, i32)>,
    /// In ascending order, and at least one.
    pub subscribers: Vec<usize>,
}

impl Pool {
    /// Takes each distinct subscription's members and topics. Gives up, to bound the work, if the
    /// subscriptions have more than `links_max` topics in all or the pools as many subscribers.
    pub fn all(
        subscriptions: impl Iterator<Item = (Vec<usize>, BTreeMap<Uuid, i32>)>,
        links_max: usize,
    ) -> Option<Vec<Self>> {
        let (mut audiences, mut wanted_by) = (Vec::new(), BTreeMap::<_, Vec<usize>>::new());
        let mut links_left = links_max;
        for (members, topics) in subscriptions {
            links_left = links_left.checked_sub(topics.len())?;
            for topic in topics {
                wanted_by.entry(topic).or_default().push(audiences.len());
            }
            audiences.push(members);
        }
        let mut alike = BTreeMap::<Vec<usize>, Vec<_>>::new();
        for (topic, audiences) in wanted_by {
            alike.entry(audiences).or_default().push(topic);
        }
        let mut links_left = links_max;
        let pools = alike.into_iter().map(|(wanting, topics)| {
            let mut subscribers =
                Vec::from_iter(wanting.iter().flat_map(|&it| &audiences[it]).copied());
            subscribers.sort_unstable();
            links_left = links_left.checked_sub(subscribers.len())?;
            Some(Self { topics, subscribers })
        });
        pools.collect()
    }

    pub fn partition_count(&self) -> usize {
        self.topics.iter().map(|&(_, partitions)| partitions as usize).sum()
    }
}

/// Gives each partition of the pools to one of its subscribers. `previous` has each member's last
/// share, and the result its next.
pub(super) fn assign(
    assignor: Assignor,
    pools: &[Pool],
    previous: &[&Partitions],
) -> Vec<Partitions> {
    match assignor {
        Assignor::Uniform => uniform::assign(pools, previous),
        Assignor::Range => range::assign(pools, previous.len()),
    }
}
