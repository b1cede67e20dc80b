//! Compares the volumes that work with those that the catalog has as online. It only computes.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{Member, Standing};
use crate::disk::Quorum;

pub(super) struct RollCall {
    pub standings: BTreeMap<i32, Standing>,
    /// The volumes go on although they are not a majority.
    pub forks: bool,
}

impl RollCall {
    /// `working` may include the volume that is `leaving`, which then records its own departure.
    /// `None` if too few work, unless that `is_accepted`.
    pub fn take(
        members: &BTreeMap<i32, Member>,
        working: &BTreeSet<i32>,
        leaving: Option<i32>,
        is_accepted: bool,
    ) -> Option<Self> {
        let before = BTreeMap::from_iter(members.values().map(|it| (it.id, it.standing)));
        let mut standings = before.clone();
        standings.values_mut().filter(|it| it.counts()).for_each(|it| *it = Standing::Failed);
        standings.extend(working.iter().map(|&id| (id, Standing::Online)));
        standings.extend(leaving.map(|id| (id, Standing::Offline)));

        // A commit that changes who counts needs a majority of those before, and of those after.
        let (before, after) = (voters(&before), voters(&standings));
        let is_majority = |voters: &BTreeSet<i32>| {
            voters.is_empty() || 2 * voters.intersection(working).count() > voters.len()
        };
        let suffices =
            |it: &BTreeSet<i32>| it.is_empty() || Quorum::suffices(it, working.iter().copied());
        if !(is_accepted || suffices(&before) && suffices(&after)) {
            return None;
        }
        // A survivor of two forks in a round of its own. A fork that a crash had left only on a
        // volume that was leaving would make that one look as if it had gone on alone.
        let forks = !is_majority(&before) || !suffices(&after);
        for standing in standings.values_mut().filter(|it| forks && **it == Standing::Failed) {
            *standing = Standing::Abandoned;
        }
        Some(Self { standings, forks })
    }

    pub fn voters(&self) -> BTreeSet<i32> {
        voters(&self.standings)
    }
}

fn voters(standings: &BTreeMap<i32, Standing>) -> BTreeSet<i32> {
    standings.iter().filter(|(_, standing)| standing.counts()).map(|(&id, _)| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Place;

    /// Volumes are letters: `U`p, `F`ailed, `A`bandoned or `O`ffline.
    fn call(
        before: &str,
        working: &[i32],
        leaving: Option<i32>,
        is_accepted: bool,
    ) -> Option<String> {
        use Standing::*;
        let letters = [('U', Online), ('F', Failed), ('A', Abandoned), ('O', Offline)];
        let place = Place {
            path: "".into(),
            rack: "".into(),
            capacity: None,
            listen: None,
            advertise: None,
        };
        let members = (1..).zip(before.chars()).map(|(id, letter)| {
            let standing = letters.iter().find(|it| it.0 == letter).unwrap().1;
            (id, Member { id, place: place.clone(), standing, left_at: Default::default() })
        });
        let working = working.iter().copied().collect();
        let call = RollCall::take(&members.collect(), &working, leaving, is_accepted)?;
        let after =
            call.standings.values().map(|it| letters.iter().find(|l| l.1 == *it).unwrap().0);
        Some(after.chain(call.forks.then_some('!')).collect())
    }

    #[test]
    fn a_failed_volume_stays_in_the_count_and_one_that_leaves_does_not() {
        assert_eq!(call("UUU", &[1, 2], None, false).unwrap(), "UUF");
        assert_eq!(call("UUF", &[1], None, false), None);
        assert_eq!(call("UUU", &[1, 2, 3], Some(3), false).unwrap(), "UUO");
        assert_eq!(call("UUO", &[1, 2], Some(2), false).unwrap(), "UOO");
        assert_eq!(call("UUF", &[1, 2], Some(3), false).unwrap(), "UUO");
        assert_eq!(call("UUUFF", &[1, 2, 3], Some(3), false), None);
    }

    #[test]
    fn going_on_without_a_majority_is_a_fork() {
        assert_eq!(call("UU", &[2], None, false).unwrap(), "AU!");
        assert_eq!(call("UUF", &[1, 2], Some(2), false).unwrap(), "UOF");
        assert_eq!(call("UOF", &[1], None, false).unwrap(), "UOA!");
        assert_eq!(call("UUF", &[1], Some(2), true).unwrap(), "UOA!");
        assert_eq!(call("AU", &[1, 2], None, false).unwrap(), "UU");
        assert_eq!(call("UUF", &[1, 2], None, true).unwrap(), "UUF");
    }
}
