//! Answers on the HTTP port from before the recovery until the last checkpoint, so that a probe can
//! tell a broker that is busy starting or stopping from one that hangs.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Parts, Refusal, health, metrics};

const STOPPING: &str = "it uploads what remains, and syncs its logs";

pub(crate) struct Server {
    stage: Arc<ArcSwap<Stage>>,
    task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Stage {
    router: Router,
    /// Ends the requests that are under way.
    cut_off: CancellationToken,
    metrics: Router,
}

impl Server {
    /// `listen` serves the router that it is given until it is dropped.
    pub fn start<F>(listen: impl FnOnce(Router) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let router = health::router_while("starting", "it recovers its logs, and checks its tier");
        let stage = Arc::new(ArcSwap::from_pointee(Stage { router, ..Stage::default() }));
        let current = stage.clone();
        let front = Router::new().fallback(move |request| current.load_full().answer(request));
        Self { stage, task: AbortOnDropHandle::new(tokio::spawn(listen(front))) }
    }

    /// From now on it has every route.
    pub fn open(&self, parts: Parts) {
        let metrics = Router::new().route("/metrics", metrics::route(parts.clone()));
        let router = super::router(parts).merge(metrics.clone());
        self.stage.store(Stage { router, metrics, ..Stage::default() }.into());
    }

    /// From now on it has only health and metrics.
    pub fn narrow(&self) {
        let open = self.stage.load_full();
        let router = health::router_while("stopping", STOPPING).merge(open.metrics.clone());
        self.stage.store(Stage { router, ..Stage::default() }.into());
        open.cut_off.cancel();
    }

    #[cfg(test)]
    pub fn describe(&self) -> String {
        format!("{:?}", self.stage.load().router)
    }

    /// Returns once the port is free.
    pub async fn stop(self) {
        self.stage.store(Arc::default());
        self.task.abort();
        _ = self.task.await;
    }
}

impl Stage {
    async fn answer(self: Arc<Self>, request: Request) -> Response {
        let answering = TowerToHyperService::new(self.router.clone()).call(request);
        match self.cut_off.run_until_cancelled(answering).await {
            Some(Ok(response)) => response,
            None => Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the broker is stopping")
                .into_response(),
        }
    }
}
