//! A broker's process, from its start, by the code that `ottla serve` runs, to its end.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::faults::Ending;
use super::model::LogId;
use super::notes::{Event, add, count, trace};
use super::outside::Life;
use super::world::World;
use crate::api::Node;
use crate::broker::{Broker, Descriptors, Surroundings};
use crate::clock::Random;
use crate::config::Settings;
use crate::metrics::Count;
use crate::partition::Partition;
use crate::tier::Store;

/// They only tell the broker that it has been given a tier. Its client is the simulated one.
const TIER: &[&str] = &[
    "confluent.tier.s3.bucket=simulated",
    "tier.s3.endpoint=http://127.0.0.1:1",
    "tier.s3.access.key.id=unused",
    "tier.s3.secret.access.key=unused",
];

#[derive(Clone)]
pub struct Process {
    pub node: Arc<Node>,
    pub life: Life,
    /// Cancelled with the life, and when a clean stop begins.
    ports: CancellationToken,
}

pub struct Running {
    pub broker: Broker,
    pub process: Process,
}

impl Process {
    /// Nothing comes of `work` once the process has stopped listening.
    pub async fn while_serving<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.ports.cancelled() => None,
            outcome = work => Some(outcome).filter(|_| !self.ports.is_cancelled()),
        }
    }

    pub fn partition(&self, world: &World, log: LogId) -> Option<Arc<Partition>> {
        let (name, index) = world.name_of(log);
        self.node.partitions.topic(&name).ok()?.partitions[index as usize].clone().ok()
    }
}

impl World {
    /// `more` of them replace those of the plan.
    pub fn settings(&self, more: &[&str]) -> Settings {
        let volumes = format!("volumes={}", self.plan.volumes);
        let planned = self.plan.settings.iter().chain([&volumes]).map(String::as_str);
        let name = |setting: &str| setting.split('=').next().map(String::from);
        let planned = planned.filter(|it| more.iter().all(|other| name(other) != name(it)));
        let settings = Vec::from_iter(planned.chain(more.iter().chain(TIER).copied()));
        Settings::for_test(&self.machine.data_dir, &settings)
    }

    pub fn surroundings(&self, life: &Life) -> Surroundings {
        let link = self.bucket.link(life, self.role);
        Surroundings {
            disk: self.machine.mount(life),
            clock: self.clock.clone(),
            random: Random::seeded(fastrand::u64(..)),
            store: Some(Store::over(link, "prefix".into(), "bucket".into())),
            open_files_max: self.plan.open_files_max,
            embedder: Default::default(),
        }
    }

    /// An error is why it would not start.
    pub async fn start(&self, settings: Settings) -> Result<Running, String> {
        trace!("the broker starts, as {:?}", self.role);
        let life = Life::new();
        self.machine.volumes().for_each(|volume| self.machine.device(volume).has_erred = false);
        let start = Broker::start_in(settings, self.surroundings(&life), Descriptors::of_process());
        match life.run_until_cancelled(start).await {
            Some(Ok(broker)) => {
                let process =
                    Process { node: broker.node.clone(), ports: life.child_token(), life };
                self.serving.replace(Some(process.clone()));
                Ok(Running { broker, process })
            }
            Some(Err(refusal)) if !life.is_cancelled() => {
                trace!("the broker does not start: {refusal}");
                count(Event::RefusedStart);
                life.cancel();
                Err(refusal.to_string())
            }
            _ => {
                count(Event::CrashInStart);
                self.crash(self.any_ending());
                Err("it crashed".into())
            }
        }
    }

    /// A process that has run into a trap, before or during a clean stop, ends as it does in a kill.
    pub async fn end(&self, Running { broker, process }: Running, ending: Ending) {
        let Process { node, life, ports } = process;
        ports.cancel();
        self.serving.take();
        let listeners = broker.listeners.clone();
        let has_stopped = ending == Ending::Stop
            && life.run_until_cancelled(broker.stop()).await.is_some_and(|it| it.is_ok())
            && !life.is_cancelled();
        life.cancel();
        if has_stopped {
            count(Event::CleanStop);
            self.model().stopped_cleanly();
        } else {
            self.crash(ending);
        }
        listeners.stop().await;
        node.tasks.stop().await;

        add(Event::FencedWriter, node.tenure.fence().is_some().into());
        let metrics = &node.metrics;
        for (event, count) in [
            (Event::Upload, Count::Uploads),
            (Event::Eviction, Count::Evictions),
            (Event::DeletedObject, Count::DeletedObjects),
            (Event::ByteFromTier, Count::TierBytes),
        ] {
            add(event, metrics.topics.total(count));
        }
        for (event, counter) in [
            (Event::ByteCompacted, &metrics.compacted_bytes),
            (Event::ByteCopiedToReplica, &metrics.copied_bytes),
            (Event::RepairedBatch, &metrics.repaired_batches),
        ] {
            add(event, counter.get());
        }
    }

    pub fn any_ending(&self) -> Ending {
        super::chance::any(&self.plan.endings)
    }

    fn crash(&self, ending: Ending) {
        if ending == Ending::PowerCut {
            count(Event::PowerCut);
            self.machine.cut_power();
        } else {
            count(Event::Kill);
        }
    }
}
