//! Puts the next manifest together, from the catalog and the last cut.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Backup, Edition, Keeping, Log, Manifest, Saved, Topic, Writer, WriterState};
use crate::config::TopicConfig;
use crate::lifecycle::Core;
use crate::log::LogId;
use crate::record::Offset;
use crate::tier::ObjectId;

pub(super) struct Gathered {
    pub manifest: Manifest,
    pub listed: HashSet<ObjectId>,
    /// What may be deleted once it is stored.
    pub released: HashSet<ObjectId>,
    /// Those of them that only the last manifest knows, with the multipart upload to abort.
    pub orphans: Vec<(ObjectId, Option<String>)>,
}

impl Keeping {
    pub fn of(config: &TopicConfig) -> Self {
        match config {
            TopicConfig { tiered: true, .. } => Self::Tiered,
            TopicConfig { copied: true, .. } => Self::Copied,
            _ => Self::OptedOut,
        }
    }
}

impl Backup {
    /// `None` if `last` says the same, and holds up no deletion. Blocks.
    pub(super) fn gather(&self, last: Option<&Manifest>, state: WriterState) -> Option<Gathered> {
        let core = &self.core;
        self.follow_catalog();
        // In this order: an object that is loose and idle now is in the cut, or never will be.
        let idle =
            HashSet::<_>::from_iter(self.lifecycle.idle_objects().into_iter().map(|it| it.0));
        let (mut manifest, loose) = describe(core, self.saved(), state);
        let listed = HashSet::from_iter(manifest.objects());
        let mut released = &idle - &listed;
        let is_unfinished = |object: &ObjectId| !idle.contains(object) && !listed.contains(object);
        manifest.unfinished = loose.clone().into_iter().filter(|it| is_unfinished(&it.0)).collect();

        let known_ends = BTreeMap::from_iter(
            last.into_iter().flat_map(Manifest::logs).map(|(id, log)| (id, log.known_end)),
        );
        let known_end = |id| known_ends.get(&id).copied().unwrap_or(0);
        manifest.set_known_ends(known_end);
        manifest.edition = last.map(|it| it.edition).unwrap_or_default();
        manifest.unseen = last.map(|it| it.unseen.clone()).unwrap_or_default();
        if last == Some(&manifest) && released.iter().all(|&it| core.tenure.releases(it)) {
            return None;
        }
        let before = last.map(|it| &it.edition);
        manifest.edition = Edition::after(before, core.random.u64(), core.clock.now());
        let mut unseen = BTreeSet::new();
        manifest.set_known_ends(|id| match core.partitions.get(id) {
            // Not the high watermark: `acks=1` is answered beyond it.
            Some((_, partition)) => partition.peek(|end_offset, _| end_offset),
            None => {
                unseen.insert(id);
                known_end(id)
            }
        });
        manifest.unseen = unseen;

        // A restored catalog knows neither the copies, nor what its predecessor left half done.
        let earlier = last.into_iter().flat_map(|last| {
            last.objects().map(|it| (it, None)).chain(last.unfinished.iter().cloned())
        });
        let orphans = Vec::from_iter(earlier.filter(|(object, _)| {
            !listed.contains(object)
                && !loose.contains_key(object)
                && object.writer_epoch < manifest.writer.epoch
        }));
        released.extend(orphans.iter().map(|it| it.0));
        Some(Gathered { manifest, listed, released, orphans })
    }
}

/// With the objects that are loose at the same instant.
fn describe(
    core: &Core,
    saved: Saved,
    state: WriterState,
) -> (Manifest, BTreeMap<ObjectId, Option<String>>) {
    let catalog = core.catalog.read();
    let topics = catalog.topics().map(|entry| {
        let logs = entry.logs().map(|id| {
            let extent = catalog.extent(id).clone();
            let point = saved.points.get(&id).filter(|it| it.is_backed_by(&extent)).cloned();
            Log { extent, known_end: 0, point }
        });
        Topic { entry: entry.clone(), keeping: Keeping::OptedOut, logs: logs.collect() }
    });
    let mut manifest = Manifest {
        edition: Edition::default(),
        writer: Writer {
            cluster_id: catalog.cluster_id.clone(),
            epoch: catalog.writer_epoch,
            state,
        },
        next_producer_id: catalog.next_producer_id,
        altered: catalog.altered.clone(),
        accounts: catalog.accounts.clone(),
        settings: core.settings.given_openly(),
        volumes: catalog.members.values().map(|it| (it.id, it.place.rack.clone())).collect(),
        topics: topics.collect(),
        groups: saved.groups,
        policies: saved.policies,
        unfinished: Vec::new(),
        unseen: BTreeSet::new(),
        acls: catalog.acls.clone(),
    };
    let loose = catalog.loose_objects.clone();
    // Commits wait for the catalog's readers, and configs take long to resolve.
    drop(catalog);
    let defaults = core.settings.live(&manifest.altered).topic_defaults;
    for Topic { entry, keeping, .. } in &mut manifest.topics {
        *keeping = Keeping::of(&defaults.resolve(&entry.overrides, entry.tiered_by_default));
    }
    (manifest, loose)
}

impl Manifest {
    fn set_known_ends(&mut self, mut end_of: impl FnMut(LogId) -> Offset) {
        for Topic { entry, logs, .. } in &mut self.topics {
            entry.logs().zip(logs).for_each(|(id, log)| log.known_end = end_of(id));
        }
    }
}
