//! What whoever is on call sees: metrics, health and the log.

mod health;
mod logs;
mod metrics;

use crate::groups::{commit, commit_request};
use crate::harness::Client;

/// Tries to end a line, a label and a JSON string, to drive the terminal, and to reverse the rest.
const UNRULY: &str = "a\"b\\c\n2030-01-01T00:00:00Z ERROR forged\r\x1b[2J\u{9b}\u{202e}";

fn is_inert(text: &str) -> bool {
    !text.contains(['\r', '\x1b', '\u{9b}', '\u{202e}']) && !text.contains("\n2030")
}

#[track_caller]
fn commit_at(client: &mut Client, group: &str, topic: &str, offset: i64) {
    assert_eq!(commit(client, 8, &commit_request(group, &[(topic, 0, offset, "")])), [None]);
}
