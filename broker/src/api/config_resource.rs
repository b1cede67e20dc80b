//! What the config APIs share: the protocol's numbers for resources and sources, and the route by
//! which both kinds of alteration reach a topic or a broker.

use std::collections::HashSet;

use super::Context;
use super::admin::invalid_request;
use crate::config::{Description, Overrides, Source};
use crate::lifecycle::check_topic_name;
use crate::security::acl::{self, Operation};
use crate::wire::ApiError;

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

#[derive(Clone, Copy)]
pub(super) enum Resource<'a> {
    Topic(&'a str),
    /// `None` is the default of them all.
    Broker(Option<i32>),
}

impl<'a> Resource<'a> {
    pub fn to_describe(cx: &Context, resource_type: i8, name: &'a str) -> Result<Self, ApiError> {
        require(cx, Operation::DescribeConfigs, resource_type, name)?;
        Self::named(cx, resource_type, name)
    }

    fn named(cx: &Context, resource_type: i8, name: &'a str) -> Result<Self, ApiError> {
        let is_volume = |&id: &i32| cx.node.partitions.volumes.get(id).is_some();
        match (resource_type, name.parse().ok().filter(is_volume)) {
            (TOPIC, _) => check_topic_name(name).map(|()| Self::Topic(name)),
            (BROKER, id) if id.is_some() || name.is_empty() => Ok(Self::Broker(id)),
            (BROKER, _) => Err(invalid_request(format!(
                "there is no such broker; this one is {}",
                cx.broker_id
            ))),
            (GROUP, _) => Err(invalid_request(
                "a group has no configs of its own here; start the broker with the group.* settings \
                 that you need",
            )),
            (other, _) => Err(invalid_request(format!(
                "resources of type {other} have no configs here; only topics and brokers do"
            ))),
        }
    }

    pub fn to_alter(cx: &Context, resource_type: i8, name: &'a str) -> Result<Self, ApiError> {
        require(cx, Operation::AlterConfigs, resource_type, name)?;
        if (resource_type, name) == (TOPIC, "") {
            return Err(invalid_request("the defaults of topics are configs of the brokers"));
        }
        Self::named(cx, resource_type, name)
    }

    /// Each config's value in force, whether or not the resource sets it.
    pub fn describe(self, cx: &Context) -> Result<Vec<Description>, ApiError> {
        Ok(match self {
            Self::Topic(name) => cx.node.partitions.topic(name)?.config.describe(),
            Self::Broker(id) => cx.node.settings.describe(&cx.node.catalog.read().altered, id),
        })
    }

    /// Gives it the overrides that `change` makes of its present ones.
    pub async fn alter(
        self,
        cx: &Context,
        validate_only: bool,
        change: impl FnOnce(&Overrides) -> Result<Overrides, ApiError>,
    ) -> Result<(), ApiError> {
        match self {
            Self::Topic(name) => cx.node.topics.reconfigure(name, validate_only, change).await,
            Self::Broker(id) => cx.node.topics.reconfigure_broker(id, validate_only, change).await,
        }
    }
}

fn require(cx: &Context, operation: Operation, kind: i8, name: &str) -> Result<(), ApiError> {
    match kind {
        TOPIC => cx.require(operation, acl::Resource::Topic(name)),
        GROUP => cx.require(operation, acl::Resource::Group(name)),
        _ => cx.require(operation, acl::Resource::Cluster),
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

pub(super) fn check_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), ApiError> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(name) => Err(invalid_request(format!("{name} is given twice; give it once"))),
        None => Ok(()),
    }
}
