//! What a restore tells. Scripts rely on these names; times are milliseconds since the Unix epoch.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use uuid::Uuid;

use super::Restore;
use super::plan::{LogPlan, Plan};
use super::state::Modules;
use crate::backup::{Keeping, Log, Manifest, Point, WriterState};
use crate::clock::UnixMillis;
use crate::policy::Mode;
use crate::record::Offset;

/// In the data directory, since a restore cannot be run again to see it. Nothing reads it.
pub(crate) const REPORT_FILE: &str = "restore-report.json";

/// What the new data directory is to the tier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// It is only ever read, and never writes to the tier.
    Drill,
    /// It takes the prefix when it is first served, unless another broker has by then.
    Successor,
    /// It has taken the prefix, and so fenced whoever had it.
    TakeOver,
}

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub role: Role,
    pub cluster_id: String,
    pub data_dir: PathBuf,
    /// Of the manifest, and how its writer was then.
    pub written_at: UnixMillis,
    pub writer: WriterState,
    /// The paths, by id.
    pub volumes: BTreeMap<i32, PathBuf>,
    /// By name.
    pub topics: Vec<TopicReport>,
    pub groups: usize,
    pub offsets_as_of: UnixMillis,
    pub clamped: Vec<Clamp>,
    pub policies: Vec<String>,
    /// Those whose module is lost.
    pub broken_policies: Vec<String>,
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct TopicReport {
    pub name: String,
    pub id: Uuid,
    pub keeping: Keeping,
    /// Whether some partition has fewer replicas than it had.
    pub has_fewer_replicas: bool,
    pub partitions: Vec<PartitionReport>,
}

#[derive(Debug, Serialize)]
pub(crate) struct PartitionReport {
    pub partition: i32,
    pub start_offset: Offset,
    /// Markers that abort come from here on, and then new records.
    pub end_offset: Offset,
    /// The last time at which the lost broker's log is known to have ended there.
    /// `None` for a log that begins anew.
    pub as_of: Option<UnixMillis>,
    /// How far that log is known to have come. It may have come further.
    pub known_end_offset: Offset,
    /// The first offset of each transaction that was open.
    pub aborted: Vec<Offset>,
    /// The key of the object for want of which it is empty.
    pub lost_object: Option<String>,
}

/// A committed offset that was beyond its partition's end.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Clamp {
    pub group: Arc<str>,
    pub topic: String,
    pub partition: i32,
    pub from: Offset,
    pub to: Offset,
}

impl Restore {
    pub(super) fn report(&self, plan: &Plan, modules: &Modules) -> Report {
        let manifest = &plan.manifest;
        let mut topics =
            Vec::from_iter(plan.topics.iter().zip(&manifest.topics).map(|(new, old)| {
                let mut assignments = new.entry.partitions.iter().zip(&old.entry.partitions);
                TopicReport {
                    name: new.entry.name.clone(),
                    id: new.entry.id,
                    keeping: old.keeping,
                    has_fewer_replicas: assignments
                        .any(|(new, old)| new.factor() < old.wanted().len()),
                    partitions: (new.logs.iter().zip(&old.logs))
                        .map(|(plan, log)| PartitionReport::of(plan, log, manifest))
                        .collect(),
                }
            }));
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));

        let (mut policies, mut broken_policies) = (Vec::new(), Vec::new());
        for (name, policy) in &manifest.policies.loaded {
            match policy.version(Mode::Active).or(policy.version(Mode::Shadow)) {
                Some(it) if modules.contains_key(&it.module) => policies.push(name.clone()),
                Some(_) => broken_policies.push(name.clone()),
                None => {}
            }
        }
        // Where the tier is has just been said anew.
        let mut settings = manifest.settings.clone();
        settings.retain(|name, _| !name.contains("tier.s3."));
        Report {
            role: self.role,
            cluster_id: self.cluster_id.clone(),
            data_dir: self.settings.data_dir.clone(),
            written_at: manifest.edition.time,
            writer: manifest.writer.state,
            volumes: self.volumes.iter().map(|it| (it.id, it.path.clone())).collect(),
            topics,
            groups: manifest.groups.offsets.len(),
            offsets_as_of: manifest.groups.time,
            clamped: plan.clamps.clone(),
            policies,
            broken_policies,
            settings,
        }
    }
}

impl PartitionReport {
    fn of(plan: &LogPlan, log: &Log, manifest: &Manifest) -> Self {
        let known_end_offset = log.known_end.max(log.extent.floor()).max(plan.end);
        // An idle log's point is as old as its last record.
        let was_idle = known_end_offset <= plan.end && !manifest.unseen.contains(&plan.id);
        let as_of = |it: &Point| if was_idle { manifest.edition.time } else { it.time };
        let producers = plan.point.iter().flat_map(|point| point.history.producer_states(..));
        Self {
            partition: plan.id.partition,
            start_offset: plan.log_start(log),
            end_offset: plan.end,
            as_of: plan.point.as_deref().map(as_of),
            known_end_offset,
            aborted: producers.filter_map(|it| it.transaction_start).collect(),
            lost_object: plan.lost_object.map(|it| it.to_string()),
        }
    }
}
