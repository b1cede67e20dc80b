//! What the config APIs share: the protocol's numbers for resources and sources, and the route by
//! which both kinds of alteration reach a topic or a broker.

use std::collections::HashSet;

use super::admin::invalid_request;
use super::{Context, throttles};
use crate::config::{Overrides, Source};
use crate::wire::ApiError;

pub(super) enum Resource {
    Topic,
    Broker,
}

impl Resource {
    pub fn of_type(resource_type: i8) -> Result<Self, ApiError> {
        match resource_type {
            2 => Ok(Self::Topic),
            4 => Ok(Self::Broker),
            other => Err(invalid_request(format!(
                "resources of type {other} have no configs here; only topics and brokers do"
            ))),
        }
    }
}

pub(super) fn source_id(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::OneBrokerAtRunTime => 2,
        Source::AllBrokersAtRunTime => 3,
        Source::Broker => 4,
        Source::Default => 5,
    }
}

/// Gives a resource the overrides that `change` makes of its present ones.
pub(super) async fn alter(
    cx: &Context,
    resource_type: i8,
    name: &str,
    validate_only: bool,
    change: impl FnOnce(&Overrides) -> Result<Overrides, ApiError>,
) -> Result<(), ApiError> {
    match Resource::of_type(resource_type)? {
        Resource::Topic => cx.node.topics.reconfigure(name, validate_only, change).await,
        Resource::Broker => {
            throttles::alter(cx, throttles::scope(cx, name)?, validate_only, change).await
        }
    }
}

pub(super) fn check_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), ApiError> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(name) => Err(invalid_request(format!("{name} is given twice; give it once"))),
        None => Ok(()),
    }
}
