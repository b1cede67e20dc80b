//! Opens a volume while the broker runs: one that returns, was emptied, or is new.
//!
//! The order makes a crash at any step safe. What cannot be trusted is set aside first. The catalog
//! is copied last, since it is what a start judges a volume by. And a volume that may lack records
//! never has both a current catalog and an identity while it is listed as in sync.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::identity::{self, Fault, Identity, Trust};
use super::reconcile::Change;
use super::{Cluster, VolumeError};
use crate::disk::{self, Home, Lock, Pace, StorageError};
use crate::log::Volume;

/// What an operator has agreed to. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Consent {
    None,
    /// A volume of ours that has lost its files is made anew.
    Rebuild,
    /// What it did on its own is set aside.
    Loss,
}

struct Inspection {
    lock: Option<Lock>,
    trust: Trust,
    /// Its catalog is an earlier state of ours, so what only it knows has been deleted since.
    is_behind: bool,
}

impl Cluster {
    /// The volume must be closed.
    pub(super) async fn admit(
        self: &Arc<Self>,
        id: i32,
        consent: Consent,
    ) -> Result<(), VolumeError> {
        let settings =
            self.core.partitions.volumes.get(id).ok_or(VolumeError::Unknown(id))?.settings;
        let home = Home::new(id, &settings.path);
        self.outwait_last_use(id).await?;
        self.post(id, |post| {
            (post.home, post.lock, post.absence) = (Some(home.clone()), None, None);
            (post.is_slow, post.is_watched, post.returns_by_itself) = Default::default();
        });

        let volume = self.prepare(&home, consent).await.inspect_err(|error| {
            home.fuse.pull();
            self.post(id, |post| (post.lock, post.absence) = (None, Some(error.to_string())));
        })?;
        let assigning = self.core.assigning.lock().await;
        self.quorum.seat(home);
        self.core.partitions.volumes.put(settings, Some(volume));
        self.watch_new_volumes();
        // Without a majority it stays open, so that the next one to return can make one.
        self.reconcile(&assigning, Change::default()).await?;
        self.core.unsettled.notify_one();
        // It may have the good copy of something.
        self.core.partitions.damage_found.notify_one();
        Ok(())
    }

    /// A write from before must not land in files that have been recovered since.
    async fn outwait_last_use(&self, id: i32) -> Result<(), VolumeError> {
        let Some(old) = self.post(id, |post| post.fuse().cloned()).flatten() else { return Ok(()) };
        old.pull();
        let idle = async {
            while !old.is_idle() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(self.core.settings.replication.lag_time_max, idle).await.map_err(|_| {
            VolumeError::Refused(format!(
                "volume {id} still has not finished a write; try again later"
            ))
        })
    }

    async fn prepare(
        self: &Arc<Self>,
        home: &Home,
        consent: Consent,
    ) -> Result<Arc<Volume>, VolumeError> {
        let is_member = self.core.catalog.read().members.contains_key(&home.id);
        let (cluster, seen) = (self.clone(), home.clone());
        let inspect = move || Ok(cluster.inspect(&seen, is_member, consent));
        let Inspection { lock, trust, is_behind } = home.fuse.run(Pace::Prompt, inspect).await??;
        self.post(home.id, |post| (post.lock, post.needs_identity) = (lock, false));
        match trust {
            Trust::Stale | Trust::Blank if is_member => self.distrust(home).await?,
            Trust::Diverged if consent < Consent::Loss => {
                return Err(VolumeError::Refused(format!(
                    "volume {} and the others have each gone on alone; with --accept-data-loss, \
                     what it did meanwhile is set aside",
                    home.id
                )));
            }
            _ => {}
        }

        let (volume, strays) = self.recover(home, trust).await?;
        self.clear_out(&volume, strays, trust, is_behind).await?;
        if !is_behind {
            let (disk, old, label) =
                (self.quorum.disk.clone(), home.clone(), self.core.random.u64());
            home.fuse
                .write(Pace::Prompt, move || Identity::set_state_aside(&*disk, &old, label))
                .await?;
        }
        let (core, copy) = (self.core.clone(), home.clone());
        disk::run(move || core.policies.attach(copy)).await?;
        self.groups.attach(home.clone()).await?;
        self.transactions.attach(home.clone()).await?;
        self.core.catalog.attach(home.clone()).await?;
        if self.post(home.id, |post| post.needs_identity) == Some(false) {
            self.write_identity(home).await?;
        }
        self.ports.open(home.id)?;
        Ok(volume)
    }

    /// Takes it out of every in-sync set. If that cannot be recorded yet, it loses its identity
    /// until it can.
    async fn distrust(self: &Arc<Self>, home: &Home) -> disk::Result<()> {
        tracing::warn!(volume = home.id, "it lacks what it had, and is rebuilt from the others");
        let assigning = self.core.assigning.lock().await;
        self.post(home.id, |post| post.is_distrusted = true);
        if self.reconcile(&assigning, Change::default()).await.is_ok() {
            return Ok(());
        }
        drop(assigning);
        self.post(home.id, |post| post.needs_identity = true);
        let (disk, copy) = (self.quorum.disk.clone(), home.clone());
        home.fuse.write(Pace::Prompt, move || Identity::remove(&*disk, &copy.dir)).await
    }

    /// The catalog no longer lists the `distrusted` volumes as in sync anywhere.
    pub(super) async fn trust_again(&self, distrusted: impl Iterator<Item = i32>) {
        distrusted.for_each(|id| _ = self.post(id, |post| post.is_distrusted = false));
        for home in self.quorum.working() {
            if self.post(home.id, |post| post.needs_identity && !post.is_distrusted) == Some(true) {
                _ = self.write_identity(&home).await;
                self.post(home.id, |post| post.needs_identity = false);
            }
        }
    }

    /// Blocks.
    fn inspect(&self, home: &Home, is_member: bool, consent: Consent) -> Result<Inspection, Fault> {
        let (disk, cluster_id) = (&*self.quorum.disk, self.core.catalog.read().cluster_id.clone());
        let identity = match Identity::read(disk, home) {
            Ok(identity) => Some(identity.check_cluster(home, &cluster_id).map(|()| identity)?),
            Err(Fault::Empty(_)) if !is_member => None,
            Err(Fault::Empty(_) | Fault::Missing(_))
                if consent >= Consent::Rebuild && is_member =>
            {
                None
            }
            Err(fault) => return Err(fault),
        };
        let is_locked = home.dir == self.core.settings.data_dir;
        let lock = (!is_locked).then(|| identity::lock(disk, &home.dir)).transpose()?;
        let left_at = self.core.catalog.read().members.get(&home.id).map(|member| member.left_at);
        let owed = self.post(home.id, |post| post.seen).max(left_at).unwrap_or_default();
        // One that has been removed from the cluster is as good as new.
        let (trust, is_behind) = match identity.filter(|_| is_member).map(|it| it.copy(disk, home))
        {
            Some(Ok(copy)) => {
                let trust = copy.judge(&self.core.catalog.read(), owed);
                (trust, trust != Trust::Diverged)
            }
            Some(Err(fault @ Fault::Storage(StorageError::UnknownFormat { .. }))) => {
                return Err(fault);
            }
            Some(Err(fault)) if consent < Consent::Rebuild => return Err(fault),
            Some(Err(_)) => (Trust::Stale, false),
            None => {
                Identity::set_all_aside(disk, home, self.core.random.u64())?;
                (Trust::Blank, false)
            }
        };
        Ok(Inspection { lock, trust, is_behind })
    }

    async fn write_identity(&self, home: &Home) -> disk::Result<()> {
        let identity = Identity::new(&self.core.catalog.read().cluster_id, home.id);
        let (disk, copy) = (self.quorum.disk.clone(), home.clone());
        home.fuse.write(Pace::Prompt, move || identity.write(&*disk, &copy)).await
    }
}
