//! Accepts a few connections at a time, so that a probe that leaks them cannot use up the
//! descriptors that the logs need.
//!
//! In plain text each serves one request. Under TLS it is kept for more, since a handshake costs
//! more than most requests do, and gives way to a new client while it is idle.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use futures_util::FutureExt;
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::Listening;
use crate::throttle::throttled;
use crate::tls::{Acceptor, Opening, Stream};

/// For a handshake, and for the headers of each request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for compiling the largest module, and the longest replay.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
/// The same two while every place is taken.
const CROWDED_HEADER_TIMEOUT: Duration = Duration::from_millis(100);
const CROWDED_REQUEST_TIMEOUT: Duration = Duration::from_millis(500);
/// After this, a connection takes no further request.
const KEEP_ALIVE: Duration = Duration::from_secs(60);
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

const USE_HTTPS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
                           This port uses TLS: connect with https://\n";

pub(crate) struct Port {
    pub socket: Listening,
    pub tls: Option<Arc<Acceptor>>,
    pub connections_max: usize,
}

struct Connection {
    phase: Arc<Mutex<Phase>>,
    task: AbortOnDropHandle<()>,
}

/// The least of all is the first to give way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Phase {
    work: Work,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    None,
    Reading,
    /// Only for as long as its handler runs, which the guard does not let a stranger's do.
    Changing,
}

impl Phase {
    fn from_now(work: Work) -> Self {
        Self { work, since: Instant::now() }
    }
}

/// Serves until it is dropped.
pub(super) async fn serve(port: Port, router: Router) {
    let mut connections = Vec::new();
    loop {
        let Ok((socket, peer)) = port.socket.accept().await else {
            sleep(ACCEPT_DELAY).await;
            continue;
        };
        make_room(&port, &mut connections).await;
        let phase = Arc::new(Mutex::new(Phase::from_now(Work::None)));
        let serving = converse(socket, peer, port.tls.clone(), router.clone(), phase.clone());
        connections.push(Connection { phase, task: AbortOnDropHandle::new(tokio::spawn(serving)) });
    }
}

async fn converse(
    socket: TcpStream,
    peer: SocketAddr,
    tls: Option<Arc<Acceptor>>,
    router: Router,
    phase: Arc<Mutex<Phase>>,
) {
    let keeps_alive = tls.is_some();
    let stream = match tls {
        None => Box::new(socket),
        Some(tls) => match timeout(HEADER_TIMEOUT, shake_hands(&tls, socket)).await {
            Ok(Ok(Some(stream))) => stream,
            Ok(Err(error)) => {
                return throttled!(warn, %peer, %error, "TLS handshake failed on the HTTP port");
            }
            Ok(Ok(None)) | Err(_) => return,
        },
    };
    let routes = TowerToHyperService::new(router.layer(Extension(peer)));
    let afterwards = if keeps_alive { Work::None } else { Work::Reading };
    let service = service_fn(move |request: Request<_>| {
        let work = if request.method().is_safe() { Work::Reading } else { Work::Changing };
        *phase.lock() = Phase::from_now(work);
        let phase = phase.clone();
        routes.call(request).inspect(move |_| *phase.lock() = Phase::from_now(afterwards))
    });
    let mut builder = http1::Builder::new();
    builder.keep_alive(keeps_alive).timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if keeps_alive {
        let Err(_) = timeout(KEEP_ALIVE, &mut serving).await else { return };
        serving.as_mut().graceful_shutdown();
    }
    _ = timeout(REQUEST_TIMEOUT, serving).await;
}

async fn shake_hands(
    tls: &Arc<Acceptor>,
    mut socket: TcpStream,
) -> io::Result<Option<Box<dyn Stream>>> {
    socket.set_nodelay(true)?;
    match Opening::of(&socket).await {
        Ok(Opening::Handshake) => Ok(Some(tls.accept(socket).await?.0)),
        Ok(Opening::Nothing) | Err(_) => Ok(None),
        Ok(Opening::PlainText) => {
            // Closing with the request unread would reset the connection under the reply.
            _ = socket.read(&mut vec![0; 16 << 10]).await?;
            socket.write_all(USE_HTTPS).await?;
            Err(io::Error::other(
                "the client speaks plain text to a port with TLS; give it https://",
            ))
        }
    }
}

/// Closes the connection that has been longest without a request, or else the oldest request,
/// and one that changes something last.
async fn make_room(port: &Port, connections: &mut Vec<Connection>) {
    loop {
        connections.retain(|it| !it.task.is_finished());
        let is_full = connections.len() >= port.connections_max;
        let phases = connections.iter_mut().map(|it| (*it.phase.lock(), &mut it.task));
        let Some((phase, task)) = phases.min_by_key(|it| it.0).filter(|_| is_full) else { return };
        // A handshake takes round trips, and a reply may still be on its way to an idle client.
        let deadline = match phase.work != Work::None || port.tls.is_some() {
            true => phase.since + CROWDED_REQUEST_TIMEOUT,
            false => phase.since + CROWDED_HEADER_TIMEOUT,
        };
        if deadline <= Instant::now() {
            task.abort();
            _ = task.await;
        } else {
            _ = timeout_at(deadline, task).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::sync::{Notify, mpsc};

    use super::*;

    #[tokio::test]
    async fn a_slow_read_gives_way_before_an_older_change() {
        let (begun, mut beginnings) = mpsc::unbounded_channel();
        let finish = Arc::new(Notify::new());
        let slow = {
            let finish = finish.clone();
            move || async move { (begun.send(()), finish.notified().await, "done").2 }
        };
        let router = Router::new().route("/", get(slow.clone()).post(slow));
        let any_port = "127.0.0.1:0".parse().unwrap();
        let (socket, address) = crate::cluster::listen(&any_port, "--http").await.unwrap();
        let port = Port { socket, tls: None, connections_max: 2 };
        let _server = AbortOnDropHandle::new(tokio::spawn(serve(port, router)));

        let mut clients = Vec::new();
        for method in ["POST", "GET", "GET"] {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(format!("{method} / HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
            beginnings.recv().await;
            clients.push(client);
        }
        finish.notify_waiters();
        let mut are_answered = Vec::new();
        for mut client in clients {
            let mut reply = String::new();
            client.read_to_string(&mut reply).await.unwrap();
            are_answered.push(reply.ends_with("done"));
        }
        assert_eq!(are_answered, [true, false, true]);
    }
}
