//! The twelve endpoints.

use axum::http::{Method, StatusCode};

use super::failure::Failure;
use crate::text::excerpt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Endpoint {
    TopicConfiguration,
    Rebalance,
    AddBroker,
    RemoveBroker,
    FixOfflineReplicas,
    StopProposalExecution,
    Proposals,
    Load,
    PartitionLoad,
    State,
    KafkaClusterState,
    UserTasks,
}

static ALL: [(Method, &str, Endpoint); 12] = [
    (Method::POST, "topic_configuration", Endpoint::TopicConfiguration),
    (Method::POST, "rebalance", Endpoint::Rebalance),
    (Method::POST, "add_broker", Endpoint::AddBroker),
    (Method::POST, "remove_broker", Endpoint::RemoveBroker),
    (Method::POST, "fix_offline_replicas", Endpoint::FixOfflineReplicas),
    (Method::POST, "stop_proposal_execution", Endpoint::StopProposalExecution),
    (Method::GET, "proposals", Endpoint::Proposals),
    (Method::GET, "load", Endpoint::Load),
    (Method::GET, "partition_load", Endpoint::PartitionLoad),
    (Method::GET, "state", Endpoint::State),
    (Method::GET, "kafka_cluster_state", Endpoint::KafkaClusterState),
    (Method::GET, "user_tasks", Endpoint::UserTasks),
];

impl Endpoint {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|it| it.1.eq_ignore_ascii_case(name)).map(|it| it.2)
    }

    /// The wrong method is a 404 too, as in Cruise Control.
    pub fn at(method: &Method, path: &str) -> Result<Self, Failure> {
        let name = path.trim_matches('/');
        let message = match ALL.iter().find(|it| it.1.eq_ignore_ascii_case(name)) {
            Some((wanted, _, endpoint)) if wanted == method => return Ok(*endpoint),
            Some((wanted, name, _)) => format!("{name} takes {wanted} requests"),
            None => {
                let known = ALL.each_ref().map(|it| it.1).join(", ");
                format!("unknown endpoint {:?}; there are {known}", excerpt(name))
            }
        };
        Err(Failure::new(StatusCode::NOT_FOUND, message))
    }
}
