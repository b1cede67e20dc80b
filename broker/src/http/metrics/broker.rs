//! The metrics of the broker as a whole, of its APIs and of its volumes.

use super::page::Page;
use crate::cluster::{Cluster, VolumeState};
use crate::http::Parts;
use crate::http::problems::{Kind, paused_topics, problems};
use crate::metrics::Metrics;

pub(super) fn write(page: &mut Page, parts: &Parts) {
    let found = problems(parts);
    let has = |kind: Kind| (kind, found.iter().any(|problem| problem.kind == kind));
    page.family("ottla_problem", "1 while /readyz reports it").by("kind", Kind::ALL.map(has));
    clients(page, parts);
    volumes(page, &parts.cluster);
    upkeep(page, &parts.cluster.core.metrics);
    tier(page, parts);
    page.family("ottla_policy_paused_topics", "Topics whose retention policy is out")
        .set(paused_topics(&parts.cluster.core));
}

fn clients(page: &mut Page, Parts { cluster, wrong_tokens, .. }: &Parts) {
    let metrics = &cluster.core.metrics;
    page.family("ottla_connections", "Open Kafka connections").set(metrics.connections.get());
    page.family("ottla_request_duration_seconds", "From a whole request to its answer")
        .by("api", metrics.requests.by_api().map(|it| (it.api, it.time.read())));
    let errors = page.family("ottla_request_errors_total", "Answers that had this error code");
    for answers in metrics.requests.by_api() {
        for (code, count) in answers.errors() {
            errors.add([("api", &answers.api), ("error", &code)], count);
        }
    }
    let failed = &metrics.authentication_failures;
    let methods = [("tls", &failed.tls), ("sasl", &failed.sasl), ("token", wrong_tokens)];
    page.family("ottla_authentication_failures_total", "Failed handshakes, logins and tokens")
        .by("method", methods.map(|(method, count)| (method, count.get())));
    page.family("ottla_authorization_failures_total", "Operations that ACLs denied")
        .set(metrics.authorization_failures.get());
}

fn volumes(page: &mut Page, cluster: &Cluster) {
    let (core, vitals) = (&cluster.core, cluster.vitals());
    let count = |state| vitals.volumes.iter().filter(|it| it.state == state).count();
    page.family("ottla_failed_volumes", "Volumes that have failed or are missing")
        .set(count(VolumeState::Failed));
    page.family("ottla_offline_volumes", "Volumes that were taken offline")
        .set(count(VolumeState::Offline));
    page.family("ottla_full_volumes", "Volumes that refuse writes for want of space")
        .set(vitals.volumes.iter().filter(|it| it.is_full).count());
    page.family("ottla_under_replicated_partitions", "Partitions with a replica out of sync")
        .set(vitals.under_replicated);
    page.family("ottla_below_min_in_sync_partitions", "Partitions that refuse acks=all")
        .set(vitals.below_min_in_sync);
    page.family("ottla_leaderless_partitions", "Partitions that cannot be read or written")
        .set(vitals.leaderless);

    page.family("ottla_volume_online", "1 while the volume is in use")
        .by("volume", vitals.volumes.iter().map(|it| (it.id, it.state == VolumeState::Online)));
    page.family("ottla_volume_stall_seconds", "How long its oldest write or sync has taken so far")
        .by("volume", vitals.volumes.iter().map(|it| (it.id, it.stall.as_secs_f64())));
    let working = core.partitions.volumes.all_working();
    page.family("ottla_volume_sync_duration_seconds", "The syncs that producers wait for")
        .by("volume", working.iter().map(|it| (it.id, it.sync_time().read())));
    let usage = Vec::from_iter(core.volume_facts().filter(|it| it.online));
    page.family("ottla_volume_used_bytes", "What is taken of the volume's capacity")
        .by("volume", usage.iter().map(|it| (it.id, it.used.as_u64())));
    page.family("ottla_volume_capacity_bytes", "Its own capacity, or its file system's size")
        .by("volume", usage.iter().map(|it| (it.id, it.capacity.as_u64())));
}

fn upkeep(page: &mut Page, metrics: &Metrics) {
    for (name, help, counter) in [
        ("ottla_replica_copied_bytes_total", "Copied between volumes", &metrics.copied_bytes),
        ("ottla_scrub_checked_bytes_total", "Checked by scrubs", &metrics.scrubbed_bytes),
        ("ottla_scrub_repaired_batches_total", "Mended from a copy", &metrics.repaired_batches),
        ("ottla_scrub_unrepaired_total", "Damage left as it was", &metrics.unrepaired_segments),
        ("ottla_compaction_freed_bytes_total", "Freed by compaction", &metrics.compacted_bytes),
        ("ottla_compaction_failures_total", "Compactions put off", &metrics.compaction_failures),
    ] {
        page.family(name, help).set(counter.get());
    }
    page.family("ottla_retention_grace_bytes", "Deleted, but kept for the grace period")
        .set(metrics.grace_bytes.get());
}

fn tier(page: &mut Page, Parts { cluster, rounds, .. }: &Parts) {
    let (core, tier) = (&cluster.core, &cluster.core.metrics.tier);
    page.family("ottla_tier_upload_duration_seconds", "Uploads of segments, failed ones too")
        .set(tier.upload_time.read());
    page.family("ottla_tier_download_duration_seconds", "Reads from the store, failed ones too")
        .set(tier.download_time.read());
    page.family("ottla_tier_queued_downloads", "Reads from the store that wait for their turn")
        .set(tier.queued_downloads.get());
    page.family("ottla_tier_expired_fetches_total", "Fetches that ended empty during a download")
        .set(tier.expired_fetches.get());
    page.family("ottla_tier_manifests_total", "Manifests written").set(tier.manifests.get());
    page.family("ottla_tier_fenced", "1 once another broker has taken the tier over")
        .set(core.tenure.fence().is_some());
    if let Some(rounds) = rounds.as_ref().filter(|it| it.has_backup()) {
        page.family("ottla_tier_backup_lag_seconds", "The age of what a restore would lack")
            .set(rounds.lag().as_secs_f64());
    }
    if core.settings.read_only {
        page.family("ottla_view_age_seconds", "Since the manifest served was last the newest")
            .set(tier.view_age.get());
        page.family("ottla_view_timestamp_seconds", "When the manifest served was written")
            .set(tier.view_written_at.get());
    }
}
