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
    pub grace_bytes: Gauge,
    pub full_volumes: Gauge,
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
        let connections = add(registry, "connections", "Open Kafka connections");
        let grace_bytes = add(registry, "retention_grace_bytes", "Bytes deleted, but still kept");
        let full_volumes = add(registry, "full_volumes", "Volumes that refuse writes for space");
        let mut counter = |name, help| add(registry, name, help);
        Self {
            connections,
            grace_bytes,
            full_volumes,
            bytes_in: counter("bytes_in", "Bytes of batches appended, as producers sent them"),
            records_in: counter("records_in", "Records appended"),
            bytes_out_from_disk: bytes_out.get_or_create_owned(&[("source", "disk")]),
            bytes_out_from_tier: bytes_out.get_or_create_owned(&[("source", "tier")]),
            uploads: counter("tier_uploads", "Segments uploaded"),
            upload_failures: counter("tier_upload_failures", "Uploads that failed"),
            uploaded_bytes: counter("tier_uploaded_bytes", "Bytes of objects uploaded"),
            downloaded_bytes: counter("tier_downloaded_bytes", "Bytes of objects downloaded"),
            download_failures: counter("tier_download_failures", "Downloads that failed"),
            evictions: counter("tier_evictions", "Uploaded segments removed from the disk"),
            deleted_objects: counter("tier_deleted_objects", "Objects deleted from the store"),
        }
    }
}
