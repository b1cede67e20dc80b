//! The long poll.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::gather::{Gathered, Wanted, gather};
use crate::api::Context;
use crate::partition::{Arrivals, Isolation};
use crate::wire::fetch::Request;

const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Gathers until there is enough, the wait is over, or others need the request's memory.
pub(super) async fn poll(cx: &Context, wanted: &Arc<[Wanted]>, request: &Request) -> Gathered {
    let (node, settings) = (&cx.node, &cx.node.settings);
    let bytes_max = (request.max_bytes.max(0) as usize).min(settings.fetch_max_bytes);
    let bytes_min = request.min_bytes.max(0) as usize;
    let wait =
        Duration::from_millis(request.max_wait_ms.max(0) as u64).min(settings.connection_max_idle);
    let started = Instant::now();
    let (mut outwaited, mut gives_way) = (pin!(node.budget.reply_shortage().outwaited()), false);

    loop {
        let download = node.partitions.tier.progress.notified();
        let arrivals = Arrivals::of(
            wanted.iter().flat_map(|it| Some((&**it.partition.as_ref().ok()?, it.leader))),
            Isolation::of(request.isolation_level),
        );
        let gathered = gather(node, wanted, bytes_max).await;
        if gathered.is_starved || gathered.is_downloading && node.partitions.tier.is_clogged() {
            node.budget.reply_shortage().report();
        }
        let bytes = gathered.disk_bytes + gathered.tier_bytes;
        // An empty answer in the middle of history is no use, so the tier gets time of its own.
        let awaits_tier = gathered.is_downloading && bytes == 0;
        let tier_wait = awaits_tier.then(|| node.partitions.live().tier_fetch_max_wait);
        let deadline = started + wait.max(tier_wait.unwrap_or_default());
        let is_enough = bytes >= bytes_min && !awaits_tier;
        let is_over = gives_way || Instant::now() >= deadline;
        if is_enough || gathered.is_final || wanted.is_empty() || is_over {
            return gathered;
        }
        let is_downloading = gathered.is_downloading;
        // Nothing announces that room has come free, in the budget or in the tier's cache.
        let retry = (is_downloading || gathered.is_starved).then(|| Instant::now() + RETRY_DELAY);
        // Records would hold memory and files during the wait.
        let empty = Some(gathered).filter(|_| bytes == 0 && retry.is_none());

        let missing = bytes_min.saturating_sub(bytes).max(1) as u64;
        let changed = async {
            tokio::select! {
                biased;
                () = arrivals.reach(missing) => {}
                () = download, if is_downloading => {}
                () = &mut outwaited, if cx.is_large => gives_way = true,
            }
        };
        let waited = timeout_at(retry.map_or(deadline, |retry| retry.min(deadline)), changed).await;
        if let Some(empty) = empty.filter(|it| waited.is_err() && it.is_current(wanted)) {
            return empty;
        }
    }
}
