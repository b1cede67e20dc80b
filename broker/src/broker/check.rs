//! Finds what would stop a start, as far as that can be done by reading.

use super::StartError;
use crate::backup::FollowError;
use crate::cluster::{Refusal, preflight};
use crate::config::Settings;
use crate::disk::ReadOnlyDisk;
use crate::tls::Acceptors;

/// It takes no lock and no port, and asks no store, so the broker may be running. Blocks.
pub(crate) fn check(settings: &Settings) -> Result<(), StartError> {
    settings.check_http_port()?;
    Acceptors::load(settings)?;
    let volumes = match settings.read_only {
        true if settings.tier.is_default => return Err(FollowError::NoTier.into()),
        true => 1,
        false => preflight(&ReadOnlyDisk, settings).map_err(Refusal::from)?,
    };
    Ok(settings.check_volume_count(volumes)?)
}
