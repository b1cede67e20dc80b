//! Addresses as users write them. Names are not resolved here.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use super::Kind;

/// Where a volume takes the clients of one listener.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    pub listener: String,
    pub listen: HostPort,
    pub advertise: Option<Advertised>,
}

/// What port 0 came to at an earlier start, by the volume's id and the listener's index.
pub(crate) type PickedPorts = BTreeMap<(i32, usize), u16>;

/// An address to listen on. An IPv6 host is held without its brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HostPort {
    pub host: String,
    pub port: u16,
}

/// The address that clients are told to connect to. Without a port, it is the one listened on.
/// An empty host stands for the machine's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Advertised {
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    pub(super) fn position(all: &[Self], listener: &str) -> Result<usize, String> {
        all.iter().position(|it| it.listener == listener).ok_or_else(|| {
            let known = Vec::from_iter(all.iter().map(|it| it.listener.as_str())).join(", ");
            let listener = excerpt(listener);
            format!("there is no listener {listener}; add it to listeners, or name one of {known}")
        })
    }
}

impl HostPort {
    /// As Kafka's `listeners` has it, where no host stands for every address.
    pub(super) fn of_listener(text: &str) -> Result<Self, String> {
        match text.strip_prefix(':').and_then(|port| port.parse().ok()) {
            Some(port) => Ok(Self { host: "0.0.0.0".into(), port }),
            None => text.parse(),
        }
    }

    pub fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback())
    }

    /// Whether the two cannot both be listened on.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let covers = |wide: &Self, narrow: &Self| match (wide.ip(), narrow.ip()) {
            (Some(IpAddr::V4(wide)), Some(IpAddr::V6(_))) if wide.is_unspecified() => false,
            (Some(wide), narrow) => wide.is_unspecified() || Some(wide) == narrow,
            (None, _) => wide.host.eq_ignore_ascii_case(&narrow.host),
        };
        self.port != 0 && self.port == other.port && (covers(self, other) || covers(other, self))
    }

    /// As far as it is known without a resolver.
    fn ip(&self) -> Option<IpAddr> {
        let is_localhost = self.host.eq_ignore_ascii_case("localhost");
        if is_localhost { Some(Ipv4Addr::LOCALHOST.into()) } else { self.host.parse().ok() }
    }
}

impl Advertised {
    /// As Kafka's `advertised.listeners` has it, where the host may be missing and the port 0.
    pub(super) fn of_listener(text: &str) -> Result<Self, String> {
        let text = text.strip_suffix(":0").unwrap_or(text);
        match text.strip_prefix(':').and_then(|port| port.parse().ok()) {
            None if !text.is_empty() => text.parse(),
            port => Ok(Self { host: String::new(), port }),
        }
    }
}

/// Reads `NAME://ADDRESS`, and so on. Names come in upper case.
pub(super) fn named<T>(
    list: &str,
    address: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<(String, T)>, String> {
    let mut all: Vec<(String, T)> = Vec::new();
    for item in Kind::items(list) {
        let is_name = |name: &str| !name.is_empty() && !name.contains('.') && Kind::is_name(name);
        let Some((name, rest)) = item.split_once("://").filter(|(name, _)| is_name(name)) else {
            return Err(format!(
                "{:?} is not a listener; write NAME://HOST:PORT, such as PLAINTEXT://:9092",
                excerpt(item)
            ));
        };
        let name = name.to_uppercase();
        if all.iter().any(|(earlier, _)| *earlier == name) {
            return Err(format!("two listeners are named {name}; give each a name of its own"));
        }
        all.push((name, address(rest)?));
    }
    Ok(all)
}

impl From<SocketAddr> for HostPort {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl FromStr for HostPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split(text) {
            Some((host, Some(port))) => Ok(Self { host: host.to_owned(), port }),
            _ => Err(format!(
                "{:?} is not an address; write HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092",
                excerpt(text)
            )),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl FromStr for Advertised {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_wildcard = |host: &str| host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        match split(text) {
            Some((host, port)) if !is_wildcard(host) && port != Some(0) => {
                Ok(Self { host: host.to_owned(), port })
            }
            _ => Err(format!(
                "clients cannot connect to {:?}; write the HOST or HOST:PORT at which they reach \
                 this machine",
                excerpt(text)
            )),
        }
    }
}

fn split(text: &str) -> Option<(&str, Option<u16>)> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(text) => text.split_once(']').filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok())?,
        None => Some(text.split_at(text.find(':').unwrap_or(text.len())))
            .filter(|(host, _)| is_host_name(host))?,
    };
    match rest {
        "" => Some((host, None)),
        _ => Some((host, Some(rest.strip_prefix(':')?.parse().ok()?))),
    }
}

fn is_host_name(host: &str) -> bool {
    (1..=253).contains(&host.len())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        // A bare number is a port that was meant, though a resolver would take it for an address.
        && !host.bytes().all(|byte| byte.is_ascii_digit())
}

/// Without a user and a password, which people put in front of a host.
fn excerpt(text: &str) -> &str {
    crate::text::excerpt(&text[text.rfind('@').unwrap_or(0)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listen_addresses_need_a_host_and_a_port() {
        for good in ["127.0.0.1:0", "0.0.0.0:9092", "[::1]:9092", "kafka_1.local:65535"] {
            assert_eq!(good.parse::<HostPort>().unwrap().to_string(), good);
        }
        for bad in ["", "9092", ":9092", "host", "host:", "host:65536", "::1:1", "[x]:1", "a://b:1"]
        {
            assert!(bad.parse::<HostPort>().is_err(), "{bad}");
        }
    }

    #[test]
    fn advertised_addresses_must_be_reachable() {
        assert_eq!("[::1]".parse(), Ok(Advertised { host: "::1".into(), port: None }));
        assert_eq!("kafka:1".parse(), Ok(Advertised { host: "kafka".into(), port: Some(1) }));
        for bad in ["0.0.0.0", "[::]:9092", "kafka:0", "9092", "two words"] {
            assert!(bad.parse::<Advertised>().is_err(), "{bad}");
        }
    }
}
