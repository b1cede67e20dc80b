//! Cruise Control's REST API, under `/kafkacruisecontrol`. Its brokers are the volumes.
//!
//! A plan takes no warming up, so every request is answered in full and none with a 202.

mod endpoint;
mod executor;
mod failure;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod lenient;
mod order;
mod parameters;
mod reply;
mod request;
mod tasks;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use tokio::sync::Semaphore;
use uuid::Uuid;

use self::endpoint::Endpoint;
use self::executor::Executor;
use self::failure::Failure;
use self::order::Order;
use self::parameters::Parameters;
use self::reply::{Format, Proposals, Rendered, Reply, Stopped};
use self::request::Request;
use self::tasks::{Origin, Outcome, Task};
use crate::cluster::Cluster;
use crate::disk;

const PREFIX: &str = "/kafkacruisecontrol";
const TASK_HEADER: &str = "user-task-id";
const BODY_BYTES_MAX: usize = 256 << 10;

struct Cruise {
    executor: Executor,
    /// Work goes on if its client hangs up, so connections do not bound it.
    reading: Arc<Semaphore>,
    studying: Arc<Semaphore>,
    changing: Arc<Semaphore>,
}

pub(super) fn router(cluster: Arc<Cluster>) -> Router {
    let [reading, studying, changing] = [2, 2, 1].map(|places| Arc::new(Semaphore::new(places)));
    let cruise = Cruise { executor: Executor::new(cluster), reading, studying, changing };
    Router::new()
        .route(PREFIX, any(handle))
        .route(&format!("{PREFIX}/"), any(handle))
        .route(&format!("{PREFIX}/{{*endpoint}}"), any(handle))
        .with_state(Arc::new(cruise))
}

/// In the form that Cruise Control's clients can read, if `uri` is one of its own.
pub(super) fn refusal(uri: &Uri, status: StatusCode, cause: &impl ToString) -> Option<Response> {
    let format = Format::wanted_by(uri.query().unwrap_or_default());
    let render = || format.render(&Failure::new(status, cause.to_string())).into_response();
    uri.path().starts_with(PREFIX).then(render)
}

async fn handle(
    State(cruise): State<Arc<Cruise>>,
    Extension(peer): Extension<SocketAddr>,
    head: Parts,
    body: Body,
) -> Response {
    let format = Format::wanted_by(head.uri.query().unwrap_or_default());
    let (id, reply) = match cruise.answer(peer, &head, body, format).await {
        Ok(answer) => answer,
        Err(failure) => return format.render(&failure).into_response(),
    };
    let mut response = Arc::unwrap_or_clone(reply).into_response();
    if let Ok(id) = HeaderValue::try_from(id.to_string()) {
        response.headers_mut().insert(TASK_HEADER, id);
    }
    response
}

impl Cruise {
    /// A request that cannot be read does not become a task.
    async fn answer(
        self: Arc<Self>,
        peer: SocketAddr,
        head: &Parts,
        body: Body,
        format: Format,
    ) -> Result<(Uuid, Arc<Rendered>), Failure> {
        let path = head.uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let endpoint = Endpoint::at(&head.method, path)?;
        let body = to_bytes(body, BODY_BYTES_MAX).await.map_err(|_| {
            Failure::mistake(format!("the body is cut short, or is over {BODY_BYTES_MAX} bytes"))
        })?;
        let mut given = Parameters::of(head.uri.query().unwrap_or_default())?;
        // It has been looked at already, but not checked.
        given.flag("json")?;
        let (line, reason) = (format!("{} {}", head.method, head.uri), given.text("reason"));
        let origin = Origin::new(endpoint, &line, peer.ip(), &reason.unwrap_or_default());
        if let Some(id) = head.headers.get(TASK_HEADER) {
            return self.recall(id, &origin);
        }
        let place = self.reading.clone().acquire_owned().await;
        let request = disk::run(move || (Request::read(endpoint, given, &body), place).0).await?;

        let changes_something = request.changes_something();
        let queue = if changes_something { &self.changing } else { &self.studying };
        let (place, core) =
            (queue.clone().acquire_owned().await, self.executor.cluster.core.clone());
        let task = Task::new(origin, changes_something, core.clock.now(), &core.random);
        let work = async move { ((task.id, self.perform(task, request, format).await), place).0 };
        let stopping = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the broker is stopping");
        core.tasks.finish(work).await.ok_or_else(stopping)
    }

    /// A client that names a task is polling, and must not start it again.
    fn recall(&self, id: &HeaderValue, origin: &Origin) -> Result<(Uuid, Arc<Rendered>), Failure> {
        let tasks = self.executor.tasks.lock();
        let task = Uuid::try_parse_ascii(id.as_bytes()).ok().and_then(|id| tasks.get(id));
        let task = task.ok_or_else(|| Failure::mistake("User-Task-ID names no known task"))?;
        match (&task.origin, &task.reply) {
            (Some(first), _) if first.request != origin.request => {
                Err(Failure::mistake(format!("User-Task-ID belongs to {}", first.request)))
            }
            (_, Some(reply)) => Ok((task.id, reply.clone())),
            (_, None) => {
                Err(Failure::mistake("that task's reply is not kept; user_tasks has its status"))
            }
        }
    }

    async fn perform(&self, task: Task, request: Request, format: Format) -> Arc<Rendered> {
        let (id, tasks) = (task.id, &self.executor.tasks);
        // Polling would fill the list with itself, and its replies with each other.
        if !matches!(request, Request::UserTasks(_)) {
            tasks.lock().add(task);
        }
        let (reply, outcome) = match self.reply_to(id, request, format).await {
            Ok((reply, outcome)) => (Arc::new(reply), outcome),
            Err(failure) => (Arc::new(format.render(&failure)), Outcome::Unfinished),
        };
        let mut tasks = tasks.lock();
        tasks.update(id, |task| task.outcome = outcome);
        tasks.keep_reply(id, reply.clone());
        reply
    }

    async fn reply_to(
        &self,
        id: Uuid,
        request: Request,
        format: Format,
    ) -> Result<(Rendered, Outcome), Failure> {
        let (executor, mut outcome) = (&self.executor, Outcome::Done);
        let cluster = executor.cluster.clone();
        let reply = match request {
            Request::Plan(order) => {
                let Order { endpoint, is_verbose, execution, .. } = order;
                let is_dry_run = execution.is_none();
                let (intent, plan) = executor.obey(id, order).await?;
                if !is_dry_run && !plan.skipped.is_empty() {
                    outcome = Outcome::Unfinished;
                }
                render(format, move || Proposals { endpoint, intent, plan, is_verbose, is_dry_run })
                    .await
            }
            Request::Stop { external_too } => {
                executor.stop(external_too).await?;
                format.render(&Stopped)
            }
            Request::Load(query) => render(format, move || query.answer(&cluster.snapshot())).await,
            Request::PartitionLoad(query) => {
                render(format, move || query.answer(cluster.snapshot())).await
            }
            Request::ClusterState(query) => {
                render(format, move || query.answer(cluster.snapshot())).await
            }
            Request::State(query) => {
                let tasks = executor.statuses();
                render(format, move || query.answer(&cluster, &tasks)).await
            }
            Request::UserTasks(query) => {
                let tasks = executor.statuses();
                render(format, move || query.answer(tasks)).await
            }
        };
        Ok((reply, outcome))
    }
}

/// A reply can block, and grows with the number of partitions.
async fn render<R: Reply>(format: Format, reply: impl FnOnce() -> R + Send + 'static) -> Rendered {
    disk::run(move || format.render(&reply())).await
}
