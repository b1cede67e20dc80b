//! Segments in an object store: their format, and how they are written, read and removed.
//!
//! This layer moves bytes. Which objects exist is the catalog's to say, and when they come and
//! go is decided above that.

mod cache;
mod download;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod object;
mod prefix;
mod reader;
#[cfg(feature = "s3")]
mod s3;
mod store;
#[cfg(test)]
mod tests;
mod trails;
mod upload;
mod visit;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use object::{Encoder, Footer, Origin};
pub(crate) use reader::{Excerpt, Reader};
pub(crate) use store::Store;
pub(crate) use upload::PART_BYTES;
pub(crate) use visit::Object;

use crate::clock::UnixMillis;
use crate::record::{Offset, is_offset, is_segment_size};

/// Names one attempt at uploading a segment. No name is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectId {
    pub topic: Uuid,
    pub partition: i32,
    pub base_offset: Offset,
    /// Counts the broker's starts.
    pub writer_epoch: u32,
    pub attempt: u64,
}

impl ObjectId {
    /// For a policy's module. No topic has the nil id.
    pub fn module(writer_epoch: u32, attempt: u64) -> Self {
        Self { topic: Uuid::nil(), partition: 0, base_offset: 0, writer_epoch, attempt }
    }

    /// The object that has exactly this key.
    pub fn parse(key: &str) -> Option<Self> {
        let (stem, attempt) = key.rsplit_once('.')?.0.rsplit_once('-')?;
        let (stem, writer_epoch) = stem.rsplit_once(['-', '/'])?;
        let mut object =
            Self::module(writer_epoch.parse().ok()?, u64::from_str_radix(attempt, 16).ok()?);
        if let Some(log) = stem.strip_prefix("topics/") {
            let mut parts = log.split('/');
            object.topic = parts.next()?.parse().ok()?;
            object.partition = parts.next()?.parse().ok()?;
            object.base_offset = parts.next()?.parse().ok()?;
        }
        (object.to_string() == key).then_some(object)
    }
}

/// The object's key, below the cluster's prefix.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partition, base_offset, writer_epoch, attempt } = self;
        if topic.is_nil() {
            return write!(f, "policies/{writer_epoch}-{attempt:016x}.wasm");
        }
        write!(
            f,
            "topics/{topic}/{partition}/{base_offset:020}-{writer_epoch}-{attempt:016x}.segment"
        )
    }
}

/// A segment that the store holds whole.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RemoteSegment {
    pub object: ObjectId,
    pub end_offset: Offset,
    /// As it was on the disk.
    pub size: u64,
    pub max_timestamp: UnixMillis,
    pub first_write: UnixMillis,
    pub last_write: UnixMillis,
    pub object_size: u64,
    pub footer_position: u64,
}

impl RemoteSegment {
    /// Whether its numbers can be added, and taken for ranges.
    pub fn is_sound(&self) -> bool {
        !self.object.topic.is_nil()
            && is_offset(self.end_offset)
            && (0..=self.end_offset).contains(&self.object.base_offset)
            && self.footer_position < self.object_size
            && is_segment_size(self.size.max(self.object_size))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum TierError {
    #[error("{}", abridge(.0))]
    Store(Arc<object_store::Error>),
    #[error("the store did not answer in time")]
    Timeout,
    #[error("object {key} is damaged: {detail}")]
    Damaged { key: String, detail: String },
    #[error(
        "object {key} has format version {found}, and this release reads version {known}; \
         run the release that wrote it, or a later one"
    )]
    UnknownFormat { key: String, found: u32, known: u32 },
}

impl From<object_store::Error> for TierError {
    fn from(error: object_store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

impl TierError {
    /// Whether the store has answered, and does not have the bytes that it was given.
    pub fn is_loss(&self) -> bool {
        let Self::Store(error) = self else { return matches!(self, Self::Damaged { .. }) };
        // The crate keeps to itself that an object ends before a range, apart from its message.
        let signs = ["status code: 416", "Requested range was invalid"];
        matches!(**error, object_store::Error::NotFound { .. })
            || signs.iter().any(|sign| error.to_string().contains(sign))
    }

    pub fn damaged(key: impl fmt::Display, detail: impl fmt::Display) -> Self {
        Self::Damaged { key: key.to_string(), detail: detail.to_string() }
    }
}

/// Of a page of XML from the store, only the code and the message are worth showing.
fn abridge(error: &object_store::Error) -> String {
    let text = error.to_string();
    let element = |name| text.split_once(&format!("<{name}>"))?.1.split_once('<').map(|it| it.0);
    match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => format!("{code}: {}", message.trim_end_matches('.')),
        _ => text,
    }
}
