//! One [`StateFile`] on every volume, written in parallel.
//!
//! A commit waits for each volume that works, and stands if those make a majority. So a working
//! volume never lacks a commit, and of any majority the copy with the highest [`Stamp`] has them all.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use super::state_file::Lines;
use super::{Home, Pace, Position, Quorum, Result, Stamp, State, StateFile, threads};

/// How soon a commit stops waiting for a volume that has been given up.
const FUSE_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) struct Mirror<S> {
    quorum: Arc<Quorum>,
    name: &'static str,
    copies: Vec<Copy<S>>,
    position: Position,
    /// The copies have yet to hear of a volume that was lost or has returned.
    has_news: bool,
    /// The copies may end with a commit that was refused, until they are written anew.
    in_doubt: bool,
    rewrite_is_due: bool,
}

struct Copy<S> {
    home: Home,
    /// Missing until it is opened or made.
    file: Arc<Mutex<Option<StateFile<S>>>>,
    held: Stamp,
}

/// Every method blocks.
impl<S: State> Mirror<S> {
    /// Takes the newest copy of the file `name`, and begins a new term on every volume.
    pub fn open(quorum: &Arc<Quorum>, name: &'static str) -> Result<(Self, S)> {
        let copy = |home| Copy { home, file: Arc::default(), held: Stamp::default() };
        let copies = quorum.working().into_iter().map(copy).collect();
        let (position, has_news, in_doubt, rewrite_is_due) = Default::default();
        let quorum = quorum.clone();
        let mut mirror =
            Self { quorum, name, copies, position, has_news, in_doubt, rewrite_is_due };

        let disk = mirror.quorum.disk.clone();
        let found = mirror.on_each(move |home, slot| {
            let (file, state, position) = StateFile::<S>::open(&disk, &home.dir.join(name))?;
            *slot = Some(file);
            Ok((position, state))
        })?;
        // Two attempts to begin one term can leave different copies with its first stamp.
        let first = found.first().map(|it| it.0.stamp).filter(|it| it.index > 0);
        let is_uniform = found.len() == 1 || found.iter().all(|it| Some(it.0.stamp) == first);
        let (newest, state) = found.into_iter().max_by_key(|it| it.0.stamp).unwrap_or_default();
        let stamp = Stamp { term: newest.stamp.term.saturating_add(1), index: 0 };
        if !is_uniform {
            // A majority must have one term before any volume has the next. Or else failed starts
            // could carry a single volume past a term in which the others commit.
            mirror.position = newest;
            mirror.rewrite(state.snapshot())?;
        }
        mirror.position = Position { stamp, ..Position::default() };
        mirror.append(Lines::default().with(&mirror.position)?)?;
        Ok((mirror, state))
    }

    /// No copy is further.
    pub fn stamp(&self) -> Stamp {
        self.position.stamp
    }

    /// Every copy on a volume that works is at least this far.
    pub fn held(&self) -> Stamp {
        self.copies.iter().map(|copy| copy.held).min().unwrap_or_default()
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
        self.keep(|home| home.fuse.is_intact())?;
        if self.in_doubt || self.rewrite_is_due {
            self.rewrite(snapshot())?;
        }
        if records.is_empty() {
            return Ok(());
        }
        let news =
            if self.has_news { Lines::default().with(&self.position)? } else { Lines::default() };
        let lines = news.with(records)?;
        self.position.stamp.index += 1;
        self.append(lines).inspect_err(|_| {
            // The state without the records must outrank any copy that has them.
            self.position.stamp.index += 1;
            self.in_doubt = true;
        })
    }

    /// Gives one more volume a copy, in place of whatever it has.
    pub fn attach(&mut self, home: Home, snapshot: &[S::Record]) -> Result<()> {
        _ = self.keep(|other| other.id != home.id && other.fuse.is_intact());
        let mut position = self.position.clone();
        position.lost.remove(&home.id);
        let (path, lines) = (home.dir.join(self.name), Lines::snapshot(snapshot, &position)?);
        let (disk, copy) =
            (self.quorum.disk.clone(), Copy { home, file: Arc::default(), held: position.stamp });
        in_parallel(std::slice::from_ref(&copy), move |_, slot| {
            StateFile::create(&disk, &path, &lines).map(|file| *slot = Some(file))
        });
        copy.home.fuse.failure().cloned().map_or(Ok(()), Err)?;
        self.copies.push(copy);
        (self.position, self.has_news) = (position, true);
        Ok(())
    }

    /// Does `work` on every volume that has a copy. Those on which it fails are given up.
    pub fn everywhere(
        &mut self,
        work: impl Fn(&Home) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.on_each(move |home, _| work(home)).map(drop)
    }

    /// Does `work` on one volume, which need not have a copy yet. It is given up if that fails.
    pub fn at(
        home: &Home,
        work: impl Fn(&Home) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let copy = Copy::<S> { home: home.clone(), file: Arc::default(), held: Stamp::default() };
        in_parallel(&[copy], move |home, _| work(home));
        home.fuse.failure().cloned().map_or(Ok(()), Err)
    }

    fn append(&mut self, lines: Lines) -> Result<()> {
        let grown = self.write(move |_, file| {
            file.as_mut().map_or(Ok(true), |file| file.append(&lines).map(|()| file.has_grown()))
        })?;
        self.rewrite_is_due = grown.contains(&true);
        Ok(())
    }

    fn rewrite(&mut self, snapshot: Vec<S::Record>) -> Result<()> {
        let (disk, name) = (self.quorum.disk.clone(), self.name);
        let lines = Lines::snapshot(&snapshot, &self.position)?;
        self.write(move |home, slot| {
            StateFile::create(&disk, &home.dir.join(name), &lines).map(|file| *slot = Some(file))
        })?;
        (self.in_doubt, self.rewrite_is_due) = (false, false);
        Ok(())
    }

    /// `work` must bring a copy to the present position.
    fn write<T: Send + 'static>(
        &mut self,
        work: impl Fn(&Home, &mut Option<StateFile<S>>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        self.has_news = false;
        let outcome = self.on_each(work);
        self.copies.iter_mut().for_each(|copy| copy.held = self.position.stamp);
        outcome.inspect(|_| self.quorum.note_commit(self.copies.iter().map(|copy| copy.home.id)))
    }

    fn on_each<T: Send + 'static>(
        &mut self,
        work: impl Fn(&Home, &mut Option<StateFile<S>>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (ids, results): (Vec<_>, _) = in_parallel(&self.copies, work).into_iter().unzip();
        self.keep(|home| ids.contains(&home.id)).map(|()| results)
    }

    /// Gives up the other copies, and fails if too few are left.
    fn keep(&mut self, is_kept: impl Fn(&Home) -> bool) -> Result<()> {
        for lost in self.copies.extract_if(.., |copy| !is_kept(&copy.home)) {
            self.position.lost.insert(lost.home.id, lost.held);
            self.has_news = true;
        }
        self.quorum.check(self.copies.iter().map(|copy| copy.home.id))
    }
}

/// What `work` gives on each volume on which it succeeds. The fuses of all others have blown.
fn in_parallel<S: State, T: Send + 'static>(
    copies: &[Copy<S>],
    work: impl Fn(&Home, &mut Option<StateFile<S>>) -> Result<T> + Send + Sync + 'static,
) -> Vec<(i32, T)> {
    let attempt = Arc::new(move |home: &Home, file: &Mutex<Option<StateFile<S>>>| {
        (home.id, home.fuse.attempt(Pace::Prompt, || work(home, &mut file.lock())).ok())
    });
    // The last volume with a copy is never given up, so this thread may as well wait for it.
    if let [only] = copies
        && only.file.lock().is_some()
    {
        let (id, result) = attempt(&only.home, &only.file);
        return Vec::from_iter(result.map(|result| (id, result)));
    }
    let (sender, finished) = mpsc::channel();
    threads::spawn_all(copies.iter().map(|Copy { home, file, .. }| {
        let (attempt, home, file, sender) =
            (attempt.clone(), home.clone(), file.clone(), sender.clone());
        move || _ = sender.send(attempt(&home, &file))
    }));
    drop(sender);
    let (mut awaited, mut results) = (Vec::from_iter(copies.iter().map(|it| &it.home)), Vec::new());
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
