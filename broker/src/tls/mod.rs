//! TLS for the broker's own ports. No type of rustls leaves this module, and no process-wide
//! provider is installed or used.

#[cfg(not(feature = "tls"))]
mod absent;
#[cfg(feature = "tls")]
mod server;

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

#[cfg(not(feature = "tls"))]
pub(crate) use self::absent::Acceptor;
#[cfg(feature = "tls")]
pub(crate) use self::server::Acceptor;
use crate::config::Settings;
use crate::security::Principal;

/// How every record of a handshake begins: its type, and the major version.
pub(crate) const HANDSHAKE_START: [u8; 2] = [0x16, 0x03];

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// A connection whose handshake is done, and the user that its certificate names.
pub(crate) type Session = (Box<dyn Stream>, Option<Principal>);

#[derive(Debug, thiserror::Error)]
#[error("cannot use TLS on {port}: {problem}")]
pub(crate) struct TlsError {
    port: String,
    problem: String,
}

/// One for each port that uses TLS.
pub(crate) struct Acceptors {
    /// In the order of the listeners.
    pub kafka: Vec<Option<Arc<Acceptor>>>,
    pub http: Option<Arc<Acceptor>>,
}

impl Acceptors {
    /// Reads and checks the certificates and keys. Like the settings' file, they are read in place.
    pub fn load(settings: &Settings) -> Result<Self, TlsError> {
        let load =
            |tls: &Option<_>| tls.as_ref().map(|it| Acceptor::new(it).map(Arc::new)).transpose();
        let kafka = settings.listeners.iter().map(|listener| load(&listener.tls));
        Ok(Self { kafka: kafka.collect::<Result<_, _>>()?, http: load(&settings.http_tls)? })
    }
}

/// What a client begins with.
pub(crate) enum Opening {
    Handshake,
    PlainText,
    /// It has hung up without a word, as a probe of the port does.
    Nothing,
}

impl Opening {
    /// Takes nothing from the socket.
    pub async fn of(socket: &TcpStream) -> io::Result<Self> {
        let mut first = [0];
        Ok(match socket.peek(&mut first).await? {
            0 => Self::Nothing,
            _ if first[0] == HANDSHAKE_START[0] => Self::Handshake,
            _ => Self::PlainText,
        })
    }
}
