//! What `/metrics` reports. No label comes from a client, so the number of series is bounded.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The data path's figures. The policy host registers its own.
#[derive(Default)]
pub(crate) struct Metrics {
    pub bytes_in: Counter,
}
