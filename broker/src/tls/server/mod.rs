//! The server's side of a handshake, with the newest certificates that are good.
//!
//! The files are looked at when a client connects, at most once a second, so an idle broker does
//! nothing for it. Connections that are open keep what they began with.

mod failure;
mod keys;
mod pem;
mod rules;
mod subject;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

use self::keys::{Keys, Texts};
use self::rules::Rules;
use super::{Session, TlsError};
use crate::config::TlsSettings;
use crate::disk;
use crate::security::Principal;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a client that has been refused gets to read why.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Acceptor {
    settings: TlsSettings,
    rules: Option<Rules>,
    config: ArcSwap<ServerConfig>,
    /// Locked while the files are read. Other handshakes do not wait for that.
    renewal: Mutex<Renewal>,
}

struct Renewal {
    next_look: Instant,
    in_force: Keys,
    /// What the last look found wrong. Each is logged once for as long as it lasts.
    complaints: Vec<String>,
}

impl Acceptor {
    /// A certificate that is out of date stops no start: other ports need not suffer for it, and
    /// its renewal is picked up.
    pub(super) fn new(settings: &TlsSettings) -> Result<Self, TlsError> {
        let error = |problem| TlsError { port: settings.port.clone(), problem };
        let rules = settings.clients.as_ref().and_then(|it| it.principal_rules.as_deref());
        let rules = rules.map(str::parse).transpose().map_err(error)?;
        let keys = Texts::read(settings).and_then(|it| Keys::new(it, settings)).map_err(error)?;
        if settings.passes_over_client_auth {
            tracing::warn!(
                "{} asks for no client certificates: as in Kafka, ssl.client.auth counts there \
                 only with the prefix listener.name.NAME.",
                settings.port
            );
        }
        let config = keys.config.clone().into();
        let mut renewal =
            Renewal { next_look: Instant::now(), in_force: keys, complaints: Vec::new() };
        renewal.complain(settings, None);
        Ok(Self { settings: settings.clone(), rules, config, renewal: renewal.into() })
    }

    /// The caller bounds the time. An error says in plain words what went wrong.
    pub async fn accept(self: &Arc<Self>, socket: TcpStream) -> io::Result<Session> {
        if self.takes_turn_to_look() {
            let acceptor = self.clone();
            disk::run(move || acceptor.look()).await;
        }
        let handshake = TlsAcceptor::from(self.config.load_full()).accept(socket);
        let stream = match handshake.into_fallible().await {
            Ok(stream) => stream,
            Err((error, mut socket)) => {
                // Closing with bytes unread resets the connection, and the alert could be lost.
                _ = socket.shutdown().await;
                _ = timeout(LINGER, tokio::io::copy(&mut socket, &mut tokio::io::sink())).await;
                return Err(failure::explain(error));
            }
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let user = self.rules.as_ref().zip(certificate).map(|(rules, it)| user(rules, it));
        let user = user.transpose().map_err(|it| io::Error::new(ErrorKind::InvalidData, it))?;
        Ok((Box::new(stream), user))
    }

    fn takes_turn_to_look(&self) -> bool {
        let due = self.renewal.try_lock().filter(|it| it.next_look <= Instant::now());
        due.map(|mut it| it.next_look = Instant::now() + LOOK_INTERVAL).is_some()
    }

    fn look(&self) {
        let (settings, mut renewal) = (&self.settings, self.renewal.lock());
        let outcome = Texts::read(settings).and_then(|texts| {
            if texts != renewal.in_force.texts {
                let keys = Keys::new(texts, settings)?;
                // New authorities count even while the same certificate is out of date.
                if keys.validity != renewal.in_force.validity {
                    keys.check_dates(settings)?;
                }
                self.config.store(keys.config.clone());
                tracing::info!(valid_until = %keys.valid_until(), "{} has new certificates", settings.port);
                renewal.in_force = keys;
            }
            Ok(())
        });
        renewal.complain(settings, outcome.err());
    }
}

impl Renewal {
    fn complain(&mut self, settings: &TlsSettings, bad_renewal: Option<String>) {
        let port = &settings.port;
        let kept = bad_renewal.map(|it| format!("{port} keeps the certificates that it had: {it}"));
        let outdated = self.in_force.check_dates(settings).err();
        let outdated = outdated.map(|it| format!("clients will refuse {port}: {it}"));
        let complaints = Vec::from_iter(kept.into_iter().chain(outdated));
        for complaint in complaints.iter().filter(|it| !self.complaints.contains(it)) {
            tracing::error!("{complaint}");
        }
        self.complaints = complaints;
    }
}

fn user(rules: &Rules, certificate: &CertificateDer) -> Result<Principal, String> {
    let subject = subject::of(certificate).map_err(|error| {
        format!("the subject of the client's certificate cannot be read: {error}")
    })?;
    let name = rules.apply(&subject).ok_or_else(|| {
        format!("no rule in ssl.principal.mapping.rules fits the client's certificate, {subject}")
    })?;
    Ok(Principal::user(&name))
}
