//! `range`: each topic is cut into runs, one for each subscriber in order. Topics with the same
//! subscribers and as many partitions are cut alike, which is what a join of streams needs.

use super::Pool;
use crate::group::stored::Partitions;

pub(super) fn assign(pools: &[Pool], members: usize) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); members];
    for Pool { topics, subscribers } in pools {
        for &(topic_id, count) in topics {
            let (each, extra) =
                (count as usize / subscribers.len(), count as usize % subscribers.len());
            let mut partitions = (0..count).map(|index| (topic_id, index));
            for (place, &member) in subscribers.iter().take(count as usize).enumerate() {
                shares[member].extend(partitions.by_ref().take(each + usize::from(place < extra)));
            }
        }
    }
    shares
}
