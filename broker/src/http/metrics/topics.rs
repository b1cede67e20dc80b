//! The metrics that have a `topic` label.

use std::collections::HashMap;
use std::sync::Arc;

use super::OTHER;
use super::page::Page;
use crate::http::Parts;
use crate::http::problems::fails_to_upload;
use crate::metrics::{Count, Tally};
use crate::partition::{Amount, Footprint, Partitions, Topic};

/// One topic, or all those that share a tally.
#[derive(Default)]
struct Row {
    name: String,
    tally: Arc<Tally>,
    /// If not, it is spared the tier's series.
    uses_tier: bool,
    partitions: usize,
    footprint: Footprint,
    awaiting_upload: Amount,
    failing_partitions: usize,
    awaiting_deletion: usize,
    /// Of the fullest partition, against `retention.bytes` and `local.retention.bytes`.
    fullness: [Option<f64>; 2],
}

impl Row {
    fn take_in(&mut self, topic: &Topic, partitions: &Partitions) {
        let (config, limit) = (&topic.config, |name| topic.facts.configs.parse::<i64>(name));
        let total_max = limit("retention.bytes");
        // -2 stands for the total limit.
        let local_max = limit("local.retention.bytes").filter(|&it| it != -2).or(total_max);
        self.uses_tier |= config.tiered || config.copied;
        self.partitions += topic.partitions.len();
        for partition in topic.online() {
            let own = partitions.footprint(partition);
            self.footprint = self.footprint + own;
            if config.tiered && !config.copy_disabled {
                self.awaiting_upload = self.awaiting_upload + own.closed_local;
            }
            self.failing_partitions += usize::from(fails_to_upload(partitions, topic, partition));
            let uses =
                [(own.total(), total_max), (own.on_disk(), local_max.filter(|_| config.tiered))];
            for (fullest, (used, limit)) in self.fullness.iter_mut().zip(uses) {
                if let Some(limit @ 1..) = limit {
                    *fullest = Some((used.bytes as f64 / limit as f64).max(fullest.unwrap_or(0.0)));
                }
            }
        }
        self.uses_tier |= self.footprint.in_tier().segments > 0;
    }
}

fn rows(Parts { cluster, lifecycle, .. }: &Parts) -> Vec<Row> {
    let (partitions, tallies) = (&cluster.core.partitions, &cluster.core.metrics.topics);
    let row = |name: &str, tally| Row { name: name.into(), tally, ..Row::default() };
    let mut rows = vec![Row { uses_tier: true, ..row(OTHER, tallies.rest.clone()) }];
    let mut places = HashMap::new();
    for topic in partitions.topics() {
        let place = tallies.own(topic.entry.id).map_or(0, |tally| {
            rows.push(row(&topic.entry.name, tally));
            rows.len() - 1
        });
        rows[place].take_in(&topic, partitions);
        places.insert(topic.entry.id, place);
    }
    for (object, _) in lifecycle.idle_objects() {
        rows[places.get(&object.topic).copied().unwrap_or(0)].awaiting_deletion += 1;
    }
    for row in &mut rows {
        // It may have been tiered once.
        let deeds = [Count::Uploads, Count::DeletedObjects].map(|count| row.tally.get(count));
        row.uses_tier |= deeds != [0, 0] || row.awaiting_deletion > 0;
    }
    rows
}

pub(super) fn write(page: &mut Page, parts: &Parts) {
    let rows = rows(parts);
    traffic(page, &rows);
    logs(page, &rows);
    tier(page, &Vec::from_iter(rows.iter().filter(|row| row.uses_tier)));
}

fn traffic(page: &mut Page, rows: &[Row]) {
    for (name, help, count) in [
        ("ottla_produced_bytes_total", "Batches appended, as they were sent", Count::ProducedBytes),
        ("ottla_produced_records_total", "Records appended", Count::ProducedRecords),
    ] {
        page.family(name, help).by("topic", rows.iter().map(|it| (&it.name, it.tally.get(count))));
    }
    let fetched = page.family("ottla_fetched_bytes_total", "Batches given to consumers");
    for Row { name, tally, .. } in rows {
        fetched.add([("topic", name), ("source", &"disk")], tally.get(Count::DiskBytes));
        fetched.add([("topic", name), ("source", &"tier")], tally.get(Count::TierBytes));
    }
}

type Figure = (&'static str, &'static str, fn(&Row) -> u64);

fn logs(page: &mut Page, rows: &[Row]) {
    const FIGURES: [Figure; 3] = [
        ("ottla_partitions", "Partitions", |it| it.partitions as u64),
        ("ottla_log_local_bytes", "On the leaders' disks", |it| it.footprint.on_disk().bytes),
        ("ottla_log_local_segments", "On the leaders' disks", |it| it.footprint.on_disk().segments),
    ];
    for (name, help, of) in FIGURES {
        page.family(name, help).by("topic", rows.iter().map(|it| (&it.name, of(it))));
    }
    for (index, name, help) in [
        (0, "ottla_log_retention_used_ratio", "The largest partition, by retention.bytes"),
        (1, "ottla_log_local_retention_used_ratio", "The same on disk, by local.retention.bytes"),
    ] {
        let limited = rows.iter().filter_map(|it| Some((&it.name, it.fullness[index]?)));
        page.family(name, help).by("topic", limited);
    }
}

fn tier(page: &mut Page, rows: &[&Row]) {
    const FIGURES: [Figure; 7] = [
        ("ottla_log_remote_bytes", "In the tier, uncompressed", |it| it.footprint.in_tier().bytes),
        ("ottla_log_remote_segments", "In the tier", |it| it.footprint.in_tier().segments),
        ("ottla_tier_stored_bytes", "In the tier, as stored", |it| it.footprint.object_bytes),
        ("ottla_tier_upload_lag_bytes", "Closed, not uploaded", |it| it.awaiting_upload.bytes),
        ("ottla_tier_upload_lag_segments", "Closed, not uploaded", |it| {
            it.awaiting_upload.segments
        }),
        ("ottla_tier_delete_lag_objects", "To be deleted", |it| it.awaiting_deletion as u64),
        ("ottla_tier_failing_partitions", "Last upload failed", |it| it.failing_partitions as u64),
    ];
    for (name, help, of) in FIGURES {
        page.family(name, help).by("topic", rows.iter().map(|it| (&it.name, of(it))));
    }
    for (name, help, count) in [
        ("ottla_tier_uploads_total", "Segments uploaded", Count::Uploads),
        ("ottla_tier_uploaded_bytes_total", "Their size as stored", Count::UploadedBytes),
        ("ottla_tier_upload_failures_total", "Uploads that failed", Count::UploadFailures),
        ("ottla_tier_downloads_total", "Reads from the store", Count::Downloads),
        ("ottla_tier_downloaded_bytes_total", "Their size as stored", Count::DownloadedBytes),
        ("ottla_tier_download_failures_total", "Reads that failed", Count::DownloadFailures),
        ("ottla_tier_evictions_total", "Uploaded segments taken off the disk", Count::Evictions),
        ("ottla_tier_deleted_objects_total", "Objects deleted", Count::DeletedObjects),
        ("ottla_tier_delete_failures_total", "Deletions that failed", Count::DeleteFailures),
    ] {
        page.family(name, help).by("topic", rows.iter().map(|it| (&it.name, it.tally.get(count))));
    }
}
