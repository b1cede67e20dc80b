//! Describes the broker to policies, in the SDK's types.

use std::collections::HashMap;
use std::sync::Arc;

use ottla_policy_sdk::{self as sdk, ByteSize, TierState, Timestamp};

use super::{Commits, Core};
use crate::clock::UnixMillis;
use crate::log::Segment;
use crate::partition::{Ends, Partition, Topic};
use crate::record::NO_TIMESTAMP;
use crate::tier::RemoteSegment;
use crate::{disk, policy};

/// The topics that a policy was told about, to look up the names in its answer.
pub(crate) struct Shown(HashMap<String, Arc<Topic>>);

impl Shown {
    pub fn find(&self, topic: &str, index: i32) -> Option<(&Arc<Topic>, &Arc<Partition>)> {
        let topic = self.0.get(topic)?;
        Some((topic, topic.partitions.get(usize::try_from(index).ok()?)?.as_ref().ok()?))
    }
}

impl Core {
    /// Blocks.
    pub fn log_facts(&self, wanted: impl Fn(&Topic) -> bool) -> (sdk::LogFacts, Shown) {
        let (mut topics, now) = (self.partitions.topics(), self.clock.now());
        topics.retain(|topic| wanted(topic));
        let mut commits = if topics.is_empty() { Commits::new() } else { (self.commits)() };
        let online = topics.iter().flat_map(|topic| topic.online().map(move |it| (topic, it)));
        let partitions = online.map(|(topic, partition)| {
            self.partition_facts(topic, partition)
                .with_replicas(
                    topic.entry.partitions[partition.id.partition as usize].replicas.clone(),
                )
                .with_commits(commits.remove(&partition.id).unwrap_or_default())
                .with_readers(partition.reads.readers(now))
        });
        let facts = sdk::LogFacts::new(self.now())
            .with_volumes(self.volume_facts())
            .with_partitions(partitions);
        (facts, Shown(topics.into_iter().map(|it| (it.entry.name.clone(), it)).collect()))
    }

    pub fn volume_facts(&self) -> impl Iterator<Item = sdk::Volume> {
        self.partitions.volumes.all().into_iter().map(|seat| {
            let facts = sdk::Volume::new(seat.settings.id, &seat.settings.rack);
            let Some(volume) = seat.working() else { return facts.with_online(false) };
            let (used, total) = match (seat.settings.capacity, volume.last_space()) {
                // A volume with a capacity of its own may share its file system.
                (Some(capacity), _) => (volume.log_bytes(), capacity),
                (None, Some(it)) => (it.total_bytes.saturating_sub(it.free_bytes), it.total_bytes),
                (None, None) => (0, 0),
            };
            let [written, read] = [&volume.written, &volume.read]
                .map(|meter| ByteSize::new(meter.per_second(self.clock.now())));
            facts.with_traffic(written, read).with_usage(ByteSize::new(used), ByteSize::new(total))
        })
    }

    /// Blocks.
    pub(super) fn upload_facts(
        &self,
        topic: &Topic,
        partition: &Partition,
        segment: &Segment,
    ) -> disk::Result<sdk::UploadFacts> {
        let mut about =
            segment_facts(segment).with_last_read(partition.reads.last_read(segment.base_offset));
        self.translate(&mut about);
        let facts =
            sdk::UploadFacts::new(self.now(), topic.facts.clone(), partition.id.partition, about)
                .with_compressed_bytes(ByteSize::new(segment.summary().compressed_size))
                .with_load(self.policies.load());
        Ok(facts.with_samples(policy::sample(&segment.excerpt(policy::SAMPLE_BYTES)?[..])))
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.clock.now())
    }

    fn translate(&self, segment: &mut sdk::Segment) {
        if let Some(largest) = &mut segment.largest_timestamp {
            let written = segment.last_write.as_millis();
            *largest = Timestamp::from_millis(self.clock.translate(largest.as_millis(), written));
        }
    }

    fn partition_facts(&self, topic: &Topic, partition: &Partition) -> sdk::Partition {
        // In this order, so that no offset lies beyond the segments.
        let log_start = partition.log_start();
        let Ends { high_watermark, last_stable_offset } = partition.ends();
        let local = partition.leader().log.segments_from(log_start);
        let local_start = local[0].base_offset;

        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote_from(log_start);
        let remote_end = remote.last().map_or(0, |last| last.end_offset);
        let remote_only = remote.iter().take_while(|segment| segment.end_offset <= local_start);
        let segments = remote_only.map(remote_segment_facts).chain(local.iter().map(|segment| {
            let tier =
                if segment.base_offset < remote_end { TierState::Both } else { TierState::Local };
            segment_facts(segment).with_tier(tier)
        }));

        let mut facts = sdk::Partition::new(topic.facts.clone(), partition.id.partition);
        facts.segments = segments.collect();
        drop(catalog);
        for segment in &mut facts.segments {
            segment.last_read = partition.reads.last_read(segment.base_offset);
            self.translate(segment);
        }
        facts.log_start_offset = log_start;
        facts.local_start_offset = local_start.max(log_start);
        (facts.high_watermark, facts.last_stable_offset) = (high_watermark, last_stable_offset);
        facts.end_offset = facts.segments.last().map_or(high_watermark, |last| last.end_offset);
        facts
    }
}

fn segment_facts(segment: &Segment) -> sdk::Segment {
    let summary = segment.summary();
    let facts =
        sdk::Segment::new(summary.base_offset..summary.end_offset, ByteSize::new(summary.size));
    with_times(facts, summary.max_timestamp, summary.first_write, summary.last_write)
        .with_active(!summary.closed)
}

fn remote_segment_facts(segment: &RemoteSegment) -> sdk::Segment {
    let offsets = segment.object.base_offset..segment.end_offset;
    let facts =
        sdk::Segment::new(offsets, ByteSize::new(segment.size)).with_tier(TierState::Remote);
    with_times(facts, segment.max_timestamp, segment.first_write, segment.last_write)
}

fn with_times(
    facts: sdk::Segment,
    max_timestamp: UnixMillis,
    first_write: UnixMillis,
    last_write: UnixMillis,
) -> sdk::Segment {
    let largest = (max_timestamp != NO_TIMESTAMP).then_some(Timestamp::from_millis(max_timestamp));
    let writes = [first_write, last_write].map(Timestamp::from_millis);
    facts.with_largest_timestamp(largest).with_writes(writes[0], writes[1])
}
