//! Who reads a partition, and how far they have come.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// The offset that a consumer group has committed for a partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Commit {
    /// The group's id.
    pub group: Arc<str>,
    /// The group has dealt with everything below. Clients may commit any number, even one that is
    /// outside the log.
    pub offset: i64,
    /// When it was committed.
    pub time: Timestamp,
    /// Whether the group has members now.
    pub alive: bool,
}

impl Commit {
    /// A commit at the epoch, by a group that is alive.
    pub fn new(group: impl Into<Arc<str>>, offset: i64) -> Self {
        Self { group: group.into(), offset, time: Timestamp::EPOCH, alive: true }
    }

    /// Sets `time`.
    #[must_use]
    pub fn with_time(self, time: Timestamp) -> Self {
        Self { time, ..self }
    }

    /// Sets `alive`.
    #[must_use]
    pub fn with_alive(self, alive: bool) -> Self {
        Self { alive, ..self }
    }
}

/// An open connection that has fetched from a partition in the last five minutes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reader {
    /// The offset that it last asked for.
    pub offset: i64,
    /// When that was.
    pub last_fetch: Timestamp,
}

impl Reader {
    /// A reader with these facts.
    pub fn new(offset: i64, last_fetch: Timestamp) -> Self {
        Self { offset, last_fetch }
    }
}
