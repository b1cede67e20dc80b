//! How single offsets go: on request, or because nobody has used them for the retention time.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use uuid::Uuid;

use super::{BARE_GROUP_RETENTION, Coordinator};
use crate::clock::UnixMillis;
use crate::group::stored::{Partitions, Record};
use crate::group::turn::World;
use crate::wire::ErrorCode;
use crate::wire::consumer_protocol::PROTOCOL_TYPE;

impl Coordinator {
    /// Returns the topics whose offsets stay because the group subscribes to them.
    pub fn delete_offsets(
        &mut self,
        id: &str,
        mut partitions: Partitions,
        world: World,
    ) -> Result<HashSet<Uuid>, ErrorCode> {
        let result = self.update(id, world, |group, turn| {
            if !group.membership.is_empty()
                && group.membership.listing().protocol_type != PROTOCOL_TYPE
            {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            let subscribed = group.membership.subscribed_topics(turn);
            let kept = partitions
                .extract_if(.., |(id, _)| subscribed.as_ref().is_none_or(|it| it.contains(id)));
            let kept = kept.map(|(topic_id, _)| topic_id).collect();
            if !partitions.is_empty() {
                turn.records.push(Record::OffsetsDeleted {
                    group: group.membership.id().clone(),
                    partitions,
                });
            }
            Ok(kept)
        });
        result.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }

    /// Drops the group's old offsets for the topics that it does not subscribe to.
    pub fn expire_offsets(&mut self, id: &str, world: World) {
        let offsets = world.stored.offsets(id);
        let ago = |time: Duration| world.now.wall - time.as_millis() as UnixMillis;
        self.update(id, world, |group, turn| {
            // A group that has lost all of its offsets is kept no longer than one that had none.
            group.committed_at.take_if(|it| offsets.is_empty() && *it <= ago(BARE_GROUP_RETENTION));

            let until_ms = ago(turn.settings.offsets_retention);
            let mut topic_ids = BTreeSet::from_iter(offsets.unused_since(until_ms).map(|it| it.0));
            if topic_ids.is_empty() || !group.membership.lets_offsets_expire(until_ms) {
                return;
            }
            let Some(subscribed) = group.membership.subscribed_topics(turn) else { return };
            topic_ids.retain(|topic_id| !subscribed.contains(topic_id));
            if !topic_ids.is_empty() {
                tracing::info!(group = %id, topics = topic_ids.len(), "unused offsets have expired");
                let group = group.membership.id().clone();
                turn.records.push(Record::OffsetsExpired { group, topic_ids, until_ms });
            }
        });
    }
}
