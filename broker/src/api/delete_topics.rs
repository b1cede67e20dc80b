//! DeleteTopics, by name or by id. A topic is gone, and its name free, by the time of the reply;
//! its files and objects are removed afterwards.

use uuid::Uuid;

use super::Context;
use super::admin::{code_and_message, invalid_request, refuse_repeats};
use crate::security::acl::{Operation, Resource};
use crate::wire::delete_topics::{Request, RequestTopic, Response, ResponseTopic};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let by_name = |name| RequestTopic { name: Some(name), topic_id: Uuid::nil() };
    let wanted = request.topic_names.into_iter().map(by_name).chain(request.topics);
    // Looked up first, so that naming a topic and giving its id counts as a repeat.
    let found = wanted.map(|mut topic| (complete(cx, &mut topic), topic)).collect();
    let mut response = Response::default();
    for ((found, topic), once) in refuse_repeats(found, |(_, it)| (it.name.clone(), it.topic_id)) {
        let RequestTopic { name, topic_id } = topic;
        let outcome = async {
            check_enabled(cx).and(once).and(found)?;
            cx.node.topics.delete(topic_id).await
        };
        let (error_code, error_message) = code_and_message(outcome.await);
        response.responses.push(ResponseTopic { name, topic_id, error_code, error_message });
    }
    response
}

/// Fills in whichever of the name and the id was not given, if the client may delete the topic.
fn complete(cx: &Context, wanted: &mut RequestTopic) -> Result<(), ApiError> {
    let topic = match (&wanted.name, wanted.topic_id.is_nil()) {
        (Some(name), true) => {
            if !cx.may(Operation::Delete, Resource::Cluster) {
                cx.require(Operation::Describe, Resource::Topic(name))?;
            }
            cx.node.partitions.topic(name)?
        }
        (None, false) => cx.node.partitions.topic_by_id(wanted.topic_id)?,
        _ => return Err(invalid_request("give either a topic's name or its id")),
    };
    let name = &topic.entry.name;
    if cx.may(Operation::Describe, Resource::Topic(name)) {
        wanted.name = Some(name.clone());
    }
    cx.require_for_topic_or_cluster(Operation::Delete, name)?;
    *wanted = RequestTopic { name: Some(name.clone()), topic_id: topic.entry.id };
    Ok(())
}

fn check_enabled(cx: &Context) -> Result<(), ApiError> {
    const MESSAGE: &str =
        "topics cannot be deleted; start the broker with delete.topic.enable=true";
    match cx.version {
        _ if cx.node.settings.delete_topic_enable => Ok(()),
        ..3 => Err(invalid_request(MESSAGE)),
        _ => Err(ApiError::new(ErrorCode::TOPIC_DELETION_DISABLED, MESSAGE)),
    }
}
