//! In place of the HTTP port, in a build without the feature `http`.

use std::net::SocketAddr;
use std::sync::Arc;

use super::{StartError, Writer};
use crate::api::Node;
use crate::config::Settings;
use crate::tls::Acceptor;

pub(super) enum HttpPort {}

impl HttpPort {
    pub async fn bind(
        settings: &Settings,
        _: Option<Arc<Acceptor>>,
        _: usize,
    ) -> Result<Option<Self>, StartError> {
        if settings.serves_http { Err(StartError::NoHttp) } else { Ok(None) }
    }

    pub fn address(&self) -> SocketAddr {
        match *self {}
    }

    pub fn open(&self, _: &Node, _: Option<&Writer>) {}

    pub fn narrow(&self) {}

    pub async fn stop(self) {}
}
