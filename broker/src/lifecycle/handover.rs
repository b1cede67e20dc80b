//! Notices when a topic goes from a custom retention policy back to the default.
//!
//! That may be a slip, such as a narrower pattern, and the default would at once delete all that
//! the policy has kept. So for a while its deletions in that topic get a grace period too.

use std::collections::HashMap;

use uuid::Uuid;

use super::Core;
use crate::clock::UnixMillis;
use crate::partition::Topic;

/// For each topic that has or lately had a custom policy, when it was first seen without one.
#[derive(Default)]
pub(super) struct Handovers(HashMap<Uuid, Option<UnixMillis>>);

impl Handovers {
    /// Those of a broker that has just started.
    pub fn new(core: &Core) -> Self {
        let mut handovers = Self::default();
        handovers.look(core);
        handovers
    }

    /// Covers all rulings so far, and policies that came and went since the last look.
    pub fn look(&mut self, core: &Core) {
        let now = core.clock.now();
        let is_recent = |since: UnixMillis| {
            u128::from(now.abs_diff(since)) < core.settings.retention_grace.as_millis()
        };
        self.0.retain(|_, since| is_recent(*since.get_or_insert(now)));
        let former = core.policies.take_former_scopes();
        for topic in core.partitions.topics() {
            if former.contain(&topic.facts) {
                self.0.insert(topic.entry.id, Some(now));
            }
            self.look_at(core, &topic);
        }
    }

    /// Call this before a topic's configs change, since they may name a policy.
    pub fn look_at(&mut self, core: &Core, topic: &Topic) {
        if core.policies.has_custom_retention(&topic.facts) {
            self.0.insert(topic.entry.id, None);
        }
    }

    pub fn includes(&self, topic: Uuid) -> bool {
        self.0.contains_key(&topic)
    }
}
