//! ListConfigResources: the topics, and the brokers that are online (KIP-1142).
//!
//! Nothing of Kafka's other types has configs here. Version 0 asks for one of those.

use super::Context;
use super::config_resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use crate::wire::ErrorCode;
use crate::wire::list_config_resources::{Request, Response, ResponseConfigResource};

pub(super) async fn handle(cx: &Context, Request { resource_types }: Request) -> Response {
    let is_known = |it: &i8| [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP].contains(it);
    if !resource_types.iter().all(is_known) {
        return Response { error_code: ErrorCode::UNSUPPORTED_VERSION, ..Response::default() };
    }
    let is_wanted =
        |it: i8| cx.version > 0 && (resource_types.is_empty() || resource_types.contains(&it));
    let brokers = cx.endpoints().into_iter().map(|it| (BROKER, it.id.to_string()));
    let topics = cx.node.partitions.topics().into_iter().map(|it| (TOPIC, it.entry.name.clone()));
    let resources = brokers.chain(topics).filter(|&(it, _)| is_wanted(it)).map(
        |(resource_type, resource_name)| ResponseConfigResource { resource_name, resource_type },
    );
    Response { config_resources: resources.collect(), ..Response::default() }
}
