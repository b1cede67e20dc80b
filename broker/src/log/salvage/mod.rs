//! Makes a damaged log whole: with the batches of another copy, or else with gaps in their place.
//!
//! A gap is a segment of one batch without records. So the log stays dense, no read crosses a gap,
//! and a replica that still has the old segment can tell that it differs.
//!
//! The bad bytes are set aside first. The new segments are synced under names that end with the
//! log's next life, the checkpoint begins that life, and recovery puts them into place.

mod split;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::split::Salvage;
use super::checkpoint::{Mark, Record};
use super::recovery::{Expected, recover_log};
use super::surgery::{Meant, aside_dir};
use super::{Finding, Hole, Segment, SegmentFile, Slot, StoredLog, StoredVolume, Volume, indexes};
use crate::clock::UnixMillis;
use crate::disk::{Disk, Pace, Result, if_present, parent};
use crate::record::Batch;

const STAGED: &str = "salvaged";
const BLOCK_BYTES: usize = 1 << 20;

pub(super) fn staged_path(path: &Path, life: u32) -> PathBuf {
    path.with_added_extension(format!("{STAGED}-{life:x}"))
}

/// Puts the segments that were staged for this life in place, and removes those of any other.
/// Says whether `dir`, which has these `names`, had either.
pub(super) fn finish(disk: &dyn Disk, dir: &Path, names: &[String], life: u32) -> Result<bool> {
    let names = BTreeSet::from_iter(names.iter().filter(|name| name.contains(STAGED)));
    for staged in names.iter().map(|name| dir.join(name)) {
        let path = staged.with_extension("");
        if staged == staged_path(&path, life) {
            for extension in indexes::EXTENSIONS {
                if_present(disk.remove_file(&path.with_extension(extension)))?;
            }
            // A power cut may keep half of a rename, and so neither name.
            copy(disk, &staged, 0..disk.open(&staged)?.len()?, &path)?;
        }
        disk.remove_file(&staged)?;
    }
    if names.is_empty() { Ok(false) } else { disk.sync_dir(dir).map(|()| true) }
}

/// Durably, and in place of whatever `to` holds.
fn copy(disk: &dyn Disk, from: &Path, positions: Range<u64>, to: &Path) -> Result<()> {
    let (source, target) = (disk.open(from)?, disk.open_or_create(to)?);
    target.set_len(0)?;
    for start in positions.clone().step_by(BLOCK_BYTES) {
        let len = BLOCK_BYTES.min((positions.end - start) as usize);
        target.write_at(start - positions.start, &source.read_vec(start, len)?)?;
    }
    target.sync()?;
    disk.sync_dir(parent(to))
}

impl SegmentFile {
    /// The same segment of another replica.
    pub fn twin_in(&self, log: &StoredLog) -> Self {
        Self { path: Segment::path(&log.dir, &self.summary, "log"), ..self.clone() }
    }

    /// Writes those batches of a copy that fall into `holes`, each at its position. Blocks.
    pub fn mend(
        &self,
        disk: &dyn Disk,
        holes: &[Hole],
        copy: impl IntoIterator<Item = Result<Finding>>,
    ) -> Result<()> {
        let (dir, mut file) = (parent(&self.path), None);
        for finding in copy {
            let Finding::Batch { position, batch: Batch { header, records } } = finding? else {
                continue;
            };
            let hole = holes.get(holes.partition_point(|it| it.offsets.end < header.end_offset()));
            let is_lacking = hole.is_some_and(|it| it.offsets.start <= header.base_offset);
            if !is_lacking || !self.summary.is_of_its_kind(&header) {
                continue;
            }
            let file = match &file {
                Some(file) => file,
                None => {
                    disk.create_dir_durably(dir)?;
                    file.insert(disk.open_or_create(&self.path)?)
                }
            };
            file.write_at(position, &[&header.encode()[..], &records].concat())?;
        }
        file.map_or(Ok(()), |file| file.sync().and_then(|()| disk.sync_dir(dir)))
    }
}

impl Volume {
    pub async fn stored(&self) -> Result<StoredVolume> {
        let (disk, dir) = (self.files.disk.clone(), parent(&self.logs_dir).to_owned());
        self.fuse.run(Pace::Open, move || StoredVolume::read(&*disk, &dir)).await
    }

    /// Opens a log anew, with gaps for its `holes`. Nobody may have used it since it was `stored`.
    /// Replicas that have the same holes and `label` come out the same.
    pub async fn salvage(
        &self,
        expected: Expected,
        stored: Arc<StoredLog>,
        holes: Vec<Hole>,
        label: u64,
        now: UnixMillis,
    ) -> Result<()> {
        let (id, dir) = (expected.id, stored.dir.clone());
        let rewrites = stored.mark.segments.iter().filter_map(|it| it.rewrite);
        let salvage = Salvage {
            disk: self.files.disk.clone(),
            aside_dir: aside_dir(parent(&self.logs_dir), label),
            last_id: rewrites.map(|it| it.id).max().unwrap_or(0) + (label >> 32),
            tail: Slot {
                segment: 0,
                index_interval_bytes: expected.index_interval_bytes,
                time: now,
            },
            life: self.new_life(),
            history: stored.mark.history.clone(),
            segments: Vec::new(),
            log: stored,
        };
        // A want of room for this must not take the volume's other logs with it.
        let mark = self.fuse.run(Pace::Open, move || salvage.stage(&holes)).await?;
        let Mark { segments, history, synced, life } = mark.clone();
        let records = vec![
            Record::Rewound { log: id, life, segments, history },
            Record::Synced { log: id, offset: synced },
        ];
        self.let_go(Meant::Log(id), records).await?;
        let files = self.files.clone();
        let recover = move || Ok(recover_log(&files, dir, &expected, mark, now));
        let log = self.fuse.write(Pace::Open, recover).await?;
        self.logs.lock().insert(id, log.clone());
        // The checkpoint has yet to hear of what lay beyond the damage.
        log.map(|log| self.adopt(log.clone(), log.history()))?;
        self.checkpoint().await
    }
}
