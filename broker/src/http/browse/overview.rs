//! The broker as a whole: what is wrong, what it holds, and the counters that rates come from.

use std::sync::Arc;

use axum::extract::State;
use serde::Serialize;

use super::Browser;
use crate::clock::UnixMillis;
use crate::http::problems::{Problem, problems};
use crate::http::{NoParameters, Reply};
use crate::metrics::Count;
use crate::partition::Footprint;

#[derive(Serialize)]
pub(super) struct Overview {
    problems: Vec<Problem>,
    version: &'static str,
    cluster_id: String,
    time: UnixMillis,
    started: UnixMillis,
    /// By a clock that is never set, so that rates can be taken against it.
    uptime_ms: u128,
    /// Why changes are refused.
    read_only: Option<String>,
    tier: Tier,
    topic_defaults: TopicDefaults,
    topics: usize,
    partitions: usize,
    groups: usize,
    connections: i64,
    storage: Footprint,
    counters: Counters,
}

#[derive(Serialize)]
struct Tier {
    location: String,
    is_default: bool,
    backup_lag_ms: Option<u128>,
}

#[derive(Serialize)]
struct TopicDefaults {
    partitions: i32,
    replication_factor: i16,
    tiered: bool,
}

/// Since the start.
#[derive(Serialize)]
struct Counters {
    bytes_in: u64,
    records_in: u64,
    bytes_out_from_disk: u64,
    bytes_out_from_tier: u64,
    uploaded_bytes: u64,
}

pub(super) async fn show(State(browser): State<Arc<Browser>>, _: NoParameters) -> Reply<Overview> {
    browser.survey(|browser| Ok(browser.overview())).await
}

impl Browser {
    fn overview(&self) -> Overview {
        let (core, topics) = (self.core(), self.core().partitions.topics());
        let (metrics, settings) = (&core.metrics, &core.settings);
        let cluster_id = core.catalog.read().cluster_id.clone();
        let rounds = self.parts.rounds.as_ref().filter(|it| it.has_backup());
        let total = |count| metrics.topics.total(count);
        Overview {
            problems: problems(&self.parts),
            version: env!("CARGO_PKG_VERSION"),
            cluster_id,
            time: core.clock.now(),
            started: self.started.1,
            uptime_ms: self.started.0.elapsed().as_millis(),
            counters: Counters {
                bytes_in: total(Count::ProducedBytes),
                records_in: total(Count::ProducedRecords),
                bytes_out_from_disk: total(Count::DiskBytes),
                bytes_out_from_tier: total(Count::TierBytes),
                uploaded_bytes: total(Count::UploadedBytes),
            },
            read_only: core.gate.reason().map(Into::into),
            tier: Tier {
                location: core.store.location.clone(),
                is_default: settings.tier.is_default,
                backup_lag_ms: rounds.map(|it| it.lag().as_millis()),
            },
            topic_defaults: TopicDefaults {
                partitions: settings.num_partitions,
                replication_factor: settings.default_replication_factor,
                tiered: core.partitions.live().topic_defaults.tiers_new_topics(),
            },
            topics: topics.len(),
            partitions: topics.iter().map(|it| it.partitions.len()).sum(),
            groups: self.parts.groups.list().len(),
            connections: metrics.connections.get(),
            storage: topics.iter().map(|it| core.partitions.topic_footprint(it)).sum(),
        }
    }
}
