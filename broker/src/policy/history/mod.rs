//! The decision log: what each module was told, what it answered and why, within a bound on disk.
//!
//! A deletion is synced before it happens. All else is written in the background, and is dropped
//! if the disk falls behind. A failure here never stops the broker, least of all from freeing space.

mod entry;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod ring;
mod shelves;

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use ottla_policy_sdk::Timestamp;
use parking_lot::Mutex;

pub(crate) use entry::{Entry, Search};
use shelves::{Shelf, Shelves, pack, unpack};

use super::ask::{Question, QuestionKind};
use super::module::Call;
use super::wasm::Failure;
use crate::clock::Clock;
use crate::disk::{Disk, Lane, Result};
use crate::throttle::Throttle;

/// Each holds the facts of up to a whole pass.
const QUEUED_MAX: usize = 32;
const FOUND_ENTRIES_MAX: usize = 10_000;
const FOUND_VERDICTS_MAX: usize = 100_000;

pub(super) struct History {
    store: Arc<Store>,
    writer: Lane<()>,
    clock: Arc<dyn Clock>,
}

struct Store {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    bytes_max: u64,
    /// Opened when first needed, which keeps the reading that it takes out of a start.
    shelves: Mutex<Option<Shelves>>,
    queue: Mutex<VecDeque<Vec<Pending>>>,
    /// Held while the queue is written out, so that a reader can wait for that.
    writing: Mutex<()>,
    complaints: Throttle,
}

struct Pending {
    shelf: Shelf,
    /// If it has an id, only its facts remain to be written.
    entry: Entry,
    question: Arc<Question>,
}

impl History {
    pub fn new(disk: Arc<dyn Disk>, dir: PathBuf, bytes_max: u64, clock: Arc<dyn Clock>) -> Self {
        let (shelves, queue, writing) = Default::default();
        let complaints = Throttle::per_minute(1);
        let store = Arc::new(Store { disk, dir, bytes_max, shelves, queue, writing, complaints });
        let written = store.clone();
        Self { store, writer: Lane::new(move |_| written.write_queue()), clock }
    }

    /// Keeps those of one question's calls that are worth it. Blocks only if one of them deletes.
    pub fn record(&self, calls: Vec<Call>) {
        let time = Timestamp::from_millis(self.clock.now());
        let mut pending = Vec::from_iter(calls.into_iter().filter(is_notable).map(|mut call| {
            let entry = Entry::of(&mut call, time);
            let shelf = if entry.deletes() { Shelf::Deletions } else { Shelf::Others };
            Pending { shelf, entry, question: call.question }
        }));
        let mut deletions = pending.iter_mut().filter(|it| it.entry.deletes()).peekable();
        if deletions.peek().is_some() {
            self.store.write(|shelves| {
                deletions.try_for_each(|it| write_entry(shelves, it))?;
                shelves.entries[Shelf::Deletions as usize].sync()
            });
        }
        let mut queue = self.store.queue.lock();
        if !pending.is_empty() && queue.len() < QUEUED_MAX {
            queue.push_back(pending);
            self.writer.push(());
        }
    }

    /// Writes out what is queued. Blocks.
    pub fn flush(&self) {
        self.store.write_queue();
    }

    /// The newest entries that match, the newest first. Deletions count towards the limit apart
    /// from the others, which would crowd them out. Blocks.
    pub fn search(&self, search: &Search) -> Result<Vec<Entry>> {
        let limit = search.limit.unwrap_or(20).clamp(1, FOUND_ENTRIES_MAX);
        let mut found = Vec::new();
        for shelf in Shelf::BOTH {
            let (mut entries_left, mut verdicts_left) = (limit, FOUND_VERDICTS_MAX / 2);
            self.store.view(|shelves| &shelves.entries[shelf as usize])?.visit(|_, frame| {
                if let Some(mut entry) = unpack::<Entry>(frame)
                    && search.sifts(&mut entry)
                {
                    let shown = search.verdicts.unwrap_or(usize::MAX).min(verdicts_left);
                    entry.verdicts_omitted = entry.verdicts.len().saturating_sub(shown);
                    entry.verdicts.truncate(shown);
                    entry.verdicts.shrink_to_fit();
                    verdicts_left -= entry.verdicts.len();
                    entries_left -= 1;
                    found.push(entry);
                }
                entries_left > 0
            })?;
        }
        found.sort_by_key(|entry| Reverse(entry.id));
        Ok(found)
    }

    /// Shows the calls whose facts are still here and whose id is `wanted`, while `visit` asks for
    /// more: deletions first, and the newest first. Blocks.
    pub fn visit_facts(
        &self,
        wanted: impl Fn(u64) -> bool,
        mut visit: impl FnMut(Entry, Question) -> bool,
    ) -> Result<()> {
        let mut goes_on = true;
        for shelf in Shelf::BOTH {
            self.store.view(|shelves| &shelves.facts[shelf as usize])?.visit(|id, frame| {
                if goes_on
                    && let Some((entry, question)) = wanted(id).then(|| unpack(frame)).flatten()
                {
                    goes_on = visit(entry, question);
                }
                goes_on
            })?;
        }
        Ok(())
    }
}

/// Whatever changes something is kept. Of the rest, enough to show what a module is doing.
fn is_notable(call: &Call) -> bool {
    let (answer, conduct) = (&call.answer, call.module.conduct(call.question.decision()));
    match &answer.failure {
        Some(Failure::Resting) => false,
        // Those about batches have been sampled already.
        _ if call.question.kind() == QuestionKind::Append => true,
        _ if answer.verdicts.iter().any(|verdict| verdict.applied) => true,
        None if answer.verdicts.is_empty() => conduct.idle_entries.allows(),
        _ => conduct.sampled_entries.allows(),
    }
}

fn write_entry(shelves: &mut Shelves, Pending { shelf, entry, .. }: &mut Pending) -> Result<()> {
    entry.id = shelves.next_id();
    pack(entry).map_or(Ok(()), |frame| shelves.entries[*shelf as usize].append(entry.id, &frame))
}

impl Store {
    fn write_queue(&self) {
        let _writing = self.writing.lock();
        let queued = std::mem::take(&mut *self.queue.lock());
        for mut pending in queued.into_iter().flatten() {
            if pending.entry.id == 0 {
                self.write(|shelves| write_entry(shelves, &mut pending));
            }
            let Pending { shelf, entry, question } = pending;
            let frame =
                pack(&(&entry, question)).filter(|it| it.len() as u64 <= self.bytes_max / 8);
            if let Some(frame) = frame.filter(|_| entry.id != 0) {
                self.write(|shelves| shelves.facts[shelf as usize].append(entry.id, &frame));
            }
        }
    }

    fn write(&self, write: impl FnOnce(&mut Shelves) -> Result<()>) {
        if let Err(error) = self.with_shelves(write)
            && self.complaints.allows()
        {
            tracing::error!(%error, "decisions are missing from the decision log");
        }
    }

    fn view(&self, ring: impl FnOnce(&Shelves) -> &ring::Ring) -> Result<ring::View> {
        self.write_queue();
        self.with_shelves(|shelves| Ok(ring(shelves).view()))
    }

    fn with_shelves<T>(&self, work: impl FnOnce(&mut Shelves) -> Result<T>) -> Result<T> {
        match &mut *self.shelves.lock() {
            Some(shelves) => work(shelves),
            closed => work(closed.insert(Shelves::open(&self.disk, &self.dir, self.bytes_max)?)),
        }
    }
}
