//! What a group is given to handle one event, and the two ways in which effects leave it:
//! records to store, and answers to requests that had to wait.

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::limits::Limits;
use super::stored::{Record, Stored};
use crate::catalog::Contents;
use crate::clock::{Random, UnixMillis};
use crate::config::GroupSettings;
use crate::security::acl::Authorizer;
use crate::throttle::throttled;
use crate::wire::ErrorCode;

/// Timeouts run on elapsed time. Retention has to span restarts, so it runs on wall time.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub instant: Instant,
    pub wall: UnixMillis,
}

/// What lies outside the coordinator, as it is during one event.
#[derive(Clone, Copy)]
pub(super) struct World<'a> {
    pub now: Now,
    pub catalog: &'a Contents,
    pub authorizer: &'a Authorizer,
    /// Lacks the records that are still on their way to the disk.
    pub stored: &'a Stored,
}

pub(super) struct Turn<'a> {
    pub now: Now,
    pub catalog: &'a Contents,
    pub authorizer: &'a Authorizer,
    pub settings: &'a GroupSettings,
    pub limits: &'a Limits,
    pub random: &'a Random,
    /// How many bytes this group may hold, given what the others do.
    pub allowance_bytes: usize,
    pub records: &'a mut Vec<Record>,
}

impl Turn<'_> {
    /// Checks that a group which holds `bytes` may put `added` in the place of `freed`. A change
    /// that takes no more room always may, so a full coordinator serves the members that it has.
    pub fn check_room(
        &self,
        group: &str,
        bytes: usize,
        added: usize,
        freed: usize,
    ) -> Result<(), ErrorCode> {
        let after = bytes + added - freed;
        if added <= freed {
            Ok(())
        } else if after > self.limits.group_bytes {
            Err(ErrorCode::GROUP_MAX_SIZE_REACHED)
        } else if after > self.allowance_bytes {
            throttled!(warn, %group, "refused a request: groups hold all the memory they may");
            Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)
        } else {
            Ok(())
        }
    }
}

/// An answer that may depend on what other members do.
pub(super) type Answer<T> = oneshot::Receiver<Result<T, ErrorCode>>;

/// A request that awaits its [`Answer`].
pub(super) struct Waiter<T>(oneshot::Sender<Result<T, ErrorCode>>);

impl<T> Waiter<T> {
    pub fn new() -> (Self, Answer<T>) {
        let (sender, answer) = oneshot::channel();
        (Self(sender), answer)
    }

    pub fn answer(self, result: Result<T, ErrorCode>) {
        // As in Kafka, a member whose connection has closed stays until its session ends.
        let _ = self.0.send(result);
    }
}

pub(super) fn at_once<T>(value: T) -> Answer<T> {
    let (waiter, answer) = Waiter::new();
    waiter.answer(Ok(value));
    answer
}
