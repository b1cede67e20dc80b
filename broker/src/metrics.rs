//! What `/metrics` reports. No label comes from a client, so the number of series is bounded.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

/// The data path's figures. The policy host registers its own. Clones count together.
#[derive(Clone, Default)]
pub(crate) struct Metrics {
    pub connections: Gauge,
    pub bytes_in: Counter,
    pub records_in: Counter,
    pub bytes_out_from_disk: Counter,
    pub bytes_out_from_tier: Counter,
    pub uploads: Counter,
    pub upload_failures: Counter,
    pub uploaded_bytes: Counter,
    pub downloaded_bytes: Counter,
    pub download_failures: Counter,
    pub evictions: Counter,
    pub deleted_objects: Counter,
    pub manifests: Counter,
    pub fenced: Gauge,
    pub compacted_bytes: Counter,
    pub compaction_failures: Counter,
    pub grace_bytes: Gauge,
    pub full_volumes: Gauge,
    pub failed_volumes: Gauge,
    pub offline_volumes: Gauge,
    pub under_replicated_partitions: Gauge,
    pub leaderless_partitions: Gauge,
    pub copied_bytes: Counter,
    pub scrubbed_bytes: Counter,
    pub repaired_batches: Counter,
    pub unrepaired_segments: Counter,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        fn add<M: Metric + Default + Clone>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(format!("ottla_{name}"), help, metric.clone());
            metric
        }
        let bytes_out: Family<[(&str, &str); 1], Counter> =
            add(registry, "bytes_out", "Bytes of batches given to consumers");
        Self {
            connections: add(registry, "connections", "Open Kafka connections"),
            grace_bytes: add(registry, "retention_grace_bytes", "Bytes deleted, but still kept"),
            compacted_bytes: add(registry, "compaction_freed_bytes", "Bytes freed by compaction"),
            compaction_failures: add(registry, "compaction_failures", "Compactions that failed"),
            full_volumes: add(registry, "full_volumes", "Volumes that refuse writes for space"),
            failed_volumes: add(
                registry,
                "failed_volumes",
                "Volumes that have failed or are missing",
            ),
            offline_volumes: add(registry, "offline_volumes", "Volumes that were taken offline"),
            under_replicated_partitions: add(
                registry,
                "under_replicated_partitions",
                "Partitions with a replica that is not in sync",
            ),
            leaderless_partitions: add(
                registry,
                "leaderless_partitions",
                "Partitions that cannot be read or written",
            ),
            copied_bytes: add(
                registry,
                "replica_copied_bytes",
                "Bytes copied to catch up or to move",
            ),
            scrubbed_bytes: add(
                registry,
                "scrub_checked_bytes",
                "Bytes of batches checked by scrubs",
            ),
            repaired_batches: add(
                registry,
                "scrub_repaired_batches",
                "Batches mended from another copy",
            ),
            unrepaired_segments: add(
                registry,
                "scrub_unrepaired",
                "Times that damage could not be mended",
            ),
            bytes_in: add(
                registry,
                "bytes_in",
                "Bytes of batches appended, as producers sent them",
            ),
            records_in: add(registry, "records_in", "Records appended"),
            bytes_out_from_disk: bytes_out.get_or_create_owned(&[("source", "disk")]),
            bytes_out_from_tier: bytes_out.get_or_create_owned(&[("source", "tier")]),
            uploads: add(registry, "tier_uploads", "Segments uploaded"),
            upload_failures: add(registry, "tier_upload_failures", "Uploads that failed"),
            uploaded_bytes: add(registry, "tier_uploaded_bytes", "Bytes of objects uploaded"),
            downloaded_bytes: add(registry, "tier_downloaded_bytes", "Bytes of objects downloaded"),
            download_failures: add(registry, "tier_download_failures", "Downloads that failed"),
            manifests: add(registry, "tier_manifests", "Manifests written"),
            fenced: add(registry, "tier_fenced", "1 once another broker has taken the tier over"),
            evictions: add(registry, "tier_evictions", "Uploaded segments removed from the disk"),
            deleted_objects: add(
                registry,
                "tier_deleted_objects",
                "Objects deleted from the store",
            ),
        }
    }
}
