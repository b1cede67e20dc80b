//! The admin API under `/api/v1/volumes`, which `ottla volume` talks to. It answers in JSON.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::{NoParameters, Refusal, Reply};
use crate::cluster::{Cluster, NewVolume, ScrubReport, VolumeError, VolumeStatus};

/// A change goes on if its client hangs up, so connections do not bound them.
const CHANGES_MAX: usize = 4;
/// A scrub of large disks outlasts any connection, so its client is told to ask again.
const SCRUB_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Volumes {
    cluster: Arc<Cluster>,
    changing: Arc<Semaphore>,
    scrub: watch::Sender<Scrub>,
}

/// The latest scrub that was asked for since the broker started.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum Scrub {
    NotStarted,
    Running,
    Finished(ScrubReport),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Risk {
    #[serde(default)]
    accept_data_loss: bool,
}

pub(super) fn router(cluster: Arc<Cluster>) -> Router {
    let changing = Arc::new(Semaphore::new(CHANGES_MAX));
    Router::new()
        .route("/", get(list).post(add))
        .route("/{id}", delete(remove))
        .route("/{id}/offline", post(take_offline))
        .route("/{id}/online", post(bring_online))
        .route("/scrub", get(await_scrub).post(start_scrub))
        .with_state(Volumes { cluster, changing, scrub: watch::Sender::new(Scrub::NotStarted) })
}

impl Volumes {
    /// In a task of its own, which keeps the change's place until it has ended.
    async fn change<T: Send + 'static, Change>(
        self,
        change: impl FnOnce(Arc<Cluster>) -> Change,
    ) -> Reply<T>
    where
        Change: Future<Output = Result<T, VolumeError>> + Send + 'static,
    {
        let (place, change) = (self.changing.acquire_owned().await, change(self.cluster));
        match tokio::spawn(async move { (change.await, place).0 }).await {
            Ok(outcome) => Ok(Json(outcome?)),
            Err(cause) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause)),
        }
    }
}

async fn list(State(volumes): State<Volumes>, _: NoParameters) -> Json<Vec<VolumeStatus>> {
    Json(volumes.cluster.volumes())
}

async fn add(State(volumes): State<Volumes>, _: NoParameters, body: Bytes) -> Reply<VolumeStatus> {
    let bad = |cause| Refusal::new(StatusCode::BAD_REQUEST, cause);
    let new: NewVolume = serde_json::from_slice(&body)
        .map_err(|cause| bad(format!("the body does not describe a volume: {cause}")))?;
    if !new.path.is_absolute() {
        return Err(bad("the path must be absolute".into()));
    }
    volumes.change(|cluster| async move { cluster.add_volume(new).await }).await
}

/// Answers with the volumes that remain.
async fn remove(
    State(volumes): State<Volumes>,
    Path(id): Path<i32>,
    _: NoParameters,
) -> Reply<Vec<VolumeStatus>> {
    let remove = |cluster: Arc<Cluster>| async move {
        cluster.remove_volume(id).await?;
        Ok(cluster.volumes())
    };
    volumes.change(remove).await
}

async fn take_offline(
    State(volumes): State<Volumes>,
    Path(id): Path<i32>,
    Query(Risk { accept_data_loss }): Query<Risk>,
) -> Reply<VolumeStatus> {
    volumes.change(|cluster| async move { cluster.take_offline(id, accept_data_loss).await }).await
}

async fn bring_online(
    State(volumes): State<Volumes>,
    Path(id): Path<i32>,
    Query(Risk { accept_data_loss }): Query<Risk>,
) -> Reply<VolumeStatus> {
    volumes.change(|cluster| async move { cluster.bring_online(id, accept_data_loss).await }).await
}

/// Joins the scrub that is running, if one is.
async fn start_scrub(
    State(volumes): State<Volumes>,
    none: NoParameters,
) -> (StatusCode, Json<Scrub>) {
    if !matches!(volumes.scrub.send_replace(Scrub::Running), Scrub::Running) {
        let Volumes { cluster, scrub, .. } = volumes.clone();
        let scrubbing =
            async move { _ = scrub.send_replace(Scrub::Finished(cluster.scrub().await)) };
        volumes.cluster.core.tasks.spawn(scrubbing);
    }
    await_scrub(State(volumes), none).await
}

async fn await_scrub(State(volumes): State<Volumes>, _: NoParameters) -> (StatusCode, Json<Scrub>) {
    let mut scrub = volumes.scrub.subscribe();
    match timeout(SCRUB_WAIT, scrub.wait_for(|it| !matches!(it, Scrub::Running))).await {
        Ok(Ok(scrub)) => (StatusCode::OK, Json(scrub.clone())),
        _ => (StatusCode::ACCEPTED, Json(Scrub::Running)),
    }
}

impl From<VolumeError> for Refusal {
    fn from(error: VolumeError) -> Self {
        let status = match error {
            VolumeError::Unknown(_) => StatusCode::NOT_FOUND,
            VolumeError::Refused(_) | VolumeError::Fault(_) | VolumeError::Listen(_) => {
                StatusCode::CONFLICT
            }
            VolumeError::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}
