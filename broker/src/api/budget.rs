//! The memory and descriptors that requests and responses may hold.
//!
//! Each use has a pool of its own, so that consumers who stop reading cannot stop producers.
//!
//! A request pays as its bytes arrive, so announcing a large one takes nothing from others. Requests
//! that have each paid in part could then block one another for good; to rule that out, one at a
//! time may finish on credit.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Budget {
    requests: Arc<Semaphore>,
    credit: Arc<Semaphore>,
    /// Batches that are copied into a fetch response.
    copies: Arc<Semaphore>,
    /// What a write takes beyond its request: recompressed batches, and a long reply.
    writes: Arc<Semaphore>,
    reply_bytes_max: u32,
    /// Segment files that unsent responses keep open.
    files: Arc<Semaphore>,
}

/// A share of the budget, which is given back on drop.
#[derive(Default)]
pub(super) struct Lease {
    bytes: Option<OwnedSemaphorePermit>,
    credit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(request_bytes: usize, files: usize) -> Self {
        let pool = |size: usize| Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS)));
        let quarter = request_bytes / 4;
        Self {
            requests: pool(request_bytes),
            credit: pool(1),
            copies: pool(quarter),
            writes: pool(quarter),
            reply_bytes_max: quarter.try_into().unwrap_or(u32::MAX),
            files: pool(files),
        }
    }

    /// Waits until a request's `lease` covers `bytes` more.
    pub async fn extend(&self, lease: &mut Lease, bytes: u32) {
        if lease.credit.is_some() {
            return;
        }
        tokio::select! {
            biased;
            Ok(more) = self.requests.clone().acquire_many_owned(bytes) => match &mut lease.bytes {
                Some(held) => held.merge(more),
                None => lease.bytes = Some(more),
            },
            credit = self.credit.clone().acquire_owned() => lease.credit = credit.ok(),
        }
    }

    pub async fn reply(&self, bytes: usize) -> Lease {
        let bytes = bytes.try_into().unwrap_or(u32::MAX).min(self.reply_bytes_max);
        Lease { bytes: self.writes.clone().acquire_many_owned(bytes).await.ok(), credit: None }
    }

    pub fn try_copy(&self, bytes: usize) -> Option<Lease> {
        try_lease(&self.copies, bytes)
    }

    pub fn try_recompressed(&self, bytes: usize) -> Option<Lease> {
        try_lease(&self.writes, bytes)
    }

    pub fn try_file(&self) -> Option<OwnedSemaphorePermit> {
        self.files.clone().try_acquire_owned().ok()
    }
}

fn try_lease(pool: &Arc<Semaphore>, bytes: usize) -> Option<Lease> {
    let bytes = pool.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
    Some(Lease { bytes: Some(bytes), credit: None })
}

impl Lease {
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

    #[test]
    fn one_request_finishes_on_credit_and_the_next_waits_for_memory_to_be_freed() {
        let budget = Budget::new(100, 0);
        let [mut first, mut second, mut third] = [(); 3].map(|()| Lease::default());
        assert!(budget.extend(&mut first, 100).now_or_never().is_some());
        assert!(budget.extend(&mut second, 500).now_or_never().is_some());
        assert!(budget.extend(&mut third, 1).now_or_never().is_none());

        let slice = first.attach(vec![0; 100]).slice(..1);
        assert!(budget.extend(&mut third, 1).now_or_never().is_none());
        drop(slice);
        assert!(budget.extend(&mut third, 100).now_or_never().is_some());
    }
}
