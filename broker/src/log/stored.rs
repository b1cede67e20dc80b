//! A volume's logs as its files have them, for those who must look at one that may not open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Checkpoints, Mark};
use super::recovery::log_dir;
use super::salvage::staged_path;
use super::scan::SegmentFile;
use super::volume::LOGS_DIR;
use super::{CHECKPOINT_FILE, LogId, Segment, Summary};
use crate::disk::{Disk, Result, StateFile, if_present};
use crate::record::Offset;

pub(crate) struct StoredVolume {
    pub(super) dir: PathBuf,
    pub(super) checkpoints: Checkpoints,
}

pub(crate) struct StoredLog {
    pub dir: PathBuf,
    /// Everything below is deleted or in the tier.
    floor: Offset,
    pub(super) mark: Mark,
}

impl StoredVolume {
    /// Blocks.
    pub fn read(disk: &dyn Disk, dir: &Path) -> Result<Self> {
        let (checkpoints, _) = StateFile::read(disk, &dir.join(CHECKPOINT_FILE))?;
        Ok(Self { dir: dir.to_owned(), checkpoints })
    }

    pub fn log(&self, id: LogId, topic_name: &str, floor: Offset) -> StoredLog {
        let mark = self.checkpoints.logs.get(&id).cloned().unwrap_or_default();
        StoredLog { dir: log_dir(&self.dir.join(LOGS_DIR), id, topic_name), floor, mark }
    }
}

impl StoredLog {
    /// Up to here the checkpoint has its segments and its history.
    pub fn checkpointed(&self) -> Offset {
        self.mark.end_offset()
    }

    /// Those that it must have, whether or not it does, and those that it has beyond. Blocks.
    pub fn segments(&self, disk: &dyn Disk) -> Result<Vec<SegmentFile>> {
        let Self { dir, floor, mark } = self;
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
