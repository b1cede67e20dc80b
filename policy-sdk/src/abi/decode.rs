//! The module's half: turns columns back into facts, and ignores those it does not know.
//!
//! This runs inside the sandbox, where a panic is how a call fails.

use std::mem::take;
use std::sync::Arc;

use super::{ABSENT, ACTIVE, Column, FlatBatch, LOCAL, REMOTE, SEGMENT_COLUMNS, Values};
use crate::{
    Assignment, Batch, ByteSize, Codec, Codecs, Commit, Configs, LogFacts, Partition,
    PlacementFacts, PlacementRequest, Reader, Sample, Samples, Segment, Share, TierState,
    Timestamp, Topic, UploadFacts, Volume,
};

pub fn logs(columns: Vec<Column>) -> LogFacts {
    let mut facts = Columns(columns);
    let (topics, mut segments, mut commits) = (facts.topics(), facts.segments(), facts.commits());
    let (mut replicas, mut readers) = (facts.ids("replica.volume"), facts.readers());
    let topic = facts.integers("partition.topic");
    let index = facts.integers("partition.index");
    let log_start_offset = facts.integers("partition.log-start-offset");
    let local_start_offset = facts.integers("partition.local-start-offset");
    let high_watermark = facts.integers("partition.high-watermark");
    let last_stable_offset = facts.integers("partition.last-stable-offset");
    let end_offset = facts.integers("partition.end-offset");
    let segment_count = facts.integers("partition.segments");
    let replica_count = facts.integers("partition.replicas");
    let commit_count = facts.integers("partition.commits");
    let reader_count = facts.integers("partition.readers");
    let partitions = (0..topic.len()).map(|row| Partition {
        topic: Arc::clone(&topics[topic[row] as usize]),
        index: index[row] as i32,
        log_start_offset: log_start_offset[row],
        local_start_offset: local_start_offset[row],
        high_watermark: high_watermark[row],
        last_stable_offset: last_stable_offset[row],
        end_offset: end_offset[row],
        segments: segments.by_ref().take(segment_count[row] as usize).collect(),
        replicas: replicas.by_ref().take(replica_count[row] as usize).collect(),
        commits: commits.by_ref().take(commit_count[row] as usize).collect(),
        readers: readers.by_ref().take(reader_count[row] as usize).collect(),
    });
    LogFacts { partitions: partitions.collect(), now: facts.now(), volumes: facts.volumes() }
}

pub fn placement(columns: Vec<Column>) -> PlacementFacts {
    let mut facts = Columns(columns);
    let (mut replicas, mut out_of_sync) =
        (facts.ids("replica.volume"), facts.ids("out-of-sync.volume"));
    let topic = facts.texts("assignment.topic");
    let partition = facts.integers("assignment.partition");
    let replica_count = facts.integers("assignment.replicas");
    let out_of_sync_count = facts.integers("assignment.out-of-sync");
    let leader = facts.integers("assignment.leader");
    let local_bytes = facts.integers("assignment.local-bytes");
    let written = facts.integers("assignment.written-per-second");
    let assignments = topic.into_iter().enumerate().map(|(row, topic)| Assignment {
        topic,
        partition: partition[row] as i32,
        replicas: replicas.by_ref().take(replica_count[row] as usize).collect(),
        out_of_sync: out_of_sync.by_ref().take(out_of_sync_count[row] as usize).collect(),
        leader: present(leader[row]).map(|id| id as i32),
        local_bytes: present(local_bytes[row]).map(size),
        written_per_second: present(written[row]).map(size),
    });

    let topics = facts.topics();
    let topic = facts.integers("request.topic");
    let partition = facts.integers("request.partition");
    let replication_factor = facts.integers("request.replication-factor");
    let requests = (0..topic.len()).map(|row| PlacementRequest {
        topic: Arc::clone(&topics[topic[row] as usize]),
        partition: partition[row] as i32,
        replication_factor: replication_factor[row] as u16,
    });

    PlacementFacts {
        now: facts.now(),
        volumes: facts.volumes(),
        assignments: assignments.collect(),
        requests: requests.collect(),
        goals: facts.texts("goal.name"),
        destinations: facts.ids("destination.volume").collect(),
        keep_replicas: facts.integers("call.keep-replicas")[0] != 0,
    }
}

pub fn upload(columns: Vec<Column>) -> UploadFacts {
    let mut facts = Columns(columns);
    let samples = facts.integers("sample.value");
    UploadFacts {
        now: facts.now(),
        topic: facts.topics().remove(0),
        partition: facts.integers("upload.partition")[0] as i32,
        segment: facts.segments().next().expect("an upload has a segment"),
        compressed_bytes: size(facts.integers("upload.compressed-bytes")[0]),
        load: share(facts.integers("upload.load")[0]),
        samples: Samples::from_array([0, 1, 2, 3].map(|row| sample(samples[row]))),
    }
}

pub fn topic(columns: Vec<Column>) -> Topic {
    Arc::unwrap_or_clone(Columns(columns).topics().remove(0))
}

/// `None` if the batch has a codec that is newer than this SDK.
#[inline]
pub fn batch(batch: FlatBatch) -> Option<Batch> {
    let (codec, bytes, records, allowed, load, gzip, snappy, lz4, zstd, ..) = batch;
    Some(Batch {
        codec: Codec::from_id(codec as u8)?,
        bytes: size(bytes),
        records: records as u32,
        allowed: Codecs(allowed as u8),
        load: share(load),
        samples: Samples::from_array([sample(gzip), sample(snappy), sample(lz4), sample(zstd)]),
    })
}

#[inline]
fn sample(value: i64) -> Option<Sample> {
    (value != ABSENT).then(|| Sample::new(share(value), size(value >> 16)))
}

fn share(value: i64) -> Share {
    Share::thousandths(value as u16)
}

fn size(bytes: i64) -> ByteSize {
    ByteSize::new(bytes as u64)
}

fn time(millis: i64) -> Option<Timestamp> {
    present(millis).map(Timestamp::from_millis)
}

fn present(value: i64) -> Option<i64> {
    (value != ABSENT).then_some(value)
}

fn missing(name: &str) -> ! {
    panic!("the policy needs the fact `{name}`, which this broker is too old to give")
}

/// Hands out each column once.
struct Columns(Vec<Column>);

impl Columns {
    fn values(&mut self, name: &str) -> Option<&mut Values> {
        self.0.iter_mut().find(|column| column.name == name).map(|column| &mut column.values)
    }

    fn integers(&mut self, name: &str) -> Vec<i64> {
        let Some(Values::Integers(values)) = self.values(name) else { missing(name) };
        take(values)
    }

    fn texts(&mut self, name: &str) -> Vec<String> {
        let Some(Values::Texts(values)) = self.values(name) else { missing(name) };
        take(values)
    }

    fn now(&mut self) -> Timestamp {
        Timestamp::from_millis(self.integers("call.now")[0])
    }

    fn volumes(&mut self) -> Vec<Volume> {
        let id = self.integers("volume.id");
        let online = self.integers("volume.online");
        let draining = self.integers("volume.draining");
        let capacity = self.integers("volume.capacity");
        let used = self.integers("volume.used");
        let written = self.integers("volume.written-per-second");
        let read = self.integers("volume.read-per-second");
        let racks = self.texts("volume.rack").into_iter().enumerate();
        let volumes = racks.map(|(row, rack)| Volume {
            id: id[row] as i32,
            rack,
            online: online[row] != 0,
            draining: draining[row] != 0,
            capacity: size(capacity[row]),
            used: size(used[row]),
            written_per_second: size(written[row]),
            read_per_second: size(read[row]),
        });
        volumes.collect()
    }

    fn ids(&mut self, name: &str) -> impl Iterator<Item = i32> + use<> {
        self.integers(name).into_iter().map(|id| id as i32)
    }

    fn commits(&mut self) -> impl Iterator<Item = Commit> + use<> {
        let names: Vec<Arc<str>> = self.texts("group.name").into_iter().map(Into::into).collect();
        let alive = self.integers("group.alive");
        let offset = self.integers("commit.offset");
        let time = self.integers("commit.time");
        self.integers("commit.group").into_iter().enumerate().map(move |(row, group)| Commit {
            group: Arc::clone(&names[group as usize]),
            offset: offset[row],
            time: Timestamp::from_millis(time[row]),
            alive: alive[group as usize] != 0,
        })
    }

    fn readers(&mut self) -> impl Iterator<Item = Reader> + use<> {
        let times = self.integers("reader.last-fetch").into_iter().map(Timestamp::from_millis);
        let readers = self.integers("reader.offset").into_iter().zip(times);
        readers.map(|(offset, last_fetch)| Reader { offset, last_fetch })
    }

    fn segments(&mut self) -> impl Iterator<Item = Segment> + use<> {
        let [
            base_offset,
            end_offset,
            bytes,
            largest_timestamp,
            first_write,
            last_write,
            last_read,
            flags,
        ] = SEGMENT_COLUMNS.map(|name| self.integers(name));
        (0..base_offset.len()).map(move |row| Segment {
            base_offset: base_offset[row],
            end_offset: end_offset[row],
            bytes: size(bytes[row]),
            largest_timestamp: time(largest_timestamp[row]),
            first_write: Timestamp::from_millis(first_write[row]),
            last_write: Timestamp::from_millis(last_write[row]),
            last_read: time(last_read[row]),
            active: flags[row] & ACTIVE != 0,
            tier: match (flags[row] & LOCAL != 0, flags[row] & REMOTE != 0) {
                (_, false) => TierState::Local,
                (true, true) => TierState::Both,
                (false, true) => TierState::Remote,
            },
        })
    }

    fn topics(&mut self) -> Vec<Arc<Topic>> {
        let mut configs = self.texts("config.name").into_iter().zip(self.texts("config.value"));
        let counts = self.integers("config-set.configs").into_iter();
        let sets: Vec<Configs> =
            counts.map(|count| configs.by_ref().take(count as usize).collect()).collect();
        let topics = self.texts("topic.name").into_iter().zip(self.integers("topic.config-set"));
        let topic = |(name, set)| Arc::new(Topic { name, configs: sets[set as usize].clone() });
        topics.map(topic).collect()
    }
}
