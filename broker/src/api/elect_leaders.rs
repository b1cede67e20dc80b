//! ElectLeaders: preferred and unclean elections. The new leaders serve before the reply.
//!
//! A request for all partitions is not told about those that needed no election, as in Kafka.

use super::Context;
use super::admin::{code_and_message, invalid_request};
use super::partition_requests::{carry_out, find};
use crate::cluster::Election;
use crate::wire::elect_leaders::{
    Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let is_about_all = request.topic_partitions.is_none();
    let asked = request.topic_partitions.unwrap_or_else(|| all_partitions(cx));
    let (error_code, outcomes) = match election(request.election_type) {
        Ok(election) => (ErrorCode::NONE, elect(cx, &asked, election).await),
        Err(error) => {
            let count = asked.iter().map(|it| it.partitions.len()).sum();
            (error.code, vec![Err(error); count])
        }
    };

    let mut outcomes = outcomes.into_iter().map(code_and_message);
    let results = asked.into_iter().map(|RequestTopic { topic, partitions }| {
        let answered = partitions.into_iter().zip(&mut outcomes);
        let partition_result = answered
            .filter(|(_, (code, _))| !is_about_all || *code != ErrorCode::ELECTION_NOT_NEEDED)
            .map(|(partition_id, (error_code, error_message))| ResponsePartition {
                partition_id,
                error_code,
                error_message,
            });
        ResponseTopic { topic, partition_result: partition_result.collect() }
    });
    Response { error_code, replica_election_results: results.collect(), ..Response::default() }
}

fn election(election_type: i8) -> Result<Election, ApiError> {
    match election_type {
        0 => Ok(Election::Preferred),
        1 => Ok(Election::Unclean),
        other => Err(invalid_request(format!("there is no election of type {other}"))),
    }
}

fn all_partitions(cx: &Context) -> Vec<RequestTopic> {
    let topics = cx.node.partitions.topics().into_iter().map(|topic| RequestTopic {
        topic: topic.entry.name.clone(),
        partitions: topic.entry.logs().map(|log| log.partition).collect(),
    });
    topics.collect()
}

async fn elect(
    cx: &Context,
    asked: &[RequestTopic],
    election: Election,
) -> Vec<Result<(), ApiError>> {
    let mut logs = Vec::new();
    for RequestTopic { topic, partitions } in asked {
        let topic = cx.node.partitions.topic(topic);
        logs.extend(partitions.iter().map(|&index| Ok(find(&topic, index)?.0)));
    }
    carry_out(logs, |&log| log, |logs| cx.node.cluster.elect(logs, election)).await
}
