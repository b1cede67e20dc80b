//! A broker without data of its own, which serves what another has put in the tier.
//!
//! It is founded as any other, but on a disk in memory and under the writer's cluster id. Its gate
//! is closed, and a [`Follower`] runs in place of all that moves or deletes records.

use std::sync::Arc;

use super::{StartError, Surroundings};
use crate::api::Node;
use crate::backup::{FollowError, Follower, Manifest};
use crate::config::Settings;
use crate::disk::{self, ScratchDisk};
use crate::tier::Store;

const REFUSAL: &str =
    "this broker was started with --read-only; send changes to the one that writes to its tier";

/// Takes the machine's disks away from a broker that is about to start, and finds what it will serve.
pub(super) async fn prepare(
    settings: &mut Settings,
    surroundings: &mut Surroundings,
) -> Result<Manifest, StartError> {
    if settings.tier.is_default {
        return Err(FollowError::NoTier.into());
    }
    settings.volumes.truncate(1);
    surroundings.disk = Arc::new(ScratchDisk::default());
    let (given, location) = (surroundings.store.take(), settings.tier.location.clone());
    let store = disk::run(move || given.map_or_else(|| Store::visit(&location), Ok)).await?;
    Ok(Follower::find(surroundings.store.insert(store)).await?)
}

pub(super) async fn follow(node: &Node, first: Manifest) {
    node.gate.close(REFUSAL);
    let (core, deleted) = (node.cluster.core.clone(), node.topics.deleted.clone());
    node.tasks.spawn(Follower::begin(core, first, deleted).await.run());
}
