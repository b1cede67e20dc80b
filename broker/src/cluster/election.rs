//! The rules for one partition's replicas, in-sync set and leader. They only compute.

use crate::catalog::{Assignment, Move, NO_LEADER, Target};
use crate::wire::{ApiError, ErrorCode};

impl Assignment {
    /// What it becomes if just the replicas in `fit` are online and have every acknowledged record.
    /// If there are none, the in-sync set is kept: any of those may lead when it returns.
    pub(super) fn settled(&self, fit: &[i32], mut first_leads: bool) -> Self {
        let mut next = self.clone();
        let among = |replicas: &[i32], these: &[i32]| {
            Vec::from_iter(replicas.iter().copied().filter(|id| these.contains(id)))
        };
        if let Some(Move { to, .. }) = next.moving.take_if(|it| it.is_done(fit)).map(|it| *it) {
            (next.replicas, first_leads) = (to.replicas, first_leads || to.leads_first);
        }
        let fit = among(&next.replicas, fit);
        next.leader = match fit.first() {
            None => NO_LEADER,
            Some(&first) if first_leads && first == next.replicas[0] => first,
            Some(_) if fit.contains(&self.leader) => self.leader,
            Some(&first) => first,
        };
        next.in_sync = if fit.is_empty() { among(&next.replicas, &self.in_sync) } else { fit };
        if next.leader != self.leader {
            next.leader_epoch = self.leader_epoch.saturating_add(1);
        }
        next
    }

    /// Begins a move, in place of any that is under way.
    pub(super) fn moved(&self, to: Target) -> Self {
        let from = self.moving.as_ref().map_or(&self.replicas, |it| &it.from).clone();
        // What an earlier move has brought in sync may be needed until this one is done.
        let stays = |id: &&i32| from.contains(id) || self.in_sync.contains(id);
        let old = self.replicas.iter().filter(stays).filter(|id| !to.replicas.contains(id));
        let replicas = to.replicas.iter().chain(old).copied().collect();
        Self { replicas, moving: Some(Move { from, to }.into()), ..self.clone() }
    }

    pub(super) fn cancelled(&self) -> Result<Self, ApiError> {
        let Some(Move { from, .. }) = self.moving.as_deref() else {
            return Err(ApiError::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, "it is not moving"));
        };
        if !self.in_sync.is_empty() && !from.iter().any(|id| self.in_sync.contains(id)) {
            let message = "the move cannot be undone, since only new replicas are in sync";
            return Err(ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
        }
        Ok(Self { replicas: from.clone(), moving: None, ..self.clone() })
    }
}

impl Move {
    /// The new replicas must be in sync, and dropping the old must not leave fewer that are.
    fn is_done(&self, fit: &[i32]) -> bool {
        let (from, to) = (&self.from, &self.to.replicas);
        let count_fit = |replicas: &[i32]| replicas.iter().filter(|id| fit.contains(id)).count();
        to.iter().all(|id| from.contains(id) || fit.contains(id))
            && count_fit(to) >= count_fit(from).clamp(1, to.len().max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brief(it: &Assignment) -> (&[i32], &[i32], i32, i32) {
        (&it.replicas, &it.in_sync, it.leader, it.leader_epoch)
    }

    #[test]
    fn the_lead_moves_only_when_it_must_and_each_time_in_a_new_epoch() {
        let failed_over = Assignment::new(vec![1, 2, 3]).settled(&[3, 2], false);
        assert_eq!(brief(&failed_over), (&[1, 2, 3][..], &[2, 3][..], 2, 1));
        let healed = failed_over.settled(&[1, 2, 3], false);
        assert_eq!((healed.leader, healed.leader_epoch), (2, 1));
        assert_eq!(healed.settled(&[1, 2, 3], true).leader, 1);
        let leaderless = failed_over.settled(&[], false);
        assert_eq!(brief(&leaderless), (&[1, 2, 3][..], &[2, 3][..], NO_LEADER, 2));
        assert_eq!(leaderless.settled(&[], false), leaderless);
    }

    #[test]
    fn a_move_adds_before_it_removes() {
        let moving =
            Assignment::new(vec![1, 2]).moved(Target::new(vec![3, 2])).settled(&[1, 2], false);
        assert_eq!(brief(&moving), (&[3, 2, 1][..], &[2, 1][..], 1, 0));
        assert_eq!((moving.adding(), moving.removing()), (vec![3], vec![1]));
        assert_eq!(brief(&moving.settled(&[1, 2, 3], false)), (&[3, 2][..], &[3, 2][..], 3, 1));
        assert_eq!(
            moving.cancelled().unwrap().settled(&[1, 2], false),
            Assignment::new(vec![1, 2])
        );
    }

    #[test]
    fn a_replica_in_sync_is_never_dropped_for_one_that_is_not() {
        let shrinking = Assignment::new(vec![1, 2, 3]).moved(Target::new(vec![1, 3]));
        assert!(shrinking.settled(&[1, 2], false).moving.is_some());
        assert!(shrinking.settled(&[1, 3], false).moving.is_none());

        let half_way = Assignment::new(vec![1]).moved(Target::new(vec![2, 3])).settled(&[2], false);
        assert!(half_way.cancelled().is_err());
        assert_eq!(half_way.moved(Target::new(vec![4])).replicas, [4, 2, 1]);
    }
}
