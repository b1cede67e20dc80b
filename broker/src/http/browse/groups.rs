//! Lists consumer groups with their lag, and one group's positions.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Serialize;
use uuid::Uuid;

use super::list::{Page, Selection, clip};
use super::{Browser, bad_request};
use crate::clock::UnixMillis;
use crate::group::{Listing, Position};
use crate::http::{Refusal, Reply};
use crate::partition::Topic;
use crate::record::Offset;

#[derive(Serialize)]
pub(super) struct Group {
    group: String,
    #[serde(rename = "type")]
    group_type: &'static str,
    state: &'static str,
    members: usize,
    #[serde(flatten)]
    progress: Progress,
}

/// Over the partitions in which a group has committed.
#[derive(Default, Serialize)]
struct Progress {
    partitions: u64,
    /// Those whose lag is not known, and so is not in the sum.
    offline_partitions: u64,
    lag: u64,
    last_commit: Option<UnixMillis>,
}

#[derive(Serialize)]
pub(super) struct Item {
    topic: String,
    partition: i32,
    offset: Offset,
    last_commit: UnixMillis,
    lag: Option<u64>,
    log_start_offset: Option<Offset>,
    local_start_offset: Option<Offset>,
    high_watermark: Option<Offset>,
    /// Of the member that it is assigned to.
    client_id: Option<String>,
}

struct Row {
    topic: Arc<Topic>,
    partition: i32,
    offset: Offset,
    committed_at: UnixMillis,
    lag: Option<u64>,
}

pub(super) async fn list(
    State(browser): State<Arc<Browser>>,
    Query(selection): Query<Selection>,
) -> Reply<Page<Group>> {
    let selection = selection.takes(&["group", "topic"])?;
    browser.survey(move |browser| browser.groups(&selection)).await
}

pub(super) async fn positions(
    State(browser): State<Arc<Browser>>,
    Query(selection): Query<Selection>,
) -> Reply<Page<Item>> {
    let selection = selection.takes(&["group", "topic"])?;
    browser.survey(move |browser| browser.positions(&selection)).await
}

impl Browser {
    /// A long name is also known as replies have it.
    pub(super) fn group(&self, selection: &Selection) -> Result<Listing, Refusal> {
        let name = selection.group.as_ref().ok_or_else(|| bad_request("give a group"))?;
        let alike = self.parts.groups.list().into_iter().filter(|it| clip(&it.id) == clip(name));
        let found = alike.min_by_key(|it| *it.id != **name);
        found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "there is no such group"))
    }

    fn topic_id(&self, selection: &Selection) -> Result<Option<Uuid>, Refusal> {
        let topic = selection.topic.as_ref().map(|name| self.core().partitions.topic(name));
        Ok(topic.transpose()?.map(|it| it.entry.id))
    }

    fn visit_positions(&self, group: &Listing, topic: Option<Uuid>, visit: impl FnMut(Position)) {
        let is_wanted = |id| topic.is_none_or(|it| it == id);
        self.parts.groups.visit_positions(&self.core().partitions, &group.id, is_wanted, visit);
    }

    fn groups(&self, selection: &Selection) -> Result<Page<Group>, Refusal> {
        let topic = self.topic_id(selection)?;
        let groups = match selection.group {
            Some(_) => vec![self.group(selection)?],
            None => self.parts.groups.list(),
        };
        let rows = groups.into_iter().filter(|it| selection.finds(|| &it.id)).filter_map(|group| {
            let mut progress = Progress::default();
            self.visit_positions(&group, topic, |it| progress.add(&it));
            (topic.is_none() || progress.partitions > 0).then_some((group, progress))
        });
        let page = selection.page(
            Vec::from_iter(rows),
            &[
                ("members", &|(group, _)| group.members as u64),
                ("lag", &|(_, progress)| progress.lag),
                ("commit", &|(_, progress)| progress.last_commit.unwrap_or(0) as u64),
            ],
        );
        Ok(page?.map(|(Listing { id, group_type, state, members, .. }, progress)| Group {
            group: clip(&id).into(),
            group_type,
            state,
            members,
            progress,
        }))
    }

    fn positions(&self, selection: &Selection) -> Result<Page<Item>, Refusal> {
        let (group, mut rows) = (self.group(selection)?, Vec::new());
        self.visit_positions(&group, self.topic_id(selection)?, |position| {
            let Position { topic, partition, offset, committed_at, lag } = position;
            rows.push(Row { topic: topic.clone(), partition, offset, committed_at, lag });
        });
        rows.retain(|it| selection.finds(|| format!("{}-{}", it.topic.entry.name, it.partition)));
        rows.sort_by(|a, b| a.topic.entry.name.cmp(&b.topic.entry.name));
        let page = selection.page(
            rows,
            &[("lag", &|it| it.lag.unwrap_or(0)), ("commit", &|it| it.committed_at as u64)],
        )?;
        let members = self.members(&group);
        Ok(page.map(|Row { topic, partition, offset, committed_at, lag }| {
            let served = topic.partitions[partition as usize].as_ref().ok();
            let owner = members.iter().find(|it| it.holds(topic.entry.id, partition));
            Item {
                topic: topic.entry.name.clone(),
                partition,
                offset,
                last_commit: committed_at,
                lag,
                log_start_offset: served.map(|it| it.log_start()),
                local_start_offset: served.map(|it| it.local_start()),
                high_watermark: served.map(|it| it.high_watermark()),
                client_id: owner.map(|it| it.client_id.clone()),
            }
        }))
    }
}

impl Progress {
    fn add(&mut self, position: &Position) {
        self.partitions += 1;
        self.offline_partitions +=
            u64::from(position.topic.partitions[position.partition as usize].is_err());
        self.lag = self.lag.saturating_add(position.lag.unwrap_or(0));
        self.last_commit = self.last_commit.max(Some(position.committed_at));
    }
}
