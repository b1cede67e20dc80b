//! Lists, shows and creates topics.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::list::{Page, Selection};
use super::partitions::Health;
use super::{Browser, bad_request};
use crate::config::{Overrides, Source};
use crate::http::{NoParameters, Refusal, Reply};
use crate::lifecycle::{Core, NewTopic, Topics};
use crate::partition::{Footprint, Partition, Topic};

#[derive(Serialize)]
pub(super) struct Summary {
    topic: String,
    id: Uuid,
    partitions: usize,
    troubled_partitions: u64,
    /// Of those. They are not in `storage`.
    offline_partitions: usize,
    replication_factor: usize,
    tiered: bool,
    compacted: bool,
    storage: Footprint,
    bytes_in_per_second: u64,
    bytes_out_per_second: u64,
}

#[derive(Serialize)]
pub(super) struct Details {
    #[serde(flatten)]
    summary: Summary,
    configs: Vec<Config>,
}

#[derive(Serialize)]
struct Config {
    name: String,
    value: Option<String>,
    source: &'static str,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wish {
    topic: String,
    partitions: Option<i32>,
    replication_factor: Option<i16>,
    #[serde(default)]
    configs: Overrides,
}

pub(super) async fn list(
    State(browser): State<Arc<Browser>>,
    Query(selection): Query<Selection>,
) -> Reply<Page<Summary>> {
    let selection = selection.takes(&["troubled"])?;
    let survey = move |browser: &Browser| {
        let (core, now) = (browser.core(), browser.core().clock.now());
        let mut topics = core.partitions.topics();
        topics.retain(|it| {
            selection.finds(|| &it.entry.name)
                && selection.troubled.is_none_or(|wanted| wanted == (troubled(it) > 0))
        });
        let page = selection.page(
            topics,
            &[
                ("partitions", &|it| it.partitions.len() as u64),
                ("trouble", &|it| troubled(it)),
                ("size", &|it| core.partitions.topic_footprint(it).total().bytes),
                ("in", &|it| sum(it, |it| it.written.per_second(now))),
                ("out", &|it| sum(it, |it| it.fetched.per_second(now))),
            ],
        );
        Ok(page?.map(|topic| summary(core, &topic)))
    };
    browser.survey(survey).await
}

pub(super) async fn show(
    State(browser): State<Arc<Browser>>,
    Path(name): Path<String>,
    _: NoParameters,
) -> Reply<Details> {
    browser.survey(move |browser| details(browser.core(), &name)).await
}

pub(super) async fn create(
    State(browser): State<Arc<Browser>>,
    none: NoParameters,
    body: Bytes,
) -> Result<(StatusCode, Json<Details>), Refusal> {
    let Wish { topic, partitions, replication_factor, configs } = serde_json::from_slice(&body)
        .map_err(|cause| bad_request(format!("the body does not describe a topic: {cause}")))?;
    let (name, overrides) = (topic.clone(), configs);
    let new = NewTopic { name, partitions, replication_factor, overrides, ..Default::default() };
    Topics::new(browser.parts.lifecycle.clone()).create(new, false).await?;
    Ok((StatusCode::CREATED, show(State(browser), Path(topic), none).await?))
}

fn details(core: &Core, name: &str) -> Result<Details, Refusal> {
    let topic = core.partitions.topic(name)?;
    let configs = topic.config.describe().into_iter().map(|it| Config {
        name: it.name.into(),
        value: it.value,
        source: match it.source {
            Source::Topic => "topic",
            Source::Default => "default",
            Source::OneBrokerAtRunTime | Source::AllBrokersAtRunTime | Source::Broker => "broker",
        },
    });
    Ok(Details { summary: summary(core, &topic), configs: configs.collect() })
}

fn summary(core: &Core, topic: &Topic) -> Summary {
    let now = core.clock.now();
    Summary {
        topic: topic.entry.name.clone(),
        id: topic.entry.id,
        partitions: topic.partitions.len(),
        troubled_partitions: troubled(topic),
        offline_partitions: topic.partitions.len() - topic.online().count(),
        replication_factor: topic.entry.partitions.first().map_or(0, |it| it.factor()),
        tiered: topic.config.tiered,
        compacted: topic.config.compact,
        storage: core.partitions.topic_footprint(topic),
        bytes_in_per_second: sum(topic, |it| it.written.per_second(now)),
        bytes_out_per_second: sum(topic, |it| it.fetched.per_second(now)),
    }
}

fn troubled(topic: &Topic) -> u64 {
    (0..topic.partitions.len()).filter(|&it| Health::of(topic, it) != Health::Ok).count() as u64
}

fn sum(topic: &Topic, figure: impl Fn(&Partition) -> u64) -> u64 {
    topic.online().map(|it| figure(it)).sum()
}
