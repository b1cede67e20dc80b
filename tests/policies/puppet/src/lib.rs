//! A policy for all four decisions that answers, or misbehaves, as its parameters say.

use std::hint::black_box;

use ottla_policy_sdk::{
    Batch, Codec, Compression, CompressionAnswer, Hotset, HotsetAnswer, LogFacts, Placement,
    PlacementAnswer, PlacementFacts, Retention, RetentionAnswer, Topic, UploadFacts, export, log,
};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Puppet {
    fault: Option<Fault>,
    delete_below: Option<i64>,
    upload_below: Option<i64>,
    evict_below: Option<i64>,
    roll: bool,
    append_codec: Option<u8>,
    upload_codec: Option<u8>,
    level: Option<i32>,
    /// Without these, a partition goes to the first volume.
    replicas: Vec<i32>,
    refuse: bool,
}

export!(Puppet: Hotset, Retention, Compression, Placement);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    EndlessLoop,
    EndlessFill,
    MemoryBomb,
    DeepRecursion,
    Panic,
    LogFlood,
    HugeAnswer,
    WrongPartition,
    Twice,
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { recurse(depth + 1).rotate_left(1) ^ depth } else { 0 }
}

impl Puppet {
    /// Commits the fault, and returns a reason if it gets that far.
    fn misbehave(&self) -> String {
        match self.fault {
            Some(Fault::EndlessLoop) => while black_box(true) {},
            Some(Fault::EndlessFill) => {
                let mut buffer = vec![0_u8; 16 << 20];
                while black_box(true) {
                    black_box(&mut buffer).fill(1);
                }
            }
            Some(Fault::MemoryBomb) => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
            },
            Some(Fault::DeepRecursion) => return recurse(0).to_string(),
            Some(Fault::Panic) => panic!("the strings are cut"),
            Some(Fault::LogFlood) => loop {
                log::warn("again");
            },
            Some(Fault::HugeAnswer) => return "x".repeat(8 << 20),
            Some(Fault::WrongPartition | Fault::Twice) | None => {}
        }
        "as\ntold".into()
    }

    /// The indexes under which to answer for a partition.
    fn indexes(&self, index: i32) -> Vec<i32> {
        match self.fault {
            Some(Fault::WrongPartition) => vec![index, index + 1000],
            Some(Fault::Twice) => vec![index, index],
            _ => vec![index],
        }
    }

    fn compress(&self, codec: Option<u8>) -> CompressionAnswer {
        match codec.and_then(Codec::from_id) {
            Some(codec) => CompressionAnswer::encode(codec.at_level(self.level), self.misbehave()),
            None => CompressionAnswer::keep(self.misbehave()),
        }
    }
}

impl Hotset for Puppet {
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
        let mut answer = HotsetAnswer::default();
        for partition in &facts.partitions {
            for index in self.indexes(partition.index) {
                let action = answer.act_on(partition, self.misbehave());
                action.partition = index;
                action.upload_below = self.upload_below;
                action.evict_below = self.evict_below;
                action.roll = self.roll;
            }
        }
        answer
    }
}

impl Retention for Puppet {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        for mut partition in facts.partitions.iter().cloned() {
            for index in self.indexes(partition.index) {
                partition.index = index;
                answer.delete_below(&partition, self.delete_below.unwrap_or(0), self.misbehave());
            }
        }
        answer
    }
}

impl Compression for Puppet {
    fn on_append(&self, _: &Topic, _: &Batch) -> CompressionAnswer {
        self.compress(self.append_codec)
    }

    fn on_upload(&self, _: &UploadFacts) -> CompressionAnswer {
        self.compress(self.upload_codec)
    }
}

impl Placement for Puppet {
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
        let mut answer = PlacementAnswer::new(self.misbehave());
        answer.refused = self.refuse;
        let first = [facts.volumes[0].id];
        let replicas = if self.replicas.is_empty() { &first[..] } else { &self.replicas };
        for mut request in facts.requests.iter().cloned() {
            for index in self.indexes(request.partition) {
                request.partition = index;
                answer.place(&request, replicas.iter().copied());
            }
        }
        answer
    }
}
