//! Keeps a read-only broker's [`View`] at the newest manifest. It only ever lists and reads.
//!
//! Whatever goes wrong after the start, the last view stays, and its age shows in the metrics.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::shelf::Label;
use super::view::View;
use super::{Edition, Manifest, Shelf};
use crate::disk;
use crate::lifecycle::Core;
use crate::tier::{Store, TierError};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const LOOK_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Follower {
    core: Arc<Core>,
    view: Arc<View>,
    /// What was the newest just before the manifest that is shown was read.
    seen: Option<Label>,
    topics_deleted: Arc<Notify>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FollowError {
    #[error("--read-only serves what another broker has uploaded; give that one's --tier")]
    NoTier,
    #[error(
        "the tier {location} has no manifest; correct --tier, or start the broker that writes there"
    )]
    Empty { location: String },
    #[error(
        "cannot reach the tier {location}: {cause}; check --tier, that the store is up, and that \
         this broker may list and read there"
    )]
    Unreachable { location: String, cause: TierError },
    #[error("cannot read the tier {location}: {cause}")]
    Unreadable { location: String, cause: TierError },
    #[error("the tier {location} now belongs to cluster {cluster_id}; restart to serve that one")]
    OtherCluster { location: String, cluster_id: String },
}

impl Follower {
    /// The manifest to begin with.
    pub async fn find(store: &Store) -> Result<Manifest, FollowError> {
        let newest = ask(store, Shelf(store).newest()).await?;
        let first =
            newest.ok_or_else(|| FollowError::Empty { location: store.location.clone() })?;
        ask(store, store.of_cluster(&first.writer.cluster_id).is_marked()).await?;
        Ok(first)
    }

    /// Shows `first` in a broker that has just been founded.
    pub async fn begin(core: Arc<Core>, first: Manifest, topics_deleted: Arc<Notify>) -> Self {
        let view = View::new(core.clone()).into();
        let mut follower = Self { core, view, seen: None, topics_deleted };
        follower.show(first).await;
        follower
    }

    /// Follows until it is dropped.
    pub async fn run(mut self) {
        let (metrics, mut confirmed, mut complained) =
            (self.core.metrics.clone(), Instant::now(), None);
        loop {
            sleep(LOOK_INTERVAL).await;
            let asked = Instant::now();
            let ageing = async {
                loop {
                    metrics.tier.view_age.set(confirmed.elapsed().as_secs() as i64);
                    sleep(LOOK_INTERVAL).await;
                }
            };
            let outcome = tokio::select! {
                biased;
                () = ageing => continue,
                outcome = self.look() => outcome,
            };
            metrics.tier.failed_manifest.set(outcome.as_ref().err());
            match outcome {
                Ok(()) => {
                    confirmed = asked;
                    if complained.take().is_some() {
                        tracing::info!("following the tier again");
                    }
                }
                Err(error) => {
                    if complained.replace(discriminant(&error)) != Some(discriminant(&error)) {
                        tracing::error!(%error, "serving the tier as it was last seen");
                    }
                }
            }
        }
    }

    async fn look(&mut self) -> Result<(), FollowError> {
        let store = self.core.store.clone();
        let newest = ask(&store, Shelf(&store).labels()).await?.pop();
        if newest.is_some() && newest == self.seen {
            return Ok(());
        }
        let manifest = Self::find(&store).await?;
        if manifest.writer.cluster_id != self.core.catalog.read().cluster_id {
            let (location, cluster_id) = (store.location.clone(), manifest.writer.cluster_id);
            return Err(FollowError::OtherCluster { location, cluster_id });
        }
        self.show(manifest).await;
        self.seen = newest;
        Ok(())
    }

    async fn show(&mut self, manifest: Manifest) {
        let (Edition { number, time, .. }, view) = (manifest.edition, self.view.clone());
        disk::run(move || view.show(&manifest)).await;
        tracing::debug!(number, "serving a new manifest");
        self.core.metrics.tier.view_written_at.set(time / 1000);
        self.topics_deleted.notify_one();
    }
}

async fn ask<T>(
    store: &Store,
    request: impl Future<Output = Result<T, TierError>>,
) -> Result<T, FollowError> {
    let outcome = timeout(LOOK_TIMEOUT, request).await.unwrap_or(Err(TierError::Timeout));
    let location = || store.location.clone();
    outcome.map_err(|cause| match cause {
        TierError::Store(_) | TierError::Timeout => {
            FollowError::Unreachable { location: location(), cause }
        }
        _ => FollowError::Unreadable { location: location(), cause },
    })
}
