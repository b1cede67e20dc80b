//! The targets as property tests: no feedback, and the same inputs in every run.

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::path::Path;

use super::{NAMES, Target, rounds};

const FAILURES_SHOWN_MAX: usize = 8;

pub(super) fn run_mutations(target: &Target, mutations: u64) {
    for sample in target.samples.iter() {
        assert!(target.run(sample), "a sample is refused: b\"{}\"", sample.escape_ascii());
    }
    let mutations = mutations * rounds();
    let (mut accepted, mut failures) = (0, 0);
    for (seed, sample) in (0..mutations).zip(target.samples.iter().cycle()) {
        let (input, check) = (target.mutate(sample, seed), target.check);
        match catch_unwind(|| check(&input)) {
            Ok(outcome) => accepted += u64::from(outcome.is_some()),
            Err(_) => {
                eprintln!("that was mutation {seed}: b\"{}\"", input.escape_ascii());
                failures += 1;
                assert!(failures < FAILURES_SHOWN_MAX, "there may be more");
            }
        }
    }
    assert_eq!(failures, 0);
    // Otherwise they stop at a CRC, and show nothing of what lies behind it.
    assert!(accepted * 20 >= mutations, "only {accepted} mutations were accepted");
}

#[test]
fn cargo_fuzz_has_every_target() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz");
    let read = |path: &str| std::fs::read_to_string(dir.join(path)).unwrap();
    let manifest: toml::Table = read("manifest.toml").parse().unwrap();
    let listed = manifest["bin"].as_array().unwrap().iter().map(|bin| {
        let name = bin["name"].as_str().unwrap().to_uppercase();
        assert!(read(bin["path"].as_str().unwrap()).contains(&format!("target!({name});")));
        name
    });
    assert_eq!(BTreeSet::from_iter(listed), NAMES.iter().map(|&it| it.to_owned()).collect());
}
