//! Reassignments and elections that someone has asked for.

use std::collections::HashMap;
use std::sync::Arc;

use super::Cluster;
use super::reconcile::{Change, Wish};
use crate::catalog::{Assignment, NO_LEADER, Target};
use crate::lifecycle::Core;
use crate::log::LogId;
use crate::partition::Partitions;
use crate::wire::{ApiError, ErrorCode};

pub(crate) struct Reassignment {
    pub log: LogId,
    /// `None` cancels its move.
    pub to: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Election {
    /// The first replica leads, if it is in sync.
    Preferred,
    /// A partition without a leader gets one, whatever records that loses.
    Unclean,
}

type Outcomes = Vec<Result<(), ApiError>>;

impl Cluster {
    /// Records the moves in one commit. Those that need no copying are done when this returns.
    pub async fn reassign(self: &Arc<Self>, wishes: Vec<Reassignment>) -> Outcomes {
        let wishes = wishes.into_iter().map(|it| (it.log, it.to)).collect();
        let wish = |core: &Core, present: &Assignment, to: Option<Target>| match to {
            Some(to) => core.check_replicas(&to.replicas).map(|()| Wish::Assign(present.moved(to))),
            None => present.cancelled().map(Wish::Assign),
        };
        self.grant(wishes, wish, |_| Ok(())).await
    }

    pub async fn elect(self: &Arc<Self>, logs: Vec<LogId>, election: Election) -> Outcomes {
        let is_met = move |it: &Assignment| match election {
            Election::Preferred => it.leader == it.replicas[0],
            Election::Unclean => it.leader != NO_LEADER,
        };
        let wish = move |_: &Core, present: &Assignment, ()| match is_met(present) {
            true => Err(ApiError::new(ErrorCode::ELECTION_NOT_NEEDED, "it has such a leader")),
            false => Ok(Wish::Elect(election)),
        };
        let check = move |after: &Assignment| match election {
            _ if is_met(after) => Ok(()),
            Election::Preferred => Err(ApiError::new(
                ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
                "its first replica is offline or not in sync",
            )),
            Election::Unclean => Err(ApiError::new(
                ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
                "none of its replicas is online",
            )),
        };
        self.grant(logs.into_iter().map(|log| (log, ())).collect(), wish, check).await
    }

    pub(super) async fn keep_rebalancing_leaders(self: Arc<Self>) {
        while let Some(interval) = self.core.settings.replication.leader_rebalance_interval {
            tokio::time::sleep(interval).await;
            let is_due = |it: &Assignment| it.leader != it.replicas[0] && it.moving.is_none();
            let due = Vec::from_iter(
                self.core.catalog.read().assignments().filter(|it| is_due(it.1)).map(|it| it.0),
            );
            if !due.is_empty() {
                self.elect(due, Election::Preferred).await;
            }
        }
    }

    /// Makes a `wish` of each request, reconciles once, and has `check` look at what came of each.
    async fn grant<T: Send + 'static>(
        self: &Arc<Self>,
        requests: Vec<(LogId, T)>,
        wish: impl Fn(&Core, &Assignment, T) -> Result<Wish, ApiError> + Send + Sync + 'static,
        check: impl Fn(&Assignment) -> Result<(), ApiError> + Send + Sync + 'static,
    ) -> Outcomes {
        let (cluster, count) = (self.clone(), requests.len());
        if let Err(refusal) = self.core.gate.check() {
            return vec![Err(refusal); count];
        }
        let granting = async move {
            let (core, mut wishes) = (&*cluster.core, HashMap::new());
            let assigning = core.assigning.lock().await;
            let assignment =
                |log| core.catalog.read().assignment(log).cloned().ok_or_else(Partitions::unknown);
            let accepted = Vec::from_iter(requests.into_iter().map(|(log, request)| {
                wishes.insert(log, wish(core, &assignment(log)?, request)?);
                Ok::<_, ApiError>(log)
            }));
            let outcome =
                cluster.reconcile(&assigning, Change { wishes, ..Change::default() }).await;
            let finish = |log| {
                outcome.clone()?;
                check(&assignment(log)?)
            };
            accepted.into_iter().map(|log| log.and_then(finish)).collect()
        };
        self.core.tasks.finish(granting).await.unwrap_or_else(|| vec![Err(Core::stopping()); count])
    }
}
