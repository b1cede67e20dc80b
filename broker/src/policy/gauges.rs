//! The facts that compression policies get from measurement: load, and samples of each codec.

use std::io::Read;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ottla_policy_sdk::{ByteSize, Sample, Samples, Share};
use parking_lot::Mutex;
use rustix::time::ClockId;
use tokio::time::Instant;

use crate::clock::cpu_time;
use crate::disk;
use crate::record::{Codec, Compression};

/// Enough for a codec to find its stride, and about half a millisecond for all four.
pub(crate) const SAMPLE_BYTES: usize = 32 << 10;
/// Data that zstd cannot bring below this is not worth gzip's time.
const INCOMPRESSIBLE: Share = Share::percent(97);

/// Tries each codec on the start of `data`. Blocks.
pub(crate) fn sample(data: impl Read) -> Samples {
    let (mut input, mut samples) = (Vec::new(), Samples::default());
    if data.take(SAMPLE_BYTES as u64).read_to_end(&mut input).is_err() || input.is_empty() {
        return samples;
    }
    let mut output = Vec::with_capacity(2 * input.len());
    let size = |bytes: &[u8]| ByteSize::new(bytes.len() as u64);
    for (codec, level) in
        [(Codec::Lz4, None), (Codec::Zstd, Some(1)), (Codec::Snappy, None), (Codec::Gzip, Some(1))]
    {
        output.clear();
        let start = cpu_time(ClockId::ThreadCPUTime);
        if (Compression { codec, level }).encode(&input[..], &mut output).is_err() {
            continue;
        }
        let spent = cpu_time(ClockId::ThreadCPUTime).saturating_sub(start);
        let per_second = input.len() as f64 / spent.max(Duration::from_micros(1)).as_secs_f64();
        let ratio = Share::between(size(&output), size(&input));
        samples = samples.with(codec.into(), Sample::new(ratio, ByteSize::new(per_second as u64)));
        if codec == Codec::Zstd && ratio > INCOMPRESSIBLE {
            break;
        }
    }
    samples
}

/// The share of its cores' time that the process uses.
pub(super) struct Load {
    thousandths: AtomicU16,
    /// When it was last measured, and the process's CPU time then.
    measured: Mutex<(Instant, Duration)>,
}

impl Load {
    pub fn new() -> Self {
        let measured = Mutex::new((Instant::now(), cpu_time(ClockId::ProcessCPUTime)));
        Self { thousandths: 0.into(), measured }
    }

    pub fn get(&self) -> Share {
        Share::thousandths(self.thousandths.load(Relaxed))
    }

    /// Each measurement counts as much as all before it, so that one burst does not swing it.
    pub fn measure(&self) {
        let now = (Instant::now(), cpu_time(ClockId::ProcessCPUTime));
        let before = std::mem::replace(&mut *self.measured.lock(), now);
        let available = (now.0 - before.0).as_secs_f64() * disk::cores() as f64;
        let share = (now.1.saturating_sub(before.1).as_secs_f64() / available).clamp(0.0, 1.0);
        self.thousandths
            .store(self.thousandths.load(Relaxed).midpoint((share * 1e3) as u16), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::Codec::{Gzip, Lz4, Snappy, Zstd};

    use super::*;

    #[test]
    fn every_codec_is_tried_on_text() {
        let text = String::from_iter((0..5000).map(|n| format!("{{\"id\":{n},\"ok\":true}}")));
        let samples = sample(text.as_bytes());
        for codec in [Gzip, Snappy, Lz4, Zstd] {
            let Sample { ratio, per_second, .. } = samples.get(codec).unwrap();
            assert!(ratio < Share::percent(40) && per_second > ByteSize::ZERO, "{codec:?}");
        }
    }

    #[test]
    fn noise_is_spared_the_slow_codecs() {
        let mut random = fastrand::Rng::with_seed(1);
        let samples = sample(&Vec::from_iter((0..1 << 16).map(|_| random.u8(..)))[..]);
        assert!(samples.get(Zstd).unwrap().ratio >= Share::percent(100));
        assert_eq!(samples.get(Gzip), None);
        assert_eq!(sample(&[][..]), Samples::default());
    }

    #[tokio::test(start_paused = true)]
    async fn load_follows_the_time_that_is_used() {
        let load = Load::new();
        let start = cpu_time(ClockId::ThreadCPUTime);
        while cpu_time(ClockId::ThreadCPUTime) - start < Duration::from_millis(disk::cores() as u64)
        {
        }
        tokio::time::advance(Duration::from_millis(1)).await;
        load.measure();
        assert_eq!(load.get(), Share::percent(50));
        tokio::time::advance(Duration::from_hours(1000)).await;
        load.measure();
        assert_eq!(load.get(), Share::percent(25));
    }
}
