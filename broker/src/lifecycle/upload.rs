//! Uploads each partition's closed segments, oldest first, and records them in the catalog.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use ottla_policy_sdk::{ByteSize, UploadFacts};
use tokio::time::Instant;

use super::facts::segment_facts;
use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::disk::{self, StorageError};
use crate::log::{LogId, Segment, Walk};
use crate::partition::{Partition, Topic};
use crate::record::Offset;
use crate::tier::{Encoder, ObjectId, Origin, PART_BYTES, RemoteSegment, TierError};

#[derive(Default)]
pub(super) struct Uploads {
    /// How far to go, for each partition that has a task uploading it.
    targets: HashMap<LogId, Offset>,
    /// Loose in the catalog, but not to be swept.
    pub in_progress: HashSet<ObjectId>,
}

#[derive(Debug, thiserror::Error)]
enum UploadError {
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error(transparent)]
    Tier(#[from] TierError),
    #[error(transparent)]
    Footer(#[from] serde_json::Error),
}

impl Lifecycle {
    /// Has the segments that end by `below` uploaded in the background.
    pub(super) fn upload_below(self: &Arc<Self>, partition: &Arc<Partition>, below: Offset) {
        if self.uploads.lock().targets.insert(partition.id, below).is_some() {
            return;
        }
        let (lifecycle, partition) = (self.clone(), partition.clone());
        self.core.tasks.spawn(async move {
            // After a failure the next pass asks again.
            while lifecycle.upload_next(&partition).await {}
            lifecycle.uploads.lock().targets.remove(&partition.id);
        });
    }

    /// Whether a segment was due, and is now uploaded.
    async fn upload_next(&self, partition: &Partition) -> bool {
        let _slot = self.upload_slots.acquire().await;
        let Some((topic, segment)) = self.next_due(partition) else { return false };
        let (core, summary) = (&self.core, segment.summary());
        let object = ObjectId {
            topic: partition.id.topic,
            partition: partition.id.partition,
            base_offset: summary.base_offset,
            writer_epoch: core.catalog.read().writer_epoch,
            attempt: core.random.u64(),
        };
        macro_rules! report {
            ($level:ident, $($rest:tt)*) => {
                tracing::$level!(
                    topic = topic.entry.name,
                    partition = object.partition,
                    first_offset = summary.base_offset,
                    last_offset = summary.end_offset - 1,
                    bytes = summary.size,
                    $($rest)*
                )
            };
        }

        report!(info, "upload started");
        let started = Instant::now();
        self.uploads.lock().in_progress.insert(object);
        let outcome = core.upload(&topic, partition, segment, object).await;
        self.uploads.lock().in_progress.remove(&object);
        if core.catalog.read().loose_objects.contains_key(&object) {
            self.sweep_wanted.notify_one();
        }
        match &outcome {
            Ok(RemoteSegment { object_size, .. }) => {
                core.metrics.uploads.inc();
                core.metrics.uploaded_bytes.inc_by(*object_size);
                let duration_ms = started.elapsed().as_millis();
                report!(info, stored_bytes = object_size, duration_ms, %object, "upload finished");
            }
            Err(error) => {
                core.metrics.upload_failures.inc();
                report!(warn, %error, "upload failed; the segment stays on the disk");
            }
        }
        outcome.is_ok()
    }

    fn next_due(&self, partition: &Partition) -> Option<(Arc<Topic>, Arc<Segment>)> {
        let topic = self.core.partitions.topic_by_id(partition.id.topic).ok()?;
        let floor = self.core.catalog.read().extent(partition.id).floor();
        let segment = partition.leader().log.segment_at(floor)?;
        let (summary, target) =
            (segment.summary(), *self.uploads.lock().targets.get(&partition.id)?);
        let is_due = topic.config.tiered && summary.closed && summary.end_offset <= target;
        is_due.then_some((topic, segment))
    }
}

impl Core {
    async fn upload(
        self: &Arc<Self>,
        topic: &Arc<Topic>,
        partition: &Partition,
        segment: Arc<Segment>,
        object: ObjectId,
    ) -> Result<RemoteSegment, UploadError> {
        // The tier must never hold an offset that a power cut could have given out again.
        for replica in &partition.replicas {
            if replica.log.checkpointed() < segment.summary().end_offset {
                replica.volume.checkpoint().await?;
            }
        }
        let (core, topic) = (self.clone(), topic.clone());
        let parts = disk::run(move || Parts::new(&core, &topic, &segment, object)).await?;
        let (mut parts, mut part) = parts.next().await?;

        let mut upload = self.store.begin_upload(object, parts.done().is_none()).await?;
        self.catalog.commit(vec![Record::LooseObject { object, upload_id: upload.id() }]).await?;
        loop {
            upload.send(part).await?;
            if let Some(remote) = parts.done() {
                upload.finish().await?;
                self.catalog.commit(vec![Record::Uploaded(remote)]).await?;
                return Ok(remote);
            }
            (parts, part) = parts.next().await?;
        }
    }
}

/// A segment's object, made one part at a time. Every batch's CRC is checked on the way.
struct Parts {
    walk: Walk,
    encoder: Encoder,
    finished: Option<RemoteSegment>,
}

impl Parts {
    /// Blocks.
    fn new(core: &Core, topic: &Topic, segment: &Segment, object: ObjectId) -> disk::Result<Self> {
        let summary = segment.summary();
        let facts = UploadFacts::new(
            core.now(),
            topic.facts.clone(),
            object.partition,
            segment_facts(segment),
        )
        .with_compressed_bytes(ByteSize::new(summary.compressed_size));
        let origin = Origin {
            object,
            topic_name: topic.entry.name.clone(),
            first_write: summary.first_write,
            last_write: summary.last_write,
        };
        let encoder = Encoder::new(origin, core.policies.upload_codec(&facts).into());
        Ok(Self { walk: segment.walk()?, encoder, finished: None })
    }

    async fn next(mut self) -> Result<(Self, Bytes), UploadError> {
        disk::run(move || {
            while self.finished.is_none() && self.encoder.ready() < PART_BYTES {
                match self.walk.next_checked()? {
                    Some((header, batch)) => self.encoder.add(&header, batch),
                    None => self.finished = Some(self.encoder.finish()?),
                }
            }
            let part = self.encoder.take(PART_BYTES);
            Ok((self, part))
        })
        .await
    }

    /// The segment, once its last part has been taken.
    fn done(&self) -> Option<RemoteSegment> {
        self.finished.filter(|_| self.encoder.ready() == 0)
    }
}
