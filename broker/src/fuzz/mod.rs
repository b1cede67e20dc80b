//! Fuzz targets: each parser, with checks of what it makes of any bytes.
//!
//! A layer keeps its targets in its own `fuzz.rs`. `cargo fuzz` runs them through the crate in
//! `fuzz/`, and the tests run them on their samples and on seeded mutations of those.

#[cfg(test)]
mod findings;
mod heap;
mod mutation;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::LazyLock;

pub(crate) use heap::within;

/// Makes the targets known to `cargo fuzz`, and gives each a test with so many mutations.
macro_rules! targets {
    ($($name:ident: $($layer:ident)::+ * $mutations:literal,)*) => {
        $(pub use crate::$($layer)::+::fuzz::$name;)*

        #[cfg(test)]
        const NAMES: &[&str] = &[$(stringify!($name)),*];

        #[cfg(test)]
        #[expect(non_snake_case, reason = "each has its target's name")]
        mod mutations {$(
            #[test]
            fn $name() {
                super::tests::run_mutations(&super::$name, $mutations);
            }
        )*}
    };
}

targets! {
    REQUEST: wire * 20_000,
    SESSION: broker * 30,
    SASL: security::sasl * 2_000,
    CONSUMER_PROTOCOL: wire * 3_000,
    BATCH: record * 10_000,
    CODEC: record * 5_000,
    SEGMENT: log * 500,
    INDEXES: log * 400,
    SCAN: log * 1_000,
    JOURNAL: log * 1_000,
    CHECKPOINT: log * 1_500,
    STATE_FILE: disk * 2_000,
    CATALOG: catalog * 3_000,
    GROUPS: group * 3_000,
    TRANSACTIONS: txn * 2_000,
    POLICIES: policy * 1_000,
    DECISION_LOG: policy * 500,
    IDENTITY: cluster * 2_000,
    OBJECT: tier * 500,
    MANIFEST: backup * 1_000,
    INSPECT: cli * 1_000,
    CRUISE_REQUEST: http * 5_000,
    LENIENT_JSON: http * 10_000,
    POLICY_SETTINGS: http * 3_000,
    PATTERN: group * 3_000,
    CONFIG_FILE: config * 1_500,
    CONFIG_PROPERTIES: config * 500,
    CONFIG_VARIABLES: config * 300,
    CONFIG_VALUES: config * 500,
}

/// Between the parts of an input that has several.
const SEPARATOR: &[u8] = b"\n--\n";

/// One parser under test.
pub struct Target {
    samples: LazyLock<Vec<Vec<u8>>>,
    /// Panics if a check fails. `None` if the parser refused the input.
    check: fn(&[u8]) -> Option<()>,
}

impl Target {
    /// `check` must accept each of the `samples`.
    pub(crate) const fn new(samples: fn() -> Vec<Vec<u8>>, check: fn(&[u8]) -> Option<()>) -> Self {
        Self { samples: LazyLock::new(samples), check }
    }

    /// Whether the parser accepts `input`. Panics if a check fails.
    pub fn run(&self, input: &[u8]) -> bool {
        (self.check)(input).is_some()
    }

    /// Makes a few changes to `input`, of the kinds that a fuzzer is slow to come upon.
    pub fn mutate(&self, input: &[u8], seed: u64) -> Vec<u8> {
        mutation::mutate(input, &self.samples, &mut fastrand::Rng::with_seed(seed))
    }

    /// Adds the samples to a corpus.
    pub fn sow(&self, corpus: &Path) -> std::io::Result<()> {
        std::fs::create_dir_all(corpus)?;
        let mut samples = self.samples.iter().enumerate();
        samples.try_for_each(|(at, it)| std::fs::write(corpus.join(format!("sample-{at}")), it))
    }
}

/// By how much `OTTLA_SEEDS` multiplies the work of the tests.
pub(crate) fn rounds() -> u64 {
    std::env::var("OTTLA_SEEDS").map_or(1, |rounds| rounds.parse().expect("a number of rounds"))
}

pub(crate) fn join(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    Vec::from_iter(parts.iter().map(AsRef::as_ref)).join(SEPARATOR)
}

pub(crate) fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut unread = Some(input);
    std::iter::from_fn(move || {
        let rest = unread?;
        let end = rest.windows(SEPARATOR.len()).position(|it| it == SEPARATOR);
        unread = end.map(|end| &rest[end + SEPARATOR.len()..]);
        Some(&rest[..end.unwrap_or(rest.len())])
    })
}

/// Fixes the cases of a property test, so that every run has the same.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    // The default has the seed that `PROPTEST_RNG_SEED` gives.
    let given = Some(Config::default().rng_seed).filter(|seed| *seed != RngSeed::Random);
    let rng_seed = given.unwrap_or(RngSeed::Fixed(1));
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
