//! Accepts connections, up to a limit over all ports, and ends them when the broker stops.
//!
//! At the limit, a new client takes the place of the one that has been quiet for longest. But
//! while there are **strangers**, who must authenticate and have not yet, only they give way.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Node;
use super::connection::Connection;
use super::transport::Transports;
use crate::cluster::Accepted;
use crate::throttle::throttled;
use crate::tls::Acceptor;

/// After a failed `accept`, which would otherwise fail again at once.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);
/// A connection's place is safe for this long before its first request, and after any other.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(1);
const QUIET_GRACE: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Listeners {
    node: Arc<Node>,
    transports: Arc<Transports>,
    places: Arc<Semaphore>,
    /// Quiet connections queue here, to give up their places in that order.
    place_wanted: Arc<Notify>,
    /// Strangers queue here instead.
    strangers_place_wanted: Arc<Notify>,
    /// Counts them, and tells when the last has authenticated or left.
    strangers: TaskTracker,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

/// Dropped in this order, so that the last stranger's place is free before another is wanted.
struct Place {
    _permit: OwnedSemaphorePermit,
    stranger: Option<TaskTrackerToken>,
}

impl Listeners {
    pub fn start(node: Arc<Node>, tls: Vec<Option<Arc<Acceptor>>>, connections_max: usize) -> Self {
        let listeners = Self {
            node,
            transports: Transports::new(tls).into(),
            places: Semaphore::new(connections_max).into(),
            place_wanted: Arc::default(),
            strangers_place_wanted: Arc::default(),
            strangers: TaskTracker::new(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        };
        // Only a closed tracker tells when it is empty. It goes on counting.
        listeners.strangers.close();
        let accepting =
            listeners.stopping.clone().run_until_cancelled_owned(listeners.clone().accept());
        listeners.tasks.spawn(accepting);
        listeners
    }

    /// Returns once no request can reach the broker any more.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.node.cluster.ports.release_all();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn accept(self) {
        let mut next_warning = Instant::now();
        loop {
            let accepted = match self.node.cluster.ports.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    throttled!(warn, %error, "cannot accept a connection");
                    sleep(ACCEPT_DELAY).await;
                    continue;
                }
            };
            if self.places.available_permits() == 0 && next_warning <= Instant::now() {
                tracing::warn!(
                    "new clients must wait, and quiet ones are closed for them: raise \
                     max.connections or the open-file limit"
                );
                next_warning = Instant::now() + WARNING_INTERVAL;
            }
            let Some(_permit) = self.find_place().await else { return };
            let listener = &self.node.settings.listeners[accepted.listener];
            let stranger = listener.authenticates().then(|| self.strangers.token());
            self.tasks.spawn(self.clone().serve(accepted, Place { _permit, stranger }));
        }
    }

    async fn find_place(&self) -> Option<OwnedSemaphorePermit> {
        loop {
            let has_strangers = !self.strangers.is_empty();
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                return Some(place);
            }
            let wanted =
                if has_strangers { &self.strangers_place_wanted } else { &self.place_wanted };
            wanted.notify_one();
            let found = tokio::select! {
                biased;
                found = timeout(QUIET_GRACE, self.places.clone().acquire_owned()) => found.ok(),
                () = self.strangers.wait(), if has_strangers => None,
            };
            // Someone may have left unasked, and then the wish must not be kept for later.
            wanted.notified().now_or_never();
            if let Some(place) = found {
                return place.ok();
            }
        }
    }

    async fn serve(self, accepted: Accepted, mut place: Place) {
        let Accepted { socket, peer, broker_id, listener, closing } = accepted;
        let connection = Connection::new(self.node.clone(), peer, broker_id, listener);
        self.node.metrics.connections.inc();
        let serving = async {
            match closing.run_until_cancelled(self.transports.open(&connection, socket)).await {
                Some(Some(halves)) => connection.serve(halves, &closing).await,
                _ => Ok(()),
            }
        };
        let outcome = tokio::select! {
            biased;
            outcome = serving => outcome,
            () = self.displaced(&connection, &mut place) => Err(ErrorKind::ConnectionAborted.into()),
        };
        match outcome {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::InvalidData | ErrorKind::TimedOut | ErrorKind::Other
                ) =>
            {
                throttled!(warn, %peer, %error, "connection closed");
            }
            Err(error) => tracing::debug!(%peer, %error, "connection lost"),
            Ok(()) => {}
        }
        self.node.metrics.connections.dec();
    }

    /// Ends when the connection is to give up its place: it may be idle, in the middle of a frame
    /// or in a long poll.
    async fn displaced(&self, connection: &Connection, place: &mut Place) {
        if place.stranger.is_some() {
            tokio::select! {
                biased;
                _ = connection.authenticated.wait() => place.stranger = None,
                () = self.displaced_as_stranger(connection) => return,
            }
        }
        let (mut before, mut grace) = (0, FIRST_REQUEST_GRACE);
        loop {
            sleep(grace).await;
            if connection.is_quiet_since(before) {
                self.place_wanted.notified().await;
                if connection.is_quiet_since(before) {
                    return;
                }
                self.place_wanted.notify_one();
            }
            (before, grace) = (connection.progress(), QUIET_GRACE);
        }
    }

    /// A stranger's first request wins it more time, but no later one does.
    async fn displaced_as_stranger(&self, connection: &Connection) {
        let (wanted, deadline) = (&self.strangers_place_wanted, Instant::now() + QUIET_GRACE);
        sleep(FIRST_REQUEST_GRACE).await;
        wanted.notified().await;
        if connection.progress() > 0 && Instant::now() < deadline {
            wanted.notify_one();
            sleep_until(deadline).await;
            wanted.notified().await;
        }
    }
}
