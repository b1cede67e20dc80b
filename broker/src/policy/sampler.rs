//! Now and then tries the codecs on a produced batch, away from the network threads.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytes::Bytes;
use ottla_policy_sdk::{Batch, Samples};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::gauges;
use crate::disk;
use crate::record::Codec;

const SECONDS_BETWEEN_SAMPLES: u32 = 10;
/// Over all topics, which comes to about 1% of a core. Half is kept for those without any sample.
const SAMPLES_PER_SECOND_MAX: u32 = 20;

/// What is known of one topic's data.
#[derive(Default)]
pub(super) struct Sampled {
    /// The batch that was sampled last, with its samples.
    latest: Mutex<Option<Batch>>,
    count: AtomicU32,
    /// The second in which the next sample is due.
    due: AtomicU32,
}

impl Sampled {
    pub fn latest(&self) -> Option<Batch> {
        self.latest.lock().clone()
    }

    pub fn samples(&self) -> Samples {
        self.latest.lock().as_ref().map(|batch| batch.samples).unwrap_or_default()
    }

    /// Grows with each sample.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count.load(Acquire)
    }
}

pub(super) struct Sampler {
    seconds: AtomicU32,
    taken_this_second: AtomicU32,
    /// One at a time, since each holds a request's memory and a decoder's.
    turn: Arc<Semaphore>,
}

impl Sampler {
    pub fn new() -> Self {
        Self { seconds: 0.into(), taken_this_second: 0.into(), turn: Semaphore::new(1).into() }
    }

    /// Call this once a second.
    pub fn tick(&self) {
        self.seconds.fetch_add(1, Relaxed);
        self.taken_this_second.store(0, Relaxed);
    }

    /// Samples the `records` of a batch if that is due. They need not have been checked.
    pub fn offer(&self, topic: &Arc<Sampled>, facts: &Batch, codec: Codec, records: &Bytes) {
        let now = self.seconds.load(Relaxed);
        let allowance = SAMPLES_PER_SECOND_MAX / if topic.count() == 0 { 1 } else { 2 };
        if now < topic.due.load(Relaxed) || self.taken_this_second.load(Relaxed) >= allowance {
            return;
        }
        let Ok(turn) = self.turn.clone().try_acquire_owned() else { return };
        self.taken_this_second.fetch_add(1, Relaxed);
        topic.due.store(now.saturating_add(SECONDS_BETWEEN_SAMPLES), Relaxed);
        let (topic, facts, records) = (topic.clone(), facts.clone(), records.clone());
        disk::spawn(move || {
            let samples = codec.decoder(&records).map(gauges::sample).unwrap_or_default();
            let mut latest = topic.latest.lock();
            *latest = Some(facts.with_samples(samples));
            topic.count.fetch_add(1, Release);
            drop((turn, latest));
        });
    }
}
