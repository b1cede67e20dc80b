//! By what right this data directory writes to its tier. Part of the stored format.

use serde::{Deserialize, Serialize};

/// Random, and new for each manifest. The catalog records it before the manifest is written, so a
/// catalog that knows the newest manifest's claim knows all that it lists.
pub(crate) type Claim = u64;

/// Those of manifests that were never stored, or that lie under earlier prefixes, add up.
const CLAIMS_MAX: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tenancy {
    /// Of the manifests that it may go on from, oldest first.
    pub claims: Vec<Claim>,
    pub right: Right,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Right {
    /// It takes writes even if the store is down at its start.
    #[default]
    Presumed,
    /// It takes none until it has stored a manifest: it has just been restored, or was fenced.
    Unproven,
    /// It was restored beside a writer that may be alive, and only ever reads.
    Drill,
}

impl Tenancy {
    /// With the claim `next`, and without the `obsolete` one. The `newest` manifest's always stays.
    pub fn with(&self, next: Claim, newest: Option<Claim>, obsolete: Option<Claim>) -> Self {
        let mut claims = self.claims.clone();
        claims.retain(|&it| Some(it) != newest && Some(it) != obsolete);
        claims.extend(newest.into_iter().chain([next]));
        claims.drain(..claims.len().saturating_sub(CLAIMS_MAX));
        Self { claims, right: self.right }
    }
}
