//! A broker from one start to its stop, on a runtime of its own.
//!
//! Dropping a runtime ends every task and joins every thread, however far a start had come. So no
//! port, lock or file outlives a run.

use std::net::SocketAddr;

use tokio::net::TcpSocket;
use tokio::runtime::{self, Runtime};
use tokio_util::sync::CancellationToken;

use super::keeper::{IS_BROKER_THREAD, Reply, STACK_BYTES, no_threads, stopped};
use super::{Error, ErrorKind, NewTopic};
use crate::broker::{self, Controls, Descriptors, Surroundings};
use crate::config::{PickedPorts, Settings};
use crate::{cluster, disk};

pub(super) struct Run {
    broker: broker::Broker,
    runtime: Runtime,
}

/// What a run needs to begin.
pub(super) struct Launch {
    pub settings: Settings,
    pub surroundings: Surroundings,
    pub descriptors: Descriptors,
    pub threads: usize,
    /// Those that exist are left as they are.
    pub topics: Vec<NewTopic>,
}

/// Where clients find a broker.
#[derive(Debug)]
pub(super) struct Addresses {
    /// Of the first listener.
    pub kafka: Vec<SocketAddr>,
    /// For each listener, its name and the addresses that it advertises.
    pub bootstrap: Vec<(String, String)>,
    pub http: Option<SocketAddr>,
}

impl Run {
    pub fn start(launch: Launch, cut_short: &CancellationToken) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(launch.threads)
            .thread_name("ottla")
            .thread_stack_size(STACK_BYTES)
            .on_thread_start(|| IS_BROKER_THREAD.set(true))
            .enable_all()
            .build()
            .map_err(no_threads)?;
        let started = runtime.block_on(cut_short.run_until_cancelled(launch.start()));
        Ok(Self { broker: started.unwrap_or_else(|| Err(stopped()))?, runtime })
    }

    pub fn addresses(&self) -> Addresses {
        let Controls { node, .. } = self.broker.controls();
        let bootstrap = node.settings.listeners.iter().enumerate().map(|(index, listener)| {
            let endpoints = node.cluster.ports.advertised(index);
            let servers = Vec::from_iter(endpoints.iter().map(|it| it.address().to_string()));
            (listener.name.clone(), servers.join(","))
        });
        let (kafka, http) = (self.broker.kafka_addresses(), self.broker.http_address());
        Addresses { kafka, bootstrap: bootstrap.collect(), http }
    }

    pub fn picked_ports(&self) -> PickedPorts {
        self.broker.controls().node.cluster.ports.picked()
    }

    /// A stop ends the work with the broker's other tasks, and drops its reply.
    pub fn spawn<T, Work>(&self, work: impl FnOnce(Controls) -> Work, reply: Reply<T>)
    where
        T: Send + 'static,
        Work: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let (controls, _inside) = (self.broker.controls(), self.runtime.enter());
        let (tasks, work) = (controls.node.tasks.clone(), work(controls));
        tasks.spawn(async move { _ = reply.send(work.await) });
    }

    /// Returns sockets that refuse clients, and keep its ports from being picked as free ones.
    pub fn stop(self) -> (Result<(), Error>, Vec<TcpSocket>) {
        let Self { broker, runtime } = self;
        let hold = |address| cluster::bound_to(address).ok();
        let (kafka, http) = (broker.controls().node.cluster.ports.bound(), broker.http_address());
        let (outcome, mut held) = runtime.block_on(async {
            // A stop closes the Kafka ports before it first waits.
            let holding = async { Vec::from_iter(kafka.into_iter().filter_map(hold)) };
            futures_util::future::join(broker.stop(), holding).await
        });
        drop(runtime);
        held.extend(http.and_then(hold));
        (outcome.map_err(Error::of), held)
    }
}

impl Launch {
    async fn start(self) -> Result<broker::Broker, Error> {
        let Self { settings, surroundings, descriptors, topics, .. } = self;
        let starting = broker::Broker::start_in(settings, surroundings, descriptors);
        let broker = starting.await.map_err(Error::of)?;
        match furnish(broker.controls(), topics).await {
            Ok(()) => Ok(broker),
            Err(error) => {
                _ = broker.stop().await;
                Err(error)
            }
        }
    }
}

async fn furnish(Controls { node, .. }: Controls, topics: Vec<NewTopic>) -> Result<(), Error> {
    if node.gate.reason().is_none() {
        let node = node.clone();
        let prepared = disk::run(move || node.policies.prepare_placement()).await;
        prepared.map_err(|failure| Error::new(ErrorKind::Unavailable, failure))?;
    }
    for topic in topics {
        if node.catalog.read().topic(&topic.name).is_none() {
            topic.create(&node).await?;
        }
    }
    Ok(())
}
