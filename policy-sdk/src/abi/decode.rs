//! The module's half: turns columns back into facts, and ignores those it does not know.
//!
//! This runs inside the sandbox, where a panic is how a call fails.

use std::mem::take;
use std::sync::Arc;

use super::{ABSENT, Column, Values};
use crate::{
    Assignment, Batch, ByteSize, Codec, Configs, LogFacts, Partition, PlacementFacts,
    PlacementRequest, Segment, TierState, Timestamp, Topic, UploadFacts, Volume,
};

pub fn logs(columns: Vec<Column>) -> LogFacts {
    let mut facts = Reader(columns);
    let (topics, mut segments) = (facts.topics(), facts.segments());
    let topic = facts.integers("partition.topic");
    let index = facts.integers("partition.index");
    let log_start_offset = facts.integers("partition.log-start-offset");
    let local_start_offset = facts.integers("partition.local-start-offset");
    let high_watermark = facts.integers("partition.high-watermark");
    let last_stable_offset = facts.integers("partition.last-stable-offset");
    let end_offset = facts.integers("partition.end-offset");
    let segment_count = facts.integers("partition.segments");
    let partitions = (0..topic.len()).map(|row| Partition {
        topic: Arc::clone(&topics[topic[row] as usize]),
        index: index[row] as i32,
        log_start_offset: log_start_offset[row],
        local_start_offset: local_start_offset[row],
        high_watermark: high_watermark[row],
        last_stable_offset: last_stable_offset[row],
        end_offset: end_offset[row],
        segments: segments.by_ref().take(segment_count[row] as usize).collect(),
    });
    LogFacts { partitions: partitions.collect(), now: facts.now(), volumes: facts.volumes() }
}

pub fn placement(columns: Vec<Column>) -> PlacementFacts {
    let mut facts = Reader(columns);
    let mut replicas = facts.integers("replica.volume").into_iter().map(|id| id as i32);
    let topic = facts.texts("assignment.topic");
    let partition = facts.integers("assignment.partition");
    let replica_count = facts.integers("assignment.replicas");
    let assignments = topic.into_iter().enumerate().map(|(row, topic)| Assignment {
        topic,
        partition: partition[row] as i32,
        replicas: replicas.by_ref().take(replica_count[row] as usize).collect(),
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
    }
}

pub fn upload(columns: Vec<Column>) -> UploadFacts {
    let mut facts = Reader(columns);
    UploadFacts {
        now: facts.now(),
        topic: facts.topics().remove(0),
        partition: facts.integers("upload.partition")[0] as i32,
        segment: facts.segments().next().expect("an upload has a segment"),
        compressed_bytes: size(facts.integers("upload.compressed-bytes")[0]),
    }
}

pub fn topic(columns: Vec<Column>) -> Topic {
    Arc::unwrap_or_clone(Reader(columns).topics().remove(0))
}

/// `None` if the batch has a codec that is newer than this SDK.
#[inline]
pub fn batch([codec, bytes, records, ..]: [i64; 8]) -> Option<Batch> {
    Some(Batch { codec: Codec::from_id(codec as u8)?, bytes: size(bytes), records: records as u32 })
}

fn size(bytes: i64) -> ByteSize {
    ByteSize::new(bytes as u64)
}

fn time(millis: i64) -> Option<Timestamp> {
    (millis != ABSENT).then_some(Timestamp::from_millis(millis))
}

fn missing(name: &str) -> ! {
    panic!("the policy needs the fact `{name}`, which this broker is too old to give")
}

/// Hands out each column once.
struct Reader(Vec<Column>);

impl Reader {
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
        let racks = self.texts("volume.rack").into_iter().enumerate();
        let volumes = racks.map(|(row, rack)| Volume {
            id: id[row] as i32,
            rack,
            online: online[row] != 0,
            draining: draining[row] != 0,
            capacity: size(capacity[row]),
            used: size(used[row]),
        });
        volumes.collect()
    }

    fn segments(&mut self) -> impl Iterator<Item = Segment> + use<> {
        let base_offset = self.integers("segment.base-offset");
        let end_offset = self.integers("segment.end-offset");
        let bytes = self.integers("segment.bytes");
        let largest_timestamp = self.integers("segment.largest-timestamp");
        let first_write = self.integers("segment.first-write");
        let last_write = self.integers("segment.last-write");
        let last_read = self.integers("segment.last-read");
        let active = self.integers("segment.active");
        let local = self.integers("segment.local");
        let remote = self.integers("segment.remote");
        (0..base_offset.len()).map(move |row| Segment {
            base_offset: base_offset[row],
            end_offset: end_offset[row],
            bytes: size(bytes[row]),
            largest_timestamp: time(largest_timestamp[row]),
            first_write: Timestamp::from_millis(first_write[row]),
            last_write: Timestamp::from_millis(last_write[row]),
            last_read: time(last_read[row]),
            active: active[row] != 0,
            tier: match (local[row] != 0, remote[row] != 0) {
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
