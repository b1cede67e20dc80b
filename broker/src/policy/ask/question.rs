//! A question with all of its facts, in a form that can be divided by topic, stored and put again.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ottla_policy_sdk::{Batch, LogFacts, PlacementFacts, Topic, UploadFacts};
use serde::{Deserialize, Serialize};

use crate::policy::Decision;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "question", content = "facts", rename_all = "lowercase")]
pub(crate) enum Question {
    Hotset(LogFacts),
    Retention(LogFacts),
    Append(AppendFacts),
    Upload(UploadFacts),
    Placement(PlacementFacts),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct AppendFacts {
    pub topic: Arc<Topic>,
    pub batch: Batch,
}

/// Like [`Decision`], but compression is asked twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum QuestionKind {
    Hotset,
    Retention,
    Append,
    Upload,
    Placement,
}

impl QuestionKind {
    pub fn decision(self) -> Decision {
        match self {
            Self::Hotset => Decision::Hotset,
            Self::Retention => Decision::Retention,
            Self::Append | Self::Upload => Decision::Compression,
            Self::Placement => Decision::Placement,
        }
    }
}

impl fmt::Display for QuestionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Append => "compression on append",
            Self::Upload => "compression on upload",
            kind => kind.decision().name(),
        })
    }
}

impl Question {
    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Hotset(_) => QuestionKind::Hotset,
            Self::Retention(_) => QuestionKind::Retention,
            Self::Append(_) => QuestionKind::Append,
            Self::Upload(_) => QuestionKind::Upload,
            Self::Placement(_) => QuestionKind::Placement,
        }
    }

    pub fn decision(&self) -> Decision {
        self.kind().decision()
    }

    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.runs().into_iter().map(|(topic, _)| topic)
    }

    /// One question for each key, about the topics that `keys` gives it to.
    pub fn divide<Key: Ord, Keys: IntoIterator<Item = Key>>(
        self: &Arc<Self>,
        mut keys: impl FnMut(&Topic) -> Keys,
    ) -> Vec<(Key, Arc<Self>)> {
        let (runs, mut shares) = (self.runs(), BTreeMap::<_, Vec<_>>::new());
        for (topic, run) in &runs {
            keys(topic)
                .into_iter()
                .for_each(|key| shares.entry(key).or_default().push(run.clone()));
        }
        // Usually one module gets everything, and then nothing is copied.
        let share = |(key, share): (Key, Vec<_>)| {
            (key, if share.len() == runs.len() { self.clone() } else { self.about(&share) })
        };
        shares.into_iter().map(share).collect()
    }

    /// The question about the `wanted` topics, if there are any.
    pub fn narrow(self: &Arc<Self>, wanted: impl Fn(&Topic) -> bool) -> Option<Arc<Self>> {
        self.divide(|topic| wanted(topic).then_some(())).pop().map(|((), question)| question)
    }

    /// Each topic, with the positions of its partitions or requests.
    fn runs(&self) -> Vec<(&Topic, Range<usize>)> {
        match self {
            Self::Hotset(facts) | Self::Retention(facts) => runs(&facts.partitions, |it| &it.topic),
            Self::Placement(facts) => runs(&facts.requests, |it| &it.topic),
            Self::Append(AppendFacts { topic, .. }) | Self::Upload(UploadFacts { topic, .. }) => {
                vec![(topic, 0..1)]
            }
        }
    }

    fn about(self: &Arc<Self>, runs: &[Range<usize>]) -> Arc<Self> {
        let positions = || runs.iter().cloned().flatten();
        let logs = |facts: &LogFacts| {
            let partitions = positions().map(|position| facts.partitions[position].clone());
            LogFacts::new(facts.now).with_volumes(facts.volumes.clone()).with_partitions(partitions)
        };
        Arc::new(match &**self {
            Self::Hotset(facts) => Self::Hotset(logs(facts)),
            Self::Retention(facts) => Self::Retention(logs(facts)),
            Self::Placement(facts) => {
                let mut part = facts.clone();
                part.requests = positions().map(|at| facts.requests[at].clone()).collect();
                Self::Placement(part)
            }
            Self::Append(_) | Self::Upload(_) => return self.clone(),
        })
    }
}

fn runs<T>(items: &[T], topic: impl Fn(&T) -> &Arc<Topic>) -> Vec<(&Topic, Range<usize>)> {
    let mut end = 0;
    let runs = items.chunk_by(|a, b| topic(a).name == topic(b).name).map(|run| {
        end += run.len();
        (&**topic(&run[0]), end - run.len()..end)
    });
    runs.collect()
}
