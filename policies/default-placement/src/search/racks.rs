//! Moves replicas out of the racks that they share.

use super::super::goal::{EVEN, Goal};
use super::super::layout::Racks;
use super::super::load::Measure;
use super::super::order::sorted;
use super::super::step::{Change, Kind, Step};
use super::{COST_OF_A_CHANGE, COST_OF_A_STEP, Search};

impl Search<'_, '_> {
    pub(super) fn spread_over_racks(&mut self, binding: &[Goal]) {
        loop {
            let steps_before = self.steps_taken;
            for partition in 0..self.layout.partitions.len() {
                while let Some(step) = self.way_out(partition, binding) {
                    self.take(step);
                }
            }
            if self.steps_taken == steps_before {
                return;
            }
        }
    }

    /// The best move to a rack that has fewer of the partition's replicas.
    fn way_out(&mut self, partition: usize, binding: &[Goal]) -> Option<Step> {
        let layout = &*self.layout;
        let it = &layout.partitions[partition];
        self.effort_left -= COST_OF_A_CHANGE;
        // With fewer racks than replicas, an even spread is the best that there is.
        if self.is_spent() || layout.spread(&it.replicas) <= Racks::Even {
            return None;
        }
        let pairs =
            it.replicas.iter().flat_map(|&from| layout.usable.iter().map(move |&to| (from, to)));
        let changes = pairs
            .filter(|&(from, to)| {
                let crowd =
                    |volume: usize| layout.in_rack(layout.volumes[volume].rack, &it.replicas);
                crowd(from) > crowd(to) + 1
            })
            .filter_map(|(from, to)| Change::new(layout, partition, from, to));
        let moves = Vec::from_iter(changes.filter(|change| change.kind == Kind::Move));
        self.effort_left -= COST_OF_A_CHANGE * (it.replicas.len() * layout.usable.len()) as i64
            + 3 * COST_OF_A_STEP * moves.len() as i64;
        let moves = sorted(&moves, |change| {
            let Change { from, to, .. } = change;
            let replicas = |volume: usize| layout.volumes[volume].load[Measure::Replicas] as i64;
            let (in_sync, leads) = (!it.lags_on(&layout.volumes[from]), it.replicas[0] == from);
            let flags = [change.copies(layout), in_sync, leads];
            let flags = flags.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag));
            flags << 33 | (replicas(to) - replicas(from) + (1 << 32)) as u64
        });
        let steps = || {
            let steps = moves.iter().map(|&change| Step::new(layout, change, None));
            steps.filter(|step| step.spares(binding, layout, self.bands))
        };
        steps().find(|step| step.spares(&EVEN, layout, self.bands)).or_else(|| steps().next())
    }
}
