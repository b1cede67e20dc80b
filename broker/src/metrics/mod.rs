//! What the broker counts as it works. Whatever can be read off its state is not kept here, but
//! worked out for each scrape by `http/metrics`, which also has the names.
//!
//! Counting a batch, or a request without errors, takes no lock, allocation or look-up.

mod histogram;
mod last_failure;
mod requests;
mod topics;

use std::ops::Deref;
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

pub(crate) use histogram::{Distribution, Histogram};
pub(crate) use last_failure::LastFailure;
use requests::Requests;
use topics::Topics;
pub(crate) use topics::{Count, Tally};

/// Clones count together.
#[derive(Clone, Default)]
pub(crate) struct Metrics(Arc<Figures>);

#[derive(Default)]
pub(crate) struct Figures {
    pub topics: Topics,
    pub requests: Requests,
    pub connections: Gauge,
    pub authentication_failures: AuthenticationFailures,
    pub authorization_failures: Counter,
    pub tier: Tier,
    pub compacted_bytes: Counter,
    pub compaction_failures: Counter,
    pub grace_bytes: Gauge,
    pub copied_bytes: Counter,
    pub scrubbed_bytes: Counter,
    pub repaired_batches: Counter,
    pub unrepaired_segments: Counter,
}

#[derive(Default)]
pub(crate) struct AuthenticationFailures {
    pub tls: Counter,
    pub sasl: Counter,
}

/// What is not counted by topic.
#[derive(Default)]
pub(crate) struct Tier {
    pub upload_time: Histogram,
    pub download_time: Histogram,
    pub queued_downloads: Gauge,
    pub expired_fetches: Counter,
    pub manifests: Counter,
    /// These two are a read-only broker's, in seconds.
    pub view_age: Gauge,
    pub view_written_at: Gauge,
    pub failed_upload: LastFailure,
    pub failed_download: LastFailure,
    pub failed_deletion: LastFailure,
    /// To write one, or in a read-only broker to read one.
    pub failed_manifest: LastFailure,
}

impl Metrics {
    /// So many topics are counted apart, and all further ones together.
    pub fn new(topics_max: usize) -> Self {
        Self(Arc::new(Figures { topics: Topics::new(topics_max), ..Figures::default() }))
    }
}

impl Deref for Metrics {
    type Target = Figures;

    fn deref(&self) -> &Figures {
        &self.0
    }
}
