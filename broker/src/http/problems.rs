//! What is wrong with the broker now, for `/healthz`, `/readyz`, the metrics and the dashboard.
//!
//! Nothing here waits for a disk or the store, since those may be what is wrong.

use std::cmp::Reverse;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Serialize, Serializer};

use super::Parts;
use crate::cluster::{Vitals, VolumeState, VolumeVitals};
use crate::lifecycle::Core;
use crate::partition::{Partition, Partitions, Topic};

/// By then a read-only broker's store, which it asks every second, counts as lost.
const VIEW_AGE_MAX_SECONDS: i64 = 30;

#[derive(Debug, Serialize)]
pub(crate) struct Problem {
    pub kind: Kind,
    pub severity: Severity,
    /// What it means, and the remedy. It names no topic, path or address: anybody may read it.
    pub message: String,
    /// The words of the disk or the store, for those who may use the admin API.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Clients are served, but somebody should look.
    Degraded,
    /// A writer takes no writes, or a read-only broker serves no reads.
    Unready,
    /// It will not mend by itself, and a restart may mend it.
    Unhealthy,
}

macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Kind { $($kind,)* }

        impl Kind {
            pub const ALL: [Self; [$($name,)*].len()] = [$(Self::$kind,)*];
        }

        impl fmt::Display for Kind {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str(match self { $(Self::$kind => $name,)* })
            }
        }
    };
}

kinds! {
    TaskDied = "task_died",
    NoMajority = "no_majority",
    Fenced = "fenced",
    VolumeFailed = "volume_failed",
    VolumeOffline = "volume_offline",
    VolumeFull = "volume_full",
    VolumeStalled = "volume_stalled",
    Leaderless = "leaderless_partitions",
    BelowMinInSync = "below_min_in_sync_partitions",
    UnderReplicated = "under_replicated_partitions",
    TierFailing = "tier_failing",
    BackupBehind = "backup_behind",
    ViewStale = "view_stale",
    PolicyFailing = "policy_failing",
    PolicyRejected = "policy_rejected",
    RetentionPaused = "retention_paused",
    Drill = "drill",
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Problem {
    fn new(kind: Kind, severity: Severity, message: impl Into<String>) -> Self {
        Self { kind, severity, message: message.into(), detail: None }
    }

    fn because(self, detail: impl Into<Option<String>>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

impl Severity {
    fn unready_if(is_total: bool) -> Self {
        if is_total { Self::Unready } else { Self::Degraded }
    }
}

/// The worst first. Its time grows with the number of partitions.
pub(crate) fn problems(parts: &Parts) -> Vec<Problem> {
    let (core, vitals) = (&*parts.cluster.core, parts.cluster.vitals());
    let mut all = Vec::from_iter(fatal(core));
    all.extend(of_volumes(core, &vitals.volumes));
    all.extend(of_partitions(&vitals).into_iter().flatten());
    all.extend(of_tier(parts).into_iter().flatten());
    all.extend(of_policies(core).into_iter().flatten());
    all.sort_by_key(|problem| Reverse(problem.severity));
    all
}

/// Those that are [`Severity::Unhealthy`]. This takes no time.
pub(super) fn fatal(core: &Core) -> impl Iterator<Item = Problem> {
    let death = core.tasks.death().map(|origin| {
        let message = "a bug has ended background work; restart, and report the panic in the log";
        Problem::new(Kind::TaskDied, Severity::Unhealthy, message)
            .because(format!("it was started at {origin}"))
    });
    let minority = core.catalog.failure().map(|failure| {
        let message = "too few volumes work, so writes and commits are refused; mend them, then \
                       run `ottla volume online ID` or restart";
        Problem::new(Kind::NoMajority, Severity::Unhealthy, message).because(failure.to_string())
    });
    death.into_iter().chain(minority)
}

fn of_volumes(core: &Core, volumes: &[VolumeVitals]) -> Vec<Problem> {
    let is_stalled = |it: &VolumeVitals| it.stall > core.settings.replication.lag_time_max;
    let mut online = volumes.iter().filter(|it| it.state == VolumeState::Online);
    let severity = Severity::unready_if(online.all(|it| it.is_full || is_stalled(it)));
    let problem = |volume @ &VolumeVitals { id, state, is_full, stall, .. }| {
        let (kind, severity, what) = match state {
            VolumeState::Failed => (
                Kind::VolumeFailed,
                Severity::Degraded,
                format!("has failed; mend its disk, then run `ottla volume online {id}`"),
            ),
            VolumeState::Offline => (
                Kind::VolumeOffline,
                Severity::Degraded,
                format!("was taken offline; `ottla volume online {id}` brings it back"),
            ),
            _ if is_stalled(volume) => (
                Kind::VolumeStalled,
                severity,
                format!("has not answered for {} s; check its disk", stall.as_secs()),
            ),
            _ if is_full => (
                Kind::VolumeFull,
                severity,
                "is nearly full, and refuses writes; free space or shorten retention".into(),
            ),
            VolumeState::Online => return None,
        };
        Some(
            Problem::new(kind, severity, format!("volume {id} {what}"))
                .because(volume.reason.clone()),
        )
    };
    volumes.iter().filter_map(problem).collect()
}

fn of_partitions(
    &Vitals { partitions, leaderless, below_min_in_sync, under_replicated, .. }: &Vitals,
) -> [Option<Problem>; 3] {
    let leaderless = (leaderless > 0).then(|| {
        let message = format!(
            "{leaderless} of {partitions} partitions cannot be read or written; bring their \
             volumes back, or see the log for damage"
        );
        Problem::new(Kind::Leaderless, Severity::unready_if(leaderless == partitions), message)
    });
    let below_min = (below_min_in_sync > 0).then(|| {
        let message = format!(
            "{below_min_in_sync} of {partitions} partitions refuse acks=all; bring their volumes \
             back, or lower min.insync.replicas"
        );
        Problem::new(Kind::BelowMinInSync, Severity::Degraded, message)
    });
    let short = (under_replicated > 0).then(|| {
        let message = format!(
            "{under_replicated} of {partitions} partitions have a replica out of sync; it catches \
             up while its volume is online"
        );
        Problem::new(Kind::UnderReplicated, Severity::Degraded, message)
    });
    [leaderless, below_min, short]
}

fn of_tier(Parts { cluster, rounds, .. }: &Parts) -> [Option<Problem>; 4] {
    let (core, tier) = (&cluster.core, &cluster.core.metrics.tier);
    let fenced = core.tenure.fence().map(|reason| {
        let message = "another broker has taken the tier over, so this one only serves reads; \
                       send clients to that one, and do not restart this one before it is drained";
        Problem::new(Kind::Fenced, Severity::Unready, message).because(reason)
    });
    let drill = core.is_drill().then(|| {
        Problem::new(
            Kind::Drill,
            Severity::Degraded,
            "this is a restore drill, and only serves reads",
        )
    });

    // Not by the last failure, which may be minutes old while the store hangs, or no longer matter.
    let is_stuck =
        |topic: &Topic| topic.online().any(|it| fails_to_upload(&core.partitions, topic, it));
    let uploads_fail = core.partitions.topics().iter().any(|topic| is_stuck(topic));
    let failures = [
        ("uploads fail, so the disks fill", uploads_fail.then(|| tier.failed_upload.get())),
        ("reads from the store fail", tier.failed_download.get().map(Some)),
        ("the manifest is out of reach", tier.failed_manifest.get().map(Some)),
        ("deletions from the store fail", tier.failed_deletion.get().map(Some)),
    ];
    let failing = failures.into_iter().find_map(|(what, cause)| {
        let message = format!("{what}; check the store, and see the log for the cause");
        Some(Problem::new(Kind::TierFailing, Severity::Degraded, message).because(cause?))
    });

    let behind = if core.settings.read_only {
        let (age, failure) = (tier.view_age.get(), tier.failed_manifest.get());
        (failure.is_some() || age >= VIEW_AGE_MAX_SECONDS).then(|| {
            let message = format!("the tier, which has all records, was last seen {age} s ago");
            Problem::new(Kind::ViewStale, Severity::Unready, message).because(failure)
        })
    } else {
        let lag = rounds.as_ref().filter(|it| it.has_backup()).map(|it| it.lag());
        lag.filter(|&lag| lag > core.settings.tier.upload_lag).map(|lag| {
            let message = format!(
                "a restore would lack the last {} s, which is over tier.upload.lag.ms; see the log",
                lag.as_secs()
            );
            Problem::new(Kind::BackupBehind, Severity::Degraded, message)
        })
    };
    [fenced, drill, failing, behind]
}

fn of_policies(core: &Core) -> [Option<Problem>; 3] {
    let (failing, paused) = (core.policies.failing(), paused_topics(core));
    let failing = (!failing.is_empty()).then(|| {
        let message = "a policy keeps failing, and is backed off; see `ottla policy list`";
        Problem::new(Kind::PolicyFailing, Severity::Degraded, message).because(failing.join(", "))
    });
    let rejected = core.policies.rejected();
    let rejected = (!rejected.is_empty()).then(|| {
        let message = "a policy's files do not load, or are gone; see `ottla policy list`";
        Problem::new(Kind::PolicyRejected, Severity::Degraded, message).because(rejected.join(", "))
    });
    let paused = (paused > 0).then(|| {
        let message = "a retention policy is out, so its topics only grow; see `ottla policy list`";
        Problem::new(Kind::RetentionPaused, Severity::Degraded, message)
    });
    [failing, rejected, paused]
}

/// A broker that only serves reads deletes nothing anyway.
pub(super) fn paused_topics(core: &Core) -> usize {
    let topics = core.gate.reason().map_or_else(|| core.partitions.topics(), |_| Vec::new());
    topics.iter().filter(|topic| core.policies.pauses(&topic.facts)).count()
}

/// Whether its last upload failed, and it still has a segment to upload.
pub(super) fn fails_to_upload(all: &Partitions, topic: &Topic, partition: &Partition) -> bool {
    partition.has_failed_upload.load(Relaxed)
        && (topic.config.tiered && !topic.config.copy_disabled || topic.config.copied)
        && all.footprint(partition).closed_local.segments > 0
}
