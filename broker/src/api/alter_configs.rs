//! AlterConfigs: replaces all that is set on a topic or a broker, so that the configs left out
//! return to their defaults.

use super::Context;
use super::admin::{code_and_message, invalid_request, refuse_repeats};
use super::config_resource::{Resource, check_distinct};
use crate::config::Overrides;
use crate::wire::ApiError;
use crate::wire::alter_configs::{Config, Request, Response, ResponseResource};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut response = Response::default();
    let resources = refuse_repeats(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    for (resource, once) in resources {
        let (resource_type, resource_name) = (resource.resource_type, resource.resource_name);
        let outcome = async {
            once?;
            let overrides = overrides(resource.configs)?;
            let target = Resource::to_alter(cx, resource_type, &resource_name)?;
            let replace =
                |_: &Overrides| Ok(kept(cx, target).into_iter().chain(overrides).collect());
            target.alter(cx, request.validate_only, replace).await
        };
        let (error_code, error_message) = code_and_message(outcome.await);
        let result = ResponseResource { error_code, error_message, resource_type, resource_name };
        response.responses.push(result);
    }
    response
}

/// In Kafka, one broker's configs are none of another's business. Dropping a retention that was
/// set there could delete data.
fn kept(cx: &Context, target: Resource) -> Overrides {
    match target {
        Resource::Broker(Some(id)) => cx.node.catalog.read().altered.of_others(id),
        _ => Overrides::new(),
    }
}

fn overrides(configs: Vec<Config>) -> Result<Overrides, ApiError> {
    check_distinct(configs.iter().map(|config| config.name.as_str()))?;
    let entry = |Config { name, value }| match value {
        Some(value) => Ok((name, value)),
        None => Err(invalid_request(format!("{name} has no value; leave it out to reset it"))),
    };
    configs.into_iter().map(entry).collect()
}
