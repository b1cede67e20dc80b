//! Each volume's ports, one for each listener. They listen while the volume is online, and are held
//! for it while it is not.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;
use std::task::Poll;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::net::{TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use super::Listening;
use crate::config::{Address, HostPort, PickedPorts, Settings, VolumeSettings};
use crate::socket::stop_pacing;

const LISTEN_BACKLOG: u32 = 4096;
const KAFKA_SETTINGS: &str = "--listen or listeners";

/// A volume's id, and a listener's index.
type PortId = (i32, usize);

#[derive(Default)]
pub(crate) struct Ports {
    all: Mutex<BTreeMap<PortId, Port>>,
    /// The port that last had a client, so that a busy one does not starve the others.
    last_served: Mutex<PortId>,
    acceptor: AtomicWaker,
    /// Fires when the broker stops, and then no port opens again.
    released: CancellationToken,
}

/// A volume as the clients of one listener see it: a broker.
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
    pub listener: usize,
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
    Listening(Listening, CancellationToken),
    /// A socket that is bound and does not listen refuses clients, and keeps the port from being
    /// picked as a free one.
    Held(Option<TcpSocket>),
}

impl Ports {
    /// Takes the volume's addresses, without listening yet.
    pub async fn hold(
        &self,
        volume: &VolumeSettings,
        settings: &Settings,
    ) -> Result<(), ListenError> {
        for (index, wanted) in volume.addresses.iter().enumerate() {
            let (id, mut listen) = ((volume.id, index), wanted.listen.clone());
            if listen.port == 0 {
                listen.port = settings.picked_ports.get(&id).copied().unwrap_or(0);
            }
            let (socket, address) = bind(&listen, KAFKA_SETTINGS).await?;
            let endpoint = Endpoint::new(volume, wanted, address);

            let (mut all, listener) = (self.all.lock(), &settings.listeners[index]);
            if settings.listeners.len() > 1 {
                let (name, protocol, advertised) =
                    (&listener.name, listener.protocol, endpoint.address());
                tracing::info!(volume = volume.id, %name, %protocol, %address, %advertised, "listener");
            }
            let is_known =
                all.iter().any(|(id, it)| id.1 == index && it.address.ip() == address.ip());
            if !is_known && let Some(warning) = listener.exposure(&address.into()) {
                tracing::warn!("{warning}");
            }
            all.insert(id, Port { endpoint, address, state: State::Held(Some(socket)) });
        }
        Ok(())
    }

    /// Opens all of the volume's ports, or none.
    pub(super) fn open(&self, volume: i32) -> Result<(), ListenError> {
        let opened = self.all.lock().range_mut(of_volume(volume)).try_for_each(|(_, port)| {
            if self.released.is_cancelled() { Ok(()) } else { port.open() }
        });
        self.acceptor.wake();
        opened.inspect_err(|_| self.close(volume))
    }

    /// Ends its connections too.
    pub(super) fn close(&self, volume: i32) {
        for (_, port) in self.all.lock().range_mut(of_volume(volume)) {
            if port.is_listening() {
                port.let_go();
                port.state = State::Held(bound_to(port.address).ok());
            }
        }
    }

    pub(super) fn release(&self, volume: i32) {
        self.close(volume);
        self.all.lock().retain(|id, _| id.0 != volume);
    }

    pub fn release_all(&self) {
        self.released.cancel();
        self.all.lock().values_mut().for_each(Port::let_go);
    }

    /// Those of a listener that listen, by id.
    pub fn endpoints(&self, listener: usize) -> Vec<Endpoint> {
        self.gather(listener, |port| port.is_listening().then(|| port.endpoint.clone()))
    }

    /// Those that its clients are told of. A reply can be under way as the last port closes, and one
    /// that names no broker makes librdkafka forget them all and hang, even once they are back.
    pub fn advertised(&self, listener: usize) -> Vec<Endpoint> {
        let listening = self.endpoints(listener);
        if !listening.is_empty() {
            return listening;
        }
        self.gather(listener, |port| Some(port.endpoint.clone()))
    }

    /// Those of the first listener that listen, by id.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses_of(0)
    }

    pub fn addresses_of(&self, listener: usize) -> Vec<SocketAddr> {
        self.gather(listener, |port| port.is_listening().then_some(port.address))
    }

    /// Of all listeners, whether or not they listen.
    pub fn bound(&self) -> Vec<SocketAddr> {
        self.all.lock().values().map(|port| port.address).collect()
    }

    /// With these in its settings, the next broker has the same ports.
    pub fn picked(&self) -> PickedPorts {
        self.all.lock().iter().map(|(&id, port)| (id, port.address.port())).collect()
    }

    /// In the order of the listeners.
    pub(super) fn endpoints_of(&self, volume: i32) -> Vec<Endpoint> {
        self.all.lock().range(of_volume(volume)).map(|(_, port)| port.endpoint.clone()).collect()
    }

    /// The next client of any port. Only one task may wait here.
    pub async fn accept(&self) -> io::Result<Accepted> {
        poll_fn(|cx| {
            self.acceptor.register(cx.waker());
            let (all, mut last) = (self.all.lock(), self.last_served.lock());
            let in_turn = all.range((Excluded(*last), Unbounded)).chain(all.range(..=*last));
            for (&(broker_id, listener), port) in in_turn {
                if let State::Listening(socket, closing) = &port.state
                    && let Poll::Ready(accepted) = socket.poll_accept(cx)
                {
                    *last = (broker_id, listener);
                    // A token of its own, so that connections do not contend for one lock.
                    let closing = closing.child_token();
                    return Poll::Ready(accepted.map(|(socket, mut peer)| {
                        // A port on `[::]` takes IPv4 clients too, and rules name them as such.
                        peer.set_ip(peer.ip().to_canonical());
                        Accepted { socket, peer, broker_id, listener, closing }
                    }));
                }
            }
            Poll::Pending
        })
        .await
    }

    fn gather<T>(&self, listener: usize, read: impl Fn(&Port) -> Option<T>) -> Vec<T> {
        let all = self.all.lock();
        all.iter().filter(|(id, _)| id.1 == listener).filter_map(|(_, port)| read(port)).collect()
    }
}

fn of_volume(id: i32) -> RangeInclusive<PortId> {
    (id, 0)..=(id, usize::MAX)
}

impl Port {
    fn is_listening(&self) -> bool {
        matches!(self.state, State::Listening(..))
    }

    fn open(&mut self) -> Result<(), ListenError> {
        if let State::Held(socket) = &mut self.state {
            let socket = socket.take().map_or_else(|| bound_to(self.address), Ok);
            let listener = socket.and_then(|socket| socket.listen(LISTEN_BACKLOG)).map(Listening);
            let listener =
                listener.map_err(|it| ListenError::new(&self.address, KAFKA_SETTINGS, it))?;
            self.state = State::Listening(listener, CancellationToken::new());
        }
        Ok(())
    }

    fn let_go(&mut self) {
        if let State::Listening(_, closing) = &self.state {
            closing.cancel();
        }
        self.state = State::Held(None);
    }
}

impl Endpoint {
    fn new(volume: &VolumeSettings, wanted: &Address, bound: SocketAddr) -> Self {
        let host = match &wanted.advertise {
            Some(advertised) if !advertised.host.is_empty() => advertised.host.clone(),
            // No client can connect to "every address".
            None if !bound.ip().is_unspecified() => wanted.listen.host.clone(),
            _ => rustix::system::uname().nodename().to_string_lossy().into(),
        };
        let port = wanted.advertise.as_ref().and_then(|it| it.port).unwrap_or(bound.port());
        Self { id: volume.id, host, port, rack: volume.rack.clone() }
    }

    pub fn address(&self) -> HostPort {
        HostPort { host: self.host.clone(), port: self.port }
    }
}

/// `flag` is the one that sets the address.
pub(crate) async fn listen(
    address: &HostPort,
    flag: &'static str,
) -> Result<(Listening, SocketAddr), ListenError> {
    let (socket, bound) = bind(address, flag).await?;
    let listener =
        socket.listen(LISTEN_BACKLOG).map_err(|it| ListenError::new(address, flag, it))?;
    Ok((Listening(listener), bound))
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

pub(crate) fn bound_to(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    if address.ip().is_loopback() {
        stop_pacing(&socket);
    }
    socket.bind(address).map(|()| socket)
}

impl ListenError {
    fn new(address: &impl ToString, flag: &'static str, cause: io::Error) -> Self {
        Self { address: address.to_string(), flag, cause }
    }

    pub fn is_in_use(&self) -> bool {
        self.cause.kind() == io::ErrorKind::AddrInUse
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

    async fn opened(settings: &Settings) -> Ports {
        let ports = Ports::default();
        for volume in &settings.volumes {
            ports.hold(volume, settings).await.unwrap();
            ports.open(volume.id).unwrap();
        }
        ports
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    #[expect(unsafe_code, reason = "neither std nor tokio wraps this option")]
    async fn a_connection_to_a_port_on_loopback_begins_with_reno() {
        let listener = bound_to(([127, 0, 0, 1], 0).into()).unwrap().listen(1).unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        let (descriptor, mut name, mut len) =
            (std::os::fd::AsRawFd::as_raw_fd(&accepted), [0; 5], 5);
        let (level, option) = (libc::IPPROTO_TCP, libc::TCP_CONGESTION);
        // SAFETY: `name` has `len` bytes.
        unsafe { libc::getsockopt(descriptor, level, option, name.as_mut_ptr().cast(), &mut len) };
        assert_eq!(name, *b"reno\0");
    }

    fn two_by_two() -> Settings {
        let listeners = "listeners=PLAINTEXT://127.0.0.1:0,OUT://127.0.0.1:0";
        let map = "listener.security.protocol.map=OUT:PLAINTEXT";
        Settings::for_test("/".as_ref(), &["volumes=2", listeners, map])
    }

    #[tokio::test]
    async fn clients_are_told_of_some_broker_even_while_every_port_is_closed() {
        let ports = opened(&two_by_two()).await;
        let advertised = || Vec::from_iter(ports.advertised(1).iter().map(|it| it.id));
        ports.close(1);
        assert_eq!(advertised(), [2]);
        ports.close(2);
        assert_eq!(advertised(), [1, 2]);
        ports.open(1).unwrap();
        ports.release_all();
        assert_eq!(advertised(), [1, 2]);
    }

    #[tokio::test]
    async fn released_ports_stay_closed_and_the_next_broker_can_have_them() {
        let mut settings = two_by_two();
        let first = opened(&settings).await;
        let before = [0, 1].map(|listener| first.addresses_of(listener));
        first.release_all();
        first.open(1).unwrap();
        assert!(first.addresses().is_empty());

        settings.picked_ports = first.picked();
        let second = opened(&settings).await;
        assert_eq!([0, 1].map(|listener| second.addresses_of(listener)), before);
    }
}
