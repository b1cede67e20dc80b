//! The patterns that a group subscribes to, and the topics that they match.
//!
//! Matching takes time in proportion to a pattern's size and a name's length, and a client chooses
//! both. So the catalog is scanned a bounded stretch at a time, as heartbeats come in.

use std::collections::BTreeMap;

use regex_lite::Regex;
use uuid::Uuid;

use crate::catalog::Contents;
use crate::group::re2::{SIZES, whole_name_pattern};
use crate::group::stored::Subscription;
use crate::wire::ApiError;

/// One stretch, in bytes of names times bytes of pattern: 2,000 usual names for a small pattern.
const STRETCH: usize = (64 << 10) * SIZES[0];

#[derive(Default)]
pub(super) struct Patterns(BTreeMap<String, Pattern>);

pub(super) struct Pattern {
    source: String,
    regex: Regex,
    size: usize,
    /// The last scan that was completed.
    matches: Option<Scan>,
    under_way: Option<Scan>,
}

struct Scan {
    /// The catalog's, when the scan began.
    fingerprint: u128,
    next: Uuid,
    found: Vec<Uuid>,
}

impl Patterns {
    /// Compiles the subscription's pattern, unless it has none or the group has it already.
    pub fn prepare(&self, subscription: &Subscription) -> Result<Option<Pattern>, ApiError> {
        let source = subscription.pattern.as_ref().filter(|it| !self.0.contains_key(*it));
        source.map(|source| Pattern::compile(source)).transpose()
    }

    pub fn extend(&mut self, pattern: Option<Pattern>) {
        self.0.extend(pattern.map(|pattern| (pattern.source.clone(), pattern)));
    }

    pub fn remove(&mut self, source: &str) {
        self.0.remove(source);
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(Pattern::bytes).sum()
    }

    /// Whether every pattern has been matched against the topics, though perhaps not the newest.
    pub fn are_resolved(&self) -> bool {
        self.0.values().all(|pattern| pattern.matches.is_some())
    }

    pub fn are_current(&self, catalog: &Contents) -> bool {
        self.0.values().all(|pattern| pattern.is_current(catalog))
    }

    /// Some of these topics may have been deleted since.
    pub fn matches(&self, source: &str) -> &[Uuid] {
        self.0.get(source).and_then(|it| it.matches.as_ref()).map_or(&[], |scan| &scan.found)
    }

    /// Scans one stretch. Returns whether that completed a scan.
    pub fn scan(&mut self, catalog: &Contents) -> bool {
        // They start together, so that topics which keep changing starve none of them.
        if self.0.values().all(|pattern| pattern.under_way.is_none()) {
            for pattern in self.0.values_mut().filter(|pattern| !pattern.is_current(catalog)) {
                let fingerprint = catalog.fingerprint();
                pattern.under_way =
                    Some(Scan { fingerprint, next: Uuid::nil(), found: Vec::new() });
            }
        }
        let (mut budget, mut has_completed) = (STRETCH, false);
        for pattern in self.0.values_mut() {
            has_completed |= pattern.advance(catalog, &mut budget);
        }
        has_completed
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Pattern {
    fn compile(source: &str) -> Result<Self, ApiError> {
        let (regex, size) = whole_name_pattern(source)?;
        Ok(Self { source: source.into(), regex, size, matches: None, under_way: None })
    }

    /// Matching needs about the pattern's size again.
    pub fn bytes(&self) -> usize {
        let found: usize =
            self.matches.iter().chain(&self.under_way).map(|it| it.found.len()).sum();
        2 * self.size + found * size_of::<Uuid>()
    }

    fn is_current(&self, catalog: &Contents) -> bool {
        self.matches.as_ref().is_some_and(|scan| scan.fingerprint == catalog.fingerprint())
    }

    fn advance(&mut self, catalog: &Contents, budget: &mut usize) -> bool {
        let Some(scan) = &mut self.under_way else { return false };
        for topic in catalog.topics_from(scan.next) {
            if *budget == 0 {
                scan.next = topic.id;
                return false;
            }
            *budget = budget.saturating_sub((topic.name.len() + 1) * self.size);
            if self.regex.is_match(&topic.name) {
                scan.found.push(topic.id);
            }
        }
        self.matches = self.under_way.take();
        true
    }
}
