//! Measures what each codec makes of records: batch by batch, and in large batches.

use std::io;
use std::time::{Duration, Instant};

use super::item::{CodecItem, ratio};
use crate::record::{Codec, Compression, HEADER_BYTES};

const LARGE_BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Trial {
    tallies: [Tally; Codec::ALL.len()],
    large_batch: Vec<u8>,
    output: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    bytes: u64,
    time: Duration,
    large_batch_bytes: u64,
}

impl Trial {
    /// Takes the uncompressed records of one batch.
    pub fn add(&mut self, records: &[u8]) -> io::Result<()> {
        for (codec, tally) in Codec::ALL.into_iter().zip(&mut self.tallies) {
            let started = Instant::now();
            tally.bytes += batch_bytes(codec, records, &mut self.output)?;
            tally.time += started.elapsed();
        }
        self.large_batch.extend_from_slice(records);
        if self.large_batch.len() >= LARGE_BATCH_BYTES { self.end_large_batch() } else { Ok(()) }
    }

    /// Nothing if there were no records.
    pub fn finish(mut self) -> io::Result<Vec<CodecItem>> {
        self.end_large_batch()?;
        let plain = self.tallies[Codec::None as usize].bytes;
        let items = Codec::ALL.into_iter().zip(self.tallies).map(|(codec, it)| CodecItem {
            codec,
            bytes: it.bytes,
            ratio: ratio(plain, it.bytes),
            bytes_per_second: (plain as f64 / it.time.as_secs_f64().max(1e-9)).round(),
            large_batch_bytes: it.large_batch_bytes,
            large_batch_ratio: ratio(plain, it.large_batch_bytes),
        });
        Ok(items.filter(|_| plain > 0).collect())
    }

    fn end_large_batch(&mut self) -> io::Result<()> {
        let tallies = Codec::ALL.into_iter().zip(&mut self.tallies);
        for (codec, tally) in tallies.filter(|_| !self.large_batch.is_empty()) {
            tally.large_batch_bytes += batch_bytes(codec, &self.large_batch, &mut self.output)?;
        }
        self.large_batch.clear();
        Ok(())
    }
}

fn batch_bytes(codec: Codec, records: &[u8], output: &mut Vec<u8>) -> io::Result<u64> {
    output.clear();
    Compression { codec, level: None }.encode(records, &mut *output)?;
    Ok((HEADER_BYTES + output.len()) as u64)
}
