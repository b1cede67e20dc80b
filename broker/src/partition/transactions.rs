//! Transactions as one partition sees them: markers, and how far `read_committed` may read.

use std::collections::VecDeque;

use super::Partition;
use super::append::Appended;
use crate::clock::UnixMillis;
use crate::config::TopicConfig;
use crate::log::ProducerState;
use crate::record::{Marker, Offset};
use crate::wire::ApiError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// From a request's `isolation_level`.
    pub fn of(level: i8) -> Self {
        if level == 1 { Self::ReadCommitted } else { Self::ReadUncommitted }
    }
}

/// Where a partition ends for consumers, at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ends {
    pub high_watermark: Offset,
    /// Every transaction that has a record below this has its marker below the high watermark.
    pub last_stable_offset: Offset,
}

impl Ends {
    pub fn visible(self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable_offset,
        }
    }
}

/// The transactions whose markers the high watermark has not passed yet, in the markers' order.
#[derive(Default)]
pub(super) struct Ending(VecDeque<Transaction>);

struct Transaction {
    first_offset: Offset,
    marker: Offset,
}

impl Ending {
    fn settle(&mut self, high_watermark: Offset) {
        while self.0.pop_front_if(|it| it.marker < high_watermark).is_some() {}
    }
}

impl Partition {
    /// Queues the marker that ends a producer's transaction here. A repeated one does no harm. It
    /// is synced even on a relaxed topic, since its loss would hold up consumers for good.
    pub fn append_marker(
        &self,
        marker: Marker,
        config: &TopicConfig,
        now: UnixMillis,
    ) -> Result<Appended, ApiError> {
        let mut head = self.head.lock();
        let crew = self.crew();
        self.check_writable(&crew)?;
        head.history.producers.check_epoch(marker.producer_id, marker.producer_epoch)?;
        head.ending.settle(self.high_watermark());
        if let Some(first_offset) = head.history.transactions.open.start_of(marker.producer_id) {
            let marker = head.tail.end_offset();
            head.ending.0.push_back(Transaction { first_offset, marker });
        }
        let mut batch = marker.batch(now);
        if config.log_append_time {
            batch.set_log_append_time();
        }
        Ok(self.enqueue(&mut head, &crew, batch, (self.layout(config), true), now))
    }

    pub fn ends(&self) -> Ends {
        let mut head = self.head.lock();
        let high_watermark = self.high_watermark();
        head.ending.settle(high_watermark);
        let ending = head.ending.0.iter().map(|it| it.first_offset);
        let unstable = ending.chain(head.history.transactions.open.first_offset()).min();
        // An operator may delete the first records of a transaction.
        let unstable = unstable.map_or(high_watermark, |it| it.max(self.log_start()));
        Ends { high_watermark, last_stable_offset: unstable.min(high_watermark) }
    }

    pub fn last_stable_offset(&self) -> Offset {
        self.ends().last_stable_offset
    }

    /// The end of what a consumer is shown.
    pub fn visible_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark(),
            Isolation::ReadCommitted => self.last_stable_offset(),
        }
    }

    pub fn knows_producer(&self, producer_id: i64) -> bool {
        self.head.lock().history.producers.knows(producer_id)
    }

    pub fn producer(&self, id: i64) -> Option<ProducerState> {
        self.head.lock().history.producer_states(id..=id).pop()
    }

    pub fn producers(&self) -> Vec<ProducerState> {
        self.head.lock().history.producer_states(..)
    }
}
