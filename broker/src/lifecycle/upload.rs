//! Uploads each partition's closed segments, oldest first, and records them in the catalog.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Core, InUse, Lifecycle, MoveError};
use crate::catalog::Record;
use crate::disk::{self, StorageError, background};
use crate::log::{Log, Segment, Walk};
use crate::metrics::Count;
use crate::partition::{Partition, Replica, Topic};
use crate::record::{Aborted, Offset};
use crate::simulated::{self, mutation};
use crate::tier::{Encoder, ObjectId, Origin, PART_BYTES, RemoteSegment};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It continues the log's remote segments.
    Tier,
    /// It stays loose in the catalog, as those do that are only for the backup.
    Copy,
}

impl Lifecycle {
    /// Whether the local segment that holds `offset` is closed, ends by `below`, and is now uploaded.
    pub(super) async fn upload(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        offset: Offset,
        below: Offset,
    ) -> bool {
        let is_due = |segment: &Arc<Segment>| {
            let summary = segment.summary();
            let below = below.min(partition.last_stable_offset());
            summary.closed && summary.end_offset <= below && !segment.is_damaged.load(Relaxed)
        };
        let _no_compaction = partition.copying.read().await;
        let leader = partition.leader();
        let Some(segment) = leader.log.segment_at(offset).filter(is_due) else {
            return false;
        };
        self.send(topic, partition, (leader, segment), Purpose::Tier).await.is_ok()
    }

    /// Replaces the oldest local segments' object, which was made before they were split.
    pub(super) async fn upload_parts(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        whole: RemoteSegment,
    ) -> Result<(), MoveError> {
        let _no_compaction = partition.copying.read().await;
        let (leader, mut uploads) = (partition.leader(), Vec::new());
        let segments = leader.log.segments_from(self.core.kept_local_start(partition));
        for segment in segments.into_iter().take_while(|it| it.base_offset < whole.end_offset) {
            uploads
                .push(self.send(topic, partition, (leader.clone(), segment), Purpose::Copy).await?);
        }
        let parts = uploads.iter().map(|(part, _in_use)| *part).collect();
        Ok(self.core.catalog.commit(vec![Record::Split { log: partition.id, parts }]).await?)
    }

    /// Makes an object of a closed segment, and reports how that went.
    pub(super) async fn send(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        (Replica { volume, log, .. }, segment): (Replica, Arc<Segment>),
        purpose: Purpose,
    ) -> Result<(RemoteSegment, InUse), MoveError> {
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
        let in_use = self.keep(object);
        let uploading =
            core.upload(topic, partition, (log.clone(), segment.clone()), object, purpose);
        let outcome = volume.fuse.unless_blown(uploading).await.unwrap_or_else(|it| Err(it.into()));
        if outcome.is_err() {
            // The commit that records it may be queued still, and the sweep must not come first.
            _ = core.catalog.commit(Vec::new()).await;
        }
        let failure = outcome.as_ref().err().filter(|_| log.holds(&segment));
        core.metrics.tier.upload_time.observe(started.elapsed());
        if let None | Some(MoveError::Tier(_) | MoveError::NoRoom) = failure {
            core.metrics.tier.failed_upload.set(failure);
        }
        partition.has_failed_upload.store(failure.is_some(), Relaxed);
        topic.tally.add(Count::UploadFailures, failure.is_some().into());
        match &outcome {
            Ok(RemoteSegment { object_size, .. }) => {
                topic.tally.add(Count::Uploads, 1);
                topic.tally.add(Count::UploadedBytes, *object_size);
                let duration_ms = started.elapsed().as_millis();
                report!(info, stored_bytes = object_size, duration_ms, %object, "upload finished");
            }
            Err(_) if failure.is_none() => report!(info, "upload no longer needed"),
            Err(MoveError::Disk(error @ StorageError::Damaged { .. })) => {
                core.partitions.suspect(&segment);
                report!(error, %error, "upload put off until the segment is repaired");
            }
            Err(error) => {
                report!(warn, %error, "upload failed; the segment stays on the disk");
            }
        }
        outcome.map(|remote| (remote, in_use))
    }
}

impl Core {
    async fn upload(
        self: &Arc<Self>,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        (log, segment): (Arc<Log>, Arc<Segment>),
        object: ObjectId,
        purpose: Purpose,
    ) -> Result<RemoteSegment, MoveError> {
        let (core, bytes) = (self.clone(), segment.summary().size);
        let claim = disk::run(move || core.claim_for_upload(bytes)).await;
        let mut claim = claim.ok_or(MoveError::NoRoom)?;
        // The tier must never hold an offset that a power cut could have given out again.
        let replicas = partition.crew().replicas.clone();
        for replica in replicas {
            if replica.log.checkpointed() < segment.summary().end_offset {
                replica.volume.checkpoint().await?;
            }
        }
        let (core, topic, read) = (self.clone(), topic.clone(), partition.clone());
        let parts =
            disk::run(move || Parts::new(&core, &topic, &read, (log, segment), object)).await?;
        let (mut parts, mut part) = parts.next().await?;

        let check_fence = || self.tenure.fence().map_or(Ok(()), |_| Err(MoveError::Fenced));
        check_fence()?;
        let mut upload = self.store.begin_upload(object, parts.done().is_none()).await?;
        self.catalog.commit(vec![Record::LooseObject { object, upload_id: upload.id() }]).await?;
        loop {
            check_fence()?;
            upload.send(part).await?;
            claim.shrink_to(bytes.saturating_sub(upload.stored_bytes()));
            if let Some(remote) = parts.done() {
                mutation!(EvictBeforeRecording => {
                    super::removal::remove_local([(&**partition, remote.end_offset)]).await
                });
                upload.finish().await?;
                // An unclean election may be about to give out these offsets again.
                partition.closed().map_or(Ok(()), |_| Err(MoveError::Closed))?;
                if purpose == Purpose::Tier {
                    self.catalog.commit(vec![Record::Uploaded(remote)]).await?;
                }
                return Ok(remote);
            }
            (parts, part) = parts.next().await?;
        }
    }
}

/// A segment's object, made one part at a time. Every batch's CRC is checked on the way.
struct Parts {
    log: Arc<Log>,
    segment: Arc<Segment>,
    walk: Walk,
    encoder: Encoder,
    finished: Option<RemoteSegment>,
}

impl Parts {
    /// Blocks.
    fn new(
        core: &Core,
        topic: &Topic,
        partition: &Partition,
        (log, segment): (Arc<Log>, Arc<Segment>),
        object: ObjectId,
    ) -> disk::Result<Self> {
        let summary = segment.summary();
        let facts = core.upload_facts(topic, partition, &segment)?;
        let origin = Origin {
            object,
            topic_name: topic.entry.name.clone(),
            first_write: summary.first_write,
            last_write: summary.last_write,
        };
        let encoder = Encoder::new(origin, core.policies.upload_codec(facts).into());
        Ok(Self {
            walk: segment.walk()?.with_epochs_of(&log),
            log,
            segment,
            encoder,
            finished: None,
        })
    }

    async fn next(mut self) -> Result<(Self, Bytes), MoveError> {
        background::run(move || {
            let part_bytes = simulated::shrunk(PART_BYTES, 2 << 10);
            while self.finished.is_none() && self.encoder.ready() < part_bytes {
                match self.walk.next_checked()? {
                    Some((header, batch)) => self.encoder.add(&header, batch),
                    None => self.finished = Some(self.finish()?),
                }
            }
            let part = self.encoder.take(part_bytes);
            Ok((self, part))
        })
        .await
    }

    /// Blocks.
    fn finish(&mut self) -> Result<RemoteSegment, MoveError> {
        let mut spanning = Vec::new();
        for end in self.encoder.chunk_ends() {
            let aborted = self.log.aborted(&self.segment, end - 1..end)?;
            spanning.extend(aborted.into_iter().filter(|it| it.last_offset >= end));
        }
        Ok(self.encoder.finish(Aborted::within(&(0..Offset::MAX), spanning))?)
    }

    /// The segment, once its last part has been taken.
    fn done(&self) -> Option<RemoteSegment> {
        self.finished.filter(|_| self.encoder.ready() == 0)
    }
}
