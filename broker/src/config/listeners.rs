//! The ways in for Kafka clients: each listener's name and protocol, and its first address.

#[cfg(test)]
mod tests;

use std::fmt;

use super::Kind::{self, Text};
use super::address::{Address, Advertised, HostPort, named};
use super::key::Key;
use super::settings::{loopback, read};
use super::tls::HTTP_LISTENER;
use super::values::{Given, Origin, Values};
use super::{ConfigError, SaslSettings, Settings, TlsSettings};
use crate::text::excerpt;

const LISTENERS_MAX: usize = 16;
/// Kafka's default, which an image sets in `OTTLA_LISTEN`. So there it beats no file's listeners.
const IMAGE_LISTEN: &str = "0.0.0.0:9092";
const PROTOCOL_MAP: &str = "listener.security.protocol.map";

pub(super) static LISTENER_KEYS: &[Key] = &[
    Key::new(&["listeners"], Text)
        .doc("`NAME://HOST:PORT`, and so on: the first volume's addresses. Unset: `--listen`."),
    Key::new(&["advertised.listeners"], Text)
        .doc("In the same form, what the clients of each listener are told to connect to."),
    Key::new(&[PROTOCOL_MAP], Text)
        .doc("`NAME:PROTOCOL`, and so on, for the listeners that are not named after a protocol."),
    Key::new(&["controller.listener.names"], Text)
        .doc("The listeners that are passed over, since there is no controller to reach."),
];

#[derive(Clone, Debug)]
pub(crate) struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: Protocol,
    /// If the protocol has it.
    pub sasl: Option<SaslSettings>,
    pub tls: Option<TlsSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

impl Protocol {
    const NAMES: [(&str, Self); 4] = [
        ("PLAINTEXT", Self::Plaintext),
        ("SSL", Self::Ssl),
        ("SASL_PLAINTEXT", Self::SaslPlaintext),
        ("SASL_SSL", Self::SaslSsl),
    ];

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}

impl Listener {
    fn new(name: String, protocol: Protocol, all: &Values) -> Result<Self, ConfigError> {
        let tls = protocol.has_tls().then(|| TlsSettings::new(all, &name, !protocol.has_sasl()));
        let tls = tls.transpose()?;
        let sasl = protocol.has_sasl().then(|| SaslSettings::new(&name, &all.for_listener(&name)));
        let sasl = sasl.transpose()?;
        Ok(Self { name, protocol, sasl, tls })
    }

    /// At least one, and the first volume's address for each.
    pub(super) fn all(
        options: &Values,
        given: &Values,
    ) -> Result<(Vec<Self>, Vec<Address>), ConfigError> {
        let protocols = read(given.setting(PROTOCOL_MAP), protocol_map)?.unwrap_or_default();
        let controllers = given.setting("controller.listener.names").map_or("", |it| &it.value);
        let controllers = Vec::from_iter(Kind::items(controllers).map(str::to_uppercase));
        let addresses = first_addresses(options, given, &controllers)?;

        let listeners = addresses.iter().map(|Address { listener: name, .. }| {
            let mapped = protocols.iter().find(|it| it.0 == *name).map(|it| it.1);
            let protocol = mapped.or(Protocol::named(name)).ok_or_else(|| {
                ConfigError(format!(
                    "listener {name} has no protocol; add {name}:PLAINTEXT, or another protocol, \
                     to {PROTOCOL_MAP}, or name it in controller.listener.names"
                ))
            })?;
            Self::new(name.clone(), protocol, given)
        });
        let listeners = listeners.collect::<Result<Vec<_>, _>>()?;

        // With a slip in the name, a listener would go without the protection that was meant for it.
        let has_https: bool = given.typed("http.tls");
        for (name, given) in given.of_listeners() {
            let mut unused = controllers.iter().chain(protocols.iter().map(|it| &it.0));
            let is_http = name == HTTP_LISTENER && has_https;
            if !is_http && !unused.any(|it| it == name) {
                Address::position(&addresses, name).map_err(|it| given.origin.error(it))?;
            }
        }
        Ok((listeners, addresses))
    }

    /// Whether every client must show who it is.
    pub fn authenticates(&self) -> bool {
        let clients = self.tls.as_ref().and_then(|tls| tls.clients.as_ref());
        self.protocol.has_sasl() || clients.is_some_and(|it| it.are_required)
    }

    /// What an operator should know if it listens on `address`.
    pub fn exposure(&self, address: &HostPort) -> Option<String> {
        let is_open = !address.is_loopback() && !self.authenticates();
        is_open.then(|| {
            format!(
                "listener {} on {address} is open to the network without authentication: whoever \
                 reaches it is let in. Listen on 127.0.0.1, or require SASL or a client \
                 certificate (docs/security.md)",
                self.name
            )
        })
    }
}

impl Settings {
    /// What a start would warn of.
    pub fn listener_warnings(&self) -> Vec<String> {
        let exposures = self.listeners.iter().enumerate().filter_map(|(index, listener)| {
            self.volumes.iter().find_map(|it| listener.exposure(&it.addresses[index].listen))
        });
        exposures.collect()
    }
}

/// Kafka's settings say which listeners there are, so that `listen` can never put plain text in
/// the place of TLS. From a stronger source, it only moves the first of them.
fn first_addresses(
    options: &Values,
    given: &Values,
    controllers: &[String],
) -> Result<Vec<Address>, ConfigError> {
    let setting = |name| given.setting(name).filter(|it| !it.value.is_empty());
    let (listed, told) = (setting("listeners"), setting("advertised.listeners"));
    let mut advertised = read(told, |it| named(it, Advertised::of_listener))?.unwrap_or_default();
    advertised.retain(|(name, _)| !controllers.contains(name));
    let plain = read(options.get("listen"), str::parse)?.unwrap_or_else(|| loopback(9092));

    let mut listening = match read(listed, |it| named(it, HostPort::of_listener))? {
        Some(listening) => listening,
        None if advertised.is_empty() => vec![("PLAINTEXT".to_owned(), plain.clone())],
        // As Kafka's container images have it.
        None => Vec::from_iter(advertised.iter().map(|(name, advertised)| {
            (name.clone(), HostPort { port: advertised.port.unwrap_or(0), ..plain.clone() })
        })),
    };
    listening.retain(|(name, _)| !controllers.contains(name));
    if !(1..=LISTENERS_MAX).contains(&listening.len()) {
        return Err(ConfigError(format!(
            "there are {} listeners for clients; give from 1 to {LISTENERS_MAX} in listeners, \
             besides those in controller.listener.names",
            listening.len()
        )));
    }
    let address = |(listener, listen)| Address { listener, listen, advertise: None };
    let mut addresses = Vec::from_iter(listening.into_iter().map(address));
    if let Some(told) = told {
        for (name, advertised) in advertised {
            let index = Address::position(&addresses, &name).map_err(|it| told.origin.error(it))?;
            addresses[index].advertise = Some(advertised);
        }
    }

    let beats = |option: &Given, setting: Option<&Given>| {
        setting.is_none_or(|it| option.origin.strength() > it.origin.strength())
    };
    let moves_first = |listen: &Given| match listen.origin {
        Origin::Flag(_) | Origin::Builder => beats(listen, listed),
        _ => listen.value != IMAGE_LISTEN && beats(listen, listed.or(told)),
    };
    let first = &mut addresses[0];
    if options.get("listen").is_some_and(moves_first) {
        first.listen = plain;
    }
    let advertise = options.get("advertise");
    if advertise.is_some_and(|it| first.advertise.is_none() || beats(it, told)) {
        first.advertise = read(advertise, str::parse)?;
    }
    Ok(addresses)
}

fn protocol_map(text: &str) -> Result<Vec<(String, Protocol)>, String> {
    let mut map: Vec<(String, Protocol)> = Vec::new();
    for item in Kind::items(text) {
        let (name, protocol) = item.split_once(':').unwrap_or_default();
        let protocol = Protocol::named(protocol.trim()).ok_or_else(|| {
            format!(
                "{:?} in {PROTOCOL_MAP} is not NAME:PROTOCOL; the protocols are PLAINTEXT, SSL, \
                 SASL_PLAINTEXT and SASL_SSL",
                excerpt(item)
            )
        })?;
        let name = name.trim().to_uppercase();
        if map.iter().any(|it| it.0 == name && it.1 != protocol) {
            return Err(format!("{PROTOCOL_MAP} gives {} two protocols; keep one", excerpt(&name)));
        }
        map.push((name, protocol));
    }
    Ok(map)
}
