//! What the admin APIs share: each thing that a request names gets one answer, with a message.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use crate::wire::{ApiError, ErrorCode};

/// The first of the items with each key, in order. If it had repeats, it comes with the error
/// that Kafka's admin APIs answer instead of choosing among them.
pub(super) fn refuse_repeats<T, K: Eq + Hash>(
    items: Vec<T>,
    key: impl Fn(&T) -> K,
) -> Vec<(T, Result<(), ApiError>)> {
    let mut positions = HashMap::new();
    let mut firsts = Vec::new();
    for item in items {
        match positions.entry(key(&item)) {
            Entry::Vacant(position) => {
                position.insert(firsts.len());
                firsts.push((item, Ok(())));
            }
            Entry::Occupied(position) => firsts[*position.get()].1 = Err(repeated()),
        }
    }
    firsts
}

pub(super) fn repeated() -> ApiError {
    invalid_request("the request names this more than once; name it once")
}

pub(super) fn code_and_message(outcome: Result<(), ApiError>) -> (ErrorCode, Option<String>) {
    outcome.map_or_else(|error| (error.code, Some(error.message)), |()| (ErrorCode::NONE, None))
}

pub(super) fn invalid_request(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, message)
}
