//! Builds a data directory from the tier's newest manifest.
//!
//! Tiered history stays where it is. Only the copies of compacted topics and the policies' modules
//! are downloaded. The [`plan`] decides, [`logs`] and [`state`] write, and the [`report`] tells.

mod error;
mod logs;
mod plan;
mod report;
mod state;
mod succession;

use std::sync::Arc;

pub(crate) use error::RestoreError;
use plan::Plan;
pub(crate) use report::{Clamp, PartitionReport, REPORT_FILE, Report, Role, TopicReport};

use crate::backup::{Edition, Manifest, Shelf, WriterState};
use crate::broker::Surroundings;
use crate::cluster::Ground;
use crate::config::{Settings, VOLUMES_MAX, VolumeSettings, VolumeWishes};
use crate::disk;
use crate::tier::Store;

/// The lost broker went on after its last manifest, giving out ids and electing leaders.
const PRODUCER_ID_MARGIN: i64 = 1_000_000_000_000;
const LEADER_EPOCH_MARGIN: i32 = 100_000;

/// A live writer pauses between its manifests, so it does not win for long.
const FENCE_ATTEMPTS: usize = 20;
/// A live writer also deletes the copies that compaction has replaced.
const DOWNLOAD_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    /// Without one: a successor if the writer has stopped with all uploaded, and otherwise a drill.
    pub role: Option<Role>,
    /// Whether the settings' volumes count. If not, those of the lost broker are made again.
    pub names_volumes: bool,
}

struct Restore {
    settings: Arc<Settings>,
    surroundings: Surroundings,
    cluster_id: String,
    store: Arc<Store>,
    volumes: Vec<VolumeSettings>,
    role: Role,
}

/// Writes to the tier only for [`Role::TakeOver`], and only once the directory has been found fit.
pub(crate) async fn run(
    settings: &Arc<Settings>,
    mut surroundings: Surroundings,
    options: Options,
) -> Result<Report, RestoreError> {
    if settings.tier.is_default {
        return Err(RestoreError::NoTier);
    }
    let prefix = match surroundings.store.take() {
        Some(store) => store,
        None => Store::visit(&settings.tier.location).map_err(RestoreError::Location)?,
    };
    let mut manifest = newest(&prefix).await?;
    let restore = Restore {
        cluster_id: manifest.writer.cluster_id.clone(),
        store: prefix.of_cluster(&manifest.writer.cluster_id).into(),
        volumes: match options.names_volumes {
            true => settings.volumes.clone(),
            false => volumes_as_before(&manifest, settings)?,
        },
        role: options.role.unwrap_or(match manifest.writer.state {
            WriterState::Stopped => Role::Successor,
            // Its disks may have what the tier lacks.
            WriterState::Running | WriterState::StoppedBehind => Role::Drill,
        }),
        settings: settings.clone(),
        surroundings,
    };
    // A folder with a later layout is refused before anybody is fenced.
    restore.store.is_marked().await.map_err(|cause| RestoreError::tier(&prefix, cause))?;
    for _ in 1..DOWNLOAD_ATTEMPTS {
        let number = manifest.edition.number;
        match restore.attempt(manifest).await {
            Err(error @ RestoreError::Lost { .. }) if restore.role == Role::Drill => {
                manifest = restore.newest().await?;
                if manifest.edition.number == number {
                    return Err(error);
                }
            }
            outcome => return outcome,
        }
    }
    restore.attempt(manifest).await
}

impl Restore {
    async fn attempt(&self, found: Manifest) -> Result<Report, RestoreError> {
        let mut plan = self.plan(found)?;
        let (disk, settings, volumes) =
            (self.surroundings.disk.clone(), self.settings.clone(), self.volumes.clone());
        let cluster_id = self.cluster_id.clone();
        let ground =
            disk::run(move || Ground::claim(&disk, &settings, &volumes, &cluster_id)).await?;
        if self.role == Role::TakeOver {
            plan = self.fence(plan).await?;
        }
        let modules = self.download_modules(&plan.manifest).await?;
        let logs = self.rebuild_logs(&mut plan).await?;
        let report = self.report(&plan, &modules);
        self.write_state(ground, plan, logs, modules, &report).await?;
        Ok(report)
    }

    fn plan(&self, mut manifest: Manifest) -> Result<Plan, RestoreError> {
        raise(&mut manifest).ok_or(RestoreError::Exhausted)?;
        Plan::of(manifest, &self.volumes, self.surroundings.clock.now())
    }

    /// Writes the next manifest, after which the old writer can neither write one nor delete what
    /// this one lists. It has the raised numbers, so a restore that follows this one goes higher.
    async fn fence(&self, mut plan: Plan) -> Result<Plan, RestoreError> {
        for _ in 0..FENCE_ATTEMPTS {
            let mut next = plan.manifest.clone();
            // It keeps the time, since it describes no later state of the logs.
            let (last, claim) = (next.edition, self.surroundings.random.u64());
            next.edition = Edition::after(Some(&last), claim, last.time);
            next.writer.state = WriterState::Running;
            next.unseen = next.logs().map(|(id, _)| id).collect();
            let edition = next.edition;
            let bytes = disk::run(move || next.encode()).await.map_err(RestoreError::Encoding)?;
            let is_ours = Shelf(&self.store).append(edition.number, bytes).await;
            if is_ours.map_err(|cause| RestoreError::in_doubt(&self.store, cause))? {
                return Ok(Plan { claim: edition.claim, ..plan });
            }
            plan = self.plan(self.newest().await?)?;
        }
        Err(RestoreError::Contested)
    }

    async fn newest(&self) -> Result<Manifest, RestoreError> {
        let manifest = newest(&self.store).await?;
        let is_same_cluster = manifest.writer.cluster_id == self.cluster_id;
        is_same_cluster.then_some(manifest).ok_or(RestoreError::Contested)
    }
}

async fn newest(store: &Store) -> Result<Manifest, RestoreError> {
    let newest = Shelf(store).newest().await.map_err(|cause| RestoreError::tier(store, cause))?;
    newest.ok_or_else(|| RestoreError::NoBackup(store.location.clone()))
}

fn raise(manifest: &mut Manifest) -> Option<()> {
    // As much again must be left for the broker.
    manifest.next_producer_id.checked_add(2 * PRODUCER_ID_MARGIN)?;
    manifest.next_producer_id += PRODUCER_ID_MARGIN;
    for topic in &mut manifest.topics {
        for assignment in &mut Arc::make_mut(&mut topic.entry).partitions {
            assignment.leader_epoch.checked_add(2 * LEADER_EPOCH_MARGIN)?;
            assignment.leader_epoch += LEADER_EPOCH_MARGIN;
        }
    }
    Some(())
}

/// With their racks, but inside the data directory: the old paths were another machine's.
fn volumes_as_before(
    manifest: &Manifest,
    settings: &Settings,
) -> Result<Vec<VolumeSettings>, RestoreError> {
    // `serve` would add its first volume to a set without it.
    let first = settings.volumes[0].id;
    let keeps_ids = manifest.volumes.contains_key(&first);
    let volumes = manifest.volumes.iter().zip(first..).map(|((&id, rack), next)| {
        let id = if keeps_ids { id } else { next };
        let (path, rack) = (format!("volume-{id}").into(), Some(rack.clone()));
        settings.further_volume(id, &VolumeWishes { path, rack, ..VolumeWishes::default() })
    });
    let volumes = Result::<Vec<_>, _>::from_iter(volumes).map_err(RestoreError::Volumes)?;
    if !(1..=VOLUMES_MAX).contains(&volumes.len()) {
        return Err(RestoreError::Volumes(format!("there were {}", volumes.len())));
    }
    Ok(volumes)
}
