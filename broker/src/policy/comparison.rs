//! Sets what one module would do against what others do: for shadows, plans and replays.

use std::collections::{BTreeMap, HashSet};

use ottla_policy_sdk::ByteSize;
use serde::{Deserialize, Serialize};

use super::ask::{Action, Span, Verdict};

/// A partition, or a topic, about which two sides disagree. `None` wants nothing done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub topic: String,
    pub partition: Option<i32>,
    pub active: Option<Verdict>,
    pub candidate: Option<Verdict>,
}

/// Over the `topics` that the candidate has answered for. Reasons may differ freely.
pub(super) fn differences<'a>(
    topics: &HashSet<&str>,
    active: impl Iterator<Item = &'a Verdict>,
    candidate: impl Iterator<Item = &'a Verdict>,
) -> Vec<Difference> {
    let mut pairs = BTreeMap::<_, [Option<&Verdict>; 2]>::new();
    for (side, verdict) in active.map(|it| (0, it)).chain(candidate.map(|it| (1, it))) {
        if topics.contains(&*verdict.topic) {
            pairs.entry(verdict.key()).or_default()[side] = Some(verdict);
        }
    }
    pairs.retain(|_, [a, b]| a.map(|it| &it.action) != b.map(|it| &it.action));
    let differences =
        pairs.into_iter().map(|((topic, partition), [active, candidate])| Difference {
            topic: topic.into(),
            partition,
            active: active.cloned(),
            candidate: candidate.cloned(),
        });
    differences.collect()
}

/// How much verdicts come to, by what they do: `delete`, `upload`, `evict` and so on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals(pub BTreeMap<String, Amount>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub topics: usize,
    pub partitions: usize,
    pub segments: usize,
    pub bytes: ByteSize,
}

impl Totals {
    /// The verdicts must be about other topics than those added before.
    pub(super) fn add<'a>(&mut self, verdicts: impl Iterator<Item = &'a Verdict>) {
        let mut counted = HashSet::new();
        for verdict in verdicts {
            let mut count = |deed: &'static str, span: Option<Span>| {
                let amount = self.0.entry(deed.into()).or_default();
                amount.topics += usize::from(counted.insert((deed, &verdict.topic)));
                amount.partitions += usize::from(verdict.partition.is_some());
                amount.segments += span.map_or(0, |span| span.segments);
                amount.bytes = amount.bytes + span.map_or(ByteSize::ZERO, |span| span.bytes);
            };
            match verdict.action {
                Action::Delete(span) => count("delete", Some(span)),
                Action::Tier { upload, evict, roll } => {
                    upload.inspect(|_| count("upload", upload));
                    evict.inspect(|_| count("evict", evict));
                    roll.then(|| count("roll", None));
                }
                Action::Keep => count("keep", None),
                Action::Encode(_) => count("encode", None),
                Action::Place { .. } => count("place", None),
                Action::Refuse => count("refuse", None),
            }
        }
    }
}
