//! A volume under power cuts, failed writes and damage.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::*;
use crate::clock::Random;
use crate::disk::{Disk, Home, MemoryDisk, Result, StorageError};
use crate::record::{self, Batch, Builder, Limit, Offset};

const LAYOUT: Layout = Layout {
    segment_bytes: 20_000,
    segment_ms: i64::MAX,
    index_bytes: 1 << 20,
    index_interval_bytes: 300,
};
const LEADER_EPOCH: i32 = 6;
const EVERYTHING: Limit = Limit { end_offset: Offset::MAX, bytes: usize::MAX, at_least_one: true };

struct Rig {
    disk: MemoryDisk,
    volume: Arc<Volume>,
    logs: Vec<Result<Arc<Log>>>,
    ends: Vec<Offset>,
    tails: Vec<Option<Tail>>,
    layout: Layout,
}

impl Rig {
    fn open(disk: MemoryDisk, partitions: i32) -> Self {
        Self::open_above(disk, partitions, 0)
    }

    fn open_above(disk: MemoryDisk, partitions: i32, floor: Offset) -> Self {
        let expected = Vec::from_iter((0..partitions).map(|partition| Expected {
            id: LogId { topic: Uuid::from_u128(1), partition },
            topic_name: "t".into(),
            floor,
            is_in_sync: true,
            leader_epoch: Some(LEADER_EPOCH),
            unsaved_since: None,
            index_interval_bytes: LAYOUT.index_interval_bytes,
            progress: Arc::default(),
        }));
        disk.create_dir_durably(Path::new("/volume")).unwrap();
        let files = Files::new(Arc::new(disk.clone()), 4);
        let home = Home::new(1, Path::new("/volume"));
        let (volume, _) =
            Volume::open(&home, &files, Random::from_entropy(), &expected, 0).unwrap();
        let logs = Vec::from_iter(expected.iter().map(|it| volume.log(it.id).unwrap()));
        let tails = logs.iter().map(|log| log.as_ref().ok().map(|log| log.tail())).collect();
        let ends = logs.iter().map(|log| log.as_ref().map_or(0, |log| log.written())).collect();
        Self { disk, volume, logs, ends, tails, layout: LAYOUT }
    }

    /// A new broker over whatever a power cut leaves.
    fn after_power_cut(&self, seed: u64) -> Self {
        Self::open(self.disk.cut_power(seed), self.logs.len() as i32)
    }

    fn log(&self, partition: usize) -> &Arc<Log> {
        self.logs[partition].as_ref().unwrap()
    }

    fn append(&mut self, partition: usize, mut batch: Batch, durable: bool) {
        batch.header.base_offset = self.ends[partition];
        self.ends[partition] = batch.header.end_offset();
        let slot = self.tails[partition].as_mut().unwrap().place(&batch.header, &self.layout, 0);
        self.volume.append(Append { log: self.log(partition).clone(), batch, slot, durable }, 0);
    }

    /// Waits until all appends are committed, or the volume has failed.
    async fn settle(&self) {
        for (partition, &end) in self.ends.iter().enumerate().filter(|(_, end)| **end > 0) {
            loop {
                let progress = self.log(partition).progress.committed.notified();
                if self.log(partition).committed() >= end || self.volume.failure().is_some() {
                    break;
                }
                progress.await;
            }
        }
    }

    /// One durable batch of one record after another, with timestamps 0, 10, 20 and so on.
    async fn fill(&mut self, count: i64) {
        for _ in 0..count {
            self.append(0, Builder::times(&[self.ends[0] * 10]).build(), true);
            self.settle().await;
        }
    }

    /// The base offset and records of each batch that one read returns.
    fn read(&self, partition: usize, from: Offset, limit: Limit) -> Result<Vec<(Offset, Vec<u8>)>> {
        let (range, _) = self.log(partition).segment_at(from).unwrap().locate(from, limit)?;
        let bytes = range.read()?;
        let batches = record::batches(&bytes).map(|batch| batch.unwrap());
        Ok(batches.map(|(header, records)| (header.base_offset, records.to_vec())).collect())
    }

    fn offsets(&self, from: Offset, limit: Limit) -> Vec<Offset> {
        self.read(0, from, limit).unwrap().into_iter().map(|(offset, _)| offset).collect()
    }

    /// The records of every batch, given that each batch has one.
    fn contents(&self, partition: usize) -> Vec<Vec<u8>> {
        let mut all = Vec::new();
        while (all.len() as Offset) < self.log(partition).committed() {
            for (offset, records) in self.read(partition, all.len() as Offset, EVERYTHING).unwrap()
            {
                assert_eq!(offset, all.len() as Offset);
                all.push(records);
            }
        }
        all
    }

    fn path(&self, base_offset: Offset, extension: &str) -> PathBuf {
        Segment::path(&self.log(0).dir, &Summary::empty(base_offset), extension)
    }

    fn flip(&self, path: &Path, position: u64) {
        let file = self.disk.open(path).unwrap();
        file.write_at(position, &[!file.read_vec(position, 1).unwrap()[0]]).unwrap();
        file.sync().unwrap();
    }
}

fn batch_bytes() -> usize {
    Builder::times(&[0]).build().header.size
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_moment_keeps_a_prefix_with_all_that_was_acknowledged() {
    const PARTITIONS: usize = 3;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::open(MemoryDisk::default(), PARTITIONS as i32);
        let mut sent = vec![Vec::<(Vec<u8>, bool)>::new(); PARTITIONS];
        for life in 0..3 {
            let volume = rig.volume.clone();
            let checkpoints =
                tokio::spawn(
                    async move { volume.keep_checkpointing(Duration::from_secs(60)).await },
                );
            // Large segments leave it to the journal's laps to ask for checkpoints.
            rig.layout.segment_bytes = [3_000, 1 << 30][random.usize(..2)];
            rig.disk.fail_after(random.u64(..2_500));
            let relaxed_percent = [0, 0, 30][random.usize(..3)];
            for _ in 0..random.usize(..700) {
                let len = if random.u8(..20) == 0 { 2_000 } else { random.usize(..400) };
                let batch = Builder::values(&[&vec![random.u8(..); len]]).build();
                let (partition, durable) =
                    (random.usize(..PARTITIONS), random.u8(..100) >= relaxed_percent);
                sent[partition].push((batch.records.to_vec(), durable));
                rig.append(partition, batch, durable);
                if random.bool() {
                    rig.settle().await;
                }
            }
            let committed = Vec::from_iter((0..PARTITIONS).map(|it| rig.log(it).committed()));
            // A restart finds the page cache as a failed sync left it.
            let is_power_cut = life == 2 || random.bool();
            let disk = if is_power_cut { rig.disk.cut_power(seed) } else { rig.disk.restart() };
            rig = Rig::open(disk, PARTITIONS as i32);
            checkpoints.abort();

            for (partition, sent) in sent.iter_mut().enumerate() {
                let acknowledged = &sent[..committed[partition] as usize];
                let promised = acknowledged.iter().rposition(|it| it.1).map_or(0, |last| last + 1);
                let kept = rig.contents(partition);
                assert!(kept.len() >= promised, "seed {seed}, life {life}: lost acknowledged data");
                assert!(kept.iter().eq(sent[..kept.len()].iter().map(|it| &it.0)), "seed {seed}");
                // What recovery served must survive the next cut, however it was written.
                *sent = kept.into_iter().map(|records| (records, true)).collect();
            }
        }
    }
}

#[tokio::test]
async fn appends_to_many_partitions_share_one_sync_through_the_journal_or_in_place() {
    for len in [1, 2_000] {
        let mut rig = Rig::open(MemoryDisk::default(), 50);
        let mut writer = writer::Writer::default();
        let mut journal =
            journal::Journal::open(&rig.disk, Path::new("/volume"), Random::seeded(1)).unwrap();
        for log in rig.logs.drain(..) {
            let (log, batch) = (log.unwrap(), Builder::values(&[&vec![1; len]]).build());
            let slot = log.tail().place(&batch.header, &LAYOUT, 0);
            writer.append(&[Append { log, batch, slot, durable: true }]).unwrap();
        }
        let is_only_written = |log: &Log| (log.written(), log.committed()) == (1, 0);
        assert!(writer.unsynced.iter().all(|run| is_only_written(&run.log)));
        let before = rig.disk.file_syncs();
        syncer::sync(
            (&rig.volume.fuse, rig.volume.room(), rig.volume.sync_time()),
            (&mut journal, rig.disk.file_system(&rig.volume.logs_dir).unwrap().as_ref()),
            || false,
            &mut writer.unsynced,
        )
        .unwrap();
        assert_eq!(rig.disk.file_syncs() - before, 1);
        assert!(writer.unsynced.iter().all(|run| run.log.committed() == 1));
        let rig = Rig::open(rig.disk.cut_power(0), 50);
        assert!((0..50).all(|it| rig.contents(it).len() == 1));
    }
}

#[tokio::test]
async fn appends_that_come_together_share_a_sync_and_do_not_lengthen_the_journal() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    let journal_bytes = |rig: &Rig| rig.disk.read(Path::new("/volume/journal-b")).unwrap().len();
    (0..3).for_each(|_| rig.append(0, Builder::times(&[0]).build(), true));
    let syncs = rig.disk.file_syncs();
    rig.settle().await;
    assert_eq!(rig.disk.file_syncs() - syncs, 1);
    let grown = journal_bytes(&rig);
    rig.fill(1).await;
    assert_eq!(journal_bytes(&rig), grown);
}

#[tokio::test]
async fn whoever_waits_only_for_a_write_does_not_wait_for_a_sync_that_hangs() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    let (log, journal) = (rig.log(0).clone(), Path::new("/volume/journal-b"));
    rig.disk.afflict(journal, Some(crate::disk::Ailment::Hangs));
    for end in 1..=3 {
        let written = log.progress.written.notified();
        rig.append(0, Builder::times(&[0]).build(), true);
        if end > 1 {
            rig.volume.hurry();
        }
        written.await;
        assert_eq!((log.written(), log.committed()), (end, 0));
    }
    rig.disk.afflict(journal, None);
    rig.settle().await;
    assert_eq!(log.committed(), 3);
}

#[tokio::test]
async fn a_failed_write_takes_the_volume_offline_for_good_and_reads_go_on() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.fill(3).await;
    // The segment and the journal are written, and the sync fails.
    rig.disk.fail_after(2);
    rig.fill(1).await;
    rig.disk.heal();
    rig.fill(1).await;
    assert!(rig.volume.checkpoint().await.is_err());
    assert_eq!((rig.log(0).committed(), rig.log(0).written()), (3, 4));
    assert_eq!(rig.offsets(0, Limit { end_offset: 3, ..EVERYTHING }), [0, 1, 2]);
}

#[tokio::test]
async fn reads_stop_at_whole_batches_within_their_limits() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.layout.segment_bytes = 1 << 30;
    // Enough for the index to be searched in its file, block by block.
    (0..3_000).for_each(|_| rig.append(0, Builder::times(&[0]).build(), false));
    rig.volume.stop().await.unwrap();
    let size = batch_bytes();
    for rig in [&rig, &Rig::open(rig.disk.clone(), 1)] {
        for from in [2_000, 0, 1, 2, 777, 1_023, 1_024, 2_990] {
            let within = |bytes, at_least_one| Limit { bytes, at_least_one, ..EVERYTHING };
            assert!(rig.offsets(from, within(7 * size, false)).into_iter().eq(from..from + 7));
            assert!(rig.offsets(from, within(7 * size - 1, true)).into_iter().eq(from..from + 6));
            assert_eq!(rig.offsets(from, within(1, true)), [from]);
            assert_eq!(rig.offsets(from, within(size - 1, false)), [0; 0]);
            let below = Limit { end_offset: from + 5, ..EVERYTHING };
            assert!(rig.offsets(from, below).into_iter().eq(from..from + 5));
        }
    }
}

#[tokio::test]
async fn lost_or_damaged_indexes_are_rebuilt_to_the_byte() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.fill(100).await;
    rig.volume.stop().await.unwrap();
    let active = rig.log(0).active().base_offset;
    let paths = [rig.path(0, "index"), rig.path(0, "timeindex"), rig.path(active, "index")];
    let originals = paths.each_ref().map(|path| rig.disk.read(path).unwrap());
    rig.disk.remove_file(&paths[0]).unwrap();
    rig.flip(&paths[1], 20);
    rig.flip(&paths[2], 7);

    let rig = Rig::open(rig.disk.clone(), 1);
    assert_eq!(rig.log(0).segment_at(0).unwrap().find_time(0, 205).unwrap().unwrap().offset, 21);
    assert!(rig.offsets(90, EVERYTHING).into_iter().eq(90..100));
    assert_eq!(paths.map(|path| rig.disk.read(&path).unwrap()), originals);
}

#[tokio::test]
async fn indexes_that_a_crash_left_short_are_completed_from_the_end_of_their_segment() {
    let mut whole = Rig::open(MemoryDisk::default(), 1);
    let indexes = |rig: &Rig| ["index", "timeindex"].map(|it| rig.disk.read(&rig.path(0, it)).ok());
    whole.fill(10).await;
    whole.volume.checkpoint().await.unwrap();
    assert_eq!(indexes(&whole), [None, None]);
    whole.fill(90).await;
    whole.volume.checkpoint().await.unwrap();
    let short = indexes(&whole);
    whole.fill(20).await;
    whole.volume.checkpoint().await.unwrap();
    assert_eq!(indexes(&whole), short);

    let crashed = whole.disk.backup();
    whole.fill(50).await;
    whole.volume.stop().await.unwrap();
    for reads_first in [false, true] {
        let mut rig = Rig::open(crashed.backup(), 1);
        // Whoever read the segment from its start would stop here.
        rig.flip(&rig.path(0, "log"), 7);
        if reads_first {
            assert!(rig.offsets(115, EVERYTHING).into_iter().eq(115..120));
        }
        rig.fill(50).await;
        rig.volume.stop().await.unwrap();
        assert_eq!(indexes(&rig), indexes(&whole));
    }
}

#[tokio::test]
async fn a_checkpoint_of_many_logs_takes_two_syncs_and_stands_only_if_the_first_succeeds() {
    for seed in 0..10 {
        let mut rig = Rig::open(MemoryDisk::default(), 50);
        (0..50).for_each(|it| rig.append(it, Builder::times(&[0]).build(), false));
        let before = rig.disk.file_syncs();
        rig.volume.checkpoint().await.unwrap();
        assert_eq!(rig.disk.file_syncs() - before, 2);

        (0..50).for_each(|it| rig.append(it, Builder::times(&[0]).build(), false));
        rig.settle().await;
        rig.disk.afflict(Path::new("/volume/logs"), Some(crate::disk::Ailment::Fails));
        assert!(rig.volume.checkpoint().await.is_err() && rig.volume.failure().is_some());
        assert!((0..50).all(|it| (rig.log(it).protected(), rig.log(it).checkpointed()) == (1, 1)));
        let rig = rig.after_power_cut(seed);
        assert!((0..50).all(|it| rig.contents(it).len() == 1), "seed {seed}");
    }
}

#[tokio::test]
async fn the_journal_repairs_a_batch_that_it_still_holds() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.fill(5).await;
    let before = rig.contents(0);
    rig.flip(&rig.path(0, "log"), 2 * batch_bytes() as u64 + 100);
    assert_eq!(rig.after_power_cut(1).contents(0), before);
}

#[tokio::test]
async fn damage_to_a_synced_batch_is_reported_at_every_start_and_never_cut() {
    let mut rig = Rig::open(MemoryDisk::default(), 2);
    // Too large for the journal, which only notes that they were synced.
    (0..3).for_each(|_| rig.append(0, Builder::values(&[&[1; 5_000]]).build(), true));
    rig.settle().await;
    rig.append(1, Builder::times(&[0]).build(), true);
    rig.settle().await;
    let path = rig.path(0, "log");
    rig.flip(&path, 7_000);
    let bytes = rig.disk.read(&path).unwrap();

    for seed in 0..3 {
        rig = rig.after_power_cut(seed);
        let error = rig.logs[0].as_ref().err().unwrap().to_string();
        assert!(error.contains("0000.log") && error.contains("offsets 1 to 2"), "{error}");
        assert_eq!(rig.disk.read(&path).unwrap(), bytes);
        // The next lap of the journal wipes out its note.
        rig.append(1, Builder::times(&[0]).build(), true);
        rig.settle().await;
    }
}

#[tokio::test]
async fn a_damaged_leader_epoch_in_the_tail_is_blamed_on_its_own_batch() {
    let epochs = [1, 1, 1, 2, 2, 3, 3, 3, LEADER_EPOCH, LEADER_EPOCH];
    let out_of_bounds = (0..epochs.len()).flat_map(|bad| [(bad, 1 << 12), (bad, i32::MIN)]);
    // These give epochs that the partition has had.
    for (bad, bit) in out_of_bounds.chain([(1, 2), (1, 4), (6, 1)]) {
        let mut found = epochs;
        found[bad] ^= bit;
        let rig = recover_epochs(&found).await;
        assert!((0..).zip(epochs).all(|(at, it)| rig.log(0).epoch_at(at) == Some(it)), "{found:?}");
        let mut scrub = Scrub::new(rig.log(0), rig.log(0).active());
        assert!(scrub.advance(1 << 20).is_err());
        assert_eq!(scrub.offset, bad as Offset);
    }
}

#[tokio::test]
async fn batches_that_agree_on_an_epoch_are_believed_over_the_catalog() {
    let rig = recover_epochs(&[1, LEADER_EPOCH + 1, LEADER_EPOCH + 1]).await;
    assert_eq!(rig.log(0).epoch_at(1), Some(LEADER_EPOCH + 1));
}

/// From a tail with one batch for each, which neither the journal nor a checkpoint knows.
async fn recover_epochs(epochs: &[i32]) -> Rig {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    for &epoch in epochs {
        let mut batch = Builder::times(&[0]).build();
        batch.header.leader_epoch = epoch;
        rig.append(0, batch, false);
    }
    rig.settle().await;
    Rig::open(rig.disk.restart(), 1)
}

#[tokio::test]
async fn a_batch_that_rotted_while_the_broker_was_stopped_is_never_served() {
    // In the base offset, the length and the records.
    for position in [7, 11, 100] {
        let mut rig = Rig::open(MemoryDisk::default(), 1);
        rig.fill(20).await;
        rig.volume.stop().await.unwrap();
        rig.flip(&rig.path(0, "log"), 3 * batch_bytes() as u64 + position);

        let rig = Rig::open(rig.disk.clone(), 1);
        assert_eq!(rig.offsets(0, EVERYTHING), [0, 1, 2]);
        assert!(matches!(rig.read(0, 3, EVERYTHING), Err(StorageError::Damaged { .. })));
        assert!(rig.offsets(10, EVERYTHING).into_iter().eq(10..20));
    }
}

#[tokio::test]
async fn offsets_and_producers_outlive_the_last_segment() {
    for seed in 0..20 {
        let mut rig = Rig::open(MemoryDisk::default(), 1);
        rig.fill(100).await;
        rig.append(0, Builder::times(&[0]).producer(7, 0, 0).build(), true);
        rig.settle().await;
        rig.volume.roll(rig.log(0).clone(), rig.ends[0]);
        rig.tails[0].as_mut().unwrap().roll();
        rig.volume.checkpoint().await.unwrap();
        assert_eq!(rig.log(0).remove_below(101).unwrap(), 2);

        let reopened = Rig::open_above(rig.disk.cut_power(seed), 1, 101);
        assert_eq!(reopened.log(0).written(), 101);
        assert_eq!(reopened.log(0).history(), rig.log(0).history());
    }
}

#[tokio::test]
async fn a_missing_segment_is_damage_unless_the_tier_has_it() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.fill(100).await;
    rig.volume.stop().await.unwrap();
    let second = rig.log(0).active().base_offset;
    rig.disk.remove_file(&rig.path(0, "log")).unwrap();
    assert!(Rig::open_above(rig.disk.clone(), 1, second - 1).logs[0].is_err());
    assert_eq!(Rig::open_above(rig.disk.clone(), 1, second).log(0).start_offset(), second);
}

#[tokio::test]
async fn the_journal_does_not_paper_over_a_missing_segment() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.append(0, Builder::values(&[&[1; 5_000]]).build(), true);
    rig.volume.checkpoint().await.unwrap();
    rig.fill(2).await;
    let (disk, path) = (rig.disk.restart(), rig.path(0, "log"));
    disk.remove_file(&path).unwrap();
    assert!(Rig::open(disk.clone(), 1).logs[0].is_err());
    assert!(disk.open(&path).is_err());
}

#[tokio::test]
async fn an_evicted_segment_that_the_catalog_does_not_know_is_damage() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.fill(100).await;
    rig.volume.checkpoint().await.unwrap();
    assert_eq!(rig.log(0).remove_below(100).unwrap(), 1);
    rig.fill(1).await;
    rig.volume.stop().await.unwrap();
    let error = rig.after_power_cut(0).logs.remove(0).err().unwrap().to_string();
    assert!(error.contains("offsets 0 to 73 are not here"), "{error}");
}

#[tokio::test]
async fn what_is_served_after_a_failed_sync_is_really_on_the_disk() {
    for successes in 0..7 {
        let mut rig = Rig::open(MemoryDisk::default(), 1);
        rig.fill(4).await;
        rig.append(0, Builder::values(&[&[1; 5_000]]).build(), false);
        rig.settle().await;
        rig.disk.fail_after(successes);
        assert!(rig.volume.checkpoint().await.is_err());
        let rig = Rig::open(rig.disk.restart(), 1);
        let served = rig.contents(0);
        assert!(served.len() >= 4);
        assert_eq!(rig.after_power_cut(0).contents(0), served);
    }
}

#[tokio::test]
async fn the_journal_is_not_written_over_while_checkpoints_lag() {
    let mut rig = Rig::open(MemoryDisk::default(), 1);
    rig.layout.segment_bytes = 1 << 30;
    // Three laps' worth, and no checkpoint.
    rig.fill(600).await;
    for seed in 0..10 {
        assert_eq!(rig.after_power_cut(seed).contents(0).len(), 600);
    }
}
