//! Ends a partition's segment at a known state, up to which a backup can then take it.

use std::sync::Arc;

use super::{Head, Partition};
use crate::log::History;
use crate::record::Offset;

/// A partition as it was at the end of a segment.
pub(crate) struct Cut {
    pub end_offset: Offset,
    pub history: History,
    pub barrier: Barrier,
}

/// While this lives, compaction stays below what was unstable at a cut. It would otherwise drop
/// records in favour of later ones that the backup does not have, or will abort.
pub(crate) struct Barrier {
    _offset: Arc<Offset>,
}

impl Partition {
    /// Queues the closing of the active segment, unless that is empty. The next checkpoint of its
    /// volumes makes that durable. An earlier cut's barrier no longer counts.
    pub fn cut(&self) -> Cut {
        let mut head = self.head.lock();
        let end_offset = head.tail.end_offset();
        if head.tail.base_offset() < end_offset {
            self.roll_head(&mut head);
        }
        let history = head.history.clone().below(end_offset);
        let stable = Arc::new(history.transactions.open.first_offset().unwrap_or(end_offset));
        head.barrier = Arc::downgrade(&stable);
        Cut { end_offset, history, barrier: Barrier { _offset: stable } }
    }

    /// Looks at the offset that the next batch will get, and at the history up to there.
    pub fn peek<T>(&self, look: impl FnOnce(Offset, &History) -> T) -> T {
        let Head { tail, history, .. } = &*self.head.lock();
        look(tail.end_offset(), history)
    }

    /// Compaction may touch the segments that end by this.
    pub fn compactable_end(&self) -> Offset {
        // In this order: a cut that comes between the two lies beyond the first.
        let stable = self.last_stable_offset();
        self.head.lock().barrier.upgrade().map_or(stable, |barrier| stable.min(*barrier))
    }
}
