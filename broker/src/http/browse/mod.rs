//! The part of the admin API that the dashboard is drawn from: topics, records and groups.
//!
//! Everything is worked out when it is asked for, so none of it costs anything until then.

mod groups;
mod list;
mod members;
mod overview;
mod partitions;
mod record;
mod records;
mod topics;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::turns::Turns;
use super::{Parts, Refusal, Reply};
use crate::clock::UnixMillis;
use crate::lifecycle::Core;
use crate::wire::{ApiError, ErrorCode};

/// Each may hold one batch, decompressed.
const READS_MAX: usize = 2;

struct Browser {
    parts: Parts,
    started: (Instant, UnixMillis),
    listing: Turns,
    /// For each step through records. A wait for the store is none, so it holds up no other read.
    reading: Arc<Semaphore>,
    /// For each search by time, which does include its waits.
    seeking: Arc<Semaphore>,
}

pub(super) fn router(parts: Parts) -> Router {
    let started = (Instant::now(), parts.cluster.core.clock.now());
    let [reading, seeking] = [READS_MAX; 2].map(|places| Arc::new(Semaphore::new(places)));
    Router::new()
        .route("/overview", get(overview::show))
        .route("/topics", get(topics::list).post(topics::create))
        .route("/topics/{name}", get(topics::show))
        .route("/partitions", get(partitions::list))
        .route("/records", get(records::list))
        .route("/groups", get(groups::list))
        .route("/positions", get(groups::positions))
        .route("/members", get(members::list))
        .with_state(Arc::new(Browser {
            parts,
            started,
            listing: Turns::default(),
            reading,
            seeking,
        }))
}

impl Browser {
    fn core(&self) -> &Core {
        &self.parts.cluster.core
    }

    /// For work that grows with the number of segments or offsets. It takes one core at most.
    async fn survey<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        self.listing.clone().run(move || work(&self)).await.map(Json)
    }
}

fn bad_request(cause: impl ToString) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, cause)
}

impl From<ApiError> for Refusal {
    fn from(ApiError { code, message }: ApiError) -> Self {
        let status = match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::GROUP_ID_NOT_FOUND => {
                StatusCode::NOT_FOUND
            }
            ErrorCode::TOPIC_ALREADY_EXISTS | ErrorCode::OFFSET_OUT_OF_RANGE => {
                StatusCode::CONFLICT
            }
            ErrorCode::KAFKA_STORAGE_ERROR
            | ErrorCode::NOT_LEADER_OR_FOLLOWER
            | ErrorCode::LEADER_NOT_AVAILABLE
            | ErrorCode::BROKER_NOT_AVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, message)
    }
}
