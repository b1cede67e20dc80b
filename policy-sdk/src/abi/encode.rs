//! The broker's half: turns facts into columns. To add a fact, add a column here and in `decode`.

use std::collections::HashMap;

use super::{ABSENT, Column, Values};
use crate::{
    Batch, ByteSize, LogFacts, Partition, PlacementFacts, PlacementRequest, Segment, Timestamp,
    Topic, UploadFacts, Volume,
};

/// The facts about some of the partitions in `facts`.
pub fn logs(facts: &LogFacts, partitions: &[&Partition]) -> Vec<Column> {
    let mut out = Writer::at(facts.now);
    out.volumes(&facts.volumes);
    let topics = out.topics(partitions.iter().map(|partition| &*partition.topic));
    out.integers("partition.topic", &topics, |row| *row);
    out.integers("partition.index", partitions, |p| p.index);
    out.integers("partition.log-start-offset", partitions, |p| p.log_start_offset);
    out.integers("partition.local-start-offset", partitions, |p| p.local_start_offset);
    out.integers("partition.high-watermark", partitions, |p| p.high_watermark);
    out.integers("partition.last-stable-offset", partitions, |p| p.last_stable_offset);
    out.integers("partition.end-offset", partitions, |p| p.end_offset);
    out.integers("partition.segments", partitions, |p| p.segments.len() as i64);
    out.segments(&Vec::from_iter(partitions.iter().flat_map(|partition| &partition.segments)));
    out.0
}

/// The facts for some of the requests in `facts`.
pub fn placement(facts: &PlacementFacts, requests: &[&PlacementRequest]) -> Vec<Column> {
    let PlacementFacts { now, volumes, assignments, requests: _, goals } = facts;
    let mut out = Writer::at(*now);
    out.volumes(volumes);
    out.texts("assignment.topic", assignments, |a| &a.topic);
    out.integers("assignment.partition", assignments, |a| a.partition);
    out.integers("assignment.replicas", assignments, |a| a.replicas.len() as i64);
    let replicas = Vec::from_iter(assignments.iter().flat_map(|a| &a.replicas));
    out.integers("replica.volume", &replicas, |id| **id);
    let topics = out.topics(requests.iter().map(|request| &*request.topic));
    out.integers("request.topic", &topics, |row| *row);
    out.integers("request.partition", requests, |r| r.partition);
    out.integers("request.replication-factor", requests, |r| r.replication_factor);
    out.texts("goal.name", goals, |name| name);
    out.0
}

pub fn upload(facts: &UploadFacts) -> Vec<Column> {
    let mut out = Writer::at(facts.now);
    out.topics([&*facts.topic]);
    out.segments(&[&facts.segment]);
    out.integers("upload.partition", &[facts], |u| u.partition);
    out.integers("upload.compressed-bytes", &[facts], |u| size(u.compressed_bytes));
    out.0
}

pub fn topic(topic: &Topic) -> Vec<Column> {
    let mut out = Writer(Vec::new());
    out.topics([topic]);
    out.0
}

#[inline]
pub fn batch(batch: &Batch) -> [i64; 8] {
    let (codec, records) = (batch.codec.id().into(), batch.records.into());
    [codec, size(batch.bytes), records, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT]
}

#[inline]
fn size(bytes: ByteSize) -> i64 {
    bytes.as_u64().try_into().unwrap_or(i64::MAX)
}

fn time(time: Option<Timestamp>) -> i64 {
    time.map_or(ABSENT, Timestamp::as_millis)
}

struct Writer(Vec<Column>);

impl Writer {
    fn at(now: Timestamp) -> Self {
        let mut out = Self(Vec::new());
        out.integers("call.now", &[now], |now| now.as_millis());
        out
    }

    fn integers<T, I: Into<i64>>(&mut self, name: &str, rows: &[T], value: impl Fn(&T) -> I) {
        let values = Values::Integers(rows.iter().map(|row| value(row).into()).collect());
        self.0.push(Column { name: name.into(), values });
    }

    fn texts<T>(&mut self, name: &str, rows: &[T], value: impl Fn(&T) -> &str) {
        let values = Values::Texts(rows.iter().map(|row| value(row).into()).collect());
        self.0.push(Column { name: name.into(), values });
    }

    fn volumes(&mut self, volumes: &[Volume]) {
        self.integers("volume.id", volumes, |v| v.id);
        self.texts("volume.rack", volumes, |v| &v.rack);
        self.integers("volume.online", volumes, |v| v.online);
        self.integers("volume.draining", volumes, |v| v.draining);
        self.integers("volume.capacity", volumes, |v| size(v.capacity));
        self.integers("volume.used", volumes, |v| size(v.used));
    }

    fn segments(&mut self, segments: &[&Segment]) {
        self.integers("segment.base-offset", segments, |s| s.base_offset);
        self.integers("segment.end-offset", segments, |s| s.end_offset);
        self.integers("segment.bytes", segments, |s| size(s.bytes));
        self.integers("segment.largest-timestamp", segments, |s| time(s.largest_timestamp));
        self.integers("segment.first-write", segments, |s| s.first_write.as_millis());
        self.integers("segment.last-write", segments, |s| s.last_write.as_millis());
        self.integers("segment.last-read", segments, |s| time(s.last_read));
        self.integers("segment.active", segments, |s| s.active);
        self.integers("segment.local", segments, |s| s.tier.is_local());
        self.integers("segment.remote", segments, |s| s.tier.is_remote());
    }

    /// Writes each topic once, and each set of configs once, since most topics have the same.
    /// Returns the row of every topic mentioned.
    fn topics<'a>(&mut self, mentions: impl IntoIterator<Item = &'a Topic>) -> Vec<i64> {
        let (topics, topic_rows) = distinct(mentions, |topic| &topic.name);
        let (sets, set_rows) = distinct(topics.iter().map(|topic| &topic.configs), |set| set);
        let configs = Vec::from_iter(sets.iter().flat_map(|set| set.iter()));
        self.texts("config.name", &configs, |config| config.0);
        self.texts("config.value", &configs, |config| config.1);
        self.integers("config-set.configs", &sets, |set| set.iter().len() as i64);
        self.texts("topic.name", &topics, |topic| &topic.name);
        self.integers("topic.config-set", &set_rows, |row| *row);
        topic_rows
    }
}

/// The first item with each key, and for every item the position of that one.
fn distinct<T: Copy, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(T) -> K,
) -> (Vec<T>, Vec<i64>) {
    let (mut firsts, mut seen) = (Vec::new(), HashMap::new());
    let position = |item| {
        *seen.entry(key(item)).or_insert_with(|| {
            firsts.push(item);
            firsts.len() as i64 - 1
        })
    };
    let positions = items.into_iter().map(position).collect();
    (firsts, positions)
}
