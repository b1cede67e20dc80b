//! A rate over the last ten seconds. It needs no timer, so it costs nothing while nothing happens.

use parking_lot::Mutex;

use crate::clock::UnixMillis;

const SECONDS: i64 = 10;

/// A ring with a slot for each second.
#[derive(Default)]
pub(crate) struct Meter(Mutex<[Slot; SECONDS as usize]>);

#[derive(Default)]
struct Slot {
    second: i64,
    amount: u64,
}

impl Meter {
    pub fn add(&self, amount: usize, now: UnixMillis) {
        let second = now.div_euclid(1000);
        let slot = &mut self.0.lock()[second.rem_euclid(SECONDS) as usize];
        if slot.second != second {
            *slot = Slot { second, amount: 0 };
        }
        slot.amount += amount as u64;
    }

    pub fn per_second(&self, now: UnixMillis) -> u64 {
        let (second, slots) = (now.div_euclid(1000), self.0.lock());
        let recent = slots.iter().filter(|slot| (0..SECONDS).contains(&(second - slot.second)));
        // The present second is only partly over.
        let window_ms = (SECONDS - 1) * 1000 + now.rem_euclid(1000) + 1;
        recent.map(|slot| slot.amount).sum::<u64>() * 1000 / window_ms as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_is_exact_and_fades_in_ten_seconds() {
        let meter = Meter::default();
        (0..25_500).for_each(|now| meter.add(7, now));
        let rates = [25_499, 29_999, 35_000].map(|now| meter.per_second(now));
        assert_eq!(rates, [7000, 3850, 0]);
    }
}
