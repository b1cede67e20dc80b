//! One client's connection: requests take effect in their order, and are answered in it.
//!
//! Produce requests are pipelined: each is appended as it arrives, while earlier ones wait for
//! their sync. Any other request runs alone, after the replies before it have been sent.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::{Semaphore, SetOnce, mpsc};
use tokio_util::sync::CancellationToken;

use super::budget::Lease;
use super::receive::Receiver;
use super::send::send;
use super::session::Session;
use super::transport::{Incoming, Outgoing};
use super::{Node, dispatch};
use crate::config::Listener;
use crate::partition::Presence;
use crate::security::Principal;
use crate::wire::Frame;

const PIPELINE_DEPTH: u32 = 128;
/// How long a broker whose port has closed tries to deliver the replies that it owes.
const FAREWELL: Duration = Duration::from_secs(2);
/// A client that has only closed its own half gets this long to be answered.
const HANG_UP_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Reply {
    /// An empty frame sends nothing. An error ends the connection.
    pub frame: BoxFuture<'static, io::Result<Frame>>,
    /// Pays for the reply until it is sent.
    pub lease: Lease,
}

impl Reply {
    fn free(frame: Frame) -> Self {
        Self { frame: std::future::ready(Ok(frame)).boxed(), lease: Lease::default() }
    }
}

pub(super) struct Connection {
    pub node: Arc<Node>,
    pub peer: SocketAddr,
    pub broker_id: i32,
    /// Its index in the settings.
    pub listener: usize,
    pub presence: Presence,
    /// By a client certificate or by SASL.
    pub authenticated: SetOnce<Principal>,
    /// Counts the requests that have arrived whole, and the replies that have left.
    progress: AtomicU64,
    awaits_group: AtomicBool,
}

impl Connection {
    pub fn new(node: Arc<Node>, peer: SocketAddr, broker_id: i32, listener: usize) -> Self {
        let (presence, authenticated, progress, awaits_group) = Default::default();
        Self { node, peer, broker_id, listener, presence, authenticated, progress, awaits_group }
    }

    pub fn listener(&self) -> &Listener {
        &self.node.settings.listeners[self.listener]
    }

    pub fn principal(&self) -> Principal {
        self.authenticated.get().cloned().unwrap_or_default()
    }

    pub fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    /// A member that waits for a rebalance can say nothing until it is over.
    pub fn is_quiet_since(&self, progress: u64) -> bool {
        self.progress() == progress && !self.awaits_group.load(Relaxed)
    }

    pub async fn serve(
        &self,
        (incoming, mut outgoing): (Incoming, Outgoing),
        stopping: &CancellationToken,
    ) -> io::Result<()> {
        let places = Semaphore::new(PIPELINE_DEPTH as usize);
        // Never holds more than the pipeline has places.
        let (queue, queued) = mpsc::unbounded_channel();
        let reading = self.read_requests(Receiver::new(incoming), &places, queue);
        let writing = async {
            let outcome = self.write_replies(&mut outgoing, &places, queued).await;
            // A request that is running is left to finish: it may be half-way through a change.
            places.close();
            if outcome.is_ok() {
                outgoing.close().await;
            }
            outcome
        };
        let mut both = pin!(async {
            // In this order and in one task, or `next_of` would miss replies.
            let (read, written) =
                tokio::join!(biased; stopping.run_until_cancelled(reading), writing);
            read.unwrap_or(Ok(())).and(written)
        });
        match stopping.run_until_cancelled(&mut both).await {
            Some(outcome) => outcome,
            None => tokio::time::timeout(FAREWELL, both).await?,
        }
    }

    async fn read_requests(
        &self,
        mut receiver: Receiver,
        places: &Semaphore,
        queue: mpsc::UnboundedSender<(Reply, u32)>,
    ) -> io::Result<()> {
        // A login's replies are few, so they take no places.
        let say = |frame| _ = queue.send((Reply::free(frame), 0));
        let mut session = Session::open(self, &mut receiver, &say).await?;
        loop {
            let head = tokio::select! {
                biased;
                head = receiver.head(&self.node) => head?,
                () = queue.closed() => None,
            };
            let Some(head) = head else { return Ok(()) };
            // The place comes before the memory, which a client that never reads must not sit on.
            let needed = if dispatch::is_pipelined(head.api_key) { 1 } else { PIPELINE_DEPTH };
            let Ok(taken) = places.acquire_many(needed).await else { return Ok(()) };
            taken.forget();
            let frame = receiver.frame(head, &self.node).await?;
            self.progress.fetch_add(1, Relaxed);
            self.awaits_group.store(dispatch::waits_for_group(head.api_key), Relaxed);
            if let Some(session) = &mut session {
                if session.is_renewed_by(head.api_key) {
                    session.renew(frame, &mut receiver, &say).await?;
                    _ = queue.send((Reply::free(Frame::new()), needed));
                    continue;
                }
                session.check()?;
            }
            let abandoned = async {
                receiver.hung_up().await;
                tokio::time::sleep(HANG_UP_GRACE).await;
            };
            let reply = tokio::select! {
                biased;
                reply = dispatch::start(self, frame) => reply?,
                () = abandoned, if dispatch::may_be_abandoned(head.api_key) => return Ok(()),
            };
            self.awaits_group.store(false, Relaxed);
            _ = queue.send((reply, needed));
        }
    }

    async fn write_replies(
        &self,
        outgoing: &mut Outgoing,
        places: &Semaphore,
        mut queued: mpsc::UnboundedReceiver<(Reply, u32)>,
    ) -> io::Result<()> {
        let mut waiting = None;
        loop {
            let next = if waiting.is_some() { waiting.take() } else { next_of(&mut queued).await };
            let Some((reply, mut freed)) = next else { return Ok(()) };
            let (mut pieces, mut leases) = (VecDeque::from(reply.frame.await?), vec![reply.lease]);
            // One sync releases many replies, and they go out in one write.
            while waiting.is_none()
                && let Ok((mut reply, taken)) = queued.try_recv()
            {
                match (&mut reply.frame).now_or_never() {
                    Some(Ok(frame)) => {
                        pieces.extend(frame);
                        leases.push(reply.lease);
                        freed += taken;
                    }
                    Some(failed) => {
                        reply.frame = std::future::ready(failed).boxed();
                        waiting = Some((reply, taken));
                    }
                    None => waiting = Some((reply, taken)),
                }
            }
            send(outgoing, pieces, &self.node.budget).await?;
            self.progress.fetch_add(1, Relaxed);
            places.add_permits(freed as usize);
        }
    }
}

/// Asks for no wake-up, since the sender is polled just before it, in the same task. The runtime
/// answers a task that wakes itself by waking another thread.
async fn next_of<T>(queued: &mut mpsc::UnboundedReceiver<T>) -> Option<T> {
    std::future::poll_fn(|_| match queued.try_recv() {
        Err(TryRecvError::Empty) => Poll::Pending,
        next => Poll::Ready(next.ok()),
    })
    .await
}
