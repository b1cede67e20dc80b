//! Makes plans, starts their moves and stops them. The moves themselves are the cluster's work.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use axum::http::StatusCode;
use parking_lot::Mutex;
use uuid::Uuid;

use super::failure::Failure;
use super::order::{Execution, Order};
use super::tasks::{Outcome, Status, Task, Tasks, Work};
use crate::catalog::Target;
use crate::cluster::{Cluster, Intent, Occasion, Plan, Reassignment};
use crate::disk;
use crate::lifecycle::Ongoing;
use crate::log::LogId;
use crate::wire::ApiError;

pub(super) struct Executor {
    pub cluster: Arc<Cluster>,
    pub tasks: Mutex<Tasks>,
}

impl Executor {
    /// Adopts the moves that an earlier run has left unfinished.
    pub fn new(cluster: Arc<Cluster>) -> Self {
        let mut resumed = BTreeMap::<Uuid, Work>::new();
        for partition in cluster.partition_views() {
            if let Some(id) = partition.task() {
                let work = resumed.entry(id).or_default();
                work.partitions += 1;
                work.bytes += partition.bytes_to_copy();
            }
        }
        let mut tasks = Tasks::default();
        resumed.into_iter().for_each(|(id, work)| tasks.add(Task::resumed(id, work)));
        Self { cluster, tasks: tasks.into() }
    }

    /// The oldest first.
    pub fn statuses(&self) -> Vec<(Task, Status)> {
        // Under the lock, since a task's outcome and its moves change one after the other.
        let tasks = self.tasks.lock();
        let executing = tasks_of(&self.moves());
        tasks.iter().map(|task| (task.clone(), task.status(&executing))).collect()
    }

    /// Only one order at a time may have an execution.
    pub async fn obey(&self, task: Uuid, order: Order) -> Result<(Arc<Intent>, Plan), Failure> {
        let Order { mut intent, execution, .. } = order;
        let (core, ongoing) = (&self.cluster.core, self.moves());
        if order.spares_removed_brokers {
            // An order that is carried out either stops those tasks or is refused.
            let stopped = if execution.is_some() { tasks_of(&ongoing) } else { HashSet::new() };
            intent.retired = core.retired.volumes(core.clock.now(), &stopped);
        }
        let intent = Arc::new(intent);
        let Some(execution) = execution else {
            return Ok((intent.clone(), self.plan(&intent, Ongoing::Finished).await?));
        };

        if !ongoing.is_empty() {
            if !execution.stops_ongoing {
                return Err(Failure::ongoing_execution(ongoing.len(), self.offline_target()));
            }
            // A request that is going to be refused must stop nothing.
            self.plan(&intent, Ongoing::Undone).await?;
            self.stop(true).await?;
        }
        let plan = self.plan(&intent, Ongoing::Finished).await?;
        self.start(task, &plan, execution).await?;
        self.note_removals(task, &intent);
        Ok((intent, plan))
    }

    /// Partitions that have not finished moving go back to where they were.
    pub async fn stop(&self, external_too: bool) -> Result<(), Failure> {
        let mut moves = self.moves();
        moves.retain(|(_, task)| external_too || task.is_some());
        // Beforehand, or a task could be seen with no moves left and taken for completed.
        let stopped = tasks_of(&moves);
        for &id in &stopped {
            self.tasks.lock().update(id, |task| task.outcome = Outcome::Unfinished);
        }
        let wishes = moves.iter().map(|&(log, _)| Reassignment { log, to: None });
        let results = self.cluster.reassign(wishes.collect()).await;
        let left = self.moves();
        self.cluster.core.retired.undo(&(&stopped - &tasks_of(&left)));
        let left = HashSet::<_>::from_iter(left);
        // A move that has ended by itself in the meantime needs no stopping.
        let results = moves.iter().zip(results).filter(|(it, _)| left.contains(it));
        all_went_well("stopped", results.map(|(_, result)| result))
    }

    async fn plan(&self, intent: &Arc<Intent>, ongoing: Ongoing) -> Result<Plan, Failure> {
        let (cluster, intent) = (self.cluster.clone(), intent.clone());
        Ok(disk::run(move || cluster.plan(&intent, ongoing)).await?)
    }

    async fn start(&self, id: Uuid, plan: &Plan, execution: Execution) -> Result<(), Failure> {
        if plan.changes.is_empty() {
            return Ok(());
        }
        let work = Work { partitions: plan.changes.len(), bytes: plan.bytes_to_copy() };
        self.tasks.lock().update(id, |task| task.work = work);
        let Execution { bytes_per_second, .. } = execution;
        let wishes = plan.changes.iter().map(|change| {
            let replicas = change.to.clone();
            let to = Target { replicas, leads_first: true, bytes_per_second, task: Some(id) };
            Reassignment { log: change.log, to: Some(to) }
        });
        let results = self.cluster.reassign(wishes.collect()).await;
        let Work { partitions, bytes } = work;
        tracing::info!(task = %id, partitions, bytes, "plan started");
        all_went_well("started", results.into_iter())
    }

    fn note_removals(&self, task: Uuid, intent: &Intent) {
        let core = &self.cluster.core;
        intent.destinations.iter().for_each(|&id| core.retired.forget(id));
        if let Occasion::Drain(volumes) = &intent.occasion {
            volumes.iter().for_each(|&id| core.retired.add(id, task, core.clock.now()));
        }
    }

    /// A volume that some move is waiting for in vain.
    fn offline_target(&self) -> Option<i32> {
        let (partitions, topics) =
            (&self.cluster.core.partitions, self.cluster.core.partitions.topics());
        let mut targets =
            topics.iter().flat_map(|it| &it.entry.partitions).flat_map(|it| it.adding());
        targets.find(|&id| !partitions.volumes.is_working(id))
    }

    /// Each with its task, unless it was begun through Kafka's API. This goes by what is served and
    /// not by the catalog, so that clients already see the outcome of a task that has completed.
    fn moves(&self) -> Vec<(LogId, Option<Uuid>)> {
        let topics = self.cluster.core.partitions.topics();
        let partitions = topics.iter().flat_map(|it| it.entry.logs().zip(&it.entry.partitions));
        partitions.filter_map(|(log, it)| Some((log, it.moving.as_ref()?.to.task))).collect()
    }
}

fn tasks_of(moves: &[(LogId, Option<Uuid>)]) -> HashSet<Uuid> {
    moves.iter().filter_map(|(_, task)| *task).collect()
}

fn all_went_well(
    done: &str,
    results: impl Iterator<Item = Result<(), ApiError>>,
) -> Result<(), Failure> {
    let errors = Vec::from_iter(results.filter_map(Result::err));
    let Some(first) = errors.first() else { return Ok(()) };
    let message = format!("{} move(s) could not be {done}: {}", errors.len(), first.message);
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message))
}
