//! The catalog's stored format. A field that is added needs a default; none may change meaning.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Assignment, Fork, Member, Tenancy};
use crate::clock::UnixMillis;
use crate::config::{Altered, Overrides};
use crate::log::LogId;
use crate::record::Offset;
use crate::security::acl::Acls;
use crate::security::sasl::{Credential, Secret};
use crate::tier::{ObjectId, RemoteSegment};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub id: Uuid,
    pub name: String,
    pub partitions: Vec<Assignment>,
    pub overrides: Overrides,
    /// Whether the broker tiered new topics when this one was made.
    pub tiered_by_default: bool,
}

impl Topic {
    pub const NAME_BYTES_MAX: usize = 249;

    /// Kafka's rule, which also makes a name safe as part of a path.
    pub fn is_legal_name(name: &str) -> bool {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        !matches!(name, "" | "." | "..")
            && name.len() <= Self::NAME_BYTES_MAX
            && name.bytes().all(is_legal)
    }

    /// Ids are random, so sums of these tell sets of partitions apart.
    pub fn fingerprint(&self) -> u128 {
        self.id.as_u128().wrapping_mul(self.partitions.len() as u128)
    }

    pub fn logs(&self) -> impl Iterator<Item = LogId> {
        (0..self.partitions.len() as i32).map(|partition| LogId { topic: self.id, partition })
    }
}

impl Record {
    /// None for no ACLs, so that a release from before them can read a catalog that has none.
    pub fn creating(acls: &Acls) -> Option<Self> {
        (!acls.is_empty()).then(|| Self::Acls { deleted: Acls::new(), created: acls.clone() })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    Started {
        cluster_id: String,
        writer_epoch: u32,
    },
    Store {
        location: String,
    },
    Tenancy(Tenancy),
    /// Whatever was written before this time can be restored from the store.
    BackedUp {
        until: UnixMillis,
    },
    ProducerIds {
        next: i64,
    },
    /// Makes a topic, or replaces the one with its id.
    Topic(Arc<Topic>),
    Assigned {
        log: LogId,
        assignment: Assignment,
    },
    /// Adds a volume, or replaces the one with its id.
    Member(Member),
    MemberRemoved {
        id: i32,
    },
    Forked(Fork),
    /// Only raises the stamp, which dates the logs too.
    Pulse,
    /// Replaces all that clients have set on brokers.
    BrokerConfigs(Altered),
    /// Replaces all that a user has. Without credentials, the user is gone.
    User {
        name: String,
        credentials: Vec<Credential>,
    },
    SaltKey(Secret),
    TopicDeleted {
        id: Uuid,
    },
    TopicPurged {
        id: Uuid,
    },
    /// Deletes what is below. If the log has records in grace, these stay as long as they do.
    LogStart {
        log: LogId,
        offset: Offset,
    },
    /// Moves the log's start to `below`, but keeps what that deletes.
    GraceBegun {
        log: LogId,
        below: Offset,
        until: UnixMillis,
    },
    /// What is in grace and below the offset is deleted for good.
    GraceEnded {
        log: LogId,
        below: Offset,
    },
    /// Moves the log's start back over all that is in grace.
    Undeleted {
        log: LogId,
    },
    /// The log gives up all of its remote segments.
    TierDropped {
        log: LogId,
    },
    LooseObject {
        object: ObjectId,
        upload_id: Option<String>,
    },
    /// Continues its log's remote segments, or replaces one. If it does neither, it stays loose.
    Uploaded(RemoteSegment),
    /// Replaces the remote segment that they add up to. If there is none, they stay loose.
    Split {
        log: LogId,
        parts: Vec<RemoteSegment>,
    },
    ObjectDeleted {
        object: ObjectId,
    },
    Acls {
        deleted: Acls,
        created: Acls,
    },
}
