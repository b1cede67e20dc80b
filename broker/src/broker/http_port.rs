//! The HTTP port, which answers probes while the storage is recovered, and all else after that.

use std::net::SocketAddr;
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;

use super::{StartError, Writer};
use crate::api::Node;
use crate::config::Settings;
use crate::http::Guard;
use crate::tls::Acceptor;
use crate::{cluster, disk, http};

pub(super) struct HttpPort {
    pub server: http::Server,
    address: SocketAddr,
    wrong_tokens: Counter,
}

impl HttpPort {
    /// `None` if the settings ask for none.
    pub async fn bind(
        settings: &Arc<Settings>,
        tls: Option<Arc<Acceptor>>,
        connections_max: usize,
    ) -> Result<Option<Self>, StartError> {
        if !settings.serves_http {
            return Ok(None);
        }
        let (socket, address) = cluster::listen(&settings.http, "--http").await?;
        if tls.is_none() && !address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "the HTTP port on {address} is open to the network without TLS, so its token can \
                 be overheard; set http.tls=true, or put a proxy with TLS before it"
            );
        }
        let settings = settings.clone();
        let guard = disk::run(move || Guard::new(&settings, address.ip())).await?;
        let wrong_tokens = Counter::default();
        let port = http::Port { socket, tls, connections_max };
        let server = http::start(port, guard, wrong_tokens.clone());
        tracing::info!(%address, "HTTP port open");
        Ok(Some(Self { server, address, wrong_tokens }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn open(&self, node: &Node, writer: Option<&Writer>) {
        let parts = http::Parts {
            cluster: node.cluster.clone(),
            lifecycle: node.topics.lifecycle.clone(),
            groups: node.groups.clone(),
            rounds: writer.map(|it| it.rounds.clone()),
            wrong_tokens: self.wrong_tokens.clone(),
        };
        self.server.open(parts);
    }

    /// Goes back to answering only probes.
    pub fn narrow(&self) {
        self.server.narrow();
    }

    pub async fn stop(self) {
        self.server.stop().await;
    }
}
