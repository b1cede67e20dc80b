//! DescribeConfigs: every config of a topic or setting of the broker, defaults included, each with
//! its source. Secrets have no value. A resource that is named repeatedly is described once.

use std::collections::{HashMap, HashSet};

use super::Context;
use super::admin::invalid_request;
use super::config_resource::{Resource, source_id};
use crate::config::{Description, Kind, Source};
use crate::wire::ApiError;
use crate::wire::describe_configs::{
    Config, Request, RequestResource, Response, ResponseResource, Synonym,
};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let mut response = Response::default();
    for resource in merge_repeats(std::mem::take(&mut request.resources)) {
        let RequestResource { resource_type, resource_name, configuration_keys } = resource;
        let mut result = ResponseResource { resource_type, ..Default::default() };
        match describe(cx, resource_type, &resource_name) {
            Ok((descriptions, read_only)) => {
                let keys: HashSet<_> = configuration_keys.into_iter().flatten().collect();
                let wanted =
                    descriptions.into_iter().filter(|d| keys.is_empty() || keys.contains(&*d.name));
                result.configs = wanted.map(|wanted| config(wanted, read_only, &request)).collect();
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

/// The resource's configs, and whether they are read-only.
fn describe(
    cx: &Context,
    resource_type: i8,
    name: &str,
) -> Result<(Vec<Description>, bool), ApiError> {
    let settings = &cx.node.settings;
    match Resource::of_type(resource_type)? {
        Resource::Topic => Ok((cx.node.partitions.topic(name)?.config.describe(), false)),
        // The empty name stands for the defaults that were set at run time, and there are none.
        Resource::Broker if name.is_empty() => Ok((Vec::new(), true)),
        Resource::Broker if settings.volumes.iter().any(|volume| name.parse() == Ok(volume.id)) => {
            Ok((settings.describe(), true))
        }
        Resource::Broker => {
            Err(invalid_request(format!("there is no such broker; this one is {}", cx.broker_id)))
        }
    }
}

fn config(description: Description, read_only: bool, request: &Request) -> Config {
    let synonyms = description.synonyms.iter().filter(|_| request.include_synonyms);
    Config {
        name: description.name.to_string(),
        read_only,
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
