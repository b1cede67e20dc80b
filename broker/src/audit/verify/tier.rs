//! Checks the manifest, and every chunk of every object that it or the catalog lists.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::holding::{Holder, Holding};
use super::{Problem, Report, Subject};
use crate::audit::Result;
use crate::backup::{Manifest, SegmentCopy, Shelf};
use crate::catalog::Right;
use crate::log::LogId;
use crate::policy::{Digest, MODULE_BYTES_MAX};
use crate::record::Offset;
use crate::tier::{ObjectId, Store, TierError};

const OBJECTS_AT_ONCE: usize = 4;
const STRAYS_NAMED_MAX: usize = 10;

/// What is wrong with something in the store, or else the error of a store that does not answer.
fn fault_of(error: TierError) -> Result<String> {
    match error {
        TierError::Damaged { detail, .. } => Ok(detail),
        TierError::UnknownFormat { .. } => Ok(error.to_string()),
        error if error.is_loss() => Ok("it is missing, or cut short".into()),
        error => Err(error.into()),
    }
}

impl Subject {
    pub(super) async fn open_tier(&mut self, report: &mut Report) -> Result {
        let (catalog, is_default) = (&self.catalog, self.given.is_default_tier);
        let has_manifests = !catalog.tenancy.claims.is_empty();
        let has_objects = catalog.extents().any(|it| !it.1.remote.is_empty());
        let used = catalog.store.as_deref().unwrap_or("another place");
        let store = self.given.store.as_ref().filter(|_| !catalog.cluster_id.is_empty());
        let store = store
            .filter(|_| !(is_default && has_manifests))
            .map(|it| it.of_cluster(&catalog.cluster_id));
        let marked = match &store {
            Some(store) => store.is_marked().await,
            None => Ok(false),
        };
        let marker = |store: &Store| format!("{}/cluster.json", store.url_of(&catalog.cluster_id));
        let store = match (store, marked) {
            (Some(store), Ok(true)) => store,
            (Some(store), Err(error)) => {
                let remedy = "Restore it, or delete it: the next start writes it anew.";
                report.add(Problem::new(marker(&store), fault_of(error)?, remedy));
                store
            }
            _ if !has_manifests && !has_objects => return Ok(()),
            (Some(store), _) if is_default || store.location == used => {
                let remedy = "If nothing else is, the next start writes it anew.";
                report.add(Problem::new(marker(&store), "it is missing", remedy));
                store
            }
            (None, _) if !has_manifests => {
                let remedy = "Restore that directory, or give its new place with --tier. It has \
                    the only copy of what has left the disk.";
                report.add(Problem::new(used, "the default tier is missing", remedy));
                return Ok(());
            }
            (Some(store), _) => {
                let detail = format!("it has nothing of cluster {}", catalog.cluster_id);
                report.add(Problem::new(
                    store.location,
                    detail,
                    format!("Give the --tier that the broker last had: {used}"),
                ));
                return Ok(());
            }
            (None, _) => {
                report
                    .unchecked
                    .push(format!("The tier, which was last at {used}. Give it with --tier."));
                return Ok(());
            }
        };
        if !is_default {
            self.manifest = self.check_manifest(&store, report).await?;
        }
        self.store = Some(store);
        Ok(())
    }

    /// The newest, if it is whole and this cluster's.
    async fn check_manifest(&self, store: &Store, report: &mut Report) -> Result<Option<Manifest>> {
        let tenancy = &self.catalog.tenancy;
        let manifest = match Shelf(store).newest().await {
            Ok(Some(manifest)) => manifest,
            Ok(None) if tenancy.claims.is_empty() => return Ok(None),
            Ok(None) => {
                let remedy =
                    "Start the broker, which writes one. Until then nothing can be restored.";
                report.add(Problem::new(&store.location, "it has no manifest", remedy));
                return Ok(None);
            }
            Err(error) => {
                let number = Shelf(store).numbers().await?.pop().unwrap_or_default();
                let remedy = "Restore it; or, if this data directory was the last to write there, \
                    move the manifests folder aside, and start the broker, which writes a new one.";
                report.add(Problem::new(
                    store.url_of(Shelf::key(number)),
                    fault_of(error)?,
                    remedy,
                ));
                return Ok(None);
            }
        };
        let place = store.url_of(Shelf::key(manifest.edition.number));
        // A broker that runs may have written another since its catalog was read.
        let is_ours = tenancy.claims.contains(&manifest.edition.claim)
            || self.is_running && manifest.writer.epoch == self.catalog.writer_epoch;
        if !is_ours && tenancy.right == Right::Drill {
            report.note(format!("This is a drill, and the writer has gone on to {place}."));
        } else if !is_ours {
            let detail = format!(
                "it was written by another data directory, of cluster {}",
                manifest.writer.cluster_id
            );
            report.add(Problem::new(
                &place,
                detail,
                "This one may not write here. Use that one, or `ottla restore`.",
            ));
        }
        if manifest.writer.cluster_id != self.catalog.cluster_id {
            return Ok(None);
        }
        for (digest, &object) in &manifest.policies.modules {
            let detail = match store.read_object(object, MODULE_BYTES_MAX as u64).await {
                Ok(Some(wasm)) if Digest::of(&wasm) == *digest => None,
                Ok(Some(_)) => Some("it does not match its hash".into()),
                Ok(None) => Some("it is missing".into()),
                Err(error) => Some(fault_of(error)?),
            };
            let remedy = format!(
                "Upload policy-modules/{}.wasm from a volume under that key.",
                digest.as_str()
            );
            detail
                .into_iter()
                .for_each(|it| report.add(Problem::new(self.key_of(store, object), it, &remedy)));
            report.checked.objects += 1;
        }
        Ok(Some(manifest))
    }

    /// All that the store must have of a log.
    pub(super) fn objects(&self, id: LogId) -> Vec<SegmentCopy> {
        if self.store.is_none() {
            return Vec::new();
        }
        let listed = self.manifest.as_ref().and_then(|it| it.log(id));
        let remote = listed.into_iter().flat_map(|log| &log.extent.remote);
        let remote = self.catalog.extent(id).remote.iter().chain(remote);
        let mut objects =
            Vec::from_iter(remote.map(|&segment| SegmentCopy { segment, rewrite: None }));
        objects.extend(listed.iter().flat_map(|log| &log.point).flat_map(|point| &point.copies));
        objects.sort_unstable_by_key(|it| it.segment.object);
        objects.dedup();
        objects
    }

    pub(super) async fn check_objects(&self, id: LogId) -> Result<(Vec<Holding>, Report)> {
        let (mut holdings, mut report) = (Vec::new(), Report::default());
        let Some(store) = &self.store else { return Ok((holdings, report)) };
        let checks = self.objects(id).into_iter().map(|it| self.check_object(store, id, it));
        let mut checks = stream::iter(checks).buffered(OBJECTS_AT_ONCE);
        while let Some((holding, found)) = checks.try_next().await? {
            holdings.push(holding);
            report.merge(found);
        }
        Ok((holdings, report))
    }

    async fn check_object(
        &self,
        store: &Store,
        id: LogId,
        SegmentCopy { segment, rewrite }: SegmentCopy,
    ) -> Result<(Holding, Report)> {
        let (place, base_offset) = (self.key_of(store, segment.object), segment.object.base_offset);
        let is_tiered = self.catalog.extent(id).remote_from(base_offset).first() == Some(&segment);
        let holder = if is_tiered { Holder::Tier } else { Holder::Backup };
        let (mut holding, mut report) =
            (Holding::new(holder, place, (base_offset, rewrite)), Report::default());
        let (done, mut left) = (&self.given.progress.done, segment.object_size);
        match store.open_segment(&segment).await {
            Ok(object) => {
                if !object.has_header {
                    let remedy = "Restore the object. Its records can be read all the same.";
                    report.add(Problem::new(
                        &holding.place,
                        "it does not begin as it should",
                        remedy,
                    ));
                }
                for (offsets, chunk) in object.chunks() {
                    match object.read((offsets.clone(), chunk), rewrite.is_some()).await {
                        Ok(batches) => {
                            batches.iter().for_each(|it| holding.add(&it.header, Offset::MAX));
                            report.checked.batches += batches.len() as u64;
                        }
                        Err(error) => holding.add_bad(offsets, fault_of(error)?),
                    }
                    let bytes = chunk.range().end - chunk.range().start;
                    left -= bytes;
                    done.fetch_add(bytes, Relaxed);
                }
                (report.checked.objects, report.checked.bytes) = (1, segment.object_size);
            }
            Err(error) => holding.add_bad(base_offset..segment.end_offset, fault_of(error)?),
        }
        done.fetch_add(left, Relaxed);
        Ok((holding, report))
    }

    /// A running broker has uploaded more since its catalog was read, and sweeps by itself.
    pub(super) async fn find_stray_objects(&self, report: &mut Report) -> Result {
        let Some(store) = self.store.as_ref().filter(|_| !self.is_running) else { return Ok(()) };
        let listed = BTreeSet::from_iter(self.manifest.iter().flat_map(Manifest::objects));
        let (mut objects, mut count) = (store.list(), 0);
        while let Some(object) = objects.try_next().await? {
            if !listed.contains(&object) && !self.catalog.knows(object) {
                count += 1;
                if count <= STRAYS_NAMED_MAX {
                    report.note(format!("{} belongs to no log.", self.key_of(store, object)));
                }
            }
        }
        if count > STRAYS_NAMED_MAX {
            report.note(format!("{} more objects belong to no log.", count - STRAYS_NAMED_MAX));
        }
        Ok(())
    }

    fn key_of(&self, store: &Store, object: ObjectId) -> String {
        store.url_of(format!("{}/{object}", self.catalog.cluster_id))
    }
}
