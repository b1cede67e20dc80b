//! The thread that owns a broker, and carries out its handle's orders one after another.
//!
//! Nothing of a broker lives on its caller's runtime. So the caller may block that, pause its time
//! or have none, and a handle can be dropped where a runtime could not.

use std::cell::Cell;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::home::Home;
use super::{Error, ErrorKind};

/// Policies run on their caller's stack, so its size is not left to `RUST_MIN_STACK`.
pub(super) const STACK_BYTES: usize = 4 << 20;
/// Enough for a clean stop with a tier that does not answer.
const DROP_PATIENCE: Duration = Duration::from_secs(60);

thread_local!(pub(super) static IS_BROKER_THREAD: Cell<bool> = const { Cell::new(false) });

pub(super) type Reply<T> = oneshot::Sender<Result<T, Error>>;

enum Order {
    Do(Box<dyn FnOnce(&mut Home) + Send>),
    End,
}

/// Dropping it stops the broker, and waits until nothing of that is left.
pub(super) struct Keeper {
    pub orders: Orders,
    /// Cuts a start short.
    ending: CancellationToken,
    /// Nothing is sent on the channel: it closes when the thread has done its work.
    thread: Mutex<Option<(JoinHandle<()>, mpsc::Receiver<()>)>>,
}

/// The queue has no bound of its own: each order was given by a caller that waited for it.
#[derive(Clone)]
pub(super) struct Orders(mpsc::Sender<Order>);

impl Keeper {
    /// `make_home` runs on the new thread, so that whatever it makes is cleaned up there.
    pub async fn start(
        make_home: impl FnOnce(CancellationToken) -> Result<Home, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let ((orders, inbox), (alive, ended)) = (mpsc::channel(), mpsc::channel());
        let ((reply, made), ending) = (oneshot::channel(), CancellationToken::new());
        let cut_short = ending.clone();
        let keep = move || {
            let _alive = alive;
            IS_BROKER_THREAD.set(true);
            let mut home = match make_home(cut_short) {
                Ok(home) => home,
                Err(error) => return drop(reply.send(Err(error))),
            };
            _ = reply.send(Ok(()));
            while let Ok(Order::Do(order)) = inbox.recv() {
                order(&mut home);
            }
            if let Err(error) = home.stop() {
                tracing::error!(%error, "a broker that was dropped did not stop cleanly");
            }
        };
        let thread = thread::Builder::new().name("ottla".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn(keep).map_err(no_threads)?;
        let keeper = Self { orders: Orders(orders), ending, thread: Some((thread, ended)).into() };
        made.await.unwrap_or_else(|_| Err(stopped())).map(|()| keeper)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.ending.cancel();
        _ = self.orders.0.send(Order::End);
        // A native policy may own a handle, and the keeper waits for that policy's thread.
        let thread = self.thread.get_mut().take().filter(|_| !IS_BROKER_THREAD.get());
        let Some((thread, ended)) = thread else { return };
        match ended.recv_timeout(DROP_PATIENCE) {
            Err(RecvTimeoutError::Timeout) => {
                tracing::warn!("a broker that was dropped is still stopping, in the background");
            }
            _ => _ = thread.join(),
        }
    }
}

impl Orders {
    /// `order` may pass its reply on to a task, and so leave the keeper free.
    pub async fn give<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut Home, Reply<T>) + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, outcome) = oneshot::channel();
        _ = self.0.send(Order::Do(Box::new(move |home| order(home, reply))));
        outcome.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// For what keeps the keeper busy until it has ended.
    pub async fn carry_out<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut Home) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.give(|home, reply| _ = reply.send(order(home))).await
    }
}

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the broker is stopped; restart it first")
}

pub(super) fn no_threads(cause: std::io::Error) -> Error {
    let message = format!("cannot start threads: {cause}; check the limits in ulimit -a");
    Error::new(ErrorKind::Unavailable, message)
}
