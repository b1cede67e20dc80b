//! Commits a group's offset, and reads it back.

use crate::broker::simulation::chance::one_in;
use crate::broker::simulation::model::GroupId;
use crate::broker::simulation::world::World;
use crate::wire::{offset_commit, offset_fetch};

/// Offsets are committed for its first partition. It is never deleted.
pub const TOPIC: &str = "t0";

pub fn group_name(group: GroupId) -> String {
    format!("g{group}")
}

pub(super) async fn run(world: &World) {
    use offset_commit::{Request, RequestPartition, RequestTopic};
    let group = world.model().new_group();
    loop {
        world.pause().await;
        let committed_offset = world.model().next_commit(group, None);
        let committed_metadata = Some(committed_offset.to_string());
        let partitions =
            vec![RequestPartition { committed_offset, committed_metadata, ..Default::default() }];
        let topics = vec![RequestTopic { name: TOPIC.into(), partitions, ..Default::default() }];
        let request = Request { group_id: group_name(group), topics, ..Request::default() };
        if world.persist((request, 8), |it| it.topics[0].partitions[0].error_code).await.is_some() {
            world.model().commit_stored(group, committed_offset);
        }
        if one_in(2) {
            world.pause().await;
            check_offset(world, group).await;
        }
    }
}

/// Says whether there was an answer.
pub async fn check_offset(world: &World, group: GroupId) -> bool {
    use offset_fetch::{Request, RequestTopic};
    let topic =
        RequestTopic { name: TOPIC.into(), partition_indexes: vec![0], ..Default::default() };
    let (group_id, topics) = (group_name(group), Some(vec![topic]));
    let request = Request { group_id, topics, require_stable: true, ..Request::default() };
    let asked = world.model().moment();
    let response = world.persist((request, 7), |it| it.topics[0].partitions[0].error_code).await;
    let Some(answer) = response.map(|mut it| it.topics[0].partitions.remove(0)) else {
        return false;
    };
    let number = answer.metadata.and_then(|it| it.parse().ok()).unwrap_or(-1);
    world.model().offset_fetched(group, (answer.committed_offset, number), asked);
    true
}
