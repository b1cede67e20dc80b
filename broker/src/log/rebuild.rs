//! Makes a log for volumes that no broker has open: files for what is to be on the disk, and the
//! checkpoint's record. A log that is wholly in the tier needs no file, and so no sync of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Checkpointer, Record};
use super::summary::{Abort, Rewrite};
use super::transactions::Transactions;
use super::volume::{CHECKPOINT_FILE, LOGS_DIR};
use super::{Files, History, LogId, Segment, Slot, Summary, recovery};
use crate::clock::UnixMillis;
use crate::disk::{Disk, Result, StorageError};
use crate::record::{self, Batch, Header, Marker, Offset};

/// What a closed segment's batches do not say of it.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub end_offset: Offset,
    pub first_write: UnixMillis,
    pub last_write: UnixMillis,
    pub rewrite: Option<Rewrite>,
}

/// Every method blocks.
pub(crate) struct Rebuild {
    id: LogId,
    files: Arc<Files>,
    /// One for each replica.
    dirs: Vec<PathBuf>,
    index_interval_bytes: u64,
    done: Vec<Summary>,
    /// The segment that is being written, in each of the directories.
    open: Vec<Arc<Segment>>,
    transactions: Transactions,
    end_offset: Offset,
}

pub(crate) struct Rebuilt {
    id: LogId,
    segments: Vec<Summary>,
    history: History,
}

impl Rebuild {
    /// A log whose first offset on the disk is `start`.
    pub fn new<'a>(
        files: &Arc<Files>,
        (id, topic_name): (LogId, &str),
        volume_dirs: impl Iterator<Item = &'a Path>,
        start: Offset,
        index_interval_bytes: u64,
    ) -> Self {
        let dirs = volume_dirs.map(|dir| recovery::log_dir(&dir.join(LOGS_DIR), id, topic_name));
        Self {
            id,
            files: files.clone(),
            dirs: dirs.collect(),
            index_interval_bytes,
            done: Vec::new(),
            open: Vec::new(),
            transactions: Transactions::default(),
            end_offset: start,
        }
    }

    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// Takes in the next batches of a segment, and closes it after its last.
    pub fn copy(&mut self, outline: Outline, batches: &[u8]) -> Result<()> {
        let Outline { end_offset, first_write, last_write, rewrite } = outline;
        self.write(rewrite, batches)?;
        let slot = self.slot(last_write);
        for batch in record::batches(batches) {
            let (header, records) = batch.map_err(|cause| self.damage(cause))?;
            header.check_crc(records).map_err(|cause| self.damage(cause))?;
            let gap = header.base_offset.saturating_sub(self.end_offset);
            let follows = gap == 0 || gap > 0 && rewrite.is_some();
            if !follows || header.last_offset_delta < 0 || header.end_offset() > end_offset {
                return Err(self.damage("a batch has other offsets"));
            }
            let abort = self.transactions.add(&header, Marker::of(&header, records), slot.segment);
            self.add(&header, abort.filter(|_| rewrite.is_none()), slot);
        }
        if self.end_offset < end_offset {
            return self.open.iter().try_for_each(|segment| segment.flush_indexes_if_due());
        }
        let mut closed = Summary::empty(slot.segment);
        (closed.first_write, closed.last_write, closed.rewrite) =
            (first_write, last_write, rewrite);
        self.open.iter().for_each(|segment| segment.close_as(&closed));
        self.sync_segment()
    }

    /// Ends the log, which has this `history` so far, with `markers` in a new `leader_epoch`.
    pub fn finish(
        mut self,
        mut history: History,
        markers: Vec<Batch>,
        leader_epoch: i32,
        now: UnixMillis,
    ) -> Result<Rebuilt> {
        let slot = self.slot(now);
        for Batch { mut header, records } in markers {
            (header.base_offset, header.leader_epoch) = (self.end_offset, leader_epoch);
            self.write(None, &[&header.encode()[..], &records].concat())?;
            self.add(&header, history.add(&header, &records, slot), slot);
        }
        self.sync_segment()?;
        if self.done.is_empty() {
            self.done.push(Summary::empty(self.end_offset));
        } else {
            self.dirs.iter().try_for_each(|dir| self.files.disk.sync_dir(dir))?;
        }
        Ok(Rebuilt { id: self.id, segments: self.done, history })
    }

    /// Puts batches at the end of the open segment, which begins here if there is none.
    fn write(&mut self, rewrite: Option<Rewrite>, batches: &[u8]) -> Result<()> {
        if self.open.is_empty() {
            let mut summary = Summary::empty(self.end_offset);
            summary.rewrite = rewrite;
            for dir in &self.dirs {
                self.files.disk.create_dir_all(dir)?;
                self.open.push(Segment::new(&self.files, dir, summary));
            }
        }
        self.open.iter().try_for_each(|segment| {
            segment.file.open_or_create()?.write_at(segment.summary().size, batches)
        })
    }

    fn add(&mut self, header: &Header, abort: Option<Abort>, slot: Slot) {
        self.open.iter().for_each(|segment| segment.add(header, abort, slot));
        self.end_offset = header.end_offset();
    }

    fn sync_segment(&mut self) -> Result<()> {
        self.done.extend(self.open.first().map(|segment| segment.summary()));
        self.open.drain(..).try_for_each(|segment| {
            segment.flush_indexes()?;
            segment.file.open()?.sync()
        })
    }

    fn slot(&self, time: UnixMillis) -> Slot {
        let segment = self.open.first().map_or(self.end_offset, |open| open.base_offset);
        Slot { segment, index_interval_bytes: self.index_interval_bytes, time }
    }

    fn damage(&self, cause: impl std::fmt::Display) -> StorageError {
        let dir = self.dirs.first().map_or(Path::new(""), PathBuf::as_path);
        StorageError::damaged(dir, format!("at offset {}: {cause}", self.end_offset))
    }
}

impl Rebuilt {
    /// Writes a volume's checkpoint, as a clean stop with these `logs` would leave it. Blocks.
    pub fn record(disk: &Arc<dyn Disk>, volume_dir: &Path, logs: &[&Self]) -> Result<()> {
        let logs_dir = volume_dir.join(LOGS_DIR);
        disk.create_dir_durably(&logs_dir)?;
        let with_files = logs.iter().filter(|log| log.segments.iter().any(|it| it.size > 0));
        for topic in BTreeSet::from_iter(with_files.map(|log| log.id.topic)) {
            disk.sync_dir(&logs_dir.join(topic.to_string()))?;
        }
        disk.sync_dir(&logs_dir)?;
        let records = logs.iter().map(|Self { id, segments, history }| Record::Rewound {
            log: *id,
            life: 0,
            segments: segments.clone(),
            history: history.clone(),
        });
        let mut checkpointer = Checkpointer::open(disk, &volume_dir.join(CHECKPOINT_FILE))?;
        checkpointer.store(Vec::new(), records.chain([Record::Stopped]).collect())
    }
}
