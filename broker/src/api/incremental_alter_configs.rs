//! IncrementalAlterConfigs: sets or deletes single configs of a topic or a broker, or edits one that
//! is a list. A resource's changes are checked and stored together.

use std::collections::HashSet;

use super::Context;
use super::admin::{code_and_message, invalid_request, refuse_repeats};
use super::config_resource::{Resource, check_distinct};
use crate::config::{Kind, Overrides};
use crate::wire::incremental_alter_configs::{Config, Request, Response, ResponseResource};
use crate::wire::{ApiError, ErrorCode};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut response = Response::default();
    let resources = refuse_repeats(request.resources, |resource| {
        (resource.resource_type, resource.resource_name.clone())
    });
    for (resource, once) in resources {
        let (resource_type, resource_name) = (resource.resource_type, resource.resource_name);
        let outcome = async {
            once?;
            check_distinct(resource.configs.iter().map(|config| config.name.as_str()))?;
            let target = Resource::to_alter(cx, resource_type, &resource_name)?;
            let list = |name: &str| list_in_force(cx, target, name);
            let change = |present: &Overrides| apply(resource.configs, present, list);
            target.alter(cx, request.validate_only, change).await
        };
        let (error_code, error_message) = code_and_message(outcome.await);
        let result = ResponseResource { error_code, error_message, resource_type, resource_name };
        response.responses.push(result);
    }
    response
}

fn apply(
    changes: Vec<Config>,
    present: &Overrides,
    list_in_force: impl Fn(&str) -> Result<String, ApiError>,
) -> Result<Overrides, ApiError> {
    let mut overrides = present.clone();
    for Config { name, config_operation, value } in changes {
        match (config_operation, value) {
            (DELETE, _) => overrides.remove(&name),
            (SET, Some(value)) => overrides.insert(name, value),
            (APPEND, Some(items)) => {
                let list = list_in_force(&name)?;
                let mut seen = HashSet::new();
                let all = Kind::items(&list).chain(Kind::items(&items));
                overrides.insert(name, join(all.filter(|&item| seen.insert(item))))
            }
            (SUBTRACT, Some(items)) => {
                let list = list_in_force(&name)?;
                // Lists are matched without regard to case, and read back in lower case.
                let unwanted: HashSet<_> = Kind::items(&items).map(str::to_lowercase).collect();
                overrides.insert(name, join(Kind::items(&list).filter(|&i| !unwanted.contains(i))))
            }
            (SET | APPEND | SUBTRACT, None) => {
                return Err(invalid_request(format!(
                    "{name} has no value; to reset it, use DELETE"
                )));
            }
            (other, _) => {
                return Err(invalid_request(format!("{name} has the unknown operation {other}")));
            }
        };
    }
    Ok(overrides)
}

/// A list that the resource does not set is edited starting from what it inherits.
fn list_in_force(cx: &Context, resource: Resource, name: &str) -> Result<String, ApiError> {
    let list = resource.describe(cx)?.into_iter().find(|it| it.name == name && it.kind().is_list());
    list.map(|list| list.value.unwrap_or_default()).ok_or_else(|| {
        ApiError::new(
            ErrorCode::INVALID_CONFIG,
            format!("{name} is not a list; change it with SET"),
        )
    })
}

fn join<'a>(items: impl Iterator<Item = &'a str>) -> String {
    items.collect::<Vec<_>>().join(",")
}
