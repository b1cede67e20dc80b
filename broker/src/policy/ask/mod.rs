//! Puts a question to an instance, and checks its answer. Each decision's file holds its checks.
//!
//! Only what has passed them becomes a [`Verdict`], whatever a module does.

pub(super) mod compression;
pub(super) mod hotset;
pub(super) mod placement;
mod question;
pub(super) mod retention;
mod verdict;

use std::collections::HashMap;

use ottla_policy_sdk::{Goal, Partition};

pub(crate) use question::{AppendFacts, Question, QuestionKind};
pub(crate) use verdict::{Action, Span, Verdict};

use super::report::printable;
use super::wasm::Failure;
use super::wasm::bindings::Column;

/// What is left of a module's answer after the checks.
#[derive(Default)]
pub(super) struct Answer {
    pub verdicts: Vec<Verdict>,
    pub goals: Vec<Goal>,
    /// Only retention can have both a failure and verdicts, which are for other partitions.
    pub failure: Option<Failure>,
}

impl From<Vec<Verdict>> for Answer {
    fn from(verdicts: Vec<Verdict>) -> Self {
        Self { verdicts, ..Self::default() }
    }
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

/// An answer may hold more than this broker knows of, and ignoring that might not be safe.
pub(super) fn refuse_extensions(extensions: &[Column]) -> Result<(), Failure> {
    let Some(unknown) = extensions.first() else { return Ok(()) };
    Err(Failure::Answer(format!("`{}` needs a newer broker", printable(&unknown.name))))
}

fn key(partition: &Partition) -> (&str, i32) {
    (&partition.topic.name, partition.index)
}

/// What a module was asked about, by topic and partition. It may answer for each once.
struct Asked<'name, 'a, T>(HashMap<(&'name str, i32), &'a T>);

impl<'name, 'a: 'name, T> Asked<'name, 'a, T> {
    fn new(items: &'a [T], key: impl Fn(&'a T) -> (&'a str, i32)) -> Self {
        Self(items.iter().map(|item| (key(item), item)).collect())
    }

    fn take(&mut self, topic: &'name str, partition: i32) -> Result<&'a T, Failure> {
        self.0.remove(&(topic, partition)).ok_or_else(|| {
            let topic = printable(topic);
            Failure::Answer(format!("{topic}-{partition} is named twice, or was not asked about"))
        })
    }
}
