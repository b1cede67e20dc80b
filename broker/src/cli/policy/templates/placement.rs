//! Deals partitions out over the volumes, starting with the one that has the most room.

use std::cmp::Reverse;

use ottla_policy_sdk::{Placement, PlacementAnswer, PlacementFacts, export};

/// The fields are the policy's parameters: `--param avoid=2,3`.
#[derive(serde::Deserialize)]
struct Roomiest {
    /// The ids of volumes that get nothing.
    #[serde(default)]
    avoid: Vec<i32>,
}

export!(Roomiest: Placement);

impl Placement for Roomiest {
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
        let mut volumes = Vec::from_iter(&facts.volumes);
        volumes.retain(|volume| volume.accepts_replicas() && !self.avoid.contains(&volume.id));
        volumes.sort_by_key(|volume| Reverse(volume.capacity - volume.used));

        let mut answer = PlacementAnswer::new("in turn, the roomiest first");
        for (turn, request) in facts.requests.iter().enumerate() {
            let replicas = usize::from(request.replication_factor);
            if replicas > volumes.len() {
                return PlacementAnswer::refuse(format!("only {} usable volumes", volumes.len()));
            }
            answer.place(request, (turn..turn + replicas).map(|n| volumes[n % volumes.len()].id));
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Timestamp, Topic, Volume};

    use super::*;

    #[test]
    fn the_roomiest_volume_leads_first() {
        let volume =
            |id, used| Volume::new(id, "a").with_usage(ByteSize::gib(used), ByteSize::gib(100));
        let facts = PlacementFacts::new(Timestamp::EPOCH, [volume(1, 90), volume(2, 10)])
            .with_requests(Topic::new("clicks"), 0..2, 2);

        let answer = Roomiest { avoid: vec![] }.placement(&facts);
        assert_eq!(answer.proposals[0].replicas, [2, 1]);
        assert_eq!(answer.proposals[1].replicas, [1, 2]);
        assert!(Roomiest { avoid: vec![2] }.placement(&facts).refused);
    }
}
