//! Why a request was not carried out, and what the operator can do about it.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::reply::Reply;
use crate::cluster::{Obstacle, PlanError, Skipped};
use crate::policy::PlacementError;

#[derive(Debug)]
pub(super) struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn mistake(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Strimzi recognises this by the exception's name, and by the parameter's.
    pub fn ongoing_execution(partitions: usize, offline_target: Option<i32>) -> Self {
        let remedy = offline_target.map_or("; wait for them".into(), |id| {
            format!(
                ", and cannot all finish while broker {id} is offline; run `ottla volume online {id}`"
            )
        });
        Self::mistake(format!(
            "OngoingExecutionException: {partitions} partition(s) are still moving{remedy}, \
             or pass stop_ongoing_execution=true"
        ))
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        let remedy = match &error {
            PlanError::Policy(PlacementError::Failed) => {
                return Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
            }
            PlanError::UnderMinInSync { .. } => {
                "acks=all would fail, so lower that first or pass skip_min_isr_check=true"
            }
            PlanError::TooFewRacks { .. } => "pass skip_rack_awareness_check=true to share racks",
            PlanError::HardGoal { .. } => "pass skip_hard_goal_check=true to go on regardless",
            PlanError::Stuck(Skipped { obstacle: Obstacle::NoLeader, .. }) => {
                "bring one back with `ottla volume online`"
            }
            PlanError::Stuck(Skipped {
                obstacle: Obstacle::TooFewVolumes { is_for_retirement: true, .. },
                ..
            }) => {
                "those that remove_broker has emptied do not count; take one back with add_broker, \
                 or pass exclude_recently_removed_brokers=false"
            }
            PlanError::Stuck(_) => {
                "offline and removed brokers do not count; `ottla volume add` brings in another"
            }
            _ => return Self::mistake(error.to_string()),
        };
        Self::mistake(format!("{error}; {remedy}"))
    }
}

impl Reply for Failure {
    fn status(&self) -> StatusCode {
        self.status
    }

    /// Strimzi fails on any further field.
    fn json(&self) -> Value {
        json!({ "errorMessage": self.message, "stackTrace": "" })
    }

    fn text(&self) -> String {
        format!("{}\n", self.message)
    }
}
