//! A plan, as the six endpoints that make one report it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ottla_policy_sdk::GoalStatus;
use serde_json::{Value, json};

use super::super::endpoint::Endpoint;
use super::Reply;
use super::figures::{UNMEASURED, list, plain, whole_megabytes};
use super::load::{LoadQuery, Loads};
use super::statistics::{coverage, statistics};
use crate::cluster::{Intent, Occasion, Plan, PlannedMove, Snapshot, balancedness};

pub(crate) struct Proposals {
    pub endpoint: Endpoint,
    pub intent: Arc<Intent>,
    pub plan: Plan,
    pub is_verbose: bool,
    pub is_dry_run: bool,
}

impl Proposals {
    fn summary(&self) -> Value {
        let Self { intent, plan, .. } = self;
        let topics = plan.before.topics().map(|partitions| partitions[0].topic_name());
        let after = balancedness(&plan.goals, |it| it.status == GoalStatus::Violated);
        json!({
            "numReplicaMovements": plan.replica_moves(),
            "dataToMoveMB": whole_megabytes(plan.bytes_to_copy()),
            "numIntraBrokerReplicaMovements": 0,
            "intraBrokerDataToMoveMB": 0,
            "numLeaderMovements": plan.changes.len() - plan.replica_moves(),
            "recentWindows": 1,
            "monitoredPartitionsPercentage": coverage(&plan.before),
            "excludedTopics": Value::from_iter(topics.filter(|topic| intent.excludes(topic))),
            "excludedBrokersForLeadership": [],
            "excludedBrokersForReplicaMove": &intent.retired - &intent.destinations,
            "onDemandBalancednessScoreBefore": balancedness(&plan.goals, |it| it.was_violated),
            "onDemandBalancednessScoreAfter": after,
            "provisionStatus": "UNDECIDED",
            "provisionRecommendation": "",
        })
    }

    fn changed_topics(&self) -> BTreeSet<&str> {
        self.plan.changes.iter().map(|change| &*change.topic).collect()
    }

    fn heading(&self) -> String {
        let occasion = match &self.intent.occasion {
            Occasion::Rebalance if self.endpoint == Endpoint::Proposals => {
                return "Optimized load:".into();
            }
            Occasion::Factors(_) => {
                format!("updating replication factor of topics {}", list(self.changed_topics()))
            }
            Occasion::Rebalance => "rebalance:".into(),
            Occasion::Fill => format!("adding broker {}:", list(&self.intent.destinations)),
            Occasion::Drain(volumes) => format!("removing broker {}:", list(volumes)),
            Occasion::Heal => "fixing offline replicas:".into(),
        };
        format!("Cluster load after {occasion}")
    }
}

impl Reply for Proposals {
    fn json(&self) -> Value {
        let (plan, statistics) = (&self.plan, statistics(&self.plan.after));
        let goals = plan.goals.iter().map(|it| {
            json!({
                "goal": it.goal,
                "status": status(it.status),
                "optimizationTimeMs": null,
                "clusterModelStats": statistics,
            })
        });
        let mut reply = json!({
            "summary": self.summary(),
            "goalSummary": Value::from_iter(goals),
            "loadAfterOptimization": loads(&plan.after).json(),
            "changedTopics": self.changed_topics(),
            "skippedPartitions": Value::from_iter(plan.skipped.iter().map(ToString::to_string)),
            "policyReason": plan.reason,
        });
        if self.is_verbose {
            reply["proposals"] = plan.changes.iter().map(change_json).collect();
            reply["loadBeforeOptimization"] = loads(&plan.before).json();
        }
        reply
    }

    fn text(&self) -> String {
        let (plan, summary, statistics) =
            (&self.plan, self.summary(), statistics(&self.plan.after));
        let mut lines =
            Vec::from_iter(plan.changes.iter().filter(|_| self.is_verbose).map(change_text));
        lines.push(format!("\n\n{}", summary_text(&summary, &statistics["metadata"])));
        if !plan.reason.is_empty() {
            lines.push(format!("Placement: {}.", plan.reason));
        }
        lines.extend(plan.skipped.iter().map(|skipped| format!("Skipped: {skipped}.")));
        lines.push(String::new());
        lines.extend(plan.goals.iter().map(|it| {
            format!("[{UNMEASURED:>6} ms] Stats for {}({}):", it.goal, status(it.status))
        }));
        let rows = ["AVG", "MAX", "MIN", "STD"];
        lines.extend(rows.map(|row| format!("{row}:{}", plain(&statistics["statistics"][row]))));
        if self.is_verbose {
            lines.push(format!("\nCurrent load:\n{}", loads(&plan.before).text().trim_end()));
        }
        lines.push(format!("\n{}\n{}", self.heading(), loads(&plan.after).text()));
        if self.is_dry_run && !plan.changes.is_empty() {
            lines.push("This is only a plan. A POST with dryrun=false carries it out.\n".into());
        }
        lines.join("\n")
    }
}

fn summary_text(summary: &Value, counts: &Value) -> String {
    let figure = |name: &str| plain(&summary[name]);
    format!(
        "Optimization has {} inter-broker replica({} MB) moves, 0 intra-broker replica(0 MB) moves \
         and {} leadership moves with a cluster model of 1 recent windows and {}% of the \
         partitions covered.\n\
         Excluded Topics: {}.\n\
         Excluded Brokers For Leadership: [].\n\
         Excluded Brokers For Replica Move: {}.\n\
         Counts: {} brokers {} replicas {} topics.\n\
         On-demand Balancedness Score Before ({}) After({}).\n\
         Provision Status: {}.",
        figure("numReplicaMovements"),
        figure("dataToMoveMB"),
        figure("numLeaderMovements"),
        figure("monitoredPartitionsPercentage"),
        figure("excludedTopics"),
        figure("excludedBrokersForReplicaMove"),
        counts["brokers"],
        counts["replicas"],
        counts["topics"],
        figure("onDemandBalancednessScoreBefore"),
        figure("onDemandBalancednessScoreAfter"),
        figure("provisionStatus"),
    )
}

fn loads(snapshot: &Snapshot) -> Loads {
    LoadQuery { with_disks: false }.answer(snapshot)
}

fn status(status: GoalStatus) -> &'static str {
    match status {
        GoalStatus::AlreadyMet => "NO-ACTION",
        GoalStatus::Fixed => "FIXED",
        GoalStatus::Violated => "VIOLATED",
        _ => "NOT-APPLICABLE",
    }
}

fn change_json(PlannedMove { log, topic, old_leader, from, to, .. }: &PlannedMove) -> Value {
    json!({
        "topicPartition": { "topic": topic, "partition": log.partition },
        "oldLeader": old_leader.unwrap_or(-1),
        "oldReplicas": from,
        "newReplicas": to,
    })
}

fn change_text(PlannedMove { log, topic, old_leader, from, to, .. }: &PlannedMove) -> String {
    let (index, leader) = (log.partition, old_leader.unwrap_or(-1));
    format!("{{{topic}-{index}, oldLeader: {leader}, {from:?} -> {to:?}}}")
}
