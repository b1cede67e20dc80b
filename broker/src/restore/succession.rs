//! Which of the new machine's volumes take the replicas of the lost ones. It only computes.

use std::collections::BTreeMap;

use crate::config::VolumeSettings;

pub(super) struct Succession<'a> {
    volumes: &'a [VolumeSettings],
    /// For the lost volumes that have one: that with the same id, or else one that is new.
    heirs: BTreeMap<i32, i32>,
    replica_counts: BTreeMap<i32, usize>,
}

impl<'a> Succession<'a> {
    pub fn new(lost: &[i32], volumes: &'a [VolumeSettings]) -> Self {
        let (kept, new): (Vec<_>, Vec<_>) =
            volumes.iter().map(|it| it.id).partition(|id| lost.contains(id));
        let gone = lost.iter().copied().filter(|id| !kept.contains(id));
        let heirs = kept.iter().map(|&id| (id, id)).chain(gone.zip(new)).collect();
        Self { volumes, heirs, replica_counts: BTreeMap::new() }
    }

    /// As many as before, as far as there are volumes, and in the same order.
    pub fn replicas(&mut self, lost: &[i32]) -> Vec<i32> {
        let inherited = Vec::from_iter(lost.iter().filter_map(|id| self.heirs.get(id).copied()));
        let mut replicas = Vec::new();
        for id in lost {
            let taken = [&inherited[..], &replicas].concat();
            replicas.extend(self.heirs.get(id).copied().or_else(|| self.best_beside(&taken)));
        }
        replicas.iter().for_each(|&id| *self.replica_counts.entry(id).or_default() += 1);
        replicas
    }

    /// The emptiest in another rack, or else in any.
    fn best_beside(&self, taken: &[i32]) -> Option<i32> {
        let (taken, free): (Vec<_>, Vec<_>) =
            self.volumes.iter().partition(|it| taken.contains(&it.id));
        let shares_rack = |rack: &str| taken.iter().any(|it| it.rack == rack);
        let cost = |it: &&VolumeSettings| (shares_rack(&it.rack), self.replica_counts.get(&it.id));
        free.into_iter().min_by_key(cost).map(|it| it.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    fn placed(lost: &[i32], count: usize, partitions: &[&[i32]]) -> Vec<Vec<i32>> {
        let settings = Settings::for_test("/".as_ref(), &[&format!("volumes={count}")]);
        let mut succession = Succession::new(lost, &settings.volumes);
        partitions.iter().map(|replicas| succession.replicas(replicas)).collect()
    }

    #[test]
    fn replicas_stay_where_they_were_or_go_to_one_new_volume_together() {
        assert_eq!(placed(&[1, 2, 3], 4, &[&[3, 1], &[2, 3]]), [[3, 1], [2, 3]]);
        assert_eq!(placed(&[2, 7, 9], 3, &[&[9, 2], &[7, 9]]), [[3, 2], [1, 3]]);
    }

    #[test]
    fn fewer_volumes_share_the_rest_and_never_hold_two_replicas_of_a_partition() {
        assert_eq!(placed(&[1, 2, 3], 2, &[&[3], &[3], &[3], &[3]]), [[1], [2], [1], [2]]);
        assert_eq!(placed(&[1, 2, 3], 2, &[&[3, 1], &[3, 2, 1]]), [[2, 1], [2, 1]]);
        assert_eq!(placed(&[1, 2, 3], 1, &[&[2, 3], &[3, 2, 1]]), [[1], [1]]);
    }
}
