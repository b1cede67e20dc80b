//! The broker's half: turns facts into columns. To add a fact, add a column here and in `decode`.

use std::collections::HashMap;

use super::{ABSENT, ACTIVE, Column, FlatBatch, LOCAL, REMOTE, SEGMENT_COLUMNS, Values};
use crate::{
    Batch, ByteSize, Commit, LogFacts, PlacementFacts, Sample, Segment, Timestamp, Topic,
    UploadFacts, Volume,
};

pub fn logs(LogFacts { now, volumes, partitions }: &LogFacts) -> Vec<Column> {
    let mut out = Writer::at(*now);
    out.volumes(volumes);
    let topics = out.topics(partitions.iter().map(|partition| &*partition.topic));
    out.integers("partition.topic", &topics, |row| *row);
    out.integers("partition.index", partitions, |p| p.index);
    out.integers("partition.log-start-offset", partitions, |p| p.log_start_offset);
    out.integers("partition.local-start-offset", partitions, |p| p.local_start_offset);
    out.integers("partition.high-watermark", partitions, |p| p.high_watermark);
    out.integers("partition.last-stable-offset", partitions, |p| p.last_stable_offset);
    out.integers("partition.end-offset", partitions, |p| p.end_offset);
    out.integers("partition.segments", partitions, |p| p.segments.len() as i64);
    out.integers("partition.replicas", partitions, |p| p.replicas.len() as i64);
    out.integers("partition.commits", partitions, |p| p.commits.len() as i64);
    out.integers("partition.readers", partitions, |p| p.readers.len() as i64);
    let segment_count = partitions.iter().map(|p| p.segments.len()).sum();
    out.segments(segment_count, partitions.iter().flat_map(|p| &p.segments));
    let replicas = Vec::from_iter(partitions.iter().flat_map(|p| &p.replicas));
    out.integers("replica.volume", &replicas, |id| **id);
    out.commits(&Vec::from_iter(partitions.iter().flat_map(|p| &p.commits)));
    let readers = Vec::from_iter(partitions.iter().flat_map(|p| &p.readers));
    out.integers("reader.offset", &readers, |r| r.offset);
    out.integers("reader.last-fetch", &readers, |r| r.last_fetch.as_millis());
    out.0
}

pub fn placement(facts: &PlacementFacts) -> Vec<Column> {
    let PlacementFacts { now, volumes, assignments, requests, goals, destinations, keep_replicas } =
        facts;
    let mut out = Writer::at(*now);
    out.integers("call.keep-replicas", &[keep_replicas], |keep| **keep);
    out.volumes(volumes);
    out.texts("assignment.topic", assignments, |a| &a.topic);
    out.integers("assignment.partition", assignments, |a| a.partition);
    out.integers("assignment.replicas", assignments, |a| a.replicas.len() as i64);
    out.integers("assignment.out-of-sync", assignments, |a| a.out_of_sync.len() as i64);
    out.integers("assignment.leader", assignments, |a| a.leader.map_or(ABSENT, i64::from));
    out.integers("assignment.local-bytes", assignments, |a| a.local_bytes.map_or(ABSENT, size));
    out.integers("assignment.written-per-second", assignments, |a| {
        a.written_per_second.map_or(ABSENT, size)
    });
    let out_of_sync = Vec::from_iter(assignments.iter().flat_map(|a| &a.out_of_sync));
    out.integers("out-of-sync.volume", &out_of_sync, |id| **id);
    let replicas = Vec::from_iter(assignments.iter().flat_map(|a| &a.replicas));
    out.integers("replica.volume", &replicas, |id| **id);
    let topics = out.topics(requests.iter().map(|request| &*request.topic));
    out.integers("request.topic", &topics, |row| *row);
    out.integers("request.partition", requests, |r| r.partition);
    out.integers("request.replication-factor", requests, |r| r.replication_factor);
    out.texts("goal.name", goals, |name| name);
    out.integers("destination.volume", destinations, |id| *id);
    out.0
}

pub fn upload(facts: &UploadFacts) -> Vec<Column> {
    let mut out = Writer::at(facts.now);
    out.topics([&*facts.topic]);
    out.segments(1, [&facts.segment].into_iter());
    out.integers("upload.partition", &[facts], |u| u.partition);
    out.integers("upload.compressed-bytes", &[facts], |u| size(u.compressed_bytes));
    out.integers("upload.load", &[facts], |u| u.load.as_thousandths());
    out.integers("sample.value", &facts.samples.to_array(), |it| sample(*it));
    out.0
}

pub fn topic(topic: &Topic) -> Vec<Column> {
    let mut out = Writer(Vec::new());
    out.topics([topic]);
    out.0
}

#[inline]
pub fn batch(batch: &Batch) -> FlatBatch {
    let (codec, bytes, records) =
        (batch.codec.id().into(), size(batch.bytes), batch.records.into());
    let (allowed, load) = (batch.allowed.0.into(), batch.load.as_thousandths().into());
    let [gzip, snappy, lz4, zstd] = batch.samples.to_array().map(sample);
    (codec, bytes, records, allowed, load, gzip, snappy, lz4, zstd, ABSENT, ABSENT, ABSENT)
}

#[inline]
fn sample(sample: Option<Sample>) -> i64 {
    sample.map_or(ABSENT, |Sample { ratio, per_second }| {
        size(per_second).min(i64::MAX >> 16) << 16 | i64::from(ratio.as_thousandths())
    })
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
        self.integers("volume.written-per-second", volumes, |v| size(v.written_per_second));
        self.integers("volume.read-per-second", volumes, |v| size(v.read_per_second));
    }

    fn commits(&mut self, commits: &[&Commit]) {
        let (groups, rows) = distinct(commits.iter().copied(), |c| (&c.group, c.alive));
        self.texts("group.name", &groups, |c| &c.group);
        self.integers("group.alive", &groups, |c| c.alive);
        self.integers("commit.group", &rows, |row| *row);
        self.integers("commit.offset", commits, |c| c.offset);
        self.integers("commit.time", commits, |c| c.time.as_millis());
    }

    /// In one sweep, since there can be more of them than a CPU caches.
    fn segments<'a>(&mut self, count: usize, segments: impl Iterator<Item = &'a Segment>) {
        let mut columns = SEGMENT_COLUMNS.map(|_| Vec::with_capacity(count));
        for segment in segments {
            let flag = |is_set, bit| if is_set { bit } else { 0 };
            let row = [
                segment.base_offset,
                segment.end_offset,
                size(segment.bytes),
                time(segment.largest_timestamp),
                segment.first_write.as_millis(),
                segment.last_write.as_millis(),
                time(segment.last_read),
                flag(segment.active, ACTIVE)
                    | flag(segment.tier.is_local(), LOCAL)
                    | flag(segment.tier.is_remote(), REMOTE),
            ];
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        let columns = SEGMENT_COLUMNS.into_iter().zip(columns.map(Values::Integers));
        self.0.extend(columns.map(|(name, values)| Column { name: name.into(), values }));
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
