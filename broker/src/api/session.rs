//! What a login has won for a connection. It ends with its lifetime, or with its user.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::connection::Connection;
use super::login::{Identity, Login};
use super::receive::Receiver;
use crate::config::SaslSettings;
use crate::security::Principal;
use crate::security::sasl::Directory;
use crate::throttle::throttled;
use crate::wire::{Api, Frame, sasl_handshake};

/// A busy connection's user is looked up this often, and not for each request.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Session<'a> {
    connection: &'a Connection,
    settings: &'a SaslSettings,
    identity: Identity,
    began: Instant,
    next_look: Instant,
}

impl<'a> Session<'a> {
    /// Ends once the client has logged in, or with `None` if its listener asks for no login.
    pub async fn open(
        connection: &'a Connection,
        receiver: &mut Receiver,
        send: &(dyn Fn(Frame) + Sync),
    ) -> io::Result<Option<Self>> {
        let Some(settings) = &connection.listener().sasl else { return Ok(None) };
        // Boxed, so that no connection keeps the room for it.
        let identity =
            Box::pin(Login::new(connection, settings, receiver, send, None).run(None)).await?;
        _ = connection.authenticated.set(Principal::user(&identity.user));
        let began = Instant::now();
        Ok(Some(Self { connection, settings, identity, began, next_look: began }))
    }

    pub fn is_renewed_by(&self, api_key: i16) -> bool {
        api_key == sasl_handshake::Request::KEY && self.settings.session_lifetime.is_some()
    }

    pub async fn renew(
        &mut self,
        handshake: Bytes,
        receiver: &mut Receiver,
        send: &(dyn Fn(Frame) + Sync),
    ) -> io::Result<()> {
        let login =
            Login::new(self.connection, self.settings, receiver, send, Some(&self.identity));
        Box::pin(login.run(Some(handshake))).await?;
        self.began = Instant::now();
        Ok(())
    }

    /// Fails if no request may be served any more, which ends the connection.
    pub fn check(&mut self) -> io::Result<()> {
        let Connection { node, peer, listener, .. } = self.connection;
        let (Identity { user, mechanism }, now) = (&self.identity, Instant::now());
        let cause = if self.settings.session_lifetime.is_some_and(|it| now > self.began + it) {
            "the client has not repeated its login within connections.max.reauth.ms"
        } else if now < self.next_look {
            return Ok(());
        } else if node.logins.consult(node, (*listener, *mechanism), |it: &Directory| it.has(user))
        {
            self.next_look = now + LOOK_INTERVAL;
            return Ok(());
        } else {
            "the user has been deleted"
        };
        throttled!(info, %peer, user, cause, "session ended");
        Err(ErrorKind::PermissionDenied.into())
    }
}
