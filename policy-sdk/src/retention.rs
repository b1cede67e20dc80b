//! The retention decision.

use crate::{LogFacts, Partition};

/// Decides up to which offset each partition is deleted for good, from the disk and the tier.
///
/// It is never shown a topic whose `cleanup.policy` is `compact` alone. If it fails, nothing is
/// deleted. The [crate's front page](crate) has an example.
pub trait Retention {
    /// Partitions that the answer leaves out keep everything.
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer;
}

/// What a [`Retention`] policy wants deleted.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RetentionAnswer {
    /// At most one for each partition.
    pub deletions: Vec<Deletion>,
}

impl RetentionAnswer {
    /// Adds a [`Deletion`].
    pub fn delete_below(&mut self, partition: &Partition, offset: i64, reason: impl Into<String>) {
        self.deletions.push(Deletion::new(&partition.topic.name, partition.index, offset, reason));
    }
}

/// The deletion of a partition's oldest segments.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Deletion {
    /// The topic's name.
    pub topic: String,
    /// The partition's index.
    pub partition: i32,
    /// Segments that lie wholly below this offset go, the active one included. An offset above the
    /// last stable offset is an error, and deletes nothing.
    pub below: i64,
    /// A few words for the operator.
    pub reason: String,
}

impl Deletion {
    /// A deletion in the partition with this topic name and index.
    pub fn new(
        topic: impl Into<String>,
        partition: i32,
        below: i64,
        reason: impl Into<String>,
    ) -> Self {
        Self { topic: topic.into(), partition, below, reason: reason.into() }
    }
}
