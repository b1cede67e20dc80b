//! Tells local files and directories apart, and shows those files that hold no segment.

use std::fs;
use std::path::Path;

use super::{Inspection, Item};
use crate::audit::{AuditError, Result};
use crate::backup::Shelf;
use crate::catalog::Accounts;
use crate::config::TierLocation;
use crate::disk::{self, StorageError, parent};
use crate::log::{self, IndexEntry, JournalEntry, SegmentFile};
use crate::record::Aborted;

const MAGIC_BYTES_MAX: u64 = 16;

impl Inspection<'_> {
    pub(super) async fn path(&mut self, given: &Path) -> Result {
        let path =
            &fs::canonicalize(given).map_err(|cause| StorageError::io("find", given, cause))?;
        let unsuitable = |what| AuditError::Unsuitable(format!("{} is {what}", given.display()));
        if path.is_dir() {
            return self.dir(path).await;
        }
        if !path.is_file() {
            return Err(unsuitable("neither a file nor a directory"));
        }
        let file = self.disk.open(path)?;
        let bytes = file.len()?;
        let start = file.read_vec(0, bytes.min(MAGIC_BYTES_MAX) as usize)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = name.rsplit('.').next().unwrap_or_default();
        if ["segment", "manifest"].contains(&extension) || start.starts_with(b"ottlaseg") {
            return self.stored_at(path).await;
        }
        if start.starts_with(b"ottla-decisions") {
            return Err(unsuitable(
                "part of the decision log, which `ottla policy decisions` shows",
            ));
        }
        if ["json", "toml", "wasm"].contains(&extension) {
            return Err(unsuitable("no segment, index, state file, journal, object or manifest"));
        }
        self.show(Item::File { path: given.into(), bytes })?;
        match extension {
            "index" | "timeindex" | "txnindex" => self.index(path),
            _ if start.starts_with(b"ottlajnl") || name.starts_with("journal-") => {
                self.journal(&*file)
            }
            _ if start.starts_with(b"ottla-") => self.state_file(path),
            _ => {
                let known = SegmentFile::known_in(self.disk, parent(path)).unwrap_or_default();
                self.segment_among(path, &known)
            }
        }
    }

    async fn dir(&mut self, dir: &Path) -> Result {
        let mut names = self.disk.list(dir)?;
        names.sort_unstable();
        if names.iter().any(|name| Shelf::key(0).starts_with(&format!("{name}/"))) {
            return self.prefix(&TierLocation::Directory(dir.into())).await;
        }
        names.retain(|name| name.ends_with(".log") || name.ends_with(".segment"));
        if names.is_empty()
            || names.iter().any(|it| !it.starts_with(|it: char| it.is_ascii_digit()))
        {
            return self.data_dir(dir);
        }
        let known = SegmentFile::known_in(self.disk, dir).unwrap_or_default();
        for path in names.iter().map(|name| dir.join(name)) {
            let is_closed = |it: &&SegmentFile| it.path == path && it.summary.closed;
            if known.iter().find(is_closed).is_some_and(|it| !self.wants(&it.offsets)) {
                continue;
            }
            if path.extension().is_some_and(|it| it == "segment") {
                self.stored_at(&path).await?;
            } else if let Some(file) = disk::if_present(self.disk.open(&path))? {
                self.show(Item::File { path: path.clone(), bytes: file.len()? })?;
                self.segment_among(&path, &known)?;
            }
        }
        Ok(())
    }

    fn segment_among(&mut self, path: &Path, known: &[SegmentFile]) -> Result {
        match known.iter().find(|it| it.path == path) {
            Some(segment) => self.segment(segment, true),
            None => self.segment(&SegmentFile::alone(path), false),
        }
    }

    fn index(&mut self, path: &Path) -> Result {
        log::read_index(self.disk, path, |entry| {
            let (offset, item) = match entry {
                IndexEntry::Offset { last_offset, position } => {
                    (last_offset, Item::OffsetEntry { last_offset, position })
                }
                IndexEntry::Time { timestamp, last_offset } => {
                    (last_offset, Item::TimeEntry { timestamp, last_offset })
                }
                IndexEntry::Abort { transaction, stable_offset: last_stable_offset } => {
                    let Aborted { producer_id, first_offset, last_offset } = transaction;
                    (
                        last_offset,
                        Item::AbortEntry {
                            producer_id,
                            first_offset,
                            last_offset,
                            last_stable_offset,
                        },
                    )
                }
            };
            if self.wishes.offsets.contains(&offset) { self.show(item) } else { Ok(()) }
        })
    }

    fn journal(&mut self, file: &dyn disk::File) -> Result {
        for (JournalEntry { log, end_offset, segment, position, .. }, batches) in
            log::read_journal(file)?
        {
            let (topic_id, partition, bytes) = (log.topic, log.partition, batches.len());
            self.show(Item::JournalEntry {
                topic_id,
                partition,
                end_offset,
                segment,
                position,
                bytes,
            })?;
        }
        Ok(())
    }

    fn state_file(&mut self, path: &Path) -> Result {
        let text = self.disk.read(path)?;
        let (synced, lines) = disk::state_lines(path, &text)?;
        for (positions, json) in lines {
            let position = positions.start;
            match json.and_then(|json| serde_json::from_slice(json).ok()) {
                Some(mut contents) => {
                    Accounts::hide_secrets(&mut contents);
                    self.show(Item::Commit { position, contents })?
                }
                None if position >= synced => {
                    return self.show(Item::TornTail {
                        position: position as u64,
                        bytes: (text.len() - position) as u64,
                    });
                }
                None => {
                    let detail = format!("the line at byte {position} fails its CRC");
                    self.damage(StorageError::damaged(path, detail), 0..0)?;
                }
            }
        }
        if text.len() < synced {
            let detail = format!("it has {} of the {synced} bytes synced", text.len());
            return Err(StorageError::damaged(path, detail).into());
        }
        Ok(())
    }
}
