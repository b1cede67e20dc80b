//! Gives every volume its state files, and hands the directory over.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::plan::Plan;
use super::{REPORT_FILE, Report, Restore, RestoreError, Role};
use crate::backup::Manifest;
use crate::catalog::{self, Catalog, Member, Record, Right, Tenancy};
use crate::cluster::Ground;
use crate::disk::{self, StorageError};
use crate::log::Rebuilt;
use crate::policy::{self, Digest, MODULE_BYTES_MAX};
use crate::{group, txn};

pub(super) type Modules = BTreeMap<Digest, Bytes>;

impl Restore {
    /// A policy without its module comes back broken, and then nothing is deleted from its topics.
    pub(super) async fn download_modules(
        &self,
        manifest: &Manifest,
    ) -> Result<Modules, RestoreError> {
        let mut modules = Modules::new();
        for (digest, &object) in &manifest.policies.modules {
            let what = format!("policy module {digest}");
            let wasm = match self.store.read_object(object, MODULE_BYTES_MAX as u64).await {
                Ok(wasm) => wasm.filter(|it| Digest::of(it) == *digest),
                Err(cause) if cause.is_loss() => None,
                Err(cause) => return Err(RestoreError::tier(&self.store, cause)),
            };
            match wasm {
                Some(wasm) => _ = modules.insert(digest.clone(), wasm),
                None if self.settings.tier.accept_missing_objects => {}
                None => return Err(RestoreError::Lost { what, object }),
            }
        }
        Ok(modules)
    }

    /// `logs` are in the order of the plan.
    pub(super) async fn write_state(
        &self,
        ground: Ground,
        plan: Plan,
        logs: Vec<Rebuilt>,
        modules: Modules,
        report: &Report,
    ) -> Result<(), StorageError> {
        let (records, volumes) = (self.records(&plan, &ground.members), self.volumes.clone());
        let path = self.settings.data_dir.join(REPORT_FILE);
        let json =
            serde_json::to_vec(report).map_err(|it| StorageError::io("encode", &path, it))?;
        let quorum = ground.quorum.clone();
        let catalog = disk::run(move || {
            for volume in volumes {
                let assignments = plan.topics.iter().flat_map(|topic| &topic.entry.partitions);
                let own = assignments.zip(&logs).filter(|(it, _)| it.replicas.contains(&volume.id));
                Rebuilt::record(&quorum.disk, &volume.path, &Vec::from_iter(own.map(|it| it.1)))?;
            }
            group::restore(&quorum, plan.manifest.groups.offsets.clone())?;
            txn::restore(&quorum)?;
            policy::restore(&quorum, &plan.manifest.policies.loaded, &modules)?;
            quorum.disk.replace(&path, &json)?;
            Catalog::open(&quorum, catalog::FILE_NAME)
        })
        .await?;
        catalog.commit(records).await?;
        disk::run(move || ground.hand_over(&catalog)).await
    }

    fn records(&self, plan: &Plan, members: &[Member]) -> Vec<Record> {
        let Manifest { writer, volumes, next_producer_id, .. } = &plan.manifest;
        let mut altered = plan.manifest.altered.clone();
        let is_gone = |id: &&i32| members.iter().all(|it| it.id != **id);
        volumes.keys().filter(is_gone).for_each(|&id| altered.forget_volume(id));
        let right = if self.role == Role::Drill { Right::Drill } else { Right::Unproven };
        let mut records = vec![
            Record::Started { cluster_id: writer.cluster_id.clone(), writer_epoch: writer.epoch },
            Record::Store { location: self.store.location.clone() },
            Record::Tenancy(Tenancy { claims: vec![plan.claim], right }),
            Record::ProducerIds { next: *next_producer_id },
            Record::BrokerConfigs(altered),
        ];
        records.extend(plan.manifest.accounts.records());
        records.extend(members.iter().cloned().map(Record::Member));
        records.extend(Record::creating(&plan.manifest.acls));
        for (topic, saved) in plan.topics.iter().zip(&plan.manifest.topics) {
            records.push(Record::Topic(topic.entry.clone()));
            records
                .extend(topic.logs.iter().zip(&saved.logs).flat_map(|(it, log)| it.records(log)));
        }
        records
    }
}
