//! Cuts logs back and removes them.
//!
//! The checkpoint is told first, and files change after. What a crash between the two leaves is
//! either found again as a log's tail, or reported by the next [`Volume::open`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use super::checkpoint::Record;
use super::{History, Log, LogId, Progress, Summary, Volume, recovery};
use crate::disk::{Disk, Pace, Result, if_present, parent};
use crate::record::Offset;

/// In a volume's directory. The broker never reads what is in it.
pub(super) const SET_ASIDE_DIR: &str = "set-aside";

/// What becomes of a log's files.
#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Removed,
    /// They may hold records that are nowhere else.
    SetAside,
}

pub(super) enum Meant {
    Log(LogId),
    Topic(Uuid),
}

impl Volume {
    pub async fn remove_topic(&self, topic: Uuid, fate: Fate) -> Result<()> {
        let _alone = self.surgery.write().await;
        let dir = self.logs_dir.join(topic.to_string());
        self.dispose_of(Meant::Topic(topic), dir, Record::TopicRemoved { topic }, fate).await
    }

    pub async fn remove_log(&self, log: LogId, topic_name: &str, fate: Fate) -> Result<()> {
        let _shared = self.surgery.read().await;
        self.drop_log(log, topic_name, fate).await
    }

    async fn drop_log(&self, log: LogId, topic_name: &str, fate: Fate) -> Result<()> {
        let dir = recovery::log_dir(&self.logs_dir, log, topic_name);
        self.dispose_of(Meant::Log(log), dir, Record::LogRemoved { log }, fate).await
    }

    /// An empty log that starts `at` an offset, in place of whatever the volume has of it.
    pub async fn begin_log(
        &self,
        (log, topic_name): (LogId, &str),
        progress: Arc<Progress>,
        at: Offset,
        fate: Fate,
    ) -> Result<Arc<Log>> {
        let _shared = self.surgery.read().await;
        self.drop_log(log, topic_name, fate).await?;
        let (life, segments) = (self.new_life(), vec![Summary::empty(at)]);
        let (dir, history) =
            (recovery::log_dir(&self.logs_dir, log, topic_name), History::default());
        let fresh =
            Log::new((log, life), dir, &self.files, progress, (&segments, at), history.clone());
        self.checkpoint_with(Vec::new(), vec![Record::Rewound { log, life, segments, history }])
            .await?;
        Ok(self.keep(fresh))
    }

    /// The log without its batches from `end_offset` on, which must be above its start. Its last
    /// segment is open again, unless it is compacted: one of those is never cut. `old` is of no further use.
    pub async fn truncate(&self, old: &Arc<Log>, end_offset: Offset) -> Result<Arc<Log>> {
        let _shared = self.surgery.read().await;
        self.checkpoint().await?;
        let mut kept = old.segments_from(0);
        let cut = kept.split_off(kept.partition_point(|it| it.base_offset < end_offset));
        let mut segments = Vec::from_iter(kept.iter().map(|segment| segment.summary()));
        let (Some(last), Some(summary)) =
            (kept.pop().filter(|_| !old.is_deleted()), segments.last_mut())
        else {
            return Ok(old.clone());
        };
        let (reading, mut transactions) = (last.clone(), old.history().transactions);
        let replay = move || {
            if let whole @ Summary { rewrite: Some(_), .. } = reading.summary() {
                transactions.rewind(whole.end_offset);
                return Ok((whole, transactions));
            }
            transactions.rewind(reading.base_offset);
            Ok((reading.replay(end_offset, &mut transactions, drop)?, transactions))
        };
        (*summary, transactions) = self.fuse.run(Pace::Open, replay).await?;
        let Summary { size, end_offset, .. } = *summary;

        let (life, mut history) = (self.new_life(), old.history().below(end_offset));
        history.transactions = transactions;
        let (id, dir, progress) = (old.id, old.dir.clone(), old.progress.clone());
        let contents = (&segments[..], end_offset);
        let new =
            Log::new((id, life), dir.clone(), &self.files, progress, contents, history.clone());
        self.let_go(Meant::Log(id), vec![Record::Rewound { log: id, life, segments, history }])
            .await?;
        let disk = self.files.disk.clone();
        let cut_files = move || {
            cut.iter().rev().try_for_each(|segment| segment.remove())?;
            disk.sync_dir(&dir)?;
            let file = last.file.open()?;
            file.set_len(size).and_then(|()| file.sync())
        };
        self.fuse.write(Pace::Open, cut_files).await?;
        Ok(self.keep(new))
    }

    /// Differs from every earlier one, so that what the journal has of those is not replayed.
    pub(super) fn new_life(&self) -> u32 {
        (self.random.u64() as u32).max(1)
    }

    /// Stores `records`. Afterwards nothing writes to the files of the logs that are `meant`.
    pub(super) async fn let_go(&self, meant: Meant, records: Vec<Record>) -> Result<()> {
        let logs: Vec<_> = match meant {
            Meant::Log(id) => self.logs.lock().remove(&id).into_iter().flatten().collect(),
            Meant::Topic(topic) => self
                .logs
                .lock()
                .extract_if(.., |id, _| id.topic == topic)
                .flat_map(|it| it.1)
                .collect(),
        };
        self.checkpoint_with(logs.clone(), records).await?;
        let wait = move || {
            logs.iter().for_each(|log| log.await_last_write());
            Ok(())
        };
        self.fuse.run(Pace::Open, wait).await
    }

    async fn dispose_of(
        &self,
        meant: Meant,
        dir: PathBuf,
        record: Record,
        fate: Fate,
    ) -> Result<()> {
        let (disk, volume_dir) = (self.files.disk.clone(), parent(&self.logs_dir).to_owned());
        if let Fate::Removed = fate {
            self.let_go(meant, vec![record]).await?;
            let remove = move || {
                if_present(disk.remove_dir_all(&dir))?
                    .map_or(Ok(()), |()| disk.sync_dir(parent(&dir)))
            };
            return self.fuse.write(Pace::Open, remove).await;
        }
        // The files go first here: without its record, a damaged log could pass for a torn one.
        self.let_go(meant, Vec::new()).await?;
        let label = self.random.u64();
        self.fuse.write(Pace::Open, move || set_aside(&*disk, &volume_dir, label, &dir)).await?;
        self.checkpoint_with(Vec::new(), vec![record]).await
    }
}

pub(super) fn aside_dir(volume_dir: &Path, label: u64) -> PathBuf {
    volume_dir.join(SET_ASIDE_DIR).join(format!("{label:016x}"))
}

/// Moves a file or directory, if it exists, to a folder of the volume that is named by `label`.
pub(crate) fn set_aside(disk: &dyn Disk, volume_dir: &Path, label: u64, path: &Path) -> Result<()> {
    let (folder, name) = (aside_dir(volume_dir, label), path.file_name());
    let siblings = if_present(disk.list(parent(path)))?.unwrap_or_default();
    let Some(name) = name.filter(|&name| siblings.iter().any(|it| name == it.as_str())) else {
        return Ok(());
    };
    disk.create_dir_durably(&folder)?;
    disk.rename(path, &folder.join(name))?;
    disk.sync_dir(&folder)?;
    tracing::warn!(
        "{} is set aside in {}; delete it if it is of no use",
        path.display(),
        folder.display()
    );
    disk.sync_dir(parent(path))
}
