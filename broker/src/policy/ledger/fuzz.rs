//! The records of `policies.state`, and the steps that an operator takes from there.

use ottla_policy_sdk::Timestamp;

use super::policy::{Fingerprint, Policy, Version};
use super::store::{Record, Stored, file_name};
use crate::disk::fuzz::{commits, replay};
use crate::fuzz::Target;
use crate::policy::{Decision, Digest, Mode, Settings, Wishes};

/// Commits, one on each line.
pub static POLICIES: Target = Target::new(samples, check);

fn samples() -> Vec<Vec<u8>> {
    let wishes = Wishes::from_file(b"topics = 'a|b.*'\nparameters.x = 1").unwrap();
    let version = |wasm: &[u8]| Version {
        module: Digest::of(wasm),
        decisions: vec![Decision::Retention],
        settings: wishes.clone().over(Settings::default()),
        from_file: false,
        loaded: Timestamp::from_millis(5),
    };
    let files = Some(Fingerprint { contents: Digest::of(b""), has_settings: true });
    let mut policy = Policy { files, ..Policy::default() };
    for (wasm, mode) in [(b"a", Mode::Active), (b"b", Mode::Active), (b"c", Mode::Shadow)] {
        policy.load(version(wasm), mode);
    }
    let removal = Record { name: "q".into(), policy: Policy::default() };
    vec![commits(&[Record { name: "p".into(), policy }, removal])]
}

fn check(input: &[u8]) -> Option<()> {
    let [Stored(policies), Stored(rebuilt)] = replay(input)?;
    assert_eq!(rebuilt, policies);
    for mut policy in policies.into_values() {
        for version in policy.versions() {
            assert!(!file_name(&version.module).contains('/'), "it names a file elsewhere");
            version.settings.topics.contains("b-1");
        }
        _ = policy.promote();
        while policy.roll_back(None).is_ok() {}
        assert!(policy.active.is_none() && policy.shadow.is_none());
    }
    Some(())
}
