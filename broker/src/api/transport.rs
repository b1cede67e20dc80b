//! Makes the two halves of a connection out of its socket, with a handshake if its listener has TLS.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::either::Either;

use super::connection::Connection;
use super::stall::{Shortage, unless_stalled};
use crate::throttle::throttled;
use crate::tls::{Acceptor, Opening, Session, Stream};

/// Each may hold 64 KiB of what its client has sent.
const HANDSHAKES_MAX: usize = 1024;
const CLOSE_NOTIFY_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type Incoming = Either<OwnedReadHalf, ReadHalf<Box<dyn Stream>>>;

pub(super) enum Outgoing {
    Plain(Arc<OwnedWriteHalf>),
    Encrypted(WriteHalf<Box<dyn Stream>>),
}

pub(super) struct Transports {
    /// By listener.
    acceptors: Vec<Option<Arc<Acceptor>>>,
    handshakes: Semaphore,
    shortage: Shortage,
}

impl Transports {
    pub fn new(acceptors: Vec<Option<Arc<Acceptor>>>) -> Self {
        Self {
            acceptors,
            handshakes: Semaphore::new(HANDSHAKES_MAX),
            shortage: Shortage::default(),
        }
    }

    /// `None` if the client has left or has been refused, which is logged here.
    pub async fn open(
        &self,
        connection: &Connection,
        socket: TcpStream,
    ) -> Option<(Incoming, Outgoing)> {
        socket.set_nodelay(true).ok()?;
        let Some(acceptor) = &self.acceptors[connection.listener] else {
            let (incoming, outgoing) = socket.into_split();
            return Some((Either::Left(incoming), Outgoing::Plain(outgoing.into())));
        };
        // Boxed, so that connections in plain text take no room for it.
        let (stream, user) =
            Box::pin(self.shake_hands(acceptor, socket)).await.unwrap_or_else(|error| {
                let (peer, listener) = (connection.peer, &connection.listener().name);
                throttled!(warn, %peer, %listener, %error, "TLS handshake failed");
                connection.node.metrics.authentication_failures.tls.inc();
                None
            })?;
        if let Some(user) = user {
            tracing::debug!(peer = %connection.peer, %user, "known by certificate");
            _ = connection.authenticated.set(user);
        }
        let (incoming, outgoing) = tokio::io::split(stream);
        Some((Either::Right(incoming), Outgoing::Encrypted(outgoing)))
    }

    async fn shake_hands(
        &self,
        acceptor: &Arc<Acceptor>,
        socket: TcpStream,
    ) -> io::Result<Option<Session>> {
        match unless_stalled(None, Opening::of(&socket)).await {
            Ok(Opening::Handshake) => {}
            Ok(Opening::Nothing) | Err(_) => return Ok(None),
            // It gets no alert, which it would take for the length of a huge reply.
            Ok(Opening::PlainText) => {
                let problem = "the client speaks plain text to a port with TLS; give it \
                               security.protocol=SSL or SASL_SSL";
                return Err(io::Error::new(ErrorKind::InvalidData, problem));
            }
        }
        let _turn = self.shortage.during(self.handshakes.acquire()).await;
        unless_stalled(Some(&self.shortage), acceptor.accept(socket)).await.map(Some)
    }
}

impl Outgoing {
    /// Tells the client that nothing has been cut off.
    pub async fn close(self) {
        if let Self::Encrypted(mut stream) = self {
            _ = timeout(CLOSE_NOTIFY_TIMEOUT, stream.shutdown()).await;
        }
    }
}
