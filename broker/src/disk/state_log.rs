//! A [`Mirror`] for async callers: commits share syncs, and readers see only synced state.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::oneshot;

use super::{Home, Lane, Mirror, Quorum, Result, Stamp, State, StorageError};

pub(crate) struct StateLog<S: State> {
    shared: Arc<Shared<S>>,
    quorum: Arc<Quorum>,
    lane: Lane<(Order<S::Record>, Done)>,
}

struct Shared<S> {
    state: RwLock<S>,
    status: Mutex<Status>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    /// No volume has come further, and every one that works has come to `held`.
    pub stamp: Stamp,
    pub held: Stamp,
    /// The files may hold a commit that [`StateLog::read`] does not show.
    pub in_doubt: bool,
    /// Grows whenever records are refused.
    pub refusals: u64,
}

enum Order<Record> {
    Commit(Vec<Record>),
    Attach(Home),
}

type Done = oneshot::Sender<Result<()>>;

impl<S: State> StateLog<S> {
    /// Blocks while it replays the file `name`, which is made where it is missing.
    pub fn open(quorum: &Arc<Quorum>, name: &'static str) -> Result<Self> {
        let (mut mirror, state) = Mirror::open(quorum, name)?;
        let status =
            Status { stamp: mirror.stamp(), held: mirror.held(), ..Status::default() }.into();
        let shared = Arc::new(Shared { state: RwLock::new(state), status });
        let writer = shared.clone();
        let lane = Lane::new(move |orders| writer.carry_out(&mut mirror, orders));
        Ok(Self { shared, quorum: quorum.clone(), lane })
    }

    pub fn read(&self) -> RwLockReadGuard<'_, S> {
        self.shared.state.read_recursive()
    }

    /// Shows `state` without storing it. Only for a log whose files are never read again.
    pub fn replace(&self, state: S) {
        // The old one may be large, and is dropped outside the lock.
        let _old = std::mem::replace(&mut *self.shared.state.write(), state);
    }

    pub fn status(&self) -> Status {
        *self.shared.status.lock()
    }

    /// Why commits are refused, if they are.
    pub fn failure(&self) -> Option<StorageError> {
        self.quorum.failure()
    }

    /// Queues the records now, behind those of earlier calls. The future ends once they are
    /// synced and applied; dropping it does not withdraw them.
    pub fn commit(
        &self,
        records: Vec<S::Record>,
    ) -> impl Future<Output = Result<()>> + Send + use<S> {
        self.queue(Order::Commit(records))
    }

    /// Gives a volume a copy, and keeps that up to date.
    pub async fn attach(&self, home: Home) -> Result<()> {
        self.queue(Order::Attach(home)).await
    }

    fn queue(&self, order: Order<S::Record>) -> impl Future<Output = Result<()>> + Send + use<S> {
        let (done, outcome) = oneshot::channel();
        self.lane.push((order, done));
        async move {
            outcome.await.unwrap_or_else(|_| {
                Err(StorageError::io("write", Path::new(S::NAME), std::io::ErrorKind::Interrupted))
            })
        }
    }
}

impl<S: State> Shared<S> {
    fn carry_out(&self, mirror: &mut Mirror<S>, orders: Vec<(Order<S::Record>, Done)>) {
        let snapshot = || self.state.read().snapshot();
        let (mut records, mut waiting) = (Vec::new(), Vec::new());
        for (order, done) in orders {
            match order {
                Order::Attach(home) => _ = done.send(mirror.attach(home, &snapshot())),
                Order::Commit(more) => {
                    records.extend(more);
                    waiting.push(done);
                }
            }
        }
        let outcome = mirror.commit(&records, snapshot);
        let is_refused = outcome.is_err() && !records.is_empty();
        if outcome.is_ok() && !records.is_empty() {
            let mut state = self.state.write();
            records.into_iter().for_each(|record| state.apply(record));
        }
        let mut status = self.status.lock();
        (status.stamp, status.held) = (mirror.stamp(), mirror.held());
        status.in_doubt = mirror.is_in_doubt();
        status.refusals += u64::from(is_refused);
        drop(status);
        for done in waiting {
            _ = done.send(outcome.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::state_file::tests::Recent;
    use super::*;
    use crate::disk::{Disk, MemoryDisk};

    fn open(disk: &MemoryDisk) -> StateLog<Recent> {
        StateLog::open(&Quorum::alone(disk, "/"), "state").unwrap()
    }

    #[tokio::test]
    async fn the_file_stays_bounded_and_keeps_the_state() {
        let disk = MemoryDisk::default();
        let log = open(&disk);
        for round in 0..40 {
            log.commit(vec![round.to_string()]).await.unwrap();
            log.commit(vec!["x".repeat(60_000)]).await.unwrap();
        }
        assert!(disk.read(Path::new("/state")).unwrap().len() < 1_100_000);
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
