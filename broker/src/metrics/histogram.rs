//! Durations in buckets. `prometheus_client`'s own histogram takes a lock for each one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

const BOUNDS_MICROS: [u64; 18] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];

#[derive(Default)]
pub(crate) struct Histogram {
    sum_micros: AtomicU64,
    /// The last is for all that is above the bounds.
    buckets: [AtomicU64; BOUNDS_MICROS.len() + 1],
}

/// A histogram at one moment, in seconds.
#[derive(Debug)]
pub(crate) struct Distribution {
    pub sum: f64,
    /// Each upper bound, and how many lie between it and the one before.
    pub buckets: Vec<(f64, u64)>,
}

impl Histogram {
    pub fn observe(&self, duration: Duration) {
        let micros = duration.as_micros() as u64;
        self.sum_micros.fetch_add(micros, Relaxed);
        self.buckets[BOUNDS_MICROS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
    }

    /// Observes how long `work` takes.
    pub fn of<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, outcome) = (Instant::now(), work());
        self.observe(started.elapsed());
        outcome
    }

    pub fn read(&self) -> Distribution {
        let seconds = |micros: u64| micros as f64 / 1e6;
        let bounds = BOUNDS_MICROS.into_iter().map(seconds).chain([f64::INFINITY]);
        let buckets = bounds.zip(self.buckets.iter().map(|it| it.load(Relaxed))).collect();
        Distribution { sum: seconds(self.sum_micros.load(Relaxed)), buckets }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket() {
        let histogram = Histogram::default();
        for micros in [0, 100, 101, 99_999_799] {
            histogram.observe(Duration::from_micros(micros));
        }
        let Distribution { sum, mut buckets } = histogram.read();
        buckets.retain(|&(_, count)| count > 0);
        assert_eq!((sum, buckets), (100.0, vec![(0.0001, 2), (0.00025, 1), (f64::INFINITY, 1)]));
    }
}
