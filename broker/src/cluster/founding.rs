//! Takes a broker from its survey to serving partitions.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::admission::Consent;
use super::identity::{self, Fault, Identity, Trust};
use super::reconcile::Change;
use super::sighting::{Role, Sighting};
use super::survey::Survey;
use super::witness::Witness;
use super::{Cluster, Ports, Post, VolumeError, watch};
use crate::catalog::Record;
use crate::clock::Random;
use crate::config::Settings;
use crate::disk::{self, Disk, Quorum, Stamp};
use crate::group::Groups;
use crate::lifecycle::Core;
use crate::log::{Files, Volume};
use crate::txn::Transactions;

/// Between the survey and the cluster, the mirrored state is opened on this quorum.
pub(crate) struct Founding {
    pub quorum: Arc<Quorum>,
    pub cluster_id: String,
    survey: Survey,
    ports: Ports,
    watchdog: AbortOnDropHandle<()>,
}

impl Founding {
    pub async fn begin(
        mut survey: Survey,
        settings: &Settings,
        disk: &Arc<dyn Disk>,
        random: &Random,
    ) -> Result<Self, VolumeError> {
        let ports = Ports::default();
        for volume in survey.volume_settings() {
            ports.hold(volume, settings).await?;
        }
        let founders = survey.volumes.values_mut().filter(|it| matches!(it.role, Role::Founder));
        for it in founders.filter(|it| it.lock.is_none() && it.home.dir != settings.data_dir) {
            let (disk, dir) = (disk.clone(), it.home.dir.clone());
            it.lock = Some(disk::run(move || identity::lock(&*disk, &dir)).await?);
        }
        let homes = survey.founders().map(|it| it.home.clone()).collect();
        let quorum = Quorum::new(disk.clone(), survey.voters.clone(), homes);
        let cluster_id = survey.cluster_id.clone();
        let cluster_id = cluster_id.unwrap_or_else(|| URL_SAFE_NO_PAD.encode(random.uuid()));
        let (watched, limit) = (quorum.clone(), watch::ticks_allowed(settings));
        let watchdog = each_tick(move || {
            let homes = watched.working();
            watch::give_up_hung(&homes, &homes, limit);
        });
        Ok(Self { quorum, cluster_id, survey, ports, watchdog })
    }

    /// Recovers the logs, elects leaders and opens the ports.
    pub async fn finish(
        self,
        core: Arc<Core>,
        groups: Arc<Groups>,
        transactions: Arc<Transactions>,
        files: Arc<Files>,
    ) -> Result<Arc<Cluster>, VolumeError> {
        let Self { quorum, cluster_id, survey, ports, watchdog } = self;
        let Survey { mut volumes, stamp, is_forced, data_dir_lock, .. } = survey;
        let posts = volumes.iter_mut().map(|(&id, it)| {
            core.partitions.volumes.put(it.settings.clone(), None);
            (id, post_of(it))
        });
        let cluster = Arc::new(Cluster {
            posts: Mutex::new(posts.collect()),
            witness: Witness::new(&quorum, &core.settings.data_dir),
            is_forced,
            tended: Default::default(),
            throttles: Default::default(),
            scrubbing: Default::default(),
            is_running: false.into(),
            is_restless: false.into(),
            _data_dir_lock: data_dir_lock,
            core,
            ports,
            groups,
            transactions,
            quorum,
            files,
        });

        // From here on it must also see volumes that are not in the quorum yet.
        drop(watchdog);
        let (watched, limit) = (cluster.clone(), watch::ticks_allowed(&cluster.core.settings));
        let _watchdog = each_tick(move || watched.give_up_hung(limit));

        let founders =
            Vec::from_iter(volumes.values().filter(|it| matches!(it.role, Role::Founder)));
        // With no other catalog to go by, logs that this one lacks mean that it is behind them.
        let is_strict = volumes.len() == 1 && !is_forced;
        let opening = founders.iter().map(|it| cluster.found(it, &cluster_id, stamp, is_strict));
        for outcome in join_all(opening).await {
            // One that fails has blown its fuse. That matters only if too few are left.
            if let Err(error @ (VolumeError::Fault(_) | VolumeError::Listen(_))) = outcome {
                return Err(error);
            }
        }

        cluster.rescue().await;

        let writer_epoch = cluster.core.catalog.read().writer_epoch.saturating_add(1);
        let records = vec![Record::Started { cluster_id, writer_epoch }];
        let change =
            Change { records, forced_from: is_forced.then_some(stamp), ..Change::default() };
        cluster.reconcile(&cluster.core.assigning.lock().await, change).await?;

        for (&id, it) in &volumes {
            match &it.role {
                Role::Founder => {}
                Role::Newcomer => cluster.admit(id, Consent::None).await?,
                Role::Latecomer => {
                    let consent = if is_forced { Consent::Loss } else { Consent::None };
                    if let Err(error) = cluster.admit(id, consent).await {
                        tracing::error!(volume = id, %error, "starting without this volume");
                    }
                }
                Role::Absent(reason) => tracing::error!(
                    volume = id,
                    "starting without this volume: {reason}. `ottla volume online {id}` brings it \
                     back, or rebuilds it from the others"
                ),
            }
        }
        Ok(cluster)
    }
}

fn each_tick(work: impl Fn() + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            tokio::time::sleep(watch::TICK).await;
            work();
        }
    }))
}

fn post_of(sighting: &mut Sighting) -> Post {
    let mut post = Post::new(sighting.place.clone());
    post.seen = sighting.owed;
    let lock = sighting.lock.take();
    match &sighting.role {
        Role::Founder => (post.lock, post.home) = (lock, Some(sighting.home.clone())),
        Role::Absent(reason) => post.absence = Some(reason.clone()),
        Role::Latecomer | Role::Newcomer => {}
    }
    post
}

impl Cluster {
    async fn found(
        &self,
        sighting: &Sighting,
        cluster_id: &str,
        newest: Stamp,
        is_strict: bool,
    ) -> Result<(), VolumeError> {
        let Sighting { home, settings, .. } = sighting;
        if sighting.copy().is_none() {
            let (files, new, identity) =
                (self.files.clone(), home.clone(), Identity::new(cluster_id, home.id));
            let format = move || {
                Volume::prepare(&files, &new).and_then(|()| identity.write(&*files.disk, &new))
            };
            home.fuse.write(disk::Pace::Open, format).await?;
        }
        let (volume, strays) = self.recover(home, Trust::Sound).await?;
        if is_strict && strays.iter().any(|&log| !self.knows_of(log)) {
            return Err(Fault::Mismatched(home.dir.clone()).into());
        }
        self.clear_out(&volume, strays, Trust::Sound, !sighting.is_at(newest)).await?;
        self.ports.open(home.id)?;
        self.core.partitions.volumes.put(settings.clone(), Some(volume));
        Ok(())
    }
}
