//! What an operator can do to a volume. Each act runs to its end even if the caller gives up.

use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use super::admission::Consent;
use super::reconcile::Change;
use super::{Cluster, Election, Fault, ListenError, NewVolume, Post, VolumeStatus, places};
use crate::catalog::{NO_LEADER, Place, Record, Standing};
use crate::config::{VOLUMES_MAX, VolumeSettings};
use crate::disk::StorageError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum VolumeError {
    #[error("there is no volume {0}; `ottla volume list` shows those that there are")]
    Unknown(i32),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

const ELECTIONS_PER_ROUND: usize = 100;

type Outcome<T = VolumeStatus> = Result<T, VolumeError>;

impl Cluster {
    pub async fn add_volume(self: &Arc<Self>, new: NewVolume) -> Outcome {
        let cluster = self.clone();
        self.finish(async move {
            cluster.core.catalog.failure().map_or(Ok(()), Err)?;
            let (settings, _turn) = cluster.make_post(&new).map_err(VolumeError::Refused)?;
            let adding = async {
                cluster.ports.hold(&settings, &cluster.core.settings).await?;
                cluster.admit(settings.id, Consent::None).await
            };
            if let Err(error) = adding.await {
                let is_member = cluster.core.catalog.read().members.contains_key(&settings.id);
                if !is_member && !cluster.core.partitions.volumes.is_working(settings.id) {
                    cluster.forget(settings.id);
                }
                return Err(error);
            }
            cluster.status_of(settings.id)
        })
        .await
    }

    /// It leaves the count for a majority. With `accepts_loss`, so do all that have failed, if
    /// there is no majority otherwise.
    pub async fn take_offline(self: &Arc<Self>, id: i32, accepts_loss: bool) -> Outcome {
        let cluster = self.clone();
        self.finish(async move {
            let _turn = cluster.turn(id).await?;
            let assigning = cluster.core.assigning.lock().await;
            let volumes = &cluster.core.partitions.volumes;
            if volumes.all_working().iter().all(|volume| volume.id == id) {
                let cause = "no other volume is online; stop the broker instead";
                return Err(VolumeError::Refused(cause.into()));
            }
            let volume = volumes.working(id);
            // From here on, a copy of it that was made earlier is known to be one.
            _ = cluster.pulse().await;
            cluster
                .reconcile(
                    &assigning,
                    Change { leaving: Some(id), accepts_loss, ..Change::default() },
                )
                .await?;
            drop(assigning);
            if let Some(volume) = volume {
                _ = volume.stop().await;
                volume.fuse.pull();
            }
            cluster.post(id, |post| post.returns_by_itself = false);
            cluster.let_go_of(id).await;
            cluster.status_of(id)
        })
        .await
    }

    /// With `accepts_loss`, it is used even if it has gone on alone, and its replicas lead wherever
    /// no replica is in sync any more.
    pub async fn bring_online(self: &Arc<Self>, id: i32, accepts_loss: bool) -> Outcome {
        let cluster = self.clone();
        self.finish(async move {
            let _turn = cluster.turn(id).await?;
            if !cluster.core.partitions.volumes.is_working(id) {
                cluster.close(&cluster.core.assigning.lock().await, id);
                let consent = if accepts_loss { Consent::Loss } else { Consent::Rebuild };
                cluster.admit(id, consent).await?;
            }
            let lost = Vec::from_iter(cluster.core.catalog.read().assignments().filter_map(
                |(log, it)| {
                    let is_lost = it.leader == NO_LEADER && it.in_sync.is_empty();
                    (accepts_loss && is_lost && it.replicas.contains(&id)).then_some(log)
                },
            ));
            // Each may take a new log, and no failover can happen meanwhile.
            for some in lost.chunks(ELECTIONS_PER_ROUND) {
                cluster.elect(some.into(), Election::Unclean).await;
            }
            cluster.status_of(id)
        })
        .await
    }

    /// Its directory is left as it is.
    pub async fn remove_volume(self: &Arc<Self>, id: i32) -> Outcome<()> {
        let cluster = self.clone();
        self.finish(async move {
            let _turn = cluster.turn(id).await?;
            let (catalog, _assigning) =
                (&cluster.core.catalog, cluster.core.assigning.lock().await);
            let standing = catalog.read().members.get(&id).map(|member| member.standing);
            let replicas = cluster.status_of(id)?.replicas;
            if replicas > 0 || standing != Some(Standing::Offline) {
                return Err(VolumeError::Refused(format!(
                    "only an offline volume without replicas can be removed; volume {id} has \
                     {replicas}: move them away, and run `ottla volume offline {id}`"
                )));
            }
            catalog.commit(vec![Record::MemberRemoved { id }]).await?;
            cluster.forget(id);
            cluster.testify().await;
            tracing::info!(volume = id, "volume removed");
            Ok(())
        })
        .await
    }

    pub(super) async fn turn(&self, id: i32) -> Outcome<OwnedMutexGuard<()>> {
        let turn = self.post(id, |post| post.turn.clone()).ok_or(VolumeError::Unknown(id))?;
        Ok(turn.lock_owned().await)
    }

    fn make_post(&self, new: &NewVolume) -> Result<(VolumeSettings, OwnedMutexGuard<()>), String> {
        let (mut posts, volumes) = (self.posts.lock(), &self.core.partitions.volumes);
        if posts.len() >= VOLUMES_MAX || !new.path.is_absolute() {
            return Err(format!("there can be {VOLUMES_MAX} volumes, each with an absolute path"));
        }
        let id = new.id.unwrap_or(VolumeSettings::next_id(posts.keys().copied()));
        let settings = self.core.settings.further_volume(id, new)?;
        volumes.all().iter().try_for_each(|other| settings.check_apart_from(&other.settings))?;
        let NewVolume { listen, advertise, .. } = new.clone();
        let post =
            Post::new(Place { listen, advertise, ..places::of(&settings, &self.core.settings) });
        let turn = post.turn.clone().try_lock_owned().map_err(|busy| busy.to_string())?;
        posts.insert(id, post);
        volumes.put(settings.clone().into(), None);
        Ok((settings, turn))
    }

    fn forget(&self, id: i32) {
        self.posts.lock().remove(&id);
        self.core.partitions.volumes.forget(id);
        self.core.retired.forget(id);
        self.ports.release(id);
    }

    async fn finish<T: Send + 'static>(
        &self,
        act: impl Future<Output = Outcome<T>> + Send + 'static,
    ) -> Outcome<T> {
        let stopping = || Err(VolumeError::Refused("the broker is stopping".into()));
        self.core.tasks.finish(act).await.unwrap_or_else(stopping)
    }
}
