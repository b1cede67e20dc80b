//! Opens what a broker has stored, and recovers it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use prometheus_client::registry::Registry;

use super::StartError;
use super::data_dir::{IDENTITY_FILE, Identity, Refusal};
use crate::catalog::{Catalog, Record};
use crate::clock::{Clock, Random, SystemClock};
use crate::config::Settings;
use crate::disk::{Disk, OsDisk, Result};
use crate::group::{self, Groups};
use crate::lifecycle::{Core, Tasks};
use crate::log::{CHECKPOINT_FILE, Expected, Files, Log, LogId, Opened, Progress, Volume};
use crate::metrics::Metrics;
use crate::partition::Partitions;
use crate::policy::{self, Places, Policies};
use crate::tier::{Reader, Store};

const CATALOG_FILE: &str = "catalog";

/// Everything outside the broker that its storage depends on.
pub(crate) struct Surroundings {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub random: Random,
    /// In place of the one that the settings name.
    pub store: Option<Store>,
    pub open_files_max: usize,
}

impl Surroundings {
    pub fn real(open_files_max: usize) -> Self {
        let (disk, clock) = (Arc::new(OsDisk), Arc::new(SystemClock));
        Self { disk, clock, random: Random::from_entropy(), store: None, open_files_max }
    }
}

pub(crate) struct Storage {
    pub core: Arc<Core>,
    pub groups: Arc<Groups>,
}

#[derive(Default)]
struct Recovered {
    volumes: BTreeMap<i32, Arc<Volume>>,
    logs: HashMap<(i32, LogId), Result<Arc<Log>>>,
    crashed: bool,
}

impl Storage {
    /// Blocks, on a thread that belongs to a runtime.
    pub fn open(
        settings: Arc<Settings>,
        surroundings: Surroundings,
        registry: &mut Registry,
    ) -> Result<Self, StartError> {
        let Surroundings { disk, clock, random, .. } = &surroundings;
        // The catalog and the groups' state are kept on the first volume.
        let home = &settings.volumes[0];
        let files = [CATALOG_FILE, CHECKPOINT_FILE, group::FILE_NAME, policy::FILE_NAME];
        let identity = Identity::read(&**disk, home, &files)?;
        let catalog = Arc::new(Catalog::open(disk, &home.path.join(CATALOG_FILE))?);
        let mut cluster_id = catalog.read().cluster_id.clone();
        if identity.as_ref().is_some_and(|identity| identity.cluster_id != cluster_id) {
            return Err(Refusal::Mismatched(home.path.clone()).into());
        }
        if identity.is_none() && catalog.read().topics().next().is_some() {
            return Err(Refusal::Missing(home.path.join(IDENTITY_FILE)).into());
        }
        if cluster_id.is_empty() {
            cluster_id = URL_SAFE_NO_PAD.encode(random.uuid());
        }
        let groups =
            Groups::open(disk, &home.path, &settings.groups, clock.clone(), random.clone())?;
        let Recovered { volumes, logs, crashed } =
            open_volumes(&settings, &catalog, &surroundings)?;
        let policies = open_policies(&settings, &surroundings, registry)?;

        let writer_epoch = catalog.read().writer_epoch.saturating_add(1);
        let mut records = vec![Record::Started { cluster_id: cluster_id.clone(), writer_epoch }];
        records.extend(crashed.then_some(Record::LeaderEpochsBumped));
        tokio::runtime::Handle::current().block_on(catalog.commit(records))?;
        if identity.is_none() {
            Identity::write(&**disk, home, &cluster_id)?;
        }

        let Surroundings { clock, random, store, .. } = surroundings;
        let store =
            Arc::new(store.map_or_else(|| Store::open(&settings.tier.location, &cluster_id), Ok)?);
        let metrics = Metrics::register(registry);
        let reader = Reader::new(store.clone(), settings.tier.cache_bytes, metrics.clone());
        let defaults = settings.topic_defaults.clone();
        let partitions = Partitions::new(catalog.clone(), volumes, logs, reader, defaults);
        tracing::info!(cluster_id, data_dir = %settings.data_dir.display(), tier = store.location, "storage opened");
        let tasks = Tasks::default();
        let groups = Arc::new(groups);
        let source = groups.clone();
        let commits = Box::new(move || source.commits_by_log());
        let core = Core {
            settings,
            catalog,
            partitions,
            commits,
            policies,
            store,
            claimed_by_uploads: 0.into(),
            clock,
            random,
            metrics,
            tasks,
        };
        Ok(Self { core: Arc::new(core), groups })
    }
}

fn open_policies(
    settings: &Settings,
    Surroundings { disk, clock, .. }: &Surroundings,
    registry: &mut Registry,
) -> Result<Policies, policy::OpenError> {
    let Settings { policy_dir, data_dir, .. } = settings;
    if *policy_dir != data_dir.join("policies") && !policy_dir.exists() {
        tracing::warn!("the policy directory {} is missing, and is made", policy_dir.display());
    }
    let places = Places {
        policy_dir,
        cache_dir: &data_dir.join("compiled"),
        volume_dir: &settings.volumes[0].path,
        disk,
        decision_log_bytes: settings.decision_log_bytes,
    };
    Policies::open(places, clock.clone(), registry)
}

fn open_volumes(
    settings: &Settings,
    catalog: &Catalog,
    Surroundings { disk, clock, random, open_files_max, .. }: &Surroundings,
) -> Result<Recovered, StartError> {
    let mut expected = expected_logs(settings, catalog)?;
    let files = Files::new(disk.clone(), *open_files_max);
    let mut recovered = Recovered::default();
    for place in &settings.volumes {
        let expected = expected.remove(&place.id).unwrap_or_default();
        let Opened { volume, stopped_cleanly, known, logs } =
            Volume::open(place.id, &place.path, &files, random.clone(), &expected, clock.now())?;
        let catalog = catalog.read();
        let is_in_catalog = |log: &LogId| match catalog.topic_by_id(log.topic) {
            Some(topic) => (log.partition as usize) < topic.partitions.len(),
            None => catalog.deleted_topics.contains(&log.topic),
        };
        if !known.iter().all(is_in_catalog) {
            return Err(Refusal::Mismatched(place.path.clone()).into());
        }
        for (Expected { id, topic_name: topic, .. }, log) in expected.into_iter().zip(logs) {
            if let Err(error) = &log {
                tracing::error!(
                    topic, partition = id.partition, %error,
                    "partition offline and left as it is; restore the file from a copy, or delete the topic"
                );
            }
            recovered.logs.insert((place.id, id), log);
        }
        recovered.volumes.insert(place.id, volume);
        recovered.crashed |= !stopped_cleanly;
    }
    Ok(recovered)
}

/// The logs that the catalog places on each volume.
fn expected_logs(
    settings: &Settings,
    catalog: &Catalog,
) -> Result<HashMap<i32, Vec<Expected>>, Refusal> {
    let mut expected: HashMap<_, _> =
        settings.volumes.iter().map(|it| (it.id, Vec::new())).collect();
    let catalog = catalog.read();
    for topic in catalog.topics() {
        let config = settings.topic_defaults.resolve(&topic.overrides, topic.tiered_by_default);
        for (id, assignment) in topic.logs().zip(&topic.partitions) {
            let progress = Arc::new(Progress::default());
            for &volume in &assignment.replicas {
                let absent = || Refusal::AbsentVolume { topic: topic.name.clone(), volume };
                expected.get_mut(&volume).ok_or_else(absent)?.push(Expected {
                    id,
                    topic_name: topic.name.clone(),
                    floor: catalog.extent(id).floor(),
                    index_interval_bytes: config.index_interval_bytes,
                    progress: progress.clone(),
                });
            }
        }
    }
    Ok(expected)
}
