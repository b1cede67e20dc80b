//! A log's files, each in turn replaced by the input. The log is then recovered, and read.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bytes::Buf;
use uuid::Uuid;

use super::checkpoint::{Checkpointer, Checkpoints, Record};
use super::index::Digest;
use super::journal::{Entry, FILE_NAMES, Journal};
use super::scan::{Finding, SegmentFile};
use super::stored::StoredVolume;
use super::summary::{AbortEntry, OffsetEntry, Rewrite, TimeEntry};
use super::{Expected, Files, Layout, Log, LogId, Segment, Summary, indexes, recovery};
use crate::clock::Random;
use crate::crc;
use crate::disk::fuzz::{commits, disk_with, file_of, replay};
use crate::disk::{Disk, Result, State};
use crate::fuzz::{Target, join, parts, within};
use crate::record::fuzz::{bytes_of, reseal, sample_log};
use crate::record::{self, Aborted, Batch, Found, Limit, Marker, Offset, Open};

/// A segment that no checkpoint knows, with the CRCs of its batches put right.
pub static SEGMENT: Target = Target::new(|| vec![bytes_of(&sample_log())], segment);
/// A segment's three indexes, each a part. They are tried with their old digests and with new ones.
pub static INDEXES: Target = Target::new(|| vec![join(&SAMPLE.indexes)], index_files);
/// A closed segment as `ottla verify` and a salvage go through it, with and without new CRCs.
pub static SCAN: Target = Target::new(|| vec![SAMPLE.segments[0].1.clone()], scan);
/// One of the journal's files, with its CRCs put right.
pub static JOURNAL: Target = Target::new(journal_samples, journal);
/// Commits, one on each line.
pub static CHECKPOINT: Target = Target::new(checkpoint_samples, checkpoint);

const LOG: LogId = LogId { topic: Uuid::from_u128(1), partition: 0 };
const CHECKPOINT_PATH: &str = "/checkpoint";
/// Of the sample's batches, so many are in its first segment.
const FIRST_SEGMENT_BATCHES: usize = 9;
const ONE_BATCH: Limit = Limit { end_offset: Offset::MAX, bytes: 0, at_least_one: true };
/// A few buffers of the walk, and what the disk in memory holds.
const HEAP_BYTES_MAX: usize = 4 << 20;

/// A log of two segments, and what a recovery has written about them.
struct Sample {
    segments: Vec<(PathBuf, Vec<u8>)>,
    /// Of the first segment.
    indexes: [Vec<u8>; 3],
    checkpoint: Vec<Record>,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let file = |it: &[Batch]| (path(it[0].header.base_offset, "log"), bytes_of(it));
    let segments = Vec::from_iter(sample_log().chunks(FIRST_SEGMENT_BATCHES).map(file));
    let disk = disk_with(&segments);
    recover(&disk).unwrap();
    let indexes = indexes::EXTENSIONS.map(|extension| disk.read(&path(0, extension)).unwrap());
    let checkpoint = Checkpointer::open(&disk, CHECKPOINT_PATH.as_ref()).unwrap().state.snapshot();
    Sample { segments, indexes, checkpoint }
});

/// One file of each kind, by its name.
pub(crate) fn sample_files() -> Vec<(String, Vec<u8>)> {
    let name = |extension| format!("{:020}.{extension}", 0);
    let others = [
        (name("log"), bytes_of(&sample_log())),
        (format!("{:020}.1.log", 0), SAMPLE.segments[0].1.clone()),
        (FILE_NAMES[0].into(), journal_samples().remove(0)),
        ("checkpoint".into(), file_of::<Checkpoints>(&commits(&SAMPLE.checkpoint))),
    ];
    indexes::EXTENSIONS.map(name).into_iter().zip(SAMPLE.indexes.clone()).chain(others).collect()
}

fn dir() -> PathBuf {
    recovery::log_dir(Path::new("/logs"), LOG, "t")
}

fn path(base_offset: Offset, extension: &str) -> PathBuf {
    Segment::path(&dir(), &Summary::empty(base_offset), extension)
}

fn recover(disk: &Arc<dyn Disk>) -> Result<Arc<Log>> {
    let files = Files::new(disk.clone(), 8);
    let mut checkpointer = Checkpointer::open(disk, CHECKPOINT_PATH.as_ref())?;
    let journal = Journal::open(&**disk, Path::new("/"), Random::seeded(1))?;
    let expected = Expected {
        id: LOG,
        topic_name: "t".into(),
        floor: 0,
        is_in_sync: true,
        leader_epoch: None,
        unsaved_since: None,
        index_interval_bytes: 100,
        progress: Arc::default(),
    };
    let recover =
        || recovery::recover(&files, "/logs".as_ref(), &mut checkpointer, &journal, &[expected], 0);
    within(HEAP_BYTES_MAX, recover)?.remove(&LOG).unwrap()
}

/// The sample's segments under another checkpoint, with more files.
fn sample_with(commits: &[u8], more: &[(PathBuf, Vec<u8>)]) -> Arc<dyn Disk> {
    let checkpoint = (CHECKPOINT_PATH.into(), file_of::<Checkpoints>(commits));
    disk_with(&[&SAMPLE.segments, &[checkpoint][..], more].concat())
}

/// The one batch that a read from `offset` gives, which must be whole and hold that offset or a later one.
fn read(segment: &Segment, offset: Offset) -> Result<Vec<u8>> {
    let bytes = within(HEAP_BYTES_MAX, || segment.locate(offset, ONE_BATCH))?.0.read()?;
    for (header, records) in record::batches(&bytes).map(Result::unwrap) {
        assert!(header.check_crc(records).is_ok() && header.last_offset() >= offset);
    }
    Ok(bytes)
}

/// Each way of looking something up must agree with going through all of the segment's `bytes`.
fn assert_holds(segment: &Segment, bytes: &[u8]) {
    let all = Vec::from_iter(record::batches(bytes).map(Result::unwrap));
    let mut open = Open::default();
    let transactional = all.iter().filter(|(header, _)| header.is_transactional());
    let aborted =
        transactional.filter_map(|(header, it)| open.follow(header, Marker::of(header, it)));
    let aborted = Vec::from_iter(aborted);
    for (header, records) in &all {
        let batch = [&header.encode()[..], records].concat();
        assert_eq!(read(segment, header.last_offset()).unwrap(), batch);

        let offsets = header.base_offset..header.end_offset();
        let indexed = Aborted::within(&offsets, segment.aborted(&offsets).unwrap());
        assert_eq!(indexed, Aborted::within(&offsets, aborted.iter().copied()));

        let time = header.max_timestamp;
        let late_enough = all.iter().filter(|(header, _)| header.max_timestamp >= time);
        let mut found =
            late_enough.filter_map(|(header, it)| header.find_time(it, 0, time).transpose());
        let scanned: Option<Option<Found>> = found.next().transpose().ok();
        assert_eq!(segment.find_time(0, time).ok(), scanned);
    }
}

/// For a log whose checkpoint or indexes may lie: it can only be asked to fail in good order.
fn exercise(log: &Log) {
    for segment in log.segments_from(0) {
        let Summary { base_offset, end_offset, .. } = segment.summary();
        for offset in (base_offset..end_offset).take(16).chain([end_offset - 1]) {
            _ = read(&segment, offset);
            _ = segment.find_time(offset, offset.saturating_mul(300));
            _ = log.aborted(&segment, offset..offset + 1);
        }
    }
}

fn segment(input: &[u8]) -> Option<()> {
    let mut bytes = input.to_vec();
    reseal(&mut bytes);
    let (mut size, mut end_offset) = (0, 0);
    for (header, _) in record::batches(&bytes).map_while(Result::ok) {
        if header.base_offset != end_offset || header.last_offset_delta < 0 {
            break;
        }
        (size, end_offset) = (size + header.size, header.end_offset());
    }
    let disk = disk_with(&[(path(0, "log"), &bytes)]);
    let log = recover(&disk).unwrap();
    assert_eq!(log.written(), end_offset);
    assert_eq!(disk.read(&path(0, "log")).unwrap(), bytes[..size]);
    assert_holds(&log.active(), &bytes[..size]);

    for extension in indexes::EXTENSIONS {
        _ = disk.remove_file(&path(0, extension));
    }
    assert_holds(&recover(&disk).unwrap().active(), &bytes[..size]);
    (size > 0).then_some(())
}

fn digest<const N: usize>(file: &[u8]) -> Digest {
    Digest::of(file.as_chunks::<N>().0)
}

fn index_files(input: &[u8]) -> Option<()> {
    let [offsets, times, aborts] = Vec::from_iter(parts(input))[..] else { return None };
    let files = indexes::EXTENSIONS.into_iter().zip([offsets, times, aborts]);
    let files = Vec::from_iter(files.map(|(extension, it)| (path(0, extension), it.to_vec())));
    let log = recover(&sample_with(&commits(&SAMPLE.checkpoint), &files)).unwrap();
    assert_holds(&log.segment_at(0).unwrap(), &SAMPLE.segments[0].1);

    let mut vouching = SAMPLE.checkpoint.clone();
    let Record::Rewound { segments, .. } = &mut vouching[0] else { unreachable!() };
    segments[0].offset_index = digest::<{ size_of::<OffsetEntry>() }>(offsets);
    segments[0].time_index = digest::<{ size_of::<TimeEntry>() }>(times);
    segments[0].abort_index = digest::<{ size_of::<AbortEntry>() }>(aborts);
    let log = recover(&sample_with(&commits(&vouching), &files)).ok()?;
    exercise(&log);
    Some(())
}

fn scan(input: &[u8]) -> Option<()> {
    let mut resealed = input.to_vec();
    reseal(&mut resealed);
    let (start, second) = (SAMPLE.segments[0].0.clone(), SAMPLE.segments[1].clone());
    let mut has_batch = false;
    for (bytes, checkpoint) in
        [(input, &SAMPLE.checkpoint[..]), (&resealed, &SAMPLE.checkpoint), (&resealed, &[])]
    {
        let checkpoint = (CHECKPOINT_PATH.into(), file_of::<Checkpoints>(&commits(checkpoint)));
        let disk = disk_with(&[(start.clone(), bytes.to_vec()), second.clone(), checkpoint]);
        let file = &stored_segments(&*disk)[0];
        // Batches and holes must account for every byte, and for every offset that was synced.
        let (mut position, mut offset) = (0, 0);
        for finding in within(HEAP_BYTES_MAX, || Vec::from_iter(file.scan(&*disk).unwrap())) {
            let (positions, offsets) = match finding.unwrap() {
                Finding::Hole(hole) => (hole.positions, hole.offsets),
                Finding::Batch { position, batch: Batch { header, records } } => {
                    assert_eq!(header.check_crc(&records), Ok(()));
                    has_batch = true;
                    (
                        position..position + header.size as u64,
                        header.base_offset..header.end_offset(),
                    )
                }
            };
            assert_eq!((positions.start, offsets.start), (position, offset));
            assert!(offsets.start <= offsets.end && offsets.end <= file.ceiling);
            (position, offset) = (positions.end, offsets.end);
        }
        assert!(
            position >= file.summary.size.min(bytes.len() as u64) && offset >= file.offsets.end
        );
    }
    has_batch.then_some(())
}

fn stored_segments(disk: &dyn Disk) -> Vec<SegmentFile> {
    StoredVolume::read(disk, Path::new("/")).unwrap().log(LOG, "t", 0).segments(disk).unwrap()
}

fn journal_samples() -> Vec<Vec<u8>> {
    let disk = disk_with(&[(CHECKPOINT_PATH, b"")]);
    let mut journal = Journal::open(&*disk, Path::new("/"), Random::seeded(1)).unwrap();
    let (mut entry, log) =
        (Entry { log: LOG, life: 0, end_offset: 0, segment: 0, position: 0 }, sample_log());
    for batches in log[..6].chunks(2).chain([&[][..]]) {
        entry.end_offset = batches.last().map_or(entry.end_offset, |it| it.header.end_offset());
        journal.add(entry, batches);
        entry.position += bytes_of(batches).len() as u64;
    }
    journal.write().unwrap();
    let mut sample = disk.read(&Path::new("/").join(FILE_NAMES[1])).unwrap();
    // Without the zeros that it has grown by.
    sample.truncate(16 + 4 * 52 + entry.position as usize);
    vec![sample]
}

/// Goes by `docs/storage.md`. Returns how far the entries say that the log was synced.
pub(crate) fn reseal_journal(mut rest: &mut [u8]) -> Offset {
    let Some(header) = rest.split_off_mut(..16).filter(|it| it.starts_with(b"ottlajnl")) else {
        return 0;
    };
    let (salt, mut synced) = ((&header[12..]).get_u32(), 0);
    while let Some(len) = rest.get(4..8).map(|mut len| len.get_u32() as usize)
        && let Some(entry) = rest.split_off_mut(..52 + len)
    {
        reseal(&mut entry[52..]);
        let crc = crc::extend(salt, &entry[4..]);
        entry[..4].copy_from_slice(&crc.to_be_bytes());
        let mut fields = &entry[8..];
        if (fields.get_u128(), fields.get_i32(), fields.get_u32()) == (LOG.topic.as_u128(), 0, 0) {
            synced = synced.max(fields.get_i64());
        }
    }
    synced
}

fn journal(input: &[u8]) -> Option<()> {
    let mut bytes = input.to_vec();
    let synced = reseal_journal(&mut bytes);
    let disk = disk_with(&[(Path::new("/").join(FILE_NAMES[0]), bytes)]);
    let log = recover(&disk).ok()?;
    assert!(log.written() >= synced, "what was synced is missing, and nobody is told");
    for segment in log.segments_from(0).iter().filter(|it| it.summary().size > 0) {
        assert_holds(segment, &disk.read(segment.file.path()).unwrap());
    }
    // Entries that lie about their order may only find their place now.
    assert!(recover(&disk).unwrap().written() >= log.written(), "what was served is lost");
    Some(())
}

fn compacted() -> Summary {
    let Record::Rewound { segments, .. } = &SAMPLE.checkpoint[0] else { unreachable!() };
    let rewrite = Rewrite { id: 1, clean_end: 4, records_end: 9, horizon: Some(5_000) };
    let mut summary = segments[0];
    (summary.rewrite, summary.abort_index) = (Some(rewrite), Digest::default());
    summary
}

fn checkpoint_samples() -> Vec<Vec<u8>> {
    let Record::Rewound { mut segments, history, .. } = SAMPLE.checkpoint[0].clone() else {
        unreachable!()
    };
    segments[0] = compacted();
    let (other, topic) = (LogId { partition: 1, ..LOG }, Uuid::from_u128(2));
    let compaction = [
        Record::Running,
        Record::Log { log: LOG, start: 0, segments, history },
        Record::LogRemoved { log: other },
        Record::TopicRemoved { topic },
        Record::Stopped,
    ];
    vec![commits(&SAMPLE.checkpoint), commits(&compaction)]
}

fn checkpoint(input: &[u8]) -> Option<()> {
    let [state, rebuilt] = replay::<Checkpoints>(input)?;
    assert_eq!(commits(&rebuilt.snapshot()), commits(&state.snapshot()));
    let compacted = (Segment::path(&dir(), &compacted(), "log"), SAMPLE.segments[0].1.clone());
    let disk = sample_with(input, &[compacted]);
    for file in stored_segments(&*disk) {
        file.holes(&*disk).unwrap().iter().for_each(|hole| _ = hole.to_string());
    }
    let log = recover(&disk).ok()?;
    exercise(&log);

    // And it must take more.
    let layout =
        Layout { segment_bytes: 2_000, segment_ms: 1, index_bytes: 99, index_interval_bytes: 0 };
    let (mut tail, mut history) = (log.tail(), log.history());
    for Batch { mut header, records } in sample_log() {
        header.base_offset = tail.end_offset();
        _ = history.admit(&header, tail.end_offset());
        history.add(&header, &records, tail.place(&header, &layout, 0));
    }
    assert!(tail.end_offset() > log.written());
    history.below(log.written()).producer_states(..);
    Some(())
}
