//! The SASL exchange with which a connection begins, and which it may repeat (KIP-368).
//!
//! While it lasts it reads the frames itself, so none reaches a handler but ApiVersions. They are
//! small and few, and take nothing from the budget.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout};

use super::connection::Connection;
use super::dispatch;
use super::receive::Receiver;
use crate::config::SaslSettings;
use crate::security::sasl::{Challenge, Claim, Directory, Mechanism, Refusal, Secret};
use crate::throttle::throttled;
use crate::wire::{
    self, Api, DecodeError, ErrorCode, Frame, Payload, api_versions, sasl_authenticate,
    sasl_handshake,
};

const FRAME_BYTES_MAX: usize = 16 << 10;
const TIME_MAX: Duration = Duration::from_secs(30);
/// A client asks again if we lack the version that it tries first.
const VERSION_REQUESTS_MAX: usize = 3;

pub(super) struct Login<'a> {
    connection: &'a Connection,
    settings: &'a SaslSettings,
    receiver: &'a mut Receiver,
    send: &'a (dyn Fn(Frame) + Sync),
    /// Who has logged in on this connection before, and how. Neither may change.
    earlier: Option<&'a Identity>,
    mechanism: Option<Mechanism>,
    /// The version and correlation id of the SaslAuthenticate that awaits its reply.
    asked: Option<(i16, i32)>,
    last_heard: Instant,
}

#[derive(PartialEq)]
pub(super) struct Identity {
    pub user: String,
    pub mechanism: Mechanism,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the client has not logged in within the time allowed")]
    Late,
    #[error("API {0} came in place of a login; check the client's security.protocol")]
    OutOfTurn(i16),
    #[error("{0}; check the client's security.protocol")]
    Unreadable(#[from] DecodeError),
    #[error("the client's sasl.mechanism, {0}, is not among sasl.enabled.mechanisms")]
    Mechanism(String),
    #[error("a repeated login must keep the user and the mechanism")]
    Changed,
    #[error("{}", .0.cause)]
    Refused(Refusal),
}

impl<'a> Login<'a> {
    pub fn new(
        connection: &'a Connection,
        settings: &'a SaslSettings,
        receiver: &'a mut Receiver,
        send: &'a (dyn Fn(Frame) + Sync),
        earlier: Option<&'a Identity>,
    ) -> Self {
        let (mechanism, asked, last_heard) = (None, None, Instant::now());
        Self { connection, settings, receiver, send, earlier, mechanism, asked, last_heard }
    }

    /// A repeated login begins with the `handshake` that has been read. An error ends the connection.
    pub async fn run(mut self, handshake: Option<Bytes>) -> io::Result<Identity> {
        let time_max = TIME_MAX.min(self.connection.node.settings.connection_max_idle);
        match timeout(time_max, self.converse(handshake)).await.unwrap_or(Err(Failure::Late)) {
            Ok(identity) => {
                let (peer, user) = (self.connection.peer, &identity.user);
                let again = if self.earlier.is_some() { " again" } else { "" };
                tracing::debug!(%peer, user, "logged in{again}");
                Ok(identity)
            }
            // One that only leaves may be a check that the port is open.
            Err(Failure::Io(error)) if error.kind() != ErrorKind::InvalidData => Err(error),
            Err(failure) => {
                self.report(&failure);
                Err(ErrorKind::PermissionDenied.into())
            }
        }
    }

    async fn converse(&mut self, handshake: Option<Bytes>) -> Result<Identity, Failure> {
        let handshake = match handshake {
            Some(handshake) => handshake,
            None => self.tell_versions().await?,
        };
        let (mechanism, is_bare) = self.shake_hands(handshake).await?;
        match self.exchange(mechanism, is_bare).await {
            Err(failure @ (Failure::Refused(_) | Failure::Changed)) => {
                self.delay().await;
                self.refuse(&failure);
                Err(failure)
            }
            outcome => outcome,
        }
    }

    /// Gives the first frame that is something else.
    async fn tell_versions(&mut self) -> Result<Bytes, Failure> {
        for _ in 0..VERSION_REQUESTS_MAX {
            let frame = self.receive().await?;
            if wire::peek_api(&frame)?.0 != api_versions::Request::KEY {
                return Ok(frame);
            }
            let reply = dispatch::start(self.connection, frame).await?;
            (self.send)(reply.frame.await?);
        }
        self.receive().await
    }

    /// Gives the mechanism, and whether its messages will be bare frames.
    async fn shake_hands(&mut self, frame: Bytes) -> Result<(Mechanism, bool), Failure> {
        let (asked, request) = decode::<sasl_handshake::Request>(frame)?;
        let enabled = &self.settings.mechanisms;
        self.mechanism = Mechanism::named(&request.mechanism).filter(|it| enabled.contains(it));
        let mechanisms = enabled.iter().map(|it| it.name().to_owned()).collect();
        let mut response = sasl_handshake::Response { mechanisms, ..Default::default() };
        if self.mechanism.is_none() {
            self.delay().await;
            response.error_code = ErrorCode::UNSUPPORTED_SASL_MECHANISM;
        }
        self.reply::<sasl_handshake::Request>(asked, response);
        Ok((self.mechanism.ok_or(Failure::Mechanism(request.mechanism))?, asked.0 == 0))
    }

    async fn exchange(&mut self, mechanism: Mechanism, is_bare: bool) -> Result<Identity, Failure> {
        let Connection { node, listener, .. } = self.connection;
        let first = self.listen(is_bare).await?;
        let outcome = match mechanism {
            Mechanism::Plain => {
                let read = |users: &Directory| Claim::read(&first, users);
                let claim = node.logins.consult(node, (*listener, mechanism), read);
                let user = node.logins.check(claim.map_err(Failure::Refused)?).await;
                user.map(|user| (user, String::new()))
            }
            Mechanism::Scram(hash) => {
                let nonce = Secret::random()?;
                let read = |users: &Directory| Challenge::new(hash, &first, users, &nonce);
                let begun = node.logins.consult(node, (*listener, mechanism), read);
                let (challenge, reply) = begun.map_err(Failure::Refused)?;
                self.say(reply, None);
                challenge.check(&self.listen(is_bare).await?)
            }
        };
        let (user, last_word) = outcome.map_err(Failure::Refused)?;
        let identity = Identity { user, mechanism };
        if self.earlier.is_some_and(|earlier| *earlier != identity) {
            return Err(Failure::Changed);
        }
        self.say(last_word, self.settings.session_lifetime);
        Ok(identity)
    }

    /// The next message of the mechanism.
    async fn listen(&mut self, is_bare: bool) -> Result<Bytes, Failure> {
        let frame = self.receive().await?;
        if is_bare {
            return Ok(frame);
        }
        let (asked, request) = decode::<sasl_authenticate::Request>(frame)?;
        self.asked = Some(asked);
        Ok(request.auth_bytes)
    }

    fn say(&self, message: String, session_lifetime: Option<Duration>) {
        let Some(asked) = self.asked else {
            let frame = [&(message.len() as u32).to_be_bytes()[..], message.as_bytes()].concat();
            return (self.send)(vec![Payload::Memory(frame.into())]);
        };
        let response = sasl_authenticate::Response {
            auth_bytes: message.into(),
            session_lifetime_ms: session_lifetime.map_or(0, |it| it.as_millis() as i64),
            ..Default::default()
        };
        self.reply::<sasl_authenticate::Request>(asked, response);
    }

    /// Bare frames have no way to say it, but the end of the connection.
    fn refuse(&self, failure: &Failure) {
        let Some(asked) = self.asked else { return };
        let cause: &dyn Display = match failure {
            Failure::Refused(refusal) if refusal.cause.is_private() => &"invalid credentials",
            _ => failure,
        };
        let response = sasl_authenticate::Response {
            error_code: ErrorCode::SASL_AUTHENTICATION_FAILED,
            error_message: Some(format!("Authentication failed: {cause}")),
            ..Default::default()
        };
        self.reply::<sasl_authenticate::Request>(asked, response);
    }

    async fn receive(&mut self) -> Result<Bytes, Failure> {
        let frame = self.receiver.small_frame(FRAME_BYTES_MAX).await?;
        self.last_heard = Instant::now();
        Ok(frame)
    }

    fn reply<A: Api>(&self, (version, correlation_id): (i16, i32), response: A::Response) {
        let node = &*self.connection.node;
        (self.send)(dispatch::encode::<A>(
            (node, version),
            self.last_heard,
            correlation_id,
            response,
        ));
    }

    /// Counts from the client's message, so it also hides how long the check has taken.
    fn delay(&self) -> tokio::time::Sleep {
        sleep_until(self.last_heard + self.settings.failure_delay)
    }

    fn report(&self, failure: &Failure) {
        let (peer, listener) = (self.connection.peer, &self.connection.listener().name);
        let mechanism = self.mechanism.map(Mechanism::name);
        let user = match failure {
            Failure::Refused(refusal) => refusal.user.as_deref(),
            _ => self.earlier.map(|it| it.user.as_str()),
        };
        throttled!(warn, %peer, listener, mechanism, user, cause = %failure, "login failed");
        self.connection.node.metrics.authentication_failures.sasl.inc();
    }
}

/// With its version and correlation id.
fn decode<A: Api>(frame: Bytes) -> Result<((i16, i32), A), Failure> {
    match wire::peek_api(&frame)? {
        (key, version, id) if key == A::KEY => Ok(((version, id), wire::decode_request(frame)?.1)),
        (key, ..) => Err(Failure::OutOfTurn(key)),
    }
}
