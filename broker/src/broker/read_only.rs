//! A broker without data of its own, which serves what another has put in the tier.
//!
//! It is founded as any other, but on a disk in memory and under the writer's cluster id. Its gate
//! is closed, and a [`Follower`] runs in place of all that moves or deletes records.

use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::{StartError, Surroundings};
use crate::backup::{FollowError, Follower, Manifest};
use crate::config::Settings;
use crate::disk::{self, ScratchDisk};
use crate::lifecycle::{Core, Topics};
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

pub(super) async fn follow(
    core: &Arc<Core>,
    first: Manifest,
    topics: &Topics,
    registry: &mut Registry,
) {
    core.gate.close(REFUSAL);
    let follower = Follower::begin(core.clone(), first, topics.deleted.clone(), registry).await;
    core.tasks.spawn(follower.run());
}
