//! Decides how far to read ahead, by following each reader through its log.
//!
//! One look at a log reads nothing ahead. A reader that goes on gets a window, which doubles
//! whenever it has to wait. So a distant store gets many requests at once, and a slow consumer
//! takes little of the cache.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::ObjectId;
use crate::record::Offset;

const FIRST_WINDOW_BYTES: u64 = 16 << 20;
/// So many readers keep the store busy without any reading ahead.
const TRAILS_MAX: usize = 256;
/// A reader that stays away for this long gives up its share.
const ABSENCE_MAX: Duration = Duration::from_secs(5);

pub(super) struct Trails {
    /// For all windows together.
    bytes: u64,
    trails: Mutex<Vec<Trail>>,
}

struct Trail {
    log: (Uuid, i32),
    from: Offset,
    next_offset: Offset,
    window_bytes: u64,
    seen: Instant,
}

impl Trails {
    pub fn new(bytes: usize) -> Self {
        Self { bytes: bytes as u64, trails: Mutex::default() }
    }

    /// Notes a read at offset `from`, and returns how many bytes should be ready beyond it. A
    /// read that has to wait has no `next_offset`.
    pub fn follow(&self, object: ObjectId, from: Offset, next_offset: Option<Offset>) -> u64 {
        let (log, now) = ((object.topic, object.partition), Instant::now());
        let mut trails = self.trails.lock();
        trails.retain(|it| now < it.seen + ABSENCE_MAX);
        let share =
            self.bytes / trails.iter().filter(|it| it.window_bytes > 0).count().max(1) as u64;
        let leads_here =
            |it: &&mut Trail| it.log == log && (it.from..=it.next_offset).contains(&from);
        let Some(trail) = trails.iter_mut().find(leads_here) else {
            if trails.len() < TRAILS_MAX {
                let next_offset = next_offset.unwrap_or(from);
                trails.push(Trail { log, from, next_offset, window_bytes: 0, seen: now });
            }
            return 0;
        };
        if from > trail.from {
            let growth = if next_offset.is_some() { 1 } else { 2 };
            trail.window_bytes = (growth * trail.window_bytes).max(FIRST_WINDOW_BYTES).min(share);
        }
        (trail.from, trail.next_offset, trail.seen) = (from, next_offset.unwrap_or(from), now);
        trail.window_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The windows in MiB, of a reader that takes one offset at a time.
    fn windows(trails: &Trails, partition: i32, offsets: [Offset; 5], waits: bool) -> [u64; 5] {
        let object = ObjectId { partition, ..ObjectId::module(0, 0) };
        offsets.map(|from| {
            for _ in 0..if waits { 3 } else { 0 } {
                trails.follow(object, from, None);
            }
            trails.follow(object, from, Some(from + 1)) >> 20
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_window_grows_only_for_a_reader_that_goes_on_and_has_to_wait() {
        let window = |offsets, waits| windows(&Trails::new(100 << 20), 0, offsets, waits);
        assert_eq!(window([0, 1, 2, 3, 4], true), [0, 16, 32, 64, 100]);
        assert_eq!(window([0, 1, 2, 3, 4], false), [0, 16, 16, 16, 16]);
        assert_eq!(window([9, 0, 7, 2, 4], true), [0; 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn readers_share_the_room_for_as_long_as_they_read() {
        let trails = Trails::new(100 << 20);
        assert_eq!(windows(&trails, 0, [0, 1, 2, 3, 4], true)[4], 100);
        assert_eq!(windows(&trails, 1, [0, 1, 2, 3, 4], true)[4], 50);
        assert_eq!(windows(&trails, 0, [5, 6, 7, 8, 9], true), [50; 5]);
        tokio::time::advance(ABSENCE_MAX).await;
        assert_eq!(windows(&trails, 1, [5, 6, 7, 8, 9], true)[4], 100);
    }
}
