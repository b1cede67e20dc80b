//! One checked part of an answer, alike for every decision, so that it can be stored and compared.

use std::fmt;

use ottla_policy_sdk::{ByteSize, Encoding, Segment};
use serde::{Deserialize, Serialize};

use crate::policy::report::printable;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub topic: String,
    /// `None` if it is about the topic as a whole.
    pub partition: Option<i32>,
    #[serde(flatten)]
    pub action: Action,
    pub reason: String,
    /// False for a shadow's, and for a deletion that another module has overruled.
    pub applied: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum Action {
    Delete(Span),
    /// At least one of the three.
    Tier {
        upload: Option<Span>,
        evict: Option<Span>,
        roll: bool,
    },
    Keep,
    Encode(Encoding),
    Place {
        replicas: Vec<i32>,
    },
    Refuse,
}

/// Whole segments that are next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub base_offset: i64,
    /// One past the last.
    pub end_offset: i64,
    pub segments: usize,
    pub bytes: ByteSize,
}

impl Verdict {
    pub(super) fn new(topic: &str, partition: Option<i32>, action: Action, reason: &str) -> Self {
        Self { topic: topic.into(), partition, action, reason: printable(reason), applied: false }
    }

    pub fn key(&self) -> (&str, Option<i32>) {
        (&self.topic, self.partition)
    }
}

impl Action {
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        match *self {
            Self::Delete(span) => [Some(span), None],
            Self::Tier { upload, evict, .. } => [upload, evict],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}

impl Span {
    /// The first of `segments` that are `wanted`, if they hold a record.
    pub(super) fn leading(segments: &[Segment], wanted: impl Fn(&Segment) -> bool) -> Option<Self> {
        let has_records = |segment: &Segment| segment.base_offset < segment.end_offset;
        let count = segments.iter().take_while(|it| wanted(it) && has_records(it)).count();
        let taken = &segments[..count];
        Some(Self {
            base_offset: taken.first()?.base_offset,
            end_offset: taken.last()?.end_offset,
            segments: count,
            bytes: taken.iter().map(|segment| segment.bytes).sum(),
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { base_offset, end_offset, segments, bytes } = self;
        let (last, s) = (end_offset.saturating_sub(1), if *segments == 1 { "" } else { "s" });
        write!(f, "offsets {base_offset} to {last} ({segments} segment{s}, {bytes})")
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delete(span) => write!(f, "delete {span}"),
            Self::Tier { upload, evict, roll } => {
                let parts = [
                    upload.map(|span| format!("upload {span}")),
                    evict.map(|span| format!("evict {span}")),
                    roll.then(|| "roll the active segment".into()),
                ];
                f.write_str(&Vec::from_iter(parts.into_iter().flatten()).join(", "))
            }
            Self::Keep => f.write_str("keep as it is"),
            Self::Encode(Encoding { codec, level, .. }) => {
                write!(f, "store with codec {}", format!("{codec:?}").to_lowercase())?;
                level.map_or(Ok(()), |level| write!(f, " at level {level}"))
            }
            Self::Place { replicas } => write!(f, "place on volumes {replicas:?}"),
            Self::Refuse => f.write_str("refuse"),
        }
    }
}
