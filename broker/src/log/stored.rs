//! A volume's logs as its files have them, for those who must look at one that may not open.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Checkpoints, Mark};
use super::recovery::{log_dir, logs_in};
use super::salvage::staged_path;
use super::scan::SegmentFile;
use super::surgery::SET_ASIDE_DIR;
use super::volume::LOGS_DIR;
use super::{CHECKPOINT_FILE, LogId, Segment, Summary, journal};
use crate::disk::{Disk, Result, StateFile, if_present};
use crate::record::{Header, Offset};

pub(crate) struct StoredVolume {
    dir: PathBuf,
    checkpoints: Checkpoints,
    /// By log and life, in order. One without offsets only says how far the log was synced.
    journaled: BTreeMap<(LogId, u32), Vec<Range<Offset>>>,
}

pub(crate) struct StoredLog {
    pub dir: PathBuf,
    /// Everything below is deleted or in the tier.
    floor: Offset,
    pub(super) mark: Mark,
    journaled: Vec<Range<Offset>>,
}

impl StoredVolume {
    /// Blocks.
    pub fn read(disk: &dyn Disk, dir: &Path) -> Result<Self> {
        let (checkpoints, _) = StateFile::read(disk, &dir.join(CHECKPOINT_FILE))?;
        Ok(Self { dir: dir.to_owned(), checkpoints, journaled: BTreeMap::new() })
    }

    /// For a volume that recovery has not been through. Blocks.
    pub fn with_journal(mut self, disk: &dyn Disk) -> Result<Self> {
        if self.stopped_cleanly() {
            return journal::check_format(disk, &self.dir).map(|()| self);
        }
        for name in journal::FILE_NAMES {
            let Some(file) = if_present(disk.open(&self.dir.join(name)))? else { continue };
            for (entry, batches) in journal::read(&*file)? {
                let start = Header::parse(&batches).map_or(entry.end_offset, |it| it.base_offset);
                self.journaled
                    .entry((entry.log, entry.life))
                    .or_default()
                    .push(start..entry.end_offset);
            }
        }
        self.journaled.values_mut().for_each(|it| it.sort_unstable_by_key(|it| it.end));
        Ok(self)
    }

    pub fn stopped_cleanly(&self) -> bool {
        self.checkpoints.stopped_cleanly
    }

    pub fn log(&self, id: LogId, topic_name: &str, floor: Offset) -> StoredLog {
        let mut mark = self.checkpoints.logs.get(&id).cloned().unwrap_or_default();
        let journaled = self.journaled.get(&(id, mark.life)).cloned().unwrap_or_default();
        mark.synced = mark.synced.max(journaled.last().map_or(0, |last| last.end));
        StoredLog { dir: log_dir(&self.dir.join(LOGS_DIR), id, topic_name), floor, mark, journaled }
    }

    /// Those that have a directory. Blocks.
    pub fn logs_on_disk(&self, disk: &dyn Disk) -> Result<BTreeSet<LogId>> {
        Ok(if_present(logs_in(disk, &self.dir.join(LOGS_DIR)))?.unwrap_or_default())
    }

    /// If there is anything in it. Blocks.
    pub fn set_aside_dir(&self, disk: &dyn Disk) -> Result<Option<PathBuf>> {
        let dir = self.dir.join(SET_ASIDE_DIR);
        Ok(if_present(disk.list(&dir))?.filter(|names| !names.is_empty()).map(|_| dir))
    }
}

impl StoredLog {
    /// Up to here no crash explains a bad batch.
    pub fn synced(&self) -> Offset {
        self.mark.synced
    }

    /// Whether recovery writes all that was synced of `offsets` anew.
    pub fn is_journaled(&self, offsets: &Range<Offset>) -> bool {
        let reach = |end, it: &Range<Offset>| if it.contains(&end) { it.end } else { end };
        offsets.start >= self.checkpointed()
            && self.journaled.iter().fold(offsets.start, reach) >= offsets.end.min(self.synced())
    }

    /// The names in its directory that belong to none of its `segments`. Blocks.
    pub fn strays(&self, disk: &dyn Disk, segments: &[SegmentFile]) -> Result<Vec<String>> {
        let stems = BTreeSet::from_iter(segments.iter().map(|it| it.summary.stem()));
        let mut names = if_present(disk.list(&self.dir))?.unwrap_or_default();
        names.retain(|name| name.rsplit_once('.').is_none_or(|(stem, _)| !stems.contains(stem)));
        names.sort_unstable();
        Ok(names)
    }

    /// Up to here the checkpoint has its segments and its history.
    pub fn checkpointed(&self) -> Offset {
        self.mark.end_offset()
    }

    /// Those that it must have, whether or not it does, and those that it has beyond. Blocks.
    pub fn segments(&self, disk: &dyn Disk) -> Result<Vec<SegmentFile>> {
        let Self { dir, floor, mark, .. } = self;
        let mut names = if_present(disk.list(dir))?.unwrap_or_default();
        names.sort_unstable();
        let is_on_disk = |path: &Path| {
            names.binary_search_by(|name| Some(name.as_ref()).cmp(&path.file_name())).is_ok()
        };
        let path_of = |summary: &Summary| {
            let path = Segment::path(dir, summary, "log");
            Some(staged_path(&path, mark.life)).filter(|it| is_on_disk(it)).unwrap_or(path)
        };

        let mut summaries = mark.kept(*floor, |it| is_on_disk(&path_of(it)));
        let start = summaries.first().map_or(mark.end_offset(), |first| first.base_offset);
        if start > *floor {
            let mut forgotten = Summary::empty(*floor);
            (forgotten.end_offset, forgotten.closed) = (start, true);
            summaries.insert(0, forgotten);
        }
        let open = summaries.pop_if(|last| !last.closed);
        let open = open.unwrap_or(Summary::empty(mark.end_offset()));
        let later = names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok());
        let later = later.filter(|&base| base > open.base_offset && base >= open.end_offset);
        summaries.extend([open].into_iter().chain(later.map(Summary::empty)));

        let epochs = Arc::new(mark.history.epochs_only());
        let ceilings = summaries.iter().skip(1).map(|next| next.base_offset).chain([Offset::MAX]);
        let files = summaries.iter().zip(ceilings).map(|(&summary, ceiling)| SegmentFile {
            path: path_of(&summary),
            offsets: summary.base_offset..mark.synced.min(ceiling).max(summary.end_offset),
            summary,
            ceiling,
            epochs: epochs.clone(),
        });
        Ok(files.collect())
    }
}
