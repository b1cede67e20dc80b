//! What classic consumers put in the opaque bytes of JoinGroup and SyncGroup: a version, and then
//! fields to which later versions only add.

use bytes::Bytes;

use super::decode::Reader;
use super::encode::Writer;
use super::schema::messages;
use super::{Decode, Encode};

pub(crate) const PROTOCOL_TYPE: &str = "consumer";

messages! {
    struct Subscription {
        topics: Vec<String>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<TopicPartitions> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<String> [3..],
    }

    struct Assignment {
        assigned_partitions: Vec<TopicPartitions>,
        user_data: Option<Bytes>,
    }

    struct TopicPartitions {
        topic: String,
        partitions: Vec<i32>,
    }
}

impl Subscription {
    /// Some clients name a version whose fields they do not write, so fewer will do.
    pub(crate) fn parse(bytes: &Bytes) -> Option<Self> {
        (0..=3).rev().find_map(|version_max| parse(bytes, version_max))
    }

    #[cfg(any(test, fuzzing))]
    pub(crate) fn to_bytes(&self) -> Bytes {
        to_bytes(self, 3)
    }
}

impl Assignment {
    /// No bytes are no partitions.
    pub(crate) fn parse(bytes: &Bytes) -> Option<Self> {
        if bytes.is_empty() { Some(Self::default()) } else { parse(bytes, 0) }
    }

    /// In version 0, which every consumer reads and which has every field.
    pub(crate) fn to_bytes(&self) -> Bytes {
        to_bytes(self, 0)
    }
}

fn parse<T: Decode>(bytes: &Bytes, version_max: i16) -> Option<T> {
    let mut reader = Reader::new(bytes.clone());
    let version = reader.read::<i16>().ok().filter(|version| *version >= 0)?;
    reader.set_version(version.min(version_max), false);
    reader.read().ok()
}

fn to_bytes(message: &impl Encode, version: i16) -> Bytes {
    let mut writer = Writer::new(version, false);
    version.encode(&mut writer);
    message.encode(&mut writer);
    writer.into_bytes()
}
