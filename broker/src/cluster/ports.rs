//! Each volume's port. It listens while the volume is online, and is held for it while it is not.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::Poll;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::config::{HostPort, VolumeSettings};

const LISTEN_BACKLOG: u32 = 4096;

#[derive(Default)]
pub(crate) struct Ports {
    all: Mutex<BTreeMap<i32, Port>>,
    /// The port that last had a client, so that a busy one does not starve the others.
    last_served: Mutex<i32>,
    acceptor: AtomicWaker,
}

/// A volume as clients see it: a broker.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub id: i32,
    pub host: String,
    pub port: u16,
    pub rack: String,
}

pub(crate) struct Accepted {
    pub socket: TcpStream,
    pub peer: SocketAddr,
    pub broker_id: i32,
    /// Fires when the port closes.
    pub closing: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; {}, or choose another address with {flag}", self.remedy())]
pub(crate) struct ListenError {
    address: String,
    flag: &'static str,
    cause: io::Error,
}

struct Port {
    endpoint: Endpoint,
    address: SocketAddr,
    state: State,
}

enum State {
    Listening(TcpListener, CancellationToken),
    /// A socket that is bound and does not listen refuses clients, and keeps the port from being
    /// picked as a free one.
    Held(Option<TcpSocket>),
    /// It listened until the broker began to stop, and the last replies still name it.
    Leaving,
}

impl Ports {
    /// Takes the volume's address, without listening yet.
    pub async fn hold(&self, volume: &VolumeSettings) -> Result<(), ListenError> {
        let (socket, address) = bind(&volume.listen, "--listen").await?;
        let host = match &volume.advertise {
            Some(advertised) => advertised.host.clone(),
            // No client can connect to "every address".
            None if address.ip().is_unspecified() => {
                rustix::system::uname().nodename().to_string_lossy().into()
            }
            None => volume.listen.host.clone(),
        };
        let port = volume.advertise.as_ref().and_then(|it| it.port).unwrap_or(address.port());
        let endpoint = Endpoint { id: volume.id, host, port, rack: volume.rack.clone() };
        self.all
            .lock()
            .insert(volume.id, Port { endpoint, address, state: State::Held(Some(socket)) });
        Ok(())
    }

    pub(super) fn open(&self, id: i32) -> Result<(), ListenError> {
        if let Some(Port { address, state, .. }) = self.all.lock().get_mut(&id)
            && let State::Held(socket) = state
        {
            let socket = socket.take().map_or_else(|| bound_to(*address), Ok);
            let listener = socket.and_then(|socket| socket.listen(LISTEN_BACKLOG));
            let listener =
                listener.map_err(|cause| ListenError::new(address, "--listen", cause))?;
            *state = State::Listening(listener, CancellationToken::new());
        }
        self.acceptor.wake();
        Ok(())
    }

    /// Ends its connections too.
    pub(super) fn close(&self, id: i32) {
        if let Some(Port { address, state, .. }) = self.all.lock().get_mut(&id)
            && let State::Listening(_, closing) = state
        {
            closing.cancel();
            *state = State::Held(None);
            *state = State::Held(bound_to(*address).ok());
        }
    }

    pub(super) fn release(&self, id: i32) {
        self.close(id);
        self.all.lock().remove(&id);
    }

    pub fn release_all(&self) {
        self.all.lock().retain(|_, port| {
            let State::Listening(_, closing) = &port.state else { return false };
            closing.cancel();
            port.state = State::Leaving;
            true
        });
    }

    /// Those that listen, by id.
    pub fn endpoints(&self) -> Vec<Endpoint> {
        self.of_listening(|port| port.endpoint.clone())
    }

    /// Those that clients are told of. A reply can be under way as the last port closes, and one
    /// that names no broker makes librdkafka forget them all and hang, even once they are back.
    pub fn advertised(&self) -> Vec<Endpoint> {
        let listening = self.endpoints();
        if !listening.is_empty() {
            return listening;
        }
        self.all.lock().values().map(|port| port.endpoint.clone()).collect()
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.of_listening(|port| port.address)
    }

    pub(super) fn endpoint(&self, id: i32) -> Option<Endpoint> {
        self.all.lock().get(&id).map(|port| port.endpoint.clone())
    }

    /// The next client of any port. Only one task may wait here.
    pub async fn accept(&self) -> io::Result<Accepted> {
        poll_fn(|cx| {
            self.acceptor.register(cx.waker());
            let (all, mut last) = (self.all.lock(), self.last_served.lock());
            let turn = last.saturating_add(1);
            for (&broker_id, port) in all.range(turn..).chain(all.range(..turn)) {
                if let State::Listening(listener, closing) = &port.state
                    && let Poll::Ready(accepted) = listener.poll_accept(cx)
                {
                    *last = broker_id;
                    // A token of its own, so that connections do not contend for one lock.
                    let closing = closing.child_token();
                    let accepted = accepted.map(|(socket, peer)| Accepted {
                        socket,
                        peer,
                        broker_id,
                        closing,
                    });
                    return Poll::Ready(accepted);
                }
            }
            Poll::Pending
        })
        .await
    }

    fn of_listening<T>(&self, read: impl Fn(&Port) -> T) -> Vec<T> {
        let all = self.all.lock();
        all.values().filter(|port| !matches!(port.state, State::Held(_))).map(read).collect()
    }
}

/// `flag` is the one that sets the address.
pub(crate) async fn listen(
    address: &HostPort,
    flag: &'static str,
) -> Result<(TcpListener, SocketAddr), ListenError> {
    let (socket, bound) = bind(address, flag).await?;
    let listener =
        socket.listen(LISTEN_BACKLOG).map_err(|it| ListenError::new(address, flag, it))?;
    Ok((listener, bound))
}

async fn bind(
    address: &HostPort,
    flag: &'static str,
) -> Result<(TcpSocket, SocketAddr), ListenError> {
    let binding = async {
        let mut resolved =
            Vec::from_iter(tokio::net::lookup_host((&*address.host, address.port)).await?);
        // Clients that are given a name with both kinds of address all manage IPv4.
        resolved.sort_by_key(SocketAddr::is_ipv6);
        let socket = bound_to(*resolved.first().ok_or(io::ErrorKind::AddrNotAvailable)?)?;
        socket.local_addr().map(|bound| (socket, bound))
    };
    binding.await.map_err(|cause| ListenError::new(address, flag, cause))
}

fn bound_to(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).map(|()| socket)
}

impl ListenError {
    fn new(address: &impl ToString, flag: &'static str, cause: io::Error) -> Self {
        Self { address: address.to_string(), flag, cause }
    }

    fn remedy(&self) -> &'static str {
        match self.cause.kind() {
            io::ErrorKind::AddrInUse => "stop the program that has the port",
            _ => "check that the host is this machine's and the port is allowed",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    #[tokio::test]
    async fn clients_are_told_of_some_broker_even_while_every_port_is_closed() {
        let (ports, settings) = (Ports::default(), Settings::for_test("/".as_ref(), &[]));
        let advertised = || Vec::from_iter(ports.advertised().iter().map(|it| it.id));
        for id in [1, 2] {
            let listen = HostPort { host: "127.0.0.1".into(), port: 0 };
            let volume = VolumeSettings { id, listen, ..settings.volumes[0].clone() };
            ports.hold(&volume).await.unwrap();
            ports.open(id).unwrap();
        }
        ports.close(1);
        assert_eq!(advertised(), [2]);
        ports.close(2);
        assert_eq!(advertised(), [1, 2]);
    }
}
