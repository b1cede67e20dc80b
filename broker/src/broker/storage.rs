//! Opens what a broker has stored, and recovers it.

use std::sync::Arc;

use futures_util::FutureExt;

use super::StartError;
use crate::backup;
use crate::catalog::{self, Catalog};
use crate::clock::{Clock, Random, SystemClock};
use crate::cluster::{Cluster, Founding, Survey};
use crate::config::Settings;
use crate::disk::{self, Disk, OsDisk, Quorum};
use crate::group::Groups;
use crate::lifecycle::{Core, Tasks};
use crate::log::Files;
use crate::metrics::Metrics;
use crate::partition::Partitions;
use crate::policy::{self, Embedder, Places, Policies};
use crate::record::Marker;
use crate::security::acl::Authorizer;
use crate::tier::{Reader, Store};
use crate::txn::{MarkGroup, Transactions};

/// Everything outside the broker that its storage depends on.
pub(crate) struct Surroundings {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub random: Random,
    /// In place of the one that the settings name.
    pub store: Option<Store>,
    pub open_files_max: usize,
    pub embedder: Embedder,
}

impl Surroundings {
    pub fn real(open_files_max: usize) -> Self {
        let (disk, clock) = (Arc::new(OsDisk), Arc::new(SystemClock));
        let (random, embedder) = (Random::from_entropy(), Embedder::default());
        Self { disk, clock, random, store: None, open_files_max, embedder }
    }
}

pub(crate) struct Storage {
    pub cluster: Arc<Cluster>,
    pub groups: Arc<Groups>,
    pub transactions: Arc<Transactions>,
}

impl Storage {
    pub async fn open(
        settings: Arc<Settings>,
        survey: Survey,
        mut surroundings: Surroundings,
    ) -> Result<Self, StartError> {
        settings.check_volume_count(survey.volume_settings().count())?;
        let (given, location) = (surroundings.store.take(), settings.tier.location.clone());
        let store = disk::run(move || given.map_or_else(|| Store::open(&location), Ok)).await?;
        if survey.is_blank() && !settings.tier.is_default {
            backup::refuse_used_prefix(&store).await?;
        }
        let Surroundings { disk, random, open_files_max, .. } = &surroundings;
        let files = Files::new(disk.clone(), *open_files_max);
        let founding = Founding::begin(survey, &settings, disk, random).await?;

        let (quorum, store) = (founding.quorum.clone(), store.of_cluster(&founding.cluster_id));
        let (core, groups, transactions) =
            disk::run(move || open_state(settings, &quorum, store.into(), surroundings)).await?;
        let cluster =
            founding.finish(core.clone(), groups.clone(), transactions.clone(), files).await?;
        let cluster_id = core.catalog.read().cluster_id.clone();
        let Settings { data_dir, read_only, .. } = &*core.settings;
        let data_dir = (!read_only).then(|| tracing::field::display(data_dir.display()));
        tracing::info!(cluster_id, data_dir, tier = core.store.location, "storage opened");
        Ok(Self { cluster, groups, transactions })
    }
}

/// All but the logs.
type State = (Arc<Core>, Arc<Groups>, Arc<Transactions>);

/// Blocks.
fn open_state(
    settings: Arc<Settings>,
    quorum: &Arc<Quorum>,
    store: Arc<Store>,
    Surroundings { clock, random, embedder, .. }: Surroundings,
) -> Result<State, StartError> {
    let catalog = Arc::new(Catalog::open(quorum, catalog::FILE_NAME)?);
    let authorizer = Arc::new(Authorizer::new(settings.acls.clone()));
    // A read-only broker has its ACLs from the manifest.
    if !settings.read_only {
        authorizer.follow(catalog.read().acls.clone());
    }
    let groups = Groups::open(
        quorum,
        &settings.groups,
        catalog.clone(),
        authorizer.clone(),
        clock.clone(),
        random.clone(),
    )?;
    let groups = Arc::new(groups);
    let transactions = Transactions::open(
        quorum,
        settings.transactions,
        catalog.clone(),
        clock.clone(),
        mark_group(groups.clone()),
    )?;
    let policies = open_policies(&settings, quorum, embedder, clock.clone())?;
    let metrics = Metrics::new(settings.metrics_names_max);
    let reader = Reader::new(store.clone(), settings.tier.cache_bytes, metrics.clone());
    let source = groups.clone();
    let core = Core {
        partitions: list_partitions(&settings, &catalog, reader)?,
        assigning: Default::default(),
        unsettled: Default::default(),
        gate: Default::default(),
        tenure: Default::default(),
        retired: Default::default(),
        commits: Box::new(move || source.commits_by_log()),
        claimed_by_uploads: 0.into(),
        tasks: Tasks::default(),
        settings,
        catalog,
        authorizer,
        policies,
        store,
        clock,
        random,
        metrics,
    };
    Ok((core.into(), groups, transactions.into()))
}

fn mark_group(groups: Arc<Groups>) -> MarkGroup {
    Box::new(move |group, Marker { producer_id, commit, .. }| {
        let groups = groups.clone();
        async move { groups.end_transaction(&group, producer_id, commit).await }.boxed()
    })
}

fn list_partitions(
    settings: &Settings,
    catalog: &Arc<Catalog>,
    reader: Arc<Reader>,
) -> Result<Partitions, StartError> {
    let altered = catalog.read().altered.clone();
    for name in settings.overruled(&altered) {
        tracing::warn!("{name} does not count, since a client has set it; see kafka-configs");
    }
    let partitions = Partitions::new(catalog.clone(), reader, settings.live(&altered));
    for topic in partitions.topics() {
        if topic.config.check_compaction(catalog.read().has_in_tier(&topic.entry)).is_err() {
            return Err(StartError::CompactsTier { topic: topic.entry.name.clone() });
        }
    }
    Ok(partitions)
}

fn open_policies(
    settings: &Settings,
    quorum: &Arc<Quorum>,
    embedder: Embedder,
    clock: Arc<dyn Clock>,
) -> Result<Policies, policy::OpenError> {
    let Settings { policy_dir, data_dir, read_only, .. } = settings;
    if !read_only && *policy_dir != data_dir.join("policies") && !policy_dir.exists() {
        tracing::warn!("the policy directory {} is missing, and is made", policy_dir.display());
    }
    let places = Places {
        policy_dir: (!read_only).then_some(policy_dir),
        cache_dir: &data_dir.join("compiled"),
        quorum,
        decision_log_dir: &data_dir.join("decisions"),
        decision_log_bytes: settings.decision_log_bytes,
    };
    Policies::open(places, embedder, clock)
}
