//! CreatePartitions: grows topics. The new partitions are synced and served before the reply.

use super::Context;
use super::admin::{code_and_message, refuse_repeats};
use crate::security::acl::{Operation, Resource};
use crate::wire::create_partitions::{Request, RequestTopic, Response, ResponseTopic};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut response = Response::default();
    for (topic, once) in refuse_repeats(request.topics, |topic| topic.name.clone()) {
        let RequestTopic { name, count, assignments } = topic;
        let assignments = assignments.map(|all| all.into_iter().map(|it| it.broker_ids).collect());
        let outcome = async {
            once?;
            cx.require(Operation::Alter, Resource::Topic(&name))?;
            cx.node.topics.add_partitions(&name, count, assignments, request.validate_only).await
        };
        let (error_code, error_message) = code_and_message(outcome.await);
        response.results.push(ResponseTopic { name, error_code, error_message });
    }
    response
}
