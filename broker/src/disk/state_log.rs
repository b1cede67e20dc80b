//! A [`StateFile`] for async callers: commits share syncs, and readers see only synced state.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::oneshot;

use super::{Disk, Fuse, Lane, Result, State, StateFile, StorageError};

pub(crate) struct StateLog<S: State> {
    shared: Arc<Shared<S>>,
    lane: Lane<Commit<S::Record>>,
}

struct Shared<S> {
    state: RwLock<S>,
    fuse: Fuse,
}

struct Commit<Record> {
    records: Vec<Record>,
    done: oneshot::Sender<Result<()>>,
}

impl<S: State> StateLog<S> {
    /// Blocks while it replays the file, which is made if it is missing.
    pub fn open(disk: &Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let (mut file, state) = StateFile::open(disk, path)?;
        let shared = Arc::new(Shared { state: RwLock::new(state), fuse: Fuse::new(path) });
        let writer = shared.clone();
        let lane = Lane::new(move |commits: Vec<Commit<S::Record>>| {
            let (records, waiting): (Vec<_>, Vec<_>) =
                commits.into_iter().map(|commit| (commit.records, commit.done)).unzip();
            let outcome = writer.store(&mut file, records.into_iter().flatten().collect());
            for done in waiting {
                _ = done.send(outcome.clone());
            }
        });
        Ok(Self { shared, lane })
    }

    pub fn read(&self) -> RwLockReadGuard<'_, S> {
        self.shared.state.read_recursive()
    }

    /// After one, the file may hold a commit that [`Self::read`] does not show.
    pub fn failure(&self) -> Option<&StorageError> {
        self.shared.fuse.failure()
    }

    /// Queues the records now, behind those of earlier calls. The future ends once they are
    /// synced and applied; dropping it does not withdraw them.
    pub fn commit(
        &self,
        records: Vec<S::Record>,
    ) -> impl Future<Output = Result<()>> + Send + use<S> {
        let (done, outcome) = oneshot::channel();
        self.lane.push(Commit { records, done });
        async move {
            outcome.await.unwrap_or_else(|_| {
                Err(StorageError::io("write", Path::new(S::NAME), std::io::ErrorKind::Interrupted))
            })
        }
    }
}

impl<S: State> Shared<S> {
    fn store(&self, file: &mut StateFile<S>, records: Vec<S::Record>) -> Result<()> {
        if records.is_empty() {
            return self.fuse.attempt(|| Ok(()));
        }
        self.fuse.attempt(|| {
            file.commit(&records)?;
            let mut state = self.state.write();
            records.into_iter().for_each(|record| state.apply(record));
            Ok(())
        })?;
        // These records are safe whatever becomes of the rewrite.
        _ = self.fuse.attempt(|| file.rewrite_if_grown(|| self.state.read().snapshot()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::state_file::tests::Recent;
    use super::*;
    use crate::disk::MemoryDisk;

    fn open(disk: &MemoryDisk) -> StateLog<Recent> {
        StateLog::open(&(Arc::new(disk.clone()) as _), Path::new("/state")).unwrap()
    }

    #[tokio::test]
    async fn the_file_stays_bounded_and_keeps_the_state() {
        let disk = MemoryDisk::default();
        let log = open(&disk);
        for round in 0..40 {
            log.commit(vec![round.to_string()]).await.unwrap();
            log.commit(vec!["x".repeat(60_000)]).await.unwrap();
        }
        assert!(disk.read(Path::new("/state")).unwrap().len() < 1 << 20);
        assert_eq!(*open(&disk.cut_power(1)).read(), *log.read());
    }

    #[tokio::test]
    async fn a_failed_sync_is_final_and_changes_nothing() {
        let disk = MemoryDisk::default();
        let log = open(&disk);
        disk.fail_after(1);
        assert!(log.commit(vec!["lost".into()]).await.is_err());
        disk.heal();
        assert!(log.commit(vec!["refused".into()]).await.is_err());
        assert_eq!(*log.read(), Recent(vec![]));
    }
}
