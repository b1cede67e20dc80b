//! How far a group is behind: its committed offsets against the partitions' high watermarks.

use std::sync::Arc;

use uuid::Uuid;

use super::Groups;
use crate::clock::UnixMillis;
use crate::partition::{Partitions, Topic};
use crate::record::Offset;

pub(crate) struct Position<'a> {
    pub topic: &'a Arc<Topic>,
    pub partition: i32,
    pub offset: Offset,
    pub committed_at: UnixMillis,
    /// `None` while the partition is offline, and for a negative offset, which stands for none.
    pub lag: Option<u64>,
}

impl Groups {
    /// Shows the group's offsets in the topics whose id `is_wanted`. Commits wait meanwhile, so
    /// `visit` must be quick, and must not ask about groups.
    pub fn visit_positions(
        &self,
        partitions: &Partitions,
        group: &str,
        is_wanted: impl Fn(Uuid) -> bool,
        mut visit: impl FnMut(Position),
    ) {
        let offsets = self.offsets(group);
        for (&id, commits) in offsets.committed.iter().filter(|(id, _)| is_wanted(**id)) {
            let Ok(topic) = partitions.topic_by_id(id) else { continue };
            for (&partition, committed) in commits {
                let Some(served) = topic.partitions.get(partition as usize) else { continue };
                let (offset, committed_at) = (committed.offset, committed.committed_at_ms);
                let lag = (served.as_ref().ok().filter(|_| offset >= 0))
                    .map(|it| (it.high_watermark() - offset).max(0).unsigned_abs());
                visit(Position { topic: &topic, partition, offset, committed_at, lag });
            }
        }
    }
}
