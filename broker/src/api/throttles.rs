//! The configs of a broker resource that clients may alter, which the catalog keeps.

use tokio::sync::Mutex;

use super::Context;
use super::admin::invalid_request;
use crate::catalog::Record;
use crate::config::{Description, Overrides, ThrottleError, describe_throttles, read_throttles};
use crate::wire::{ApiError, ErrorCode};

/// Alterations take turns, as each starts from what the one before has left.
#[derive(Default)]
pub(super) struct Turn(Mutex<()>);

/// The volume that a broker resource names. The empty name stands for the default of them all.
pub(super) fn scope(cx: &Context, name: &str) -> Result<Option<i32>, ApiError> {
    if name.is_empty() {
        return Ok(None);
    }
    match name.parse() {
        Ok(id) if cx.node.partitions.volumes.get(id).is_some() => Ok(Some(id)),
        _ => Err(invalid_request(format!("there is no such broker; this one is {}", cx.broker_id))),
    }
}

pub(super) fn describe(cx: &Context, volume: Option<i32>) -> Vec<Description> {
    let catalog = cx.node.catalog.read();
    describe_throttles(volume.map(|id| catalog.throttles(Some(id))), catalog.throttles(None))
}

/// Gives a scope the throttles that `change` makes of its present ones.
pub(super) async fn alter(
    cx: &Context,
    volume: Option<i32>,
    validate_only: bool,
    change: impl FnOnce(&Overrides) -> Result<Overrides, ApiError>,
) -> Result<(), ApiError> {
    let _turn = cx.node.altering_throttles.0.lock().await;
    let present = cx.node.catalog.read().throttles(volume).clone();
    let as_given = present.iter().map(|(name, rate)| (name.clone(), rate.to_string())).collect();
    let rates = read_throttles(change(&as_given)?)?;
    if !validate_only && rates != present {
        cx.node.catalog.commit(vec![Record::Throttles { volume, rates: rates.clone() }]).await?;
        tracing::info!(volume, ?rates, "throttles changed");
    }
    Ok(())
}

impl From<ThrottleError> for ApiError {
    fn from(error: ThrottleError) -> Self {
        match error {
            ThrottleError::Invalid(message) => Self::new(ErrorCode::INVALID_CONFIG, message),
            ThrottleError::ReadOnly(name) => invalid_request(format!(
                "{name} cannot be altered while Ottla runs, as only a broker's replication \
                 throttles can; restart it with --set KEY=VALUE or a changed config file, or \
                 alter the topic instead"
            )),
        }
    }
}
