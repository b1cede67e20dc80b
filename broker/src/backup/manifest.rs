//! What a manifest says: all that a restore or a read-only broker needs besides the objects.
//!
//! This is a stored format. A field that is added needs a default; none may change meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::catalog::{self, Accounts, Claim, Extent};
use crate::clock::UnixMillis;
use crate::config::Altered;
use crate::group::Offsets;
use crate::log::{History, LogId, Rewrite, Summary};
use crate::policy::{Digest, Policy};
use crate::record::Offset;
use crate::security::acl::Acls;
use crate::tier::{ObjectId, RemoteSegment};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub edition: Edition,
    pub writer: Writer,
    pub next_producer_id: i64,
    pub altered: Altered,
    #[serde(default, skip_serializing_if = "Accounts::is_empty")]
    pub accounts: Accounts,
    /// What the writer was started with, but for secrets.
    pub settings: BTreeMap<String, String>,
    /// Each volume's rack, by its id.
    pub volumes: BTreeMap<i32, String>,
    pub topics: Vec<Topic>,
    pub groups: Arc<Groups>,
    pub policies: Arc<Policies>,
    /// Uploads under way, with their multipart ids, for a successor to clear away.
    pub unfinished: Vec<(ObjectId, Option<String>)>,
    /// The logs whose `known_end` is that of an earlier manifest. This alone causes no new one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unseen: BTreeSet<LogId>,
    #[serde(default, skip_serializing_if = "Acls::is_empty")]
    pub acls: Acls,
}

/// What sets a manifest apart from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edition {
    /// The first under a prefix is 1, and the highest is the one that counts.
    pub number: u64,
    pub claim: Claim,
    /// The claim of the one before.
    pub follows: Option<Claim>,
    pub time: UnixMillis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Writer {
    pub cluster_id: String,
    pub epoch: u32,
    pub state: WriterState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WriterState {
    /// Or killed, or lost with its machine.
    #[default]
    Running,
    /// With everything uploaded.
    Stopped,
    /// Before its last uploads were done.
    StoppedBehind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub entry: Arc<catalog::Topic>,
    pub keeping: Keeping,
    /// One for each partition.
    pub logs: Vec<Log>,
}

/// How a topic's records reach the store.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Keeping {
    Tiered,
    /// It is compacted, so it stays whole on the disk.
    Copied,
    OptedOut,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Log {
    pub extent: Extent,
    /// Where it ended on the writer at the manifest's time. This alone causes no new manifest.
    pub known_end: Offset,
    pub point: Option<Arc<Point>>,
}

/// How far a log can be restored: the end of a segment, and the log's state there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Point {
    pub end_offset: Offset,
    /// By the writer's clock. What was written before then is below it.
    pub time: UnixMillis,
    pub history: History,
    /// Those of a compacted log, up to the point. Without any, the extent has the records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<SegmentCopy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SegmentCopy {
    pub segment: RemoteSegment,
    pub rewrite: Option<Rewrite>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Groups {
    /// Of the cut at which the offsets were taken.
    pub time: UnixMillis,
    pub offsets: BTreeMap<Arc<str>, Offsets>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Policies {
    pub loaded: BTreeMap<String, Policy>,
    pub modules: BTreeMap<Digest, ObjectId>,
}

/// The part of a manifest that the catalog does not have. Cuts supply it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Saved {
    pub points: BTreeMap<LogId, Arc<Point>>,
    pub groups: Arc<Groups>,
    pub policies: Arc<Policies>,
}

impl Edition {
    /// The edition that comes after `last`, or the first.
    pub fn after(last: Option<&Self>, claim: Claim, time: UnixMillis) -> Self {
        let number = last.map_or(1, |it| it.number.saturating_add(1));
        Self { number, claim, follows: last.map(|it| it.claim), time }
    }
}

impl Manifest {
    pub fn logs(&self) -> impl Iterator<Item = (LogId, &Log)> {
        self.topics.iter().flat_map(|topic| topic.entry.logs().zip(&topic.logs))
    }

    pub fn log(&self, id: LogId) -> Option<&Log> {
        self.topics.iter().find(|it| it.entry.id == id.topic)?.logs.get(id.partition as usize)
    }

    /// All that must stay in the store while this is the newest manifest.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let segments = self.logs().flat_map(|(_, log)| log.segments());
        segments.map(|it| it.object).chain(self.policies.modules.values().copied())
    }

    pub fn saved(&self) -> Saved {
        let points = self.logs().filter_map(|(id, log)| Some((id, log.point.clone()?))).collect();
        Saved { points, groups: self.groups.clone(), policies: self.policies.clone() }
    }
}

impl Log {
    pub fn segments(&self) -> impl Iterator<Item = &RemoteSegment> {
        self.extent.remote.iter().chain(self.copies())
    }

    pub fn copy_of(&self, local: &Summary) -> Option<RemoteSegment> {
        let mut copies = self.point.iter().flat_map(|point| &point.copies);
        copies.find(|it| it.is_copy_of(local)).map(|it| it.segment)
    }

    pub fn copies(&self) -> impl Iterator<Item = &RemoteSegment> {
        self.point.iter().flat_map(|point| &point.copies).map(|copy| &copy.segment)
    }
}

impl SegmentCopy {
    pub(super) fn is_copy_of(&self, local: &Summary) -> bool {
        self.rewrite == local.rewrite && self.segment.is_copy_of(local)
    }
}

impl Point {
    /// Whether the store has the records below it.
    pub fn is_backed_by(&self, extent: &Extent) -> bool {
        let copied = self.copies.last().map(|copy| copy.segment.end_offset);
        self.end_offset <= copied.unwrap_or(extent.floor())
    }
}
