//! The HTTP port, which is taken before the storage is recovered, and served once that is done.

use std::net::SocketAddr;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::StartError;
use crate::api::Node;
use crate::config::Settings;
use crate::lifecycle::Lifecycle;
use crate::{cluster, http};

pub(super) struct HttpPort {
    listener: TcpListener,
    pub address: SocketAddr,
}

impl HttpPort {
    /// `None` if the settings ask for none.
    pub async fn bind(settings: &Settings) -> Result<Option<Self>, StartError> {
        if !settings.serves_http {
            return Ok(None);
        }
        let (listener, address) = cluster::listen(&settings.http, "--http").await?;
        Ok(Some(Self { listener, address }))
    }

    pub fn serve(self, node: &Node, lifecycle: Arc<Lifecycle>, registry: Registry) {
        node.tasks.spawn(http::serve(self.listener, registry, node.cluster.clone(), lifecycle));
    }
}
