//! Tells since when the committed offsets differ from those of the backup.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Rounds;
use crate::backup::Groups;
use crate::clock::UnixMillis;
use crate::disk::Stamp;
use crate::group::{Committed, Offsets};
use crate::log::LogId;

/// An idle consumer commits the same offsets over and over. Their time only counts for expiry.
const RECOMMIT_MS: u64 = 60 * 60 * 1000;

#[derive(Default)]
pub(super) struct OffsetWatch {
    /// What was compared last.
    compared: Option<(Stamp, Option<Arc<Groups>>)>,
    differ: bool,
    last_agreed: Option<UnixMillis>,
}

impl OffsetWatch {
    pub fn changed_since(
        &mut self,
        rounds: &Rounds,
        saved: Option<&Arc<Groups>>,
    ) -> Option<UnixMillis> {
        let (now, stamp, until) =
            (rounds.core.clock.now(), rounds.groups.stamp(), rounds.backed_up_until());
        let is_known = self.compared.as_ref().is_some_and(|(last_stamp, last)| {
            *last_stamp == stamp && last.as_ref().map(Arc::as_ptr) == saved.map(Arc::as_ptr)
        });
        if !is_known {
            let present = rounds.groups.all_offsets();
            self.differ = match saved {
                Some(saved) => !agree(&present, &saved.offsets),
                None => entries(&present).any(|(_, it)| Some(it.committed_at_ms) >= until),
            };
            self.compared = Some((stamp, saved.cloned()));
        }
        if !self.differ {
            self.last_agreed = Some(now);
            return None;
        }
        let last_agreed = *self.last_agreed.get_or_insert(until.unwrap_or(now));
        Some(saved.map_or(last_agreed, |it| it.time.max(last_agreed)))
    }
}

fn entries(
    groups: &BTreeMap<Arc<str>, Offsets>,
) -> impl Iterator<Item = ((&str, LogId), &Committed)> {
    groups.iter().flat_map(|(group, offsets)| {
        offsets.iter().flat_map(move |(&topic, partitions)| {
            partitions
                .iter()
                .map(move |(&partition, it)| ((&**group, LogId { topic, partition }), it))
        })
    })
}

fn agree(a: &BTreeMap<Arc<str>, Offsets>, b: &BTreeMap<Arc<str>, Offsets>) -> bool {
    entries(a).count() == entries(b).count()
        && entries(a).zip(entries(b)).all(|((a_key, a), (b_key, b))| {
            (a_key, a.offset, a.leader_epoch, &a.metadata)
                == (b_key, b.offset, b.leader_epoch, &b.metadata)
                && a.committed_at_ms.abs_diff(b.committed_at_ms) < RECOMMIT_MS
        })
}
