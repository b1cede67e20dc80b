//! The HTTP port, which is taken before the storage is recovered, and served once that is done.

use std::net::SocketAddr;
use std::sync::Arc;

use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::{StartError, Writer};
use crate::api::Node;
use crate::config::Settings;
use crate::http::Guard;
use crate::{cluster, disk, http};

pub(super) struct HttpPort {
    listener: TcpListener,
    pub address: SocketAddr,
    pub guard: Guard,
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
        Ok(Some(Self { listener, address, guard }))
    }

    pub fn serve(self, node: &Node, writer: Option<&Writer>, registry: Registry) {
        let parts = http::Parts {
            cluster: node.cluster.clone(),
            lifecycle: node.topics.lifecycle.clone(),
            groups: node.groups.clone(),
            rounds: writer.map(|it| it.rounds.clone()),
        };
        node.tasks.spawn(http::serve(self.listener, self.guard, registry, parts));
    }
}
