//! `state`: above all, how far the moves have come.

use ottla_policy_sdk::GoalStatus;
use serde_json::{Map, Value, json};

use super::super::failure::Failure;
use super::super::parameters::Parameters;
use super::super::tasks::{Status, Task, Work};
use super::figures::{plain, whole_megabytes};
use super::statistics::coverage;
use super::{Reply, merged};
use crate::cluster::{Cluster, GoalReport, PartitionView, Snapshot, balancedness};

const SUBSTATES: [(&str, Substate); 4] = [
    ("monitor", Substate::Monitor),
    ("executor", Substate::Executor),
    ("analyzer", Substate::Analyzer),
    ("anomaly_detector", Substate::AnomalyDetector),
];

#[derive(Clone, Copy, PartialEq)]
enum Substate {
    Monitor,
    Executor,
    Analyzer,
    AnomalyDetector,
}

pub(crate) struct StateQuery {
    substates: Vec<Substate>,
    is_verbose: bool,
}

impl StateQuery {
    pub fn read(given: &mut Parameters) -> Result<Self, Failure> {
        let named = given.list(
            "substates",
            "monitor, executor, analyzer and anomaly_detector",
            |name| SUBSTATES.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1),
        )?;
        let all = SUBSTATES.into_iter().map(|it| it.1);
        let substates = all.filter(|it| named.is_empty() || named.contains(it)).collect();
        Ok(Self { substates, is_verbose: given.flag("verbose")? | given.flag("super_verbose")? })
    }

    /// Blocks.
    pub fn answer(&self, cluster: &Cluster, tasks: &[(Task, Status)]) -> State {
        let (snapshot, goals) =
            (cluster.snapshot(), std::cell::LazyCell::new(|| cluster.judge().ok()));
        let parts = self.substates.iter().map(|substate| {
            let (name, part) = match substate {
                Substate::Monitor => ("MonitorState", monitor(&snapshot)),
                Substate::Executor => {
                    ("ExecutorState", executor(&snapshot, tasks, self.is_verbose))
                }
                Substate::Analyzer => ("AnalyzerState", analyzer(goals.as_deref())),
                Substate::AnomalyDetector => ("AnomalyDetectorState", anomalies(goals.as_deref())),
            };
            (name.into(), part)
        });
        State(parts.collect())
    }
}

pub(crate) struct State(Map<String, Value>);

impl Reply for State {
    fn json(&self) -> Value {
        self.0.clone().into()
    }

    fn text(&self) -> String {
        self.0.iter().map(|(name, part)| format!("{name}: {}\n", plain(part))).collect()
    }
}

fn monitor(snapshot: &Snapshot) -> Value {
    let measured = snapshot.partitions.iter().filter(|it| it.leader.is_some()).count();
    json!({
        "state": "RUNNING",
        "trained": false,
        "trainingPct": null,
        "numMonitoredWindows": 1,
        "numValidPartitions": measured,
        "numTotalPartitions": snapshot.partitions.len(),
        "numFlawedPartitions": snapshot.partitions.len() - measured,
        "monitoringCoveragePct": coverage(snapshot),
    })
}

/// Moves that were begun through Kafka's API count too, since they also hold up a new plan.
fn executor(snapshot: &Snapshot, tasks: &[(Task, Status)], is_verbose: bool) -> Value {
    let moving = Vec::from_iter(snapshot.partitions.iter().filter(|it| it.moving.is_some()));
    if moving.is_empty() {
        return json!({ "state": "NO_TASK_IN_PROGRESS" });
    }
    let task = tasks.iter().rfind(|(_, status)| *status == Status::InExecution).map(|it| &it.0);
    let is_own = |it: &PartitionView| task.is_some_and(|task| it.task() == Some(task.id));
    let (own, others): (Vec<_>, Vec<_>) = moving.iter().copied().partition(|it| is_own(it));
    let [own, others] = [own, others].map(|partitions| Work {
        partitions: partitions.len(),
        bytes: partitions.iter().map(|it| it.bytes_to_copy()).sum(),
    });
    let planned = task.map_or(own, |task| task.work);
    let finished = planned.partitions.saturating_sub(own.partitions);
    let (copying, waiting): (Vec<_>, Vec<_>) =
        moving.iter().copied().partition(|it| it.has_begun_to_move());

    let state = json!({
        "state": "INTER_BROKER_REPLICA_MOVEMENT_TASK_IN_PROGRESS",
        "triggeredUserTaskId": task.map(|task| task.id),
        "triggeredTaskReason": task.and_then(|task| task.origin.as_ref()).map(|it| &it.reason),
        "numTotalPartitionMovements": finished + moving.len(),
        "numPendingPartitionMovements": waiting.len(),
        "numInProgressPartitionMovements": copying.len(),
        "numFinishedPartitionMovements": finished,
        "abortingPartitions": 0,
        "finishedDataMovement": planned.bytes.saturating_sub(own.bytes) >> 20,
        "totalDataToMove": whole_megabytes(planned.bytes.max(own.bytes) + others.bytes),
    });
    if !is_verbose {
        return state;
    }
    let [copying, waiting] =
        [copying, waiting].map(|it| Value::from_iter(it.iter().map(|it| it.name())));
    merged(
        state,
        json!({ "inProgressPartitionMovement": copying, "pendingPartitionMovement": waiting }),
    )
}

fn analyzer(goals: Option<&[GoalReport]>) -> Value {
    let ready = goals.into_iter().flatten().filter(|it| it.status != GoalStatus::NotApplicable);
    let ready = Value::from_iter(ready.map(|it| &*it.goal));
    json!({ "isProposalReady": goals.is_some(), "readyGoals": ready })
}

/// Nothing watches for anomalies, so there is no history of them. The score is of this moment.
fn anomalies(goals: Option<&[GoalReport]>) -> Value {
    json!({
        "selfHealingEnabled": [],
        "selfHealingDisabled": ["BROKER_FAILURE", "DISK_FAILURE", "GOAL_VIOLATION"],
        "recentGoalViolations": null,
        "recentBrokerFailures": null,
        "recentDiskFailures": null,
        "balancednessScore": goals.map(|goals| balancedness(goals, |it| it.was_violated)),
    })
}
