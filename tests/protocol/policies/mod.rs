//! Policies in the running broker, and the commands that manage them.

mod commands;
mod decisions;
mod shipped;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

const KEEP_NEWEST: &[u8] = include_bytes!("../../policies/keep-newest/keep-newest.wasm");
const PUPPET: &[u8] = include_bytes!("../../policies/puppet/puppet.wasm");

/// Two of `fill`'s records to a segment.
const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");

fn counted(broker: &Broker, what: &str, decision: &str, policy: &str) -> f64 {
    let (policy, mode) = policy.split_once('@').unwrap_or((policy, "active"));
    let labels = format!(r#"decision="{decision}",mode="{mode}",policy="{policy}""#);
    broker.metric(&format!("ottla_policy_{what}_total"), &[&labels])
}

/// Waits until a pass that began after now has been carried out.
fn await_a_whole_pass(broker: &Broker, decision: &str, policy: &str) {
    let before = counted(broker, "calls", decision, policy);
    eventually("passes run", || counted(broker, "calls", decision, policy) >= before + 3.0);
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Runs `ottla policy` in the repository, with words that have no spaces. It gives its output, or
/// its errors if it fails.
fn offline(arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.arg("policy").args(arguments.split(' ')).current_dir(repository()).env_clear();
    let output = command.output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!errors.contains("thread 'main'"), "{errors}");
    if output.status.success() { Ok(printed) } else { Err(errors) }
}

impl Broker {
    fn try_policy(&self, arguments: &str) -> Result<String, String> {
        offline(&format!("{arguments} --admin http://{}", self.http))
    }

    #[track_caller]
    fn policy(&self, arguments: &str) -> String {
        self.try_policy(arguments).unwrap()
    }

    #[track_caller]
    fn policy_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.policy(&format!("{arguments} --json"))).unwrap()
    }
}

#[track_caller]
fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected `{expected}` in:\n{text}");
}
