//! `__consumer_offsets`: a copy of the committed offsets in Kafka's format, for the monitors that
//! read it. The broker itself never does.
//!
//! It is made when a client first asks for it by name, so it costs nothing until then.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::BufMut;
use uuid::Uuid;

use super::Node;
use crate::group::{Committed, Offsets};
use crate::lifecycle::{NewTopic, Topics};
use crate::partition::{Acks, Partition, Topic};
use crate::record::{Batch, NewRecord};
use crate::wire::ApiError;

const NAME: &str = Topics::OFFSETS_NAME;

const INTERVAL: Duration = Duration::from_secs(1);
const RECORDS_PER_BATCH: usize = 64;
const KEY_VERSION: i16 = 1;
const VALUE_VERSION: i16 = 3;

/// What the topic has been told of one group.
#[derive(Default)]
struct Copied {
    offsets: Offsets,
    /// A tombstone needs the name of a topic that may be gone by then.
    topic_names: HashMap<Uuid, String>,
}

/// Whether the broker keeps the topic itself, with configs of its own choosing.
pub(super) fn is_internal(name: &str) -> bool {
    name == NAME
}

pub(super) fn new_topic() -> NewTopic {
    NewTopic { name: NAME.into(), partitions: Some(1), ..NewTopic::default() }
}

impl Node {
    pub async fn keep_copying_offsets(&self) {
        let (mut last, mut groups) = (Weak::new(), HashMap::<Arc<str>, Copied>::new());
        loop {
            tokio::time::sleep(INTERVAL).await;
            let topic = self.partitions.topic(NAME).ok();
            let served =
                topic.as_ref().and_then(|it| Some((it, it.partitions.first()?.as_ref().ok()?)));
            // One that has been opened again may have lost what was not synced.
            let present = served.map_or_else(Weak::new, |(_, partition)| Arc::downgrade(partition));
            if !std::mem::replace(&mut last, present).ptr_eq(&last) {
                groups = HashMap::new();
            }
            let Some((topic, partition)) = served else { continue };
            let listed = self.groups.list().into_iter().map(|it| it.id);
            for group in BTreeSet::from_iter(listed.chain(groups.keys().cloned())) {
                let copied = groups.entry(group.clone()).or_default();
                if self.copy_group(topic, partition, &group, copied).await.is_err() {
                    break;
                }
                tokio::task::consume_budget().await;
            }
            groups.retain(|_, copied| !copied.offsets.is_empty());
        }
    }

    /// After an error, `copied` is as it was, and the next round writes the same again.
    async fn copy_group(
        &self,
        topic: &Topic,
        partition: &Partition,
        group: &str,
        copied: &mut Copied,
    ) -> Result<(), ApiError> {
        if self.groups.offsets(group).committed == copied.offsets {
            return Ok(());
        }
        let offsets = self.groups.offsets(group).committed.clone();
        let name_of =
            |id: &Uuid| Some((*id, self.partitions.topic_by_id(*id).ok()?.entry.name.clone()));
        let present = Copied { topic_names: offsets.keys().filter_map(name_of).collect(), offsets };

        let timestamp = self.clock.now();
        let record = |topic_name, index, committed: Option<&Committed>| NewRecord {
            timestamp,
            key: Some(key(group, topic_name, index)),
            value: committed.map(value),
        };
        // In this order, since a topic may have been made again under its name.
        let gone = copied.entries().filter(|&(id, _, index, _)| present.get(id, index).is_none());
        let changed =
            present.entries().filter(|&(id, _, index, it)| copied.get(id, index) != Some(it));
        let changes = gone.map(|(_, name, index, _)| (name, index, None));
        let changes = changes.chain(changed.map(|(_, name, index, it)| (name, index, Some(it))));
        for changes in Vec::from_iter(changes).chunks(RECORDS_PER_BATCH) {
            let records = changes.iter().map(|&(name, index, it)| record(name, index, it));
            let batch = Batch::of(&Vec::from_iter(records));
            self.core.check_room(partition, batch.header.size).await?;
            let appended = partition.append(batch, &topic.config, timestamp)?;
            partition.acknowledge(appended.end_offset, Acks::Committed).await?;
        }
        *copied = present;
        Ok(())
    }
}

impl Copied {
    fn get(&self, topic_id: Uuid, index: i32) -> Option<&Committed> {
        self.topic_names.get(&topic_id).and(self.offsets.get(&topic_id)?.get(&index))
    }

    fn entries(&self) -> impl Iterator<Item = (Uuid, &str, i32, &Committed)> {
        let named =
            self.offsets.iter().filter_map(|(id, it)| Some((*id, self.topic_names.get(id)?, it)));
        named.flat_map(|(id, name, all)| {
            all.iter().map(move |(&index, it)| (id, &**name, index, it))
        })
    }
}

fn key(group: &str, topic_name: &str, index: i32) -> Vec<u8> {
    let mut key = KEY_VERSION.to_be_bytes().to_vec();
    put_string(&mut key, group);
    put_string(&mut key, topic_name);
    key.put_i32(index);
    key
}

fn value(committed: &Committed) -> Vec<u8> {
    let mut value = VALUE_VERSION.to_be_bytes().to_vec();
    value.put_i64(committed.offset);
    value.put_i32(committed.leader_epoch);
    put_string(&mut value, &committed.metadata);
    value.put_i64(committed.committed_at_ms);
    value
}

/// One that was not UTF-8 in its request has grown, and may have to be cut.
fn put_string(out: &mut Vec<u8>, text: &str) {
    let text = &text[..text.floor_char_boundary(i16::MAX as usize)];
    out.put_i16(text.len() as i16);
    out.put_slice(text.as_bytes());
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_with_an_overlong_name_still_has_its_lengths_right() {
        let key = super::key(&"\u{fffd}".repeat(11_000), "t", 0);
        assert_eq!((&key[2..4], key.len()), (&32_766i16.to_be_bytes()[..], 4 + 32_766 + 3 + 4));
    }
}
