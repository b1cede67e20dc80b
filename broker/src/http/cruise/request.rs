//! A request, read in full before anything is done about it.

use super::endpoint::Endpoint;
use super::failure::Failure;
use super::order::Order;
use super::parameters::Parameters;
use super::reply::{ClusterQuery, LoadQuery, PartitionQuery, StateQuery, TaskQuery};

pub(super) enum Request {
    Plan(Order),
    /// Whether to stop moves that were begun through Kafka's API too.
    Stop {
        external_too: bool,
    },
    Load(LoadQuery),
    PartitionLoad(PartitionQuery),
    State(StateQuery),
    ClusterState(ClusterQuery),
    UserTasks(TaskQuery),
}

impl Request {
    /// Compiling patterns can take long.
    pub fn read(endpoint: Endpoint, mut given: Parameters, body: &[u8]) -> Result<Self, Failure> {
        let body = match str::from_utf8(body).map(str::trim) {
            Ok("" | "{}") => "",
            Ok(body) if endpoint == Endpoint::TopicConfiguration => body,
            // With `curl -d`, a limit on what may move would otherwise be passed over.
            Ok(_) => {
                return Err(Failure::mistake(
                    "this endpoint takes no body; parameters go in the URL",
                ));
            }
            Err(_) => return Err(Failure::mistake("the body is not UTF-8")),
        };
        let given = &mut given;
        given.ignore(&["get_response_schema", "doas"]);
        let request = match endpoint {
            Endpoint::TopicConfiguration
            | Endpoint::Rebalance
            | Endpoint::AddBroker
            | Endpoint::RemoveBroker
            | Endpoint::FixOfflineReplicas
            | Endpoint::Proposals => Self::Plan(Order::read(endpoint, given, body)?),
            Endpoint::StopProposalExecution => {
                given.ignore(&["force_stop"]);
                Self::Stop { external_too: given.flag_or("stop_external_agent", true)? }
            }
            Endpoint::Load => Self::Load(LoadQuery::read(given)?),
            Endpoint::PartitionLoad => Self::PartitionLoad(PartitionQuery::read(given)?),
            Endpoint::State => Self::State(StateQuery::read(given)?),
            Endpoint::KafkaClusterState => Self::ClusterState(ClusterQuery::read(given)?),
            Endpoint::UserTasks => Self::UserTasks(TaskQuery::read(given)?),
        };
        given.finish().map(|()| request)
    }

    pub fn changes_something(&self) -> bool {
        matches!(self, Self::Stop { .. } | Self::Plan(Order { execution: Some(_), .. }))
    }
}
