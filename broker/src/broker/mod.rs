//! Puts the parts together: starts a broker from its settings, and stops it cleanly.

mod check;
mod controls;
mod descriptors;
mod error;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg_attr(not(feature = "http"), path = "no_http_port.rs")]
mod http_port;
mod read_only;
#[cfg(test)]
mod simulation;
mod storage;
#[cfg(test)]
mod tests;
mod upkeep;
mod writer;

use std::net::SocketAddr;
use std::sync::Arc;

pub(crate) use check::check;
pub(crate) use controls::Controls;
pub(crate) use descriptors::Descriptors;
pub(crate) use error::StartError;
use http_port::HttpPort;
pub(crate) use storage::{Storage, Surroundings};
use writer::Writer;

use crate::api::{Listeners, Logins, Node};
use crate::cluster::Survey;
use crate::config::Settings;
use crate::disk::{self, StorageError};
use crate::lifecycle::{Lifecycle, Topics};
use crate::tls::Acceptors;

pub(crate) struct Broker {
    node: Arc<Node>,
    /// A read-only broker has none.
    writer: Option<Writer>,
    listeners: Listeners,
    http_port: Option<HttpPort>,
}

impl Broker {
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let descriptors = Descriptors::of_process();
        Self::start_in(settings, Surroundings::real(descriptors.for_segments()), descriptors).await
    }

    pub async fn start_in(
        mut settings: Settings,
        mut surroundings: Surroundings,
        descriptors: Descriptors,
    ) -> Result<Self, StartError> {
        settings.log_notices();
        let followed = match settings.read_only {
            true => Some(read_only::prepare(&mut settings, &mut surroundings).await?),
            false => None,
        };

        let tls = Acceptors::load(&settings)?;
        // The lock comes first: a second broker on one directory usually has the same ports too.
        let settings = Arc::new(settings);
        let survey = Survey::take(&settings, &surroundings.disk).await?;
        let survey = survey.or_of_cluster(followed.as_ref().map(|it| it.writer.cluster_id.clone()));
        let survey = survey.or_of_cluster(settings.cluster_id.clone());
        let http_port = HttpPort::bind(&settings, tls.http, descriptors.for_http()).await?;
        let Storage { cluster, groups, transactions } =
            Storage::open(settings, survey, surroundings).await?;

        let salt_key = followed.as_ref().and_then(|it| it.accounts.salt_key.clone());
        let logins = Logins::start(&cluster.core, salt_key).await.map_err(StartError::Sasl)?;
        let lifecycle = Lifecycle::new(cluster.core.clone());
        let (topics, files_max) =
            (Topics::new(lifecycle.clone()), descriptors.for_unsent_responses());
        let node = Arc::new(Node::new(cluster, topics, groups, transactions, logins, files_max));
        let writer = match followed {
            Some(manifest) => {
                read_only::follow(&node, manifest).await;
                None
            }
            None => Some(Writer::start(&node, &lifecycle).await?),
        };
        upkeep::start(&node);
        node.logins.warn_of_listeners_without_users(&node);

        let connections_max = node.settings.max_connections.min(descriptors.for_clients());
        let listeners = Listeners::start(node.clone(), tls.kafka, connections_max);
        if let Some(port) = &http_port {
            port.open(&node, writer.as_ref());
        }
        Ok(Self { node, writer, listeners, http_port })
    }

    /// Of the volumes that are online, by id.
    pub fn kafka_addresses(&self) -> Vec<SocketAddr> {
        self.node.cluster.ports.addresses()
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_port.as_ref().map(HttpPort::address)
    }

    /// Uploads what remains, and syncs everything, so that the next start has nothing to recover.
    pub async fn stop(self) -> Result<(), StorageError> {
        self.http_port.iter().for_each(HttpPort::narrow);
        self.listeners.stop().await;
        if let Some(writer) = &self.writer {
            writer.stop(&self.node.tasks).await;
        }
        self.node.tasks.stop().await;
        let node = self.node.clone();
        disk::run(move || node.policies.flush()).await;
        let outcome = self.node.cluster.stop().await;
        if let Some(port) = self.http_port {
            port.stop().await;
        }
        outcome
    }
}
