//! Accepts a few connections at a time, so that a probe that leaks them cannot use up the
//! descriptors that the logs need.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

const CONNECTIONS_MAX: usize = 16;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for compiling the largest module, and the longest replay.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(300);
/// The same two while every place is taken.
const CROWDED_HEADER_TIMEOUT: Duration = Duration::from_millis(100);
const CROWDED_CONNECTION_TIMEOUT: Duration = Duration::from_millis(500);
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

struct Connection {
    accepted: Instant,
    has_asked: Arc<AtomicBool>,
    task: AbortOnDropHandle<()>,
}

/// Serves until it is dropped.
pub(super) async fn serve(listener: TcpListener, router: Router) {
    let mut builder = http1::Builder::new();
    builder.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connections = VecDeque::new();
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            sleep(ACCEPT_DELAY).await;
            continue;
        };
        make_room(&mut connections).await;
        let has_asked = Arc::new(AtomicBool::new(false));
        let (routes, asked) =
            (TowerToHyperService::new(router.clone().layer(Extension(peer))), has_asked.clone());
        let service = service_fn(move |request| {
            asked.store(true, Relaxed);
            routes.call(request)
        });
        let serving = builder.serve_connection(TokioIo::new(socket), service);
        let task = tokio::spawn(async { _ = timeout(CONNECTION_TIMEOUT, serving).await });
        let (accepted, task) = (Instant::now(), AbortOnDropHandle::new(task));
        connections.push_back(Connection { accepted, has_asked, task });
    }
}

/// Closes the oldest connection that has not sent its headers, or else the oldest of all.
async fn make_room(connections: &mut VecDeque<Connection>) {
    loop {
        connections.retain(|it| !it.task.is_finished());
        if connections.len() < CONNECTIONS_MAX {
            return;
        }
        let (index, patience) = match connections.iter().position(|it| !it.has_asked.load(Relaxed))
        {
            Some(silent) => (silent, CROWDED_HEADER_TIMEOUT),
            None => (0, CROWDED_CONNECTION_TIMEOUT),
        };
        let Connection { accepted, task, .. } = &mut connections[index];
        let deadline = *accepted + patience;
        if deadline <= Instant::now() {
            task.abort();
            _ = task.await;
        } else {
            _ = timeout_at(deadline, task).await;
        }
    }
}
