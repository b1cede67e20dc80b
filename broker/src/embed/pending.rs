//! The outcome of an operation, for async and blocking code alike.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::keeper::IS_BROKER_THREAD;
use super::{Error, ErrorKind};

/// An operation on a broker: `.await` it, or [`wait`](Self::wait) for it in blocking code.
///
/// The work is done on the broker's threads, so any executor will do. It begins when it is first
/// awaited or waited for. If it is dropped after that, a start is called off and anything else
/// runs to its end.
#[must_use = "nothing happens until you `.await` it or call `.wait()`"]
// The mutex is never locked. It only makes the type `Sync`.
pub struct Pending<T>(Mutex<BoxFuture<'static, Result<T, Error>>>);

impl<T> Pending<T> {
    pub(super) fn new(outcome: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        Self(Mutex::new(Box::pin(outcome)))
    }

    /// Blocks this thread until the operation has ended. It needs no runtime, and does not panic
    /// inside one.
    ///
    /// In a native [policy](crate::Policy) it fails at once, since the operation may be waiting for
    /// that policy.
    pub fn wait(self) -> Result<T, Error> {
        if IS_BROKER_THREAD.get() {
            let message = "a policy cannot wait for a broker; leave the call to a thread of yours";
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        // A tokio task that has used up its budget would be told to yield for ever.
        let mut outcome = tokio::task::unconstrained(self);
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            match Pin::new(&mut outcome).poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => thread::park(),
            }
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context) -> Poll<Self::Output> {
        self.get_mut().0.get_mut().as_mut().poll(cx)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
