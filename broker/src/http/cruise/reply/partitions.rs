//! `partition_load`: the partitions, the heaviest first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::super::failure::Failure;
use super::super::parameters::Parameters;
use super::Reply;
use super::figures::{UNMEASURED, decimal, kilobytes, list, megabytes, table};
use super::load::only_the_present;
use crate::cluster::{PartitionView, Snapshot};
use crate::policy::Scope;

type Weight = fn(&PartitionView) -> u64;

pub(crate) struct PartitionQuery {
    weight: Weight,
    entries: usize,
    topic: Scope,
    indexes: RangeInclusive<i32>,
    brokers: BTreeSet<i32>,
}

impl PartitionQuery {
    pub fn read(given: &mut Parameters) -> Result<Self, Failure> {
        given.ignore(&["allow_capacity_estimation", "min_valid_partition_ratio", "avg_load"]);
        given.refuse("max_load", "no history of the load is kept")?;
        only_the_present(given, &["start", "end"])?;
        let weight =
            given.read("resource", "disk, nw_in or nw_out (cpu is not measured)", weight)?;
        let indexes = given.read("partition", "like 3 or 3-7", |text| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
        })?;
        Ok(Self {
            weight: weight.unwrap_or(|it| it.bytes),
            entries: given.positive("entries")?.unwrap_or(usize::MAX),
            topic: given.pattern("topic")?.unwrap_or_default(),
            indexes: indexes.unwrap_or(0..=i32::MAX),
            brokers: given.brokers("brokerid")?,
        })
    }

    pub fn answer(&self, Snapshot { mut partitions, .. }: Snapshot) -> PartitionLoads {
        partitions.retain(|it| {
            self.indexes.contains(&it.log.partition)
                && (self.brokers.is_empty() || it.volumes().any(|id| self.brokers.contains(&id)))
                && self.topic.contains(it.topic_name())
        });
        partitions.sort_by_key(|it| Reverse((self.weight)(it)));
        partitions.truncate(self.entries);
        PartitionLoads(partitions)
    }
}

fn weight(resource: &str) -> Option<Weight> {
    match &*resource.to_lowercase() {
        "disk" => Some(|it| it.bytes),
        "nw_in" | "networkinbound" => Some(|it| it.rates.bytes_in),
        "nw_out" | "networkoutbound" => Some(|it| it.rates.bytes_out),
        _ => None,
    }
}

pub(crate) struct PartitionLoads(Vec<PartitionView>);

fn followers(partition: &PartitionView) -> impl Iterator<Item = i32> {
    partition.volumes().filter(|&id| Some(id) != partition.leader)
}

fn disk(partition: &PartitionView) -> Option<f64> {
    partition.leader.map(|_| megabytes(partition.bytes))
}

impl Reply for PartitionLoads {
    fn json(&self) -> Value {
        let records = self.0.iter().map(|it| {
            json!({
                "topic": it.topic_name(),
                "partition": it.log.partition,
                "leader": it.leader.unwrap_or(-1),
                "followers": Value::from_iter(followers(it)),
                "cpu": null,
                "disk": disk(it),
                "networkInbound": kilobytes(it.rates.bytes_in),
                "networkOutbound": kilobytes(it.rates.bytes_out),
                "msg_in": it.rates.records_in,
            })
        });
        json!({ "records": Value::from_iter(records) })
    }

    fn text(&self) -> String {
        let headings = [
            "PARTITION",
            "LEADER",
            "FOLLOWERS",
            "CPU (%)",
            "DISK (MB)",
            "NW_IN (KB/s)",
            "NW_OUT (KB/s)",
            "MSG_IN (#/s)",
        ];
        let rows = self.0.iter().map(|it| {
            [
                it.name(),
                it.leader.unwrap_or(-1).to_string(),
                list(followers(it)),
                UNMEASURED.into(),
                decimal(disk(it)),
                decimal(kilobytes(it.rates.bytes_in)),
                decimal(kilobytes(it.rates.bytes_out)),
                it.rates.records_in.to_string(),
            ]
        });
        table(headings, rows)
    }
}
