//! What the broker knows besides its records: volumes, topics, replicas, and what the tier holds.
//!
//! It changes only by [`Record`]s, which are synced before anyone can see their effect.

mod accounts;
mod assignment;
mod extent;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod member;
mod record;
mod tenancy;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use uuid::Uuid;

pub(crate) use accounts::Accounts;
pub(crate) use assignment::{Assignment, Move, NO_LEADER, Target};
pub(crate) use extent::Extent;
pub(crate) use member::{Fork, Member, Place, Standing};
pub(crate) use record::{Record, Topic};
pub(crate) use tenancy::{Claim, Right, Tenancy};

use crate::clock::UnixMillis;
use crate::config::Altered;
use crate::disk::{State, StateLog};
use crate::log::LogId;
use crate::record::is_offset;
use crate::security::acl::Acls;
use crate::security::sasl::Users;
use crate::tier::ObjectId;

pub(crate) const FILE_NAME: &str = "catalog";

/// A volume that has been away for more of them is taken to have gone its own way.
const FORKS_MAX: usize = 256;

/// Of a manifest. A catalog goes on from there, and its sums do not overflow either.
pub(crate) const PRODUCER_ID_MAX: i64 = 1 << 61;

pub(crate) type Catalog = StateLog<Contents>;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Contents {
    /// Empty until the first start has recorded one.
    pub cluster_id: String,
    pub writer_epoch: u32,
    /// Where the tier was when it was last reached.
    pub store: Option<String>,
    pub tenancy: Tenancy,
    pub backed_up_until: Option<UnixMillis>,
    /// No id from here on has been given out.
    pub next_producer_id: i64,
    pub members: BTreeMap<i32, Member>,
    /// Oldest first.
    pub forks: Vec<Fork>,
    pub altered: Altered,
    pub accounts: Accounts,
    topics: BTreeMap<Uuid, Arc<Topic>>,
    ids: BTreeMap<String, Uuid>,
    /// The sum of every [`Topic::fingerprint`].
    fingerprint: u128,
    extents: BTreeMap<LogId, Extent>,
    /// Deleted topics whose files may still be on a volume.
    pub deleted_topics: BTreeSet<Uuid>,
    /// Objects that may exist but belong to no log, with the multipart upload to abort. An
    /// upload is listed from before its first byte until it is recorded as finished.
    pub loose_objects: BTreeMap<ObjectId, Option<String>>,
    pub acls: Acls,
}

impl Contents {
    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    /// In the order of their ids.
    pub fn topics_from(&self, id: Uuid) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.range(id..).map(|(_, topic)| topic)
    }

    /// Changes when a topic is created, grown or deleted.
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    pub fn assignment(&self, log: LogId) -> Option<&Assignment> {
        self.topics.get(&log.topic)?.partitions.get(usize::try_from(log.partition).ok()?)
    }

    pub fn assignments(&self) -> impl Iterator<Item = (LogId, &Assignment)> {
        self.topics().flat_map(|topic| topic.logs().zip(&topic.partitions))
    }

    /// The volumes that count towards a majority.
    pub fn voters(&self) -> BTreeSet<i32> {
        self.members.values().filter(|it| it.standing.counts()).map(|it| it.id).collect()
    }

    pub fn has_in_tier(&self, topic: &Topic) -> bool {
        topic.logs().any(|log| !self.extent(log).remote.is_empty())
    }

    pub fn extent(&self, log: LogId) -> &Extent {
        static WHOLLY_LOCAL: Extent = Extent::new();
        self.extents.get(&log).unwrap_or(&WHOLLY_LOCAL)
    }

    pub fn extents(&self) -> impl Iterator<Item = (LogId, &Extent)> {
        self.extents.iter().map(|(&log, extent)| (log, extent))
    }

    /// Whether it is a log's, or loose.
    pub fn knows(&self, object: ObjectId) -> bool {
        let extent = self.extent(LogId { topic: object.topic, partition: object.partition });
        self.loose_objects.contains_key(&object)
            || extent.remote_from(object.base_offset).first().is_some_and(|it| it.object == object)
    }

    /// A record may have been overtaken by its topic's deletion.
    fn extent_mut(&mut self, log: LogId) -> Option<&mut Extent> {
        self.topics.contains_key(&log.topic).then(|| self.extents.entry(log).or_default())
    }

    fn release(&mut self, objects: impl IntoIterator<Item = ObjectId>) {
        self.loose_objects.extend(objects.into_iter().map(|object| (object, None)));
    }
}

impl State for Contents {
    type Record = Record;
    const NAME: &'static str = "catalog";
    const VERSION: u32 = 1;

    fn is_sound(record: &Record) -> bool {
        match record {
            Record::ProducerIds { next } => (0..=2 * PRODUCER_ID_MAX).contains(next),
            Record::Topic(topic) => Topic::is_legal_name(&topic.name),
            Record::LogStart { offset, .. } | Record::GraceBegun { below: offset, .. } => {
                is_offset(*offset.max(&0))
            }
            Record::User { name, credentials } => Users::can_have(name, credentials),
            Record::Uploaded(segment) => segment.is_sound(),
            Record::Split { parts, .. } => parts.iter().all(|it| it.is_sound()),
            _ => true,
        }
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Started { cluster_id, writer_epoch } => {
                (self.cluster_id, self.writer_epoch) = (cluster_id, writer_epoch);
            }
            Record::Store { location } => self.store = Some(location),
            Record::Tenancy(tenancy) => self.tenancy = tenancy,
            Record::BackedUp { until } => self.backed_up_until = Some(until),
            Record::ProducerIds { next } => self.next_producer_id = next,
            Record::Topic(topic) => {
                self.ids.insert(topic.name.clone(), topic.id);
                self.fingerprint = self.fingerprint.wrapping_add(topic.fingerprint());
                if let Some(replaced) = self.topics.insert(topic.id, topic) {
                    self.fingerprint = self.fingerprint.wrapping_sub(replaced.fingerprint());
                }
            }
            Record::Assigned { log, assignment } => {
                let topic = self.topics.get_mut(&log.topic).map(Arc::make_mut);
                if let Some(old) =
                    topic.and_then(|it| it.partitions.get_mut(log.partition as usize))
                {
                    *old = assignment;
                }
            }
            Record::Member(member) => _ = self.members.insert(member.id, member),
            Record::MemberRemoved { id } => {
                self.members.remove(&id);
                self.altered.forget_volume(id);
            }
            Record::Pulse => {}
            Record::Forked(fork) => {
                self.forks.drain(..(self.forks.len() + 1).saturating_sub(FORKS_MAX));
                self.forks.push(fork);
            }
            Record::BrokerConfigs(altered) => self.altered = altered,
            Record::User { name, credentials } => {
                Arc::make_mut(&mut self.accounts.users).set(name, credentials)
            }
            Record::SaltKey(key) => self.accounts.salt_key = Some(key),
            Record::TopicDeleted { id } => {
                if let Some(topic) = self.topics.remove(&id) {
                    self.ids.remove(&topic.name);
                    self.fingerprint = self.fingerprint.wrapping_sub(topic.fingerprint());
                    for log in topic.logs() {
                        let remote = self.extents.remove(&log).map(|mut it| it.drop_remote());
                        self.release(remote.into_iter().flatten());
                    }
                }
                self.deleted_topics.insert(id);
            }
            Record::TopicPurged { id } => _ = self.deleted_topics.remove(&id),
            Record::LogStart { log, offset } => {
                let expired = self.extent_mut(log).map(|extent| extent.advance_start(offset));
                self.release(expired.into_iter().flatten());
            }
            Record::GraceBegun { log, below, until } => {
                if let Some(extent) = self.extent_mut(log) {
                    extent.begin_grace(below, until);
                }
            }
            Record::GraceEnded { log, below } => {
                let expired = self.extent_mut(log).map(|extent| extent.end_grace(below));
                self.release(expired.into_iter().flatten());
            }
            Record::Undeleted { log } => {
                self.extent_mut(log).into_iter().for_each(Extent::undelete)
            }
            Record::TierDropped { log } => {
                let remote = self.extent_mut(log).map(Extent::drop_remote);
                self.release(remote.into_iter().flatten());
            }
            Record::LooseObject { object, upload_id } => {
                _ = self.loose_objects.insert(object, upload_id)
            }
            Record::Uploaded(segment) => {
                let log =
                    LogId { topic: segment.object.topic, partition: segment.object.partition };
                let left_over =
                    self.extent_mut(log).map_or(Some(segment), |it| it.take_in(segment));
                self.loose_objects.remove(&segment.object);
                self.release(left_over.map(|segment| segment.object));
            }
            Record::Split { log, parts } => {
                if let Some(left_over) = self.extent_mut(log).and_then(|it| it.split(&parts)) {
                    parts.iter().for_each(|part| _ = self.loose_objects.remove(&part.object));
                    self.release(left_over);
                }
            }
            Record::ObjectDeleted { object } => _ = self.loose_objects.remove(&object),
            Record::Acls { deleted, created } => {
                deleted.iter().for_each(|acl| _ = self.acls.remove(acl));
                self.acls.extend(created);
            }
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        let mut records = vec![
            Record::Started {
                cluster_id: self.cluster_id.clone(),
                writer_epoch: self.writer_epoch,
            },
            Record::Tenancy(self.tenancy.clone()),
            Record::ProducerIds { next: self.next_producer_id },
        ];
        records.extend(self.store.clone().map(|location| Record::Store { location }));
        records.extend(self.backed_up_until.map(|until| Record::BackedUp { until }));
        records.extend(self.members.values().cloned().map(Record::Member));
        records.extend(self.forks.iter().copied().map(Record::Forked));
        records.push(Record::BrokerConfigs(self.altered.clone()));
        records.extend(self.accounts.records());
        records.extend(self.topics.values().cloned().map(Record::Topic));
        records.extend(self.extents().flat_map(|(log, extent)| extent.records(log)));
        records.extend(self.deleted_topics.iter().map(|&id| Record::TopicDeleted { id }));
        records.extend(self.loose_objects.iter().map(|(&object, upload_id)| Record::LooseObject {
            object,
            upload_id: upload_id.clone(),
        }));
        records.extend(Record::creating(&self.acls));
        records
    }
}
