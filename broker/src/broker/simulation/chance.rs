//! Draws from the thread's generator, which the seed has set.

use std::ops::RangeInclusive;
use std::time::Duration;

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

pub fn any<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

pub fn millis(range: RangeInclusive<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

pub async fn wait(range: RangeInclusive<u64>) {
    tokio::time::sleep(millis(range)).await;
}

/// Each of them or not, so that some runs have much of one thing and none of another.
pub fn some_of<T: Copy>(all: &[T]) -> Vec<T> {
    let share = any(&[0.3, 0.6, 0.9]);
    all.iter().copied().filter(|_| fastrand::f32() < share).collect()
}

/// `count` different ones of the volumes 1 to `volumes`.
pub fn replicas(count: usize, volumes: usize) -> Vec<i32> {
    let mut all = Vec::from_iter(1..=volumes as i32);
    fastrand::shuffle(&mut all);
    all.truncate(count);
    all
}
