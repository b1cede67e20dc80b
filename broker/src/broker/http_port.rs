//! The HTTP port, which answers probes while the storage is recovered, and all else after that.

use std::net::SocketAddr;
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;

use super::{StartError, Writer};
use crate::api::Node;
use crate::config::Settings;
use crate::http::Guard;
use crate::{cluster, disk, http};

pub(super) struct HttpPort {
    pub server: http::Server,
    pub address: SocketAddr,
    pub guard: Guard,
    wrong_tokens: Counter,
}

impl HttpPort {
    /// `None` if the settings ask for none.
    pub async fn bind(settings: &Arc<Settings>) -> Result<Option<Self>, StartError> {
        if !settings.serves_http {
            return Ok(None);
        }
        let (listener, address) = cluster::listen(&settings.http, "--http").await?;
        let settings = settings.clone();
        let guard = disk::run(move || Guard::new(&settings, address.ip())).await?;
        let wrong_tokens = Counter::default();
        let server = http::start(listener, guard.clone(), wrong_tokens.clone());
        tracing::info!(%address, "HTTP port open");
        Ok(Some(Self { server, address, guard, wrong_tokens }))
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
}
