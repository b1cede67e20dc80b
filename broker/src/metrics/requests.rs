//! Each Kafka API's times and errors.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;

use super::Histogram;
use crate::wire::{Api, ErrorCode};

const KEYS: usize = 128;

/// By API key. An API takes memory, and has series, from its first request on.
pub(crate) struct Requests([OnceLock<Box<Answers>>; KEYS]);

pub(crate) struct Answers {
    pub api: &'static str,
    pub time: Histogram,
    /// How many had each code. The broker chooses those, so there are few.
    errors: Mutex<Vec<(ErrorCode, u64)>>,
}

impl Default for Requests {
    fn default() -> Self {
        Self([const { OnceLock::new() }; KEYS])
    }
}

impl Requests {
    /// Counts an answer, which has each of `errors` once or more.
    pub fn count<A: Api>(&self, time: Duration, errors: &[ErrorCode]) {
        const { assert!((A::KEY as usize) < KEYS) };
        let answers = self.0[A::KEY as usize].get_or_init(|| {
            Box::new(Answers { api: A::NAME, time: Histogram::default(), errors: Mutex::default() })
        });
        answers.time.observe(time);
        errors.iter().for_each(|&code| answers.count_error(code));
    }

    pub fn by_api(&self) -> impl Iterator<Item = &Answers> {
        self.0.iter().filter_map(|answers| Some(&**answers.get()?))
    }
}

impl Answers {
    fn count_error(&self, code: ErrorCode) {
        let mut errors = self.errors.lock();
        match errors.iter_mut().find(|(known, _)| *known == code) {
            Some((_, count)) => *count += 1,
            None => errors.push((code, 1)),
        }
    }

    pub fn errors(&self) -> Vec<(ErrorCode, u64)> {
        self.errors.lock().clone()
    }
}
