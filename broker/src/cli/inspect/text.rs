//! What `ottla inspect` prints for people. Rows are printed as they come, so columns have fixed widths.

use std::fmt::{Display, Write};
use std::time::{Duration, UNIX_EPOCH};

use ottla_policy_sdk::ByteSize;
use serde::Serialize;

use crate::audit::inspect::{
    BackupItem, BatchItem, CodecItem, Item, PartitionItem, RecordItem, Total, ratio,
};
use crate::cli::output::count;
use crate::clock::{UnixMillis, show_time};
use crate::record::{Codec, Offset};
use crate::text::inert;

/// Each heading with its width, which is negative for a column of numbers.
type Columns = &'static [(&'static str, isize)];

const BATCHES: Columns = &[
    ("OFFSETS", 15),
    ("RECORDS", -7),
    ("BYTES", -9),
    ("CODEC", 6),
    ("RATIO", -6),
    ("LATEST TIME", 24),
    ("CRC", 11),
    ("EPOCH", -5),
    ("PRODUCER", 0),
];
const CODECS: Columns = &[
    ("CODEC", 6),
    ("BYTES", -14),
    ("RATIO", -6),
    ("SPEED", -12),
    ("IN BATCHES OF 1 MiB", -19),
    ("RATIO", -6),
];
const OFFSET_ENTRIES: Columns = &[("LAST OFFSET", -14), ("POSITION", -10)];
const TIME_ENTRIES: Columns = &[("LAST OFFSET", -14), ("LATEST TIME", 0)];
const ABORT_ENTRIES: Columns = &[("OFFSETS", 23), ("PRODUCER", -10), ("LAST STABLE OFFSET", -18)];
const JOURNAL: Columns = &[
    ("TOPIC ID", 36),
    ("PARTITION", -9),
    ("END OFFSET", -12),
    ("SEGMENT", -12),
    ("POSITION", -10),
    ("BYTES", -8),
];
const PARTITIONS: Columns = &[
    ("PARTITION", 24),
    ("START", -10),
    ("END", -10),
    ("ON DISK", -16),
    ("IN TIER", -16),
    ("IN SYNC", 10),
    ("DIRECTORY", 0),
];
const BACKUPS: Columns = &[
    ("PARTITION", 24),
    ("KEPT AS", 9),
    ("START", -10),
    ("RESTORES TO", -11),
    ("END", -10),
    ("OBJECTS", -16),
];

#[derive(Default)]
pub(super) struct Page {
    /// Of the table whose headings are the last that were printed.
    columns: Columns,
}

impl Page {
    pub fn add(&mut self, item: &Item) -> String {
        let line = match item {
            Item::File { path, bytes } => {
                self.columns = &[];
                format!("{}: {}", path.display(), size(*bytes))
            }
            Item::Object {
                key,
                topic,
                partition,
                first_offset,
                last_offset,
                bytes,
                stored_bytes,
            } => {
                self.columns = &[];
                let (bytes, stored) = (size(*bytes), size(*stored_bytes));
                format!(
                    "{key}: {topic}-{partition}, offsets {first_offset}-{last_offset}, {bytes} stored in {stored}"
                )
            }
            Item::Chunk { first_offset, last_offset, codec, bytes, stored_bytes } => format!(
                "Chunk with offsets {first_offset}-{last_offset}: {} stored in {} with {}",
                size(*bytes),
                size(*stored_bytes),
                name(codec)
            ),
            Item::Batch(batch) => return self.batch(batch),
            Item::Record(it) => record(it),
            Item::Damage { detail, .. } => format!("DAMAGE: {detail}"),
            Item::TornTail { position, bytes } => {
                format!(
                    "{bytes} bytes from byte {position} on are not whole. They were never synced, so nothing is lost."
                )
            }
            &Item::Total(Total { batches, records, bytes, uncompressed_bytes }) => format!(
                "Total: {batches} batch{}, {}, {} ({} uncompressed, ratio {:.2})",
                if batches == 1 { "" } else { "es" },
                count(records as usize, "record"),
                size(bytes),
                size(uncompressed_bytes),
                ratio(uncompressed_bytes, bytes)
            ),
            Item::Codec(codec) => return self.codec(codec),
            Item::OffsetEntry { last_offset, position } => {
                return self.row(OFFSET_ENTRIES, &[last_offset, position]);
            }
            Item::TimeEntry { timestamp, last_offset } => {
                return self.row(TIME_ENTRIES, &[last_offset, &time(*timestamp)]);
            }
            Item::AbortEntry { producer_id, first_offset, last_offset, last_stable_offset } => {
                return self.row(
                    ABORT_ENTRIES,
                    &[&span(*first_offset, *last_offset), producer_id, last_stable_offset],
                );
            }
            Item::JournalEntry { topic_id, partition, end_offset, segment, position, bytes } => {
                return self
                    .row(JOURNAL, &[topic_id, partition, end_offset, segment, position, bytes]);
            }
            Item::Commit { position, contents } => format!("{position:>9}  {contents}"),
            Item::DataDir { cluster_id, is_running, tier } => format!(
                "Cluster {cluster_id}, {}. Tier: {}",
                if *is_running { "running" } else { "not running" },
                tier.as_deref().unwrap_or("none yet")
            ),
            Item::Volume { id, path, standing, stopped_cleanly } => {
                let stop = stopped_cleanly.map_or("", |it| {
                    if it { ", stopped cleanly" } else { ", not stopped cleanly" }
                });
                format!(
                    "Volume {id}: {}, {}{stop}",
                    path.display(),
                    standing.as_ref().map_or("unknown".into(), name)
                )
            }
            Item::Partition(partition) => return self.partition(partition),
            Item::Manifest {
                number,
                time,
                cluster_id,
                writer_epoch,
                writer_state,
                groups,
                policies,
            } => format!(
                "Manifest {number} of {}, by cluster {cluster_id} in its start {writer_epoch}: {}. Groups: {groups}. Policies: {policies}.",
                show_time(*time),
                name(writer_state)
            ),
            Item::Backup(backup) => return self.backup(backup),
        };
        format!("{}\n", inert(&line))
    }

    fn batch(&mut self, it: &BatchItem) -> String {
        let &BatchItem { producer_id: id, producer_epoch: epoch, base_sequence, .. } = it;
        let mut notes = match it.marker {
            _ if id < 0 => "-".into(),
            Some(marker) => format!("{id} epoch {epoch}, {} marker", marker.to_uppercase()),
            None => format!("{id} epoch {epoch}, sequence {base_sequence}"),
        };
        let horizon = it.delete_horizon.map(|at| format!("delete horizon {}", time(at)));
        let flags = [
            (it.transactional && it.marker.is_none(), "transactional"),
            (it.log_append_time, "LogAppendTime"),
        ];
        for note in flags.into_iter().filter(|it| it.0).map(|it| it.1).chain(horizon.as_deref()) {
            _ = write!(notes, ", {note}");
        }
        let (offsets, crc) = (span(it.first_offset, it.last_offset), format!("{:08x} ok", it.crc));
        let (codec, ratio, time) =
            (name(&it.codec), format!("{:.2}", it.ratio), time(it.max_timestamp));
        self.row(
            BATCHES,
            &[
                &offsets,
                &it.records,
                &it.bytes,
                &codec,
                &ratio,
                &time,
                &crc,
                &it.leader_epoch,
                &notes,
            ],
        )
    }

    fn codec(&mut self, it: &CodecItem) -> String {
        let speed = if it.codec == Codec::None {
            "-".into()
        } else {
            format!("{:.0} MB/s", it.bytes_per_second / 1e6)
        };
        let [ratio, large_ratio] = [it.ratio, it.large_batch_ratio].map(|it| format!("{it:.2}"));
        self.row(
            CODECS,
            &[&name(&it.codec), &it.bytes, &ratio, &speed, &it.large_batch_bytes, &large_ratio],
        )
    }

    fn partition(&mut self, it: &PartitionItem) -> String {
        let list = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
        let name = format!("{}-{}", it.topic, it.partition);
        let (local, tiered) =
            (share(it.segments, it.bytes), share(it.tiered_segments, it.tiered_bytes));
        let in_sync = format!("{} of {}", list(&it.in_sync), list(&it.replicas));
        let dir = it.dir.as_ref().map_or("-".into(), |it| it.display().to_string());
        self.row(
            PARTITIONS,
            &[&name, &it.start_offset, &it.end_offset, &local, &tiered, &in_sync, &dir],
        )
    }

    fn backup(&mut self, it: &BackupItem) -> String {
        let partition = format!("{}-{}", it.topic, it.partition);
        let point = it.restore_point.map_or("-".into(), |it| it.to_string());
        let objects = share(it.objects, it.stored_bytes);
        self.row(
            BACKUPS,
            &[&partition, &name(&it.keeping), &it.start_offset, &point, &it.end_offset, &objects],
        )
    }

    fn row(&mut self, columns: Columns, cells: &[&dyn Display]) -> String {
        let line = |cells: &mut dyn Iterator<Item = String>| {
            let cells = cells.zip(columns).map(|(cell, &(_, width))| match width.unsigned_abs() {
                chars if width < 0 => format!("{cell:>chars$}"),
                chars => format!("{cell:<chars$}"),
            });
            format!("{}\n", inert(Vec::from_iter(cells).join("  ").trim_end()))
        };
        let is_new = std::mem::replace(&mut self.columns, columns) != columns;
        let headings = is_new.then(|| line(&mut columns.iter().map(|it| it.0.to_owned())));
        headings.unwrap_or_default() + &line(&mut cells.iter().map(ToString::to_string))
    }
}

/// The value comes last, so it needs no quotes.
fn record(RecordItem { offset, timestamp, key, value, headers }: &RecordItem) -> String {
    let quoted = |bytes: Option<&[u8]>| {
        bytes.map_or("null".into(), |it| format!("\"{}\"", escaped(it, true)))
    };
    let mut line =
        format!("  {offset}  {}  key={}", time(*timestamp), quoted(key.as_ref().map(|it| it.0)));
    for (name, value) in headers {
        _ = write!(
            line,
            "  header {}={}",
            quoted(Some(name.0)),
            quoted(value.as_ref().map(|it| it.0))
        );
    }
    line + &value
        .as_ref()
        .map_or("  tombstone".into(), |it| format!("  value={}", escaped(it.0, false)))
}

/// Text that stays on its line, and from which the bytes can be told.
fn escaped(bytes: &[u8], is_quoted: bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for char in chunk.valid().chars() {
            match char {
                '\'' => text.push(char),
                '"' if !is_quoted => text.push(char),
                _ => text.extend(char.escape_debug()),
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

/// As JSON has it.
fn name(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().trim_matches('"').replace('_', " ")
}

fn span(first: Offset, last: Offset) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

fn size(bytes: u64) -> ByteSize {
    ByteSize::new(bytes)
}

fn share(segments: usize, bytes: u64) -> String {
    if segments == 0 { "-".into() } else { format!("{} in {segments}", size(bytes)) }
}

/// A producer may send any number, and the format ends with the year 9999.
fn time(time: UnixMillis) -> String {
    match u64::try_from(time) {
        Ok(millis @ ..253_402_300_800_000) => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(millis)).to_string()
        }
        _ if time == -1 => "-".into(),
        _ => time.to_string(),
    }
}
