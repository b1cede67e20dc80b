//! The memory and descriptors that requests and responses may hold.
//!
//! Each use has a pool of its own, so that consumers who stop reading cannot stop producers. Whoever
//! waits for a pool reports a [`Shortage`], at which the clients that sit on their share lose it.
//!
//! A large request pays step by step as it arrives, so announcing one takes little from others.
//! Requests that have each paid in part could then block one another for good; to rule that out, one
//! at a time may finish on credit.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::stall::{Shortage, unless_stalled};

/// A connection has one query or description at a time, and up to these sizes it is free. So
/// heartbeats and most fetches go on whatever else is held back.
pub(super) const FREE_QUERY_BYTES: usize = 4 << 10;
const FREE_DESCRIPTION_BYTES: usize = 16 << 10;
/// About what each byte of a request becomes, once it is decoded and answered.
const QUERY_WEIGHT: u32 = 16;

pub(super) struct Budget {
    /// For Produce requests, until their batches are synced.
    pub produce: Intake,
    /// For all others, until their replies are sent.
    pub queries: Intake,
    /// Batches that are copied into a fetch response.
    copies: Pool,
    /// What a write takes beyond its request: recompressed batches, and a long reply.
    writes: Pool,
    /// Replies that list the broker's state, and so can be large whatever the request.
    descriptions: Pool,
    /// Segment files that unsent responses keep open.
    files: Arc<Semaphore>,
}

/// The memory for one kind of request.
pub(super) struct Intake {
    pool: Pool,
    credit: Arc<Semaphore>,
    weight: u32,
    shortage: Shortage,
    /// Fires when a request that has paid stalls.
    stalled: Notify,
}

struct Pool {
    bytes: Arc<Semaphore>,
    size: usize,
}

/// A share of the budget, which is given back on drop.
#[derive(Default)]
pub(super) struct Lease {
    bytes: Option<OwnedSemaphorePermit>,
    credit: Option<OwnedSemaphorePermit>,
    _request: Bytes,
}

impl Budget {
    pub fn new(request_bytes: usize, files: usize) -> Self {
        let quarter = request_bytes / 4;
        Self {
            produce: Intake::new(request_bytes, 1),
            queries: Intake::new(quarter, QUERY_WEIGHT),
            copies: Pool::new(quarter),
            writes: Pool::new(quarter),
            descriptions: Pool::new(quarter),
            files: Semaphore::new(files).into(),
        }
    }

    /// Of anything that an unsent reply holds, a request other than Produce included.
    pub fn reply_shortage(&self) -> &Shortage {
        &self.queries.shortage
    }

    pub async fn produce_reply(&self, bytes: usize) -> Lease {
        self.reply_shortage().during(self.writes.take(bytes)).await
    }

    pub async fn description(&self, bytes: usize) -> Lease {
        self.reply_shortage().during(self.descriptions.take(bytes)).await
    }

    pub fn try_description(&self, bytes: usize) -> Option<Lease> {
        match bytes {
            ..=FREE_DESCRIPTION_BYTES => Some(Lease::default()),
            _ => self.descriptions.try_take(bytes.min(self.descriptions.size)),
        }
    }

    pub fn try_copy(&self, bytes: usize) -> Option<Lease> {
        self.copies.try_take(bytes)
    }

    pub fn try_recompressed(&self, bytes: usize) -> Option<Lease> {
        self.writes.try_take(bytes)
    }

    pub fn try_file(&self) -> Option<OwnedSemaphorePermit> {
        self.files.clone().try_acquire_owned().ok()
    }
}

impl Intake {
    fn new(bytes: usize, weight: u32) -> Self {
        let (pool, credit) = (Pool::new(bytes), Semaphore::new(1).into());
        Self { pool, credit, weight, shortage: Shortage::default(), stalled: Notify::new() }
    }

    /// Waits until a request's `lease` covers `bytes` more.
    pub async fn extend(&self, lease: &mut Lease, bytes: u32) -> io::Result<()> {
        if lease.credit.is_some() {
            return Ok(());
        }
        let (price, has_paid) = (bytes.saturating_mul(self.weight), lease.bytes.is_some());
        let paying = async {
            tokio::select! {
                biased;
                Ok(more) = self.pool.bytes.clone().acquire_many_owned(price) => match &mut lease.bytes {
                    Some(held) => held.merge(more),
                    None => lease.bytes = Some(more),
                },
                credit = self.credit.clone().acquire_owned() => lease.credit = credit.ok(),
                // With the pool full of such requests, finding those that stall takes a second each.
                () = self.stalled.notified(), if has_paid => {
                    let problem = "memory ran out in the middle of a large request, among clients that stall";
                    return Err(io::Error::new(ErrorKind::TimedOut, problem));
                }
            }
            Ok(())
        };
        self.shortage.during(paying).await
    }

    /// One step of reading what has been paid for.
    pub async fn unless_stalled(&self, io: impl Future<Output = io::Result<()>>) -> io::Result<()> {
        let outcome = unless_stalled(Some(&self.shortage), io).await;
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            self.stalled.notify_waiters();
        }
        outcome
    }
}

impl Pool {
    fn new(size: usize) -> Self {
        let size = size.min(Semaphore::MAX_PERMITS);
        Self { bytes: Semaphore::new(size).into(), size }
    }

    /// What is larger than the pool takes all of it.
    async fn take(&self, bytes: usize) -> Lease {
        let bytes = bytes.min(self.size).try_into().unwrap_or(u32::MAX);
        Lease { bytes: self.bytes.clone().acquire_many_owned(bytes).await.ok(), ..Lease::default() }
    }

    fn try_take(&self, bytes: usize) -> Option<Lease> {
        let bytes = self.bytes.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
        Some(Lease { bytes: Some(bytes), ..Lease::default() })
    }
}

impl Lease {
    /// Prolongs the lease that is attached to a request's `frame`.
    pub fn of_request(frame: Bytes) -> Self {
        Self { _request: frame, ..Self::default() }
    }

    /// Ties the lease to `memory`: it ends when the last slice of the result is dropped.
    pub fn attach(self, memory: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Leased<M> {
            memory: M,
            _lease: Lease,
        }
        impl<M: AsRef<[u8]>> AsRef<[u8]> for Leased<M> {
            fn as_ref(&self) -> &[u8] {
                self.memory.as_ref()
            }
        }
        Bytes::from_owner(Leased { memory, _lease: self })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_request_finishes_on_credit_and_the_next_waits_for_memory_to_be_freed() {
        let intake = Intake::new(100, 1);
        let [mut first, mut second, mut third] = [(); 3].map(|()| Lease::default());
        assert!(intake.extend(&mut first, 100).now_or_never().is_some());
        assert!(intake.extend(&mut second, 500).now_or_never().is_some());
        assert!(intake.extend(&mut third, 1).now_or_never().is_none());

        let slice = first.attach(vec![0; 100]).slice(..1);
        assert!(intake.extend(&mut third, 1).now_or_never().is_none());
        drop(slice);
        assert!(intake.extend(&mut third, 100).now_or_never().is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_ends_the_wait_of_those_who_hold_memory_and_of_no_others() {
        let intake = Intake::new(100, 1);
        let [mut partial, mut on_credit, mut newcomer] = [(); 3].map(|()| Lease::default());
        intake.extend(&mut partial, 100).await.unwrap();
        intake.extend(&mut on_credit, 100).await.unwrap();
        let outcomes = tokio::join!(
            intake.unless_stalled(std::future::pending()),
            async {
                let mut partial = partial;
                intake.extend(&mut partial, 1).await
            },
            intake.extend(&mut newcomer, 100),
        );
        assert!(matches!(outcomes, (Err(_), Err(_), Ok(()))));
    }
}
