//! The admin API under `/api/v1`, which `ottla policy` talks to. It answers in JSON.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Query, RawQuery, State};
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::modules::Modules;
use super::{NoParameters, Refusal, Reply, wishes};
use crate::disk::{self, StorageError};
use crate::lifecycle::{Core, Lifecycle, Restored, UndeleteError};
use crate::policy::{ChangeError, Entry, Listing, Question, Report, Search, Step, Wishes};

#[derive(Clone)]
struct Admin {
    core: Arc<Core>,
    lifecycle: Arc<Lifecycle>,
    /// Work goes on if its client hangs up, so connections do not bound it. There are two queues,
    /// so that no replay holds up a rollback.
    changing: Arc<Semaphore>,
    studying: Arc<Semaphore>,
    modules: Modules,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Undeletion {
    pub restored: Vec<Restored>,
    /// The policies that would delete some of the topic at their next pass.
    pub threatened_by: Vec<String>,
}

pub(super) fn router(core: Arc<Core>, lifecycle: Arc<Lifecycle>) -> Router {
    let [changing, studying] = [2, 2].map(|places| Arc::new(Semaphore::new(places)));
    Router::new()
        .route("/policies", get(list))
        .route("/policies/{name}", put(load).delete(unload))
        .route("/policies/{name}/promote", post(promote))
        .route("/policies/{name}/rollback", post(roll_back))
        .route("/policies/{name}/plan", post(plan))
        .route("/policies/{name}/replay", post(replay))
        .route("/decisions", get(decisions))
        .route("/decisions/{id}/facts", get(facts))
        .route("/topics/{name}/undelete", post(undelete))
        .with_state(Admin { core, lifecycle, changing, studying, modules: Modules::new() })
}

impl Admin {
    async fn run<T: Send + 'static>(
        &self,
        queue: &Arc<Semaphore>,
        work: impl FnOnce(&Core) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        let (place, core) = (queue.clone().acquire_owned().await, self.core.clone());
        disk::run(move || (work(&core), place).0).await.map(Json)
    }

    /// Answers with what there is of the policy afterwards, once its earlier version is out of work.
    async fn change(
        &self,
        name: String,
        change: impl FnOnce(&Core, &str) -> Result<(), ChangeError> + Send + 'static,
    ) -> Reply<Vec<Listing>> {
        let reply = self.run(&self.changing, move |core| {
            change(core, &name)?;
            Ok(Vec::from_iter(core.policy_listings().into_iter().filter(|it| it.name == name)))
        });
        let reply = reply.await?;
        self.lifecycle.await_retention().await;
        Ok(reply)
    }

    async fn take(&self, name: String, step: Step) -> Reply<Vec<Listing>> {
        self.change(name, move |core, name| core.policies.take(name, &step)).await
    }
}

async fn list(State(admin): State<Admin>, _: NoParameters) -> Reply<Vec<Listing>> {
    admin.run(&admin.changing, |core| Ok(core.policy_listings())).await
}

async fn load(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    query: RawQuery,
    body: Body,
) -> Reply<Vec<Listing>> {
    let module = admin.modules.receive(body).await?;
    let wishes = read_wishes(query)?;
    admin.change(name, move |core, name| core.policies.install(name, module.wasm(), wishes)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unloading {
    #[serde(default)]
    shadow: bool,
}

async fn unload(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    Query(Unloading { shadow }): Query<Unloading>,
) -> Reply<Vec<Listing>> {
    admin.take(name, Step::Unload { only_shadow: shadow }).await
}

async fn promote(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    _: NoParameters,
) -> Reply<Vec<Listing>> {
    admin.take(name, Step::Promote).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RollingBack {
    to: Option<String>,
}

async fn roll_back(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    Query(RollingBack { to }): Query<RollingBack>,
) -> Reply<Vec<Listing>> {
    admin.take(name, Step::RollBack { to }).await
}

async fn plan(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    query: RawQuery,
    body: Body,
) -> Reply<Report> {
    let module = admin.modules.receive(body).await?;
    let wishes = read_wishes(query)?;
    let plan =
        move |core: &Core| Ok(core.plan(&core.policies.candidate(&name, module.wasm(), wishes)?));
    admin.run(&admin.studying, plan).await
}

async fn replay(
    State(admin): State<Admin>,
    Path(name): Path<String>,
    query: RawQuery,
    body: Body,
) -> Reply<Report> {
    let module = admin.modules.receive(body).await?;
    let wishes = read_wishes(query)?;
    let replay = move |Core { policies, .. }: &Core| {
        Ok(policies.replay(&policies.candidate(&name, module.wasm(), wishes)?)?)
    };
    admin.run(&admin.studying, replay).await
}

async fn decisions(State(admin): State<Admin>, Query(search): Query<Search>) -> Reply<Vec<Entry>> {
    admin.run(&admin.studying, move |core| Ok(core.policies.decisions(&search)?)).await
}

async fn facts(
    State(admin): State<Admin>,
    Path(id): Path<u64>,
    _: NoParameters,
) -> Reply<Question> {
    let gone = move || {
        let cause =
            format!("the decision log has no facts for entry {id}; it keeps only the newest");
        Refusal::new(StatusCode::NOT_FOUND, cause)
    };
    admin.run(&admin.studying, move |core| core.policies.question(id)?.ok_or_else(gone)).await
}

async fn undelete(
    State(admin): State<Admin>,
    Path(topic): Path<String>,
    _: NoParameters,
) -> Reply<Undeletion> {
    let restored = admin.lifecycle.undelete(&topic).await?;
    let reply =
        move |core: &Core| Ok(Undeletion { restored, threatened_by: core.would_delete(&topic) });
    admin.run(&admin.changing, reply).await
}

fn read_wishes(RawQuery(query): RawQuery) -> Result<Wishes, Refusal> {
    let wishes = wishes::from_query(query.as_deref().unwrap_or_default());
    wishes.map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))
}

impl From<ChangeError> for Refusal {
    fn from(error: ChangeError) -> Self {
        let status = match error {
            ChangeError::Unknown => StatusCode::NOT_FOUND,
            ChangeError::Refused(_) | ChangeError::Module(_) => StatusCode::BAD_REQUEST,
            ChangeError::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<UndeleteError> for Refusal {
    fn from(error: UndeleteError) -> Self {
        match error {
            UndeleteError::UnknownTopic(_) => Self::new(StatusCode::NOT_FOUND, error),
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

impl From<StorageError> for Refusal {
    fn from(error: StorageError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}
