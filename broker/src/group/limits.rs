//! Bounds on what clients can make the coordinator hold. Each names the error that it causes.
//!
//! Sizes count the bytes that clients supplied, plus [`ENTRY_BYTES`] for each thing kept.

const MIB: usize = 1024 * 1024;

/// Roughly what it costs to keep one more protocol, offset or id in a collection.
pub(super) const ENTRY_BYTES: usize = 128;

/// What a member costs beyond the bytes that it sent: its id, its place in each index, its timer.
pub(super) const MEMBER_BYTES: usize = 8 * ENTRY_BYTES;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// `COORDINATOR_NOT_AVAILABLE`, so that clients retry until other groups have expired.
    pub groups: usize,
    /// Ids handed out in one group and not yet used to join: `GROUP_MAX_SIZE_REACHED`.
    pub pending_members: usize,
    /// What one member joins with, and what it is assigned: `MESSAGE_TOO_LARGE`.
    pub member_bytes: usize,
    /// One group's members and assignments: `GROUP_MAX_SIZE_REACHED`.
    pub group_bytes: usize,
    /// All groups' members and assignments: `COORDINATOR_NOT_AVAILABLE`.
    pub membership_bytes: usize,
    /// The topics of a consumer group's distinct subscriptions, and the subscribers of its pools.
    /// Beyond this, or if the partitions do not fit in the two above, it gets no new assignment.
    pub subscription_links: usize,
    /// All offsets, committed or pending: `INVALID_COMMIT_OFFSET_SIZE`. Commits that are
    /// still being synced are not counted yet.
    pub offset_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            groups: 100_000,
            pending_members: 10_000,
            // Kafka fits a whole group into one record of 1 MiB.
            member_bytes: MIB,
            group_bytes: 16 * MIB,
            membership_bytes: 256 * MIB,
            subscription_links: 2_000_000,
            offset_bytes: 256 * MIB,
        }
    }
}
