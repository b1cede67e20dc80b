//! Lists partitions, each with its replicas, its segments and who reads it where.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axum::extract::{Query, State};
use serde::Serialize;

use super::Browser;
use super::list::{Page, Selection, clip};
use crate::catalog::{Assignment, NO_LEADER};
use crate::clock::UnixMillis;
use crate::group::{Listing, Position};
use crate::http::{Refusal, Reply};
use crate::lifecycle::Core;
use crate::log::LogId;
use crate::partition::{Footprint, Partition, Place, Placed, Topic};
use crate::record::Offset;

/// For each partition. More segments are shown with their neighbours.
const RUNS_MAX: u64 = 48;
const GROUPS_MAX: usize = 8;

/// The worst last.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Health {
    Ok,
    UnderReplicated,
    BelowMinInSync,
    Offline,
}

#[derive(Serialize)]
pub(super) struct Item {
    topic: String,
    partition: usize,
    health: Health,
    /// What clients are told while it is offline.
    reason: Option<String>,
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    moving_to: Option<Vec<i32>>,
    /// `None` while it is offline.
    log: Option<Log>,
    #[serde(flatten)]
    consumers: Consumers,
}

#[derive(Serialize)]
struct Log {
    log_start_offset: Offset,
    last_stable_offset: Offset,
    high_watermark: Offset,
    storage: Footprint,
    segments: Vec<Run>,
    /// Where connections last fetched, whether or not they commit.
    fetch_offsets: Vec<Offset>,
    bytes_in_per_second: u64,
    bytes_out_per_second: u64,
}

/// Segments that are next to each other, and in the same place.
#[derive(Serialize)]
struct Run {
    place: Place,
    count: u64,
    base_offset: Offset,
    end_offset: Offset,
    bytes: u64,
    last_write: UnixMillis,
}

#[derive(Default, Serialize)]
struct Consumers {
    /// Those furthest behind, in that order.
    groups: Vec<Consumer>,
    groups_omitted: usize,
}

#[derive(Serialize)]
struct Consumer {
    group: String,
    members: usize,
    offset: Offset,
    lag: Option<u64>,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    topic: &'a Topic,
    index: usize,
}

impl Health {
    pub fn of(topic: &Topic, index: usize) -> Self {
        let assignment = &topic.entry.partitions[index];
        match assignment.in_sync.len() {
            _ if topic.partitions[index].is_err() => Self::Offline,
            count if count >= assignment.factor() => Self::Ok,
            count if count < topic.config.min_in_sync => Self::BelowMinInSync,
            _ => Self::UnderReplicated,
        }
    }
}

impl Row<'_> {
    fn id(&self) -> LogId {
        LogId { topic: self.topic.entry.id, partition: self.index as i32 }
    }

    fn health(&self) -> Health {
        Health::of(self.topic, self.index)
    }

    fn assignment(&self) -> &Assignment {
        &self.topic.entry.partitions[self.index]
    }

    fn figure(&self, figure: impl FnOnce(&Partition) -> u64) -> u64 {
        self.topic.partitions[self.index].as_deref().map_or(0, figure)
    }

    fn is_in(&self, selection: &Selection) -> bool {
        selection.partition.is_none_or(|it| it == self.id().partition)
            && selection.volume.is_none_or(|it| self.assignment().replicas.contains(&it))
            && selection.troubled.is_none_or(|it| it == (self.health() != Health::Ok))
            && selection.finds(|| format!("{}-{}", self.topic.entry.name, self.index))
    }

    fn describe(self, core: &Core, consumers: Consumers) -> Item {
        let Assignment { replicas, in_sync, leader, moving, .. } = self.assignment().clone();
        let served = self.topic.partitions[self.index].as_ref();
        Item {
            topic: self.topic.entry.name.clone(),
            partition: self.index,
            health: self.health(),
            reason: served.err().map(|it| it.message.clone()),
            leader: Some(leader).filter(|&it| it != NO_LEADER),
            replicas,
            in_sync,
            moving_to: moving.map(|it| it.to.replicas),
            log: served.ok().map(|it| log(core, it)),
            consumers,
        }
    }
}

pub(super) async fn list(
    State(browser): State<Arc<Browser>>,
    Query(selection): Query<Selection>,
) -> Reply<Page<Item>> {
    let selection = selection.takes(&["topic", "partition", "volume", "troubled"])?;
    browser.survey(move |browser| browser.partitions(&selection)).await
}

impl Browser {
    fn partitions(&self, selection: &Selection) -> Result<Page<Item>, Refusal> {
        let (core, now) = (self.core(), self.core().clock.now());
        let topics = selection.topics(&core.partitions)?;
        let rows = (topics.iter())
            .flat_map(|topic| (0..topic.partitions.len()).map(move |index| Row { topic, index }));
        let rows = Vec::from_iter(rows.filter(|row| row.is_in(selection)));

        let mut worst_lags = HashMap::new();
        if selection.is_sorted_by("lag") {
            self.visit_positions_in(&rows, |log, _, position| {
                let worst = worst_lags.entry(log).or_insert(0);
                *worst = position.lag.unwrap_or(0).max(*worst);
            });
        }
        let page = selection.page(
            rows,
            &[
                ("trouble", &|row| row.health() as u64),
                ("size", &|row| row.figure(|it| core.partitions.footprint(it).total().bytes)),
                ("in", &|row| row.figure(|it| it.written.per_second(now))),
                ("out", &|row| row.figure(|it| it.fetched.per_second(now))),
                ("lag", &|row| worst_lags.get(&row.id()).copied().unwrap_or(0)),
            ],
        )?;

        let mut consumers: HashMap<_, _> =
            page.rows().iter().map(|row| (row.id(), Consumers::default())).collect();
        self.visit_positions_in(page.rows(), |log, group, position| {
            consumers.get_mut(&log).into_iter().for_each(|it| it.add(group, &position));
        });
        Ok(page.map(|row| row.describe(core, consumers.remove(&row.id()).unwrap_or_default())))
    }

    /// Shows every group's positions in the topics that `rows` are of.
    fn visit_positions_in(&self, rows: &[Row], mut visit: impl FnMut(LogId, &Listing, Position)) {
        let topics: HashSet<_> = rows.iter().map(|row| row.topic.entry.id).collect();
        let (groups, partitions) = (&self.parts.groups, &self.core().partitions);
        for group in groups.list() {
            let is_wanted = |id| topics.contains(&id);
            groups.visit_positions(partitions, &group.id, is_wanted, |it| {
                visit(LogId { topic: it.topic.entry.id, partition: it.partition }, &group, it);
            });
        }
    }
}

impl Consumers {
    fn add(&mut self, group: &Listing, &Position { offset, lag, .. }: &Position) {
        let rank = self.groups.partition_point(|it| it.lag >= lag);
        if self.groups.len() == GROUPS_MAX {
            self.groups_omitted += 1;
        }
        if rank < GROUPS_MAX {
            let (group, members) = (clip(&group.id).into(), group.members);
            self.groups.truncate(GROUPS_MAX - 1);
            self.groups.insert(rank, Consumer { group, members, offset, lag });
        }
    }
}

fn log(core: &Core, partition: &Partition) -> Log {
    let (now, ends) = (core.clock.now(), partition.ends());
    let (storage, mut segments) = (core.partitions.footprint(partition), Vec::new());
    let count_max = storage.total().segments.div_ceil(RUNS_MAX);
    core.partitions.visit_segments(partition, |it| extend(&mut segments, count_max, it));
    Log {
        log_start_offset: partition.log_start(),
        last_stable_offset: ends.last_stable_offset,
        high_watermark: ends.high_watermark,
        storage,
        segments,
        fetch_offsets: partition.reads.readers(now).iter().map(|it| it.offset).collect(),
        bytes_in_per_second: partition.written.per_second(now),
        bytes_out_per_second: partition.fetched.per_second(now),
    }
}

fn extend(runs: &mut Vec<Run>, count_max: u64, segment: Placed) {
    let Placed { place, base_offset, end_offset, bytes, last_write, .. } = segment;
    match runs.last_mut().filter(|last| last.place == place && last.count < count_max) {
        Some(last) => {
            let (count, bytes) = (last.count + 1, last.bytes + bytes);
            *last = Run { count, bytes, end_offset, last_write, ..*last };
        }
        None => runs.push(Run { place, count: 1, base_offset, end_offset, bytes, last_write }),
    }
}
