//! What the admin APIs share that name partitions: finding each, and answering for each in turn.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::admin::repeated;
use crate::catalog::Assignment;
use crate::log::LogId;
use crate::partition::{Partitions, Topic};
use crate::wire::ApiError;

/// The partitions that a request asks about, by topic. `None` is all of them.
pub(super) struct Selection(Option<HashMap<String, HashSet<i32>>>);

impl Selection {
    pub fn of(named: Option<impl Iterator<Item = (String, Vec<i32>)>>) -> Self {
        Self(named.map(|named| {
            let mut selected = HashMap::<_, HashSet<_>>::new();
            named.for_each(|(topic, indexes)| selected.entry(topic).or_default().extend(indexes));
            selected
        }))
    }

    pub fn contains(&self, topic: &str, index: i32) -> bool {
        self.0.as_ref().is_none_or(|it| it.get(topic).is_some_and(|it| it.contains(&index)))
    }
}

pub(super) fn find(
    topic: &Result<Arc<Topic>, ApiError>,
    partition: i32,
) -> Result<(LogId, &Assignment), ApiError> {
    let entry = &topic.as_ref().map_err(Clone::clone)?.entry;
    match usize::try_from(partition).ok().and_then(|index| entry.partitions.get(index)) {
        Some(assignment) => Ok((LogId { topic: entry.id, partition }, assignment)),
        None => Err(Partitions::unknown()),
    }
}

/// An outcome for each wish, in order. Those that are sound, and the only ones for their
/// partition, go to `act` together, so that they can share one commit.
pub(super) async fn carry_out<Wish, Acting: Future<Output = Vec<Result<(), ApiError>>>>(
    wishes: Vec<Result<Wish, ApiError>>,
    partition_of: impl Fn(&Wish) -> LogId,
    act: impl FnOnce(Vec<Wish>) -> Acting,
) -> Vec<Result<(), ApiError>> {
    let mut seen = HashSet::new();
    let named = wishes.iter().flatten().map(&partition_of);
    let repeats: HashSet<_> = named.filter(|&log| !seen.insert(log)).collect();

    let (mut outcomes, mut sound) = (Vec::new(), Vec::new());
    for wish in wishes {
        outcomes.push(match wish {
            Ok(wish) if repeats.contains(&partition_of(&wish)) => Err(repeated()),
            wish => wish.map(|wish| sound.push(wish)),
        });
    }
    for (open, outcome) in outcomes.iter_mut().filter(|it| it.is_ok()).zip(act(sound).await) {
        *open = outcome;
    }
    outcomes
}
