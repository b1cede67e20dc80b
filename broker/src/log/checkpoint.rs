//! The checkpointer: syncs the logs that changed, then records their state in one file.
//!
//! Recovery starts from that state, so its cost follows what was written since and not the size
//! of the logs. A checkpoint also frees the journal entries that it covers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{History, Log, LogId, Segment, Summary};
use crate::disk::{Disk, FileSystem, Result, State, StateFile};
use crate::record::Offset;

/// From so many changed segments on, the whole file system is synced. That also waits for what
/// others have written there, so fewer are better synced one by one. The syncer and start-up hold
/// their numbers of logs against it too.
pub(super) const SEGMENTS_AT_ONCE_MIN: usize = if cfg!(test) { 4 } else { 256 };

#[derive(Default)]
pub(super) struct Checkpoints {
    pub logs: BTreeMap<LogId, Mark>,
    pub stopped_cleanly: bool,
}

#[derive(Clone, Default)]
pub(super) struct Mark {
    pub segments: Vec<Summary>,
    pub history: History,
    /// Recovery never cuts below this.
    pub synced: Offset,
    pub life: u32,
}

impl Mark {
    pub fn end_offset(&self) -> Offset {
        self.segments.last().map_or(0, |last| last.end_offset)
    }

    /// Its segments but for those that have left the disk, as all below `floor` may.
    pub fn kept(&self, floor: Offset, is_on_disk: impl Fn(&Summary) -> bool) -> Vec<Summary> {
        // Removals are not synced, so a power cut may undo some and keep later ones.
        let was_removed = |it: &Summary| it.size > 0 && it.end_offset <= floor && !is_on_disk(it);
        self.segments.rsplit(was_removed).next().unwrap_or_default().to_vec()
    }

    pub fn compacted_end(&self) -> Offset {
        self.segments.iter().rfind(|it| it.rewrite.is_some()).map_or(0, |last| last.end_offset)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// `segments` replace those from the first one's offset on. Any before `start` are gone.
    Log {
        log: LogId,
        start: Offset,
        segments: Vec<Summary>,
        history: History,
    },
    /// Replaces all that is known of a log. The journal's entries for other lives are void.
    Rewound {
        log: LogId,
        life: u32,
        segments: Vec<Summary>,
        history: History,
    },
    LogRemoved {
        log: LogId,
    },
    /// Keeps the journal's word on a damaged log, whose state cannot be recorded.
    Synced {
        log: LogId,
        offset: Offset,
    },
    TopicRemoved {
        topic: Uuid,
    },
    Running,
    Stopped,
}

impl State for Checkpoints {
    type Record = Record;
    const NAME: &'static str = "checkpoint";
    const VERSION: u32 = 1;

    fn is_sound(record: &Record) -> bool {
        let (Record::Log { segments, .. } | Record::Rewound { segments, .. }) = record else {
            return true;
        };
        segments.iter().all(Summary::is_sound)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Log { log, start, segments, history } => {
                let mark = self.logs.entry(log).or_default();
                let kept = start..segments.first().map_or(Offset::MAX, |first| first.base_offset);
                mark.segments.retain(|segment| kept.contains(&segment.base_offset));
                mark.synced = segments.last().map_or(mark.synced, |last| last.end_offset);
                mark.segments.reserve_exact(segments.len());
                mark.segments.extend(segments);
                mark.history = history;
            }
            Record::Rewound { log, life, segments, history } => {
                let synced = segments.last().map_or(0, |last| last.end_offset);
                self.logs.insert(log, Mark { segments, history, synced, life });
            }
            Record::LogRemoved { log } => _ = self.logs.remove(&log),
            Record::Synced { log, offset } => self.logs.entry(log).or_default().synced = offset,
            Record::TopicRemoved { topic } => self.logs.retain(|log, _| log.topic != topic),
            Record::Running => self.stopped_cleanly = false,
            Record::Stopped => self.stopped_cleanly = true,
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        let logs = self.logs.iter().flat_map(|(&log, mark)| {
            let Mark { segments, history, synced, life } = mark.clone();
            [
                Record::Rewound { log, life, segments, history },
                Record::Synced { log, offset: synced },
            ]
        });
        logs.chain(self.stopped_cleanly.then_some(Record::Stopped)).collect()
    }
}

/// A log's state between two appends.
pub(super) struct Capture {
    log: Arc<Log>,
    end_offset: Offset,
    segments: Vec<Arc<Segment>>,
    record: Record,
}

impl Capture {
    /// Must run on the thread that appends to `log`.
    pub fn of(log: Arc<Log>) -> Self {
        Self::since(log, Offset::MAX)
    }

    /// Also takes in the segments from `offset` on, where those have changed.
    pub fn since(log: Arc<Log>, offset: Offset) -> Self {
        // From one offset back, to take in a segment that was closed but not written to.
        let segments = log.segments_from(log.checkpointed().min(offset) - 1);
        let record = Record::Log {
            log: log.id,
            start: log.start_offset(),
            segments: segments.iter().map(|segment| segment.summary()).collect(),
            history: log.history(),
        };
        Self { end_offset: log.written(), log, segments, record }
    }
}

pub(super) struct Checkpointer {
    file: StateFile<Checkpoints>,
    pub state: Checkpoints,
    /// That of the logs.
    pub file_system: Option<FileSystem>,
}

impl Checkpointer {
    pub fn open(disk: &Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let (file, state, _) = StateFile::open(disk, path)?;
        Ok(Self { file, state, file_system: None })
    }

    /// Stores `captures` and then `more`, all or nothing.
    pub fn store(&mut self, mut captures: Vec<Capture>, more: Vec<Record>) -> Result<()> {
        captures.retain(|capture| !capture.log.is_deleted());
        self.sync(&captures)?;
        let (mut records, mut reached) = (Vec::with_capacity(captures.len() + more.len()), vec![]);
        for Capture { log, end_offset, segments, record } in captures {
            for segment in segments.iter().filter(|segment| segment.base_offset < end_offset) {
                if segment.summary().closed || segment.indexes.are_due_at_checkpoint() {
                    segment.flush_indexes()?;
                }
            }
            records.push(record);
            reached.push((log, end_offset));
        }
        records.extend(more);
        if records.is_empty() {
            return Ok(());
        }
        self.file.commit(&records)?;
        records.into_iter().for_each(|record| self.state.apply(record));
        reached.iter().for_each(|(log, end_offset)| log.checkpointed.store(*end_offset, Release));
        self.file.rewrite_if_grown(|| self.state.snapshot())
    }

    fn sync(&self, captures: &[Capture]) -> Result<()> {
        let segments: usize = captures.iter().map(|it| it.segments.len()).sum();
        match &self.file_system {
            Some(file_system) if segments >= SEGMENTS_AT_ONCE_MIN => {
                file_system.sync()?;
                captures.iter().try_for_each(|it| it.log.mark_synced(it.end_offset))
            }
            _ => captures.iter().try_for_each(|it| it.log.sync()),
        }
    }
}
