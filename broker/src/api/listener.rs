//! Accepts connections, up to a limit over all ports, and ends them when the broker stops.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Node;
use super::connection::Connection;
use crate::cluster::Accepted;
use crate::partition::Presence;

/// After a failed `accept`, which would otherwise fail again at once.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Listeners {
    node: Arc<Node>,
    /// At the limit, new clients wait in the kernel's backlog.
    places: Arc<Semaphore>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Listeners {
    pub fn start(node: Arc<Node>, connections_max: usize) -> Self {
        let (places, (tasks, stopping)) =
            (Semaphore::new(connections_max).into(), Default::default());
        let listeners = Self { node, places, tasks, stopping };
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
        let mut quiet_until = Instant::now();
        loop {
            if self.places.available_permits() == 0 && quiet_until <= Instant::now() {
                tracing::warn!(
                    "new clients must wait: raise max.connections or the open-file limit"
                );
                quiet_until = Instant::now() + Duration::from_secs(60);
            }
            let Ok(place) = self.places.clone().acquire_owned().await else { return };
            let Accepted { socket, peer, broker_id, closing } =
                match self.node.cluster.ports.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_DELAY).await;
                        continue;
                    }
                };
            let (node, presence) = (self.node.clone(), Presence::default());
            let connection = Connection { node, peer, broker_id, presence };
            let open = self.node.metrics.connections.clone();
            self.tasks.spawn(async move {
                open.inc();
                match connection.serve(socket, closing).await {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::InvalidData | ErrorKind::TimedOut | ErrorKind::Other
                        ) =>
                    {
                        tracing::warn!(%peer, %error, "connection closed");
                    }
                    Err(error) => tracing::debug!(%peer, %error, "connection lost"),
                    Ok(()) => {}
                }
                open.dec();
                drop(place);
            });
        }
    }
}
