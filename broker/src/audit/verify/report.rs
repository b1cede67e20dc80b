//! What a verification comes to. As JSON, this is part of the command's interface.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;

use serde::Serialize;

use crate::record::Offset;

/// Of each list. What goes beyond is only counted.
const LISTED_MAX: usize = 1000;

/// In bytes as they are stored.
#[derive(Default)]
pub(crate) struct Progress {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub checked: Checked,
    pub problem_count: usize,
    pub problems: Vec<Problem>,
    /// What is odd, and harms nothing.
    pub notes: Vec<String>,
    pub unchecked: Vec<String>,
    /// The flag with which the broker goes on without all that has no good copy.
    pub to_accept_losses: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Checked {
    pub volumes: usize,
    pub partitions: usize,
    pub segments: usize,
    pub objects: usize,
    pub batches: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Problem {
    /// A file, or an object's key.
    pub place: String,
    pub detail: String,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub first_offset: Option<Offset>,
    pub last_offset: Option<Offset>,
    /// Together they have all that is damaged. If there are none, some of it is lost.
    pub good_copies: Vec<String>,
    pub remedy: String,
}

impl Problem {
    pub(super) fn new(place: impl Display, detail: impl Display, remedy: impl Display) -> Self {
        let (topic, partition, first_offset, last_offset, good_copies) = Default::default();
        let (place, detail, remedy) = (place.to_string(), detail.to_string(), remedy.to_string());
        Self { place, detail, topic, partition, first_offset, last_offset, good_copies, remedy }
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.place, self.first_offset) == (&other.place, other.first_offset)
    }
}

impl Report {
    pub(super) fn add(&mut self, problem: Problem) {
        self.problem_count += 1;
        self.problems.extend((self.problems.len() < LISTED_MAX).then_some(problem));
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.extend((self.notes.len() < LISTED_MAX).then_some(note));
    }

    pub(super) fn merge(&mut self, other: Self) {
        let Checked { volumes, partitions, segments, objects, batches, bytes } = &mut self.checked;
        *volumes += other.checked.volumes;
        *partitions += other.checked.partitions;
        *segments += other.checked.segments;
        *objects += other.checked.objects;
        *batches += other.checked.batches;
        *bytes += other.checked.bytes;
        self.problem_count += other.problem_count - other.problems.len();
        other.problems.into_iter().for_each(|problem| self.add(problem));
        other.notes.into_iter().for_each(|note| self.note(note));
        self.unchecked.extend(other.unchecked);
    }

    /// Keeps the problems that an `earlier` look has found too.
    pub(super) fn confirm_by(&mut self, earlier: &Self) {
        let listed = self.problems.len();
        self.problems.retain(|it| earlier.problems.iter().any(|other| it.is_same_as(other)));
        self.problem_count -= listed - self.problems.len();
    }
}
