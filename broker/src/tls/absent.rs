//! What stands in for TLS in a build without it: no port can ask for it.

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;

use super::{Session, TlsError};
use crate::config::TlsSettings;

pub(crate) enum Acceptor {}

impl Acceptor {
    pub(super) fn new(settings: &TlsSettings) -> Result<Self, TlsError> {
        let problem =
            "this program was built without it; enable the feature `tls` of the crate ottla";
        Err(TlsError { port: settings.port.clone(), problem: problem.into() })
    }

    pub async fn accept(self: &Arc<Self>, _: TcpStream) -> io::Result<Session> {
        match **self {}
    }
}
