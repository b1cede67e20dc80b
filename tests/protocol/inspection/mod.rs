//! `ottla inspect` and `ottla verify`, on what a real broker has stored.

mod inspect;
mod verify;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::harness::*;

struct Outcome {
    is_success: bool,
    printed: String,
    errors: String,
}

/// Runs in the setup's root, with words that have no spaces.
fn command(setup: &Setup, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(arguments.split(' ')).current_dir(setup.root()).env_clear();
    command
}

fn ottla(setup: &Setup, arguments: &str) -> Outcome {
    let output = command(setup, arguments).output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some((!errors.is_empty()).into()), "{errors}");
    Outcome { is_success: output.status.success(), printed, errors }
}

/// What a command reports, and whether it succeeds.
fn report(setup: &Setup, arguments: &str) -> (Value, bool) {
    let Outcome { is_success, printed, errors } = ottla(setup, &format!("{arguments} --json"));
    (serde_json::from_str(&printed).expect(&errors), is_success)
}

/// Some fields of each object in an array.
fn columns(objects: &Value, names: &str) -> Value {
    let row = |it: &Value| Value::from_iter(names.split(' ').map(|name| it[name].clone()));
    objects.as_array().unwrap().iter().map(row).collect()
}

/// A second call flips it back.
fn flip(path: &Path, position: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[position] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// When each file and directory under `dir` was last changed.
fn changes(dir: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut all = BTreeMap::from([(dir.into(), dir.metadata().unwrap().modified().unwrap())]);
    dir.read_dir().into_iter().flatten().for_each(|it| all.extend(changes(&it.unwrap().path())));
    all
}

/// Has topic `events` with seven records, two to a segment. The first six are in the tier too.
fn tiered(setup: Setup, configs: &[(&str, &str)]) -> Broker {
    let broker = setup.tiered().brisk().set("log.segment.bytes", 1 << 20).start();
    broker.client().create_topic("events", 1, configs);
    broker.client_of_leader("events", 0).fill("events", 7);
    eventually("they are uploaded", || broker.metric("ottla_tier_uploads_total", &[]) == 3.0);
    broker
}
