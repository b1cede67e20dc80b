//! Addresses as users write them. Names are not resolved here.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use super::key::excerpt;

/// An address to listen on. An IPv6 host is held without its brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HostPort {
    pub host: String,
    pub port: u16,
}

/// The address that clients are told to connect to. Without a port, it is the one listened on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Advertised {
    pub host: String,
    pub port: Option<u16>,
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
