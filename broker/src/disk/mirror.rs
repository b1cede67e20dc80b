//! One [`StateFile`] on every volume, written in parallel.
//!
//! A commit waits for each volume that works, and stands if those make a majority. So a working
//! volume never lacks a commit, and of any majority the copy with the highest [`Stamp`] has them all.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use super::state_file::{Line, Snapshot};
use super::{Home, Pace, Quorum, Result, Stamp, State, StateFile};

/// How soon a commit stops waiting for a volume that has been given up.
const FUSE_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Mirror<S> {
    quorum: Arc<Quorum>,
    name: &'static str,
    copies: Vec<Copy<S>>,
    stamp: Stamp,
    /// The copies may end with a commit that was refused, until they are written anew.
    in_doubt: bool,
    rewrite_is_due: bool,
}

/// The file is missing until the first snapshot is written.
type Copy<S> = (Home, Arc<Mutex<Option<StateFile<S>>>>);

/// Every method blocks.
impl<S: State> Mirror<S> {
    /// Takes the newest copy of the file `name`, and begins a new term on every volume.
    pub fn open(quorum: &Arc<Quorum>, name: &'static str) -> Result<(Self, S)> {
        let copies = quorum.working().into_iter().map(|home| (home, Arc::default())).collect();
        let (quorum, stamp) = (quorum.clone(), Stamp::default());
        let mut mirror =
            Self { quorum, name, copies, stamp, in_doubt: false, rewrite_is_due: false };

        let disk = mirror.quorum.disk.clone();
        let found = mirror.on_each(Pace::Open, move |home, slot| {
            let (file, state, stamp) = StateFile::<S>::open(&disk, &home.dir.join(name))?;
            *slot = Some(file);
            Ok((stamp, state))
        })?;
        // Two attempts to begin one term can leave different copies with its first stamp.
        let is_uniform = found.len() == 1
            || found.iter().all(|(stamp, _)| *stamp == found[0].0 && stamp.index > 0);
        let (newest, state) = found.into_iter().max_by_key(|it| it.0).unwrap_or_default();

        mirror.stamp = Stamp { term: newest.term.saturating_add(1), index: 0 };
        if is_uniform {
            mirror.append(Line::stamp(mirror.stamp))?;
        } else {
            mirror.rewrite(state.snapshot())?;
        }
        Ok((mirror, state))
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Stores all of the records or none. After an error a later start may find either, unless a
    /// commit succeeds first. `snapshot` gives the state without them.
    pub fn commit(
        &mut self,
        records: &[S::Record],
        snapshot: impl FnOnce() -> Vec<S::Record>,
    ) -> Result<()> {
        self.check_quorum()?;
        if self.in_doubt || self.rewrite_is_due {
            self.rewrite(snapshot())?;
        }
        if records.is_empty() {
            return Ok(());
        }
        let line = Line::commit(records)?;
        self.stamp.index += 1;
        self.append(line).inspect_err(|_| self.in_doubt = true)
    }

    /// Gives one more volume a copy, in place of whatever it has.
    pub fn attach(&mut self, home: Home, snapshot: &[S::Record]) -> Result<()> {
        // A copy that is in doubt must never outrank this one.
        self.stamp.index += u64::from(self.in_doubt);
        let (path, snapshot) = (home.dir.join(self.name), Snapshot::of(snapshot, self.stamp)?);
        let (disk, copy): (_, Copy<S>) = (self.quorum.disk.clone(), (home, Arc::default()));
        in_parallel(std::slice::from_ref(&copy), Pace::Prompt, move |_, slot| {
            StateFile::create(&disk, &path, &snapshot).map(|file| *slot = Some(file))
        });
        copy.0.fuse.failure().cloned().map_or(Ok(()), Err)?;
        self.copies.retain(|(other, _)| other.id != copy.0.id);
        self.copies.push(copy);
        Ok(())
    }

    /// Does `work` on every volume that has a copy. Those on which it fails are given up.
    pub fn everywhere(
        &mut self,
        work: impl Fn(&Home) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.on_each(Pace::Prompt, move |home, _| work(home)).map(drop)
    }

    fn append(&mut self, line: Line) -> Result<()> {
        let grown = self.on_each(Pace::Prompt, move |_, file| {
            file.as_mut().map_or(Ok(true), |file| file.append(&line).map(|()| file.has_grown()))
        })?;
        self.rewrite_is_due = grown.contains(&true);
        Ok(())
    }

    fn rewrite(&mut self, snapshot: Vec<S::Record>) -> Result<()> {
        self.stamp.index += u64::from(self.in_doubt);
        let (disk, name) = (self.quorum.disk.clone(), self.name);
        let snapshot = Snapshot::of(&snapshot, self.stamp)?;
        self.on_each(Pace::Prompt, move |home, slot| {
            StateFile::create(&disk, &home.dir.join(name), &snapshot).map(|file| *slot = Some(file))
        })?;
        (self.in_doubt, self.rewrite_is_due) = (false, false);
        Ok(())
    }

    fn on_each<T: Send + 'static>(
        &mut self,
        pace: Pace,
        work: impl Fn(&Home, &mut Option<StateFile<S>>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (ids, results): (Vec<_>, _) = in_parallel(&self.copies, pace, work).into_iter().unzip();
        self.copies.retain(|(home, _)| ids.contains(&home.id));
        self.quorum.check(ids.into_iter()).map(|()| results)
    }

    fn check_quorum(&mut self) -> Result<()> {
        self.copies.retain(|(home, _)| home.fuse.is_intact());
        self.quorum.check(self.copies.iter().map(|(home, _)| home.id))
    }
}

/// What `work` gives on each volume on which it succeeds. The fuses of all others have blown.
fn in_parallel<S: State, T: Send + 'static>(
    copies: &[Copy<S>],
    pace: Pace,
    work: impl Fn(&Home, &mut Option<StateFile<S>>) -> Result<T> + Send + Sync + 'static,
) -> Vec<(i32, T)> {
    let attempt = Arc::new(move |(home, file): &Copy<S>| {
        (home.id, home.fuse.attempt(pace, || work(home, &mut file.lock())).ok())
    });
    // The last volume with a copy is never given up, so this thread may as well wait for it.
    if let [only] = copies
        && only.1.lock().is_some()
    {
        let (id, result) = attempt(only);
        return Vec::from_iter(result.map(|result| (id, result)));
    }
    let (sender, finished) = mpsc::channel();
    for copy in copies {
        let (attempt, copy, sender) = (attempt.clone(), copy.clone(), sender.clone());
        tokio::task::spawn_blocking(move || _ = sender.send(attempt(&copy)));
    }
    drop(sender);
    let (mut awaited, mut results) = (Vec::from_iter(copies.iter().map(|it| &it.0)), Vec::new());
    while awaited.iter().any(|home| home.fuse.is_intact()) {
        match finished.recv_timeout(FUSE_CHECK_INTERVAL) {
            Ok((id, result)) => {
                awaited.retain(|home| home.id != id);
                results.extend(result.map(|result| (id, result)));
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            // The runtime is shutting down, and has dropped the work.
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                awaited.iter().for_each(|it| it.fuse.pull())
            }
        }
    }
    results
}
