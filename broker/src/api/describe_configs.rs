//! DescribeConfigs: every config of a topic or setting of the broker, defaults included, each with
//! its source. Secrets have no value. A resource that is named repeatedly is described once.

use std::collections::{HashMap, HashSet};

use super::Context;
use super::config_resource::{Resource, source_id};
use crate::config::{Description, Kind, Source};
use crate::wire::ApiError;
use crate::wire::describe_configs::{
    Config, Request, RequestResource, Response, ResponseResource, Synonym,
};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let _slot = cx.node.listing_slot.acquire().await;
    let mut response = Response::default();
    for resource in merge_repeats(std::mem::take(&mut request.resources)) {
        let RequestResource { resource_type, resource_name, configuration_keys } = resource;
        let mut result = ResponseResource { resource_type, ..Default::default() };
        match describe(cx, resource_type, &resource_name) {
            Ok(descriptions) => {
                let keys: HashSet<_> = configuration_keys.into_iter().flatten().collect();
                let wanted = descriptions
                    .into_iter()
                    .filter(|it| keys.is_empty() || keys.contains(&*it.name));
                result.configs = wanted.map(|it| config(it, &request)).collect();
            }
            Err(error) => {
                (result.error_code, result.error_message) = (error.code, Some(error.message))
            }
        }
        response.results.push(ResponseResource { resource_name, ..result });
        // Tools ask about thousands of topics at once.
        tokio::task::consume_budget().await;
    }
    response
}

/// One entry for each resource, asking for all that its repeats ask for. No keys means every key.
fn merge_repeats(resources: Vec<RequestResource>) -> Vec<RequestResource> {
    let mut positions = HashMap::new();
    let mut merged: Vec<RequestResource> = Vec::new();
    for resource in resources {
        let identity = (resource.resource_type, resource.resource_name.clone());
        let position = *positions.entry(identity).or_insert(merged.len());
        let Some(first) = merged.get_mut(position) else {
            merged.push(resource);
            continue;
        };
        match (&mut first.configuration_keys, resource.configuration_keys) {
            (Some(keys), Some(more)) if !keys.is_empty() && !more.is_empty() => keys.extend(more),
            (keys, _) => *keys = None,
        }
    }
    merged
}

fn describe(cx: &Context, resource_type: i8, name: &str) -> Result<Vec<Description>, ApiError> {
    let resource = Resource::to_describe(cx, resource_type, name)?;
    let mut descriptions = resource.describe(cx)?;
    if let Resource::Broker(None) = resource {
        // As in Kafka, the default of all brokers has only what was set at run time.
        descriptions.retain(|it| it.source == Source::AllBrokersAtRunTime);
    }
    Ok(descriptions)
}

fn config(description: Description, request: &Request) -> Config {
    let synonyms = description.synonyms.iter().filter(|_| request.include_synonyms);
    Config {
        name: description.name.to_string(),
        read_only: description.is_read_only,
        is_default: description.source == Source::Default,
        config_source: source_id(description.source),
        is_sensitive: matches!(description.kind(), Kind::Secret),
        synonyms: synonyms
            .map(|synonym| Synonym {
                name: synonym.name.to_owned(),
                value: Some(synonym.value.clone()),
                source: source_id(synonym.source),
            })
            .collect(),
        config_type: type_id(description.kind()),
        documentation: request.include_documentation.then(|| description.documentation()),
        value: description.value,
    }
}

fn type_id(kind: Kind) -> i8 {
    match kind {
        Kind::Bool => 1,
        Kind::OneOf(_) | Kind::Name | Kind::Text => 2,
        Kind::Int(..) | Kind::GzipLevel => 3,
        Kind::Long(..) => 5,
        Kind::Ratio => 6,
        Kind::ListOf(_) | Kind::Replicas => 7,
        Kind::Secret => 9,
    }
}
