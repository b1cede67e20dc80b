//! What an inspection finds, one thing at a time. As JSON, this is part of the command's interface.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;
use uuid::Uuid;

use crate::backup::{Keeping, WriterState};
use crate::catalog::Standing;
use crate::clock::UnixMillis;
use crate::record::{Codec, Offset};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Item<'a> {
    /// What follows is in it.
    File {
        path: PathBuf,
        bytes: u64,
    },
    Object {
        key: String,
        topic: String,
        partition: i32,
        first_offset: Offset,
        last_offset: Offset,
        bytes: u64,
        stored_bytes: u64,
    },
    Chunk {
        first_offset: Offset,
        last_offset: Offset,
        codec: Codec,
        bytes: u64,
        stored_bytes: u64,
    },
    Batch(BatchItem),
    Record(RecordItem<'a>),
    Damage {
        detail: String,
        first_offset: Option<Offset>,
        last_offset: Option<Offset>,
    },
    /// What a write that is under way, or was cut short, leaves beyond all that is synced.
    TornTail {
        position: u64,
        bytes: u64,
    },
    Total(Total),
    Codec(CodecItem),
    OffsetEntry {
        last_offset: Offset,
        position: u64,
    },
    TimeEntry {
        timestamp: UnixMillis,
        last_offset: Offset,
    },
    AbortEntry {
        producer_id: i64,
        first_offset: Offset,
        last_offset: Offset,
        last_stable_offset: Offset,
    },
    JournalEntry {
        topic_id: Uuid,
        partition: i32,
        end_offset: Offset,
        segment: Offset,
        position: u64,
        bytes: usize,
    },
    Commit {
        position: usize,
        contents: Value,
    },
    DataDir {
        cluster_id: String,
        is_running: bool,
        tier: Option<String>,
    },
    Volume {
        id: i32,
        path: PathBuf,
        standing: Option<Standing>,
        stopped_cleanly: Option<bool>,
    },
    Partition(PartitionItem),
    Manifest {
        number: u64,
        time: UnixMillis,
        cluster_id: String,
        writer_epoch: u32,
        writer_state: WriterState,
        groups: usize,
        policies: usize,
    },
    Backup(BackupItem),
}

#[derive(Serialize)]
pub(crate) struct BatchItem {
    pub first_offset: Offset,
    pub last_offset: Offset,
    /// In the segment.
    pub position: u64,
    pub records: i32,
    pub bytes: usize,
    pub uncompressed_bytes: usize,
    pub ratio: f64,
    pub codec: Codec,
    pub max_timestamp: UnixMillis,
    pub log_append_time: bool,
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub transactional: bool,
    pub marker: Option<&'static str>,
    pub delete_horizon: Option<UnixMillis>,
    /// It fits the batch. One that does not is damage.
    pub crc: u32,
}

#[derive(Serialize)]
pub(crate) struct RecordItem<'a> {
    pub offset: Offset,
    pub timestamp: UnixMillis,
    pub key: Option<Contents<'a>>,
    pub value: Option<Contents<'a>>,
    pub headers: Vec<(Contents<'a>, Option<Contents<'a>>)>,
}

/// As JSON a string if it is UTF-8, and else `{"base64": ...}`.
pub(crate) struct Contents<'a>(pub &'a [u8]);

impl Serialize for Contents<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("base64", &STANDARD.encode(self.0))?;
        map.end()
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Total {
    pub batches: u64,
    pub records: u64,
    pub bytes: u64,
    pub uncompressed_bytes: u64,
}

/// What a codec at its default level makes of the batches.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct CodecItem {
    pub codec: Codec,
    pub bytes: u64,
    pub ratio: f64,
    /// Of uncompressed records, on one core.
    pub bytes_per_second: f64,
    /// If batches were of 1 MiB, as the chunks in the tier are.
    pub large_batch_bytes: u64,
    pub large_batch_ratio: f64,
}

#[derive(Serialize)]
pub(crate) struct PartitionItem {
    pub topic: String,
    pub partition: i32,
    pub start_offset: Offset,
    /// As far as it is known to be synced.
    pub end_offset: Offset,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub segments: usize,
    pub bytes: u64,
    pub tiered_segments: usize,
    pub tiered_bytes: u64,
    /// Of the replica that these figures are of.
    pub dir: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct BackupItem {
    pub topic: String,
    pub partition: i32,
    pub keeping: Keeping,
    pub start_offset: Offset,
    pub restore_point: Option<Offset>,
    /// On the writer, when the manifest was made.
    pub end_offset: Offset,
    pub objects: usize,
    pub stored_bytes: u64,
}

pub(crate) fn ratio(uncompressed: u64, stored: u64) -> f64 {
    (uncompressed as f64 / stored.max(1) as f64 * 100.0).round() / 100.0
}
