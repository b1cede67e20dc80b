//! Consumer lag, by group and topic. A group's name is whatever a client says.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::OTHER;
use super::page::Page;
use crate::http::Parts;
use crate::policy::Digest;
use crate::text::inert;

const NAME_BYTES_MAX: usize = 200;

/// Names the pairs that are furthest behind, so that a crowd of idle groups hides none of those.
pub(super) fn write(page: &mut Page, Parts { cluster, groups, .. }: &Parts) {
    let (core, listings) = (&cluster.core, groups.list());
    let (mut named, mut rest) = (BinaryHeap::new(), 0_u64);
    for group in &listings {
        let mut topics = BTreeMap::<String, u64>::new();
        groups.visit_positions(
            &core.partitions,
            &group.id,
            |_| true,
            |position| {
                let (topic, Some(lag)) = (&position.topic.entry.name, position.lag) else { return };
                match topics.get_mut(topic) {
                    Some(sum) => *sum = sum.saturating_add(lag),
                    None => _ = topics.insert(topic.clone(), lag),
                }
            },
        );
        for (topic, lag) in topics {
            named.push((Reverse(lag), &group.id, topic));
            if named.len() > core.settings.metrics_names_max {
                rest = rest.saturating_add(named.pop().map_or(0, |(Reverse(lag), ..)| lag));
            }
        }
    }
    page.family("ottla_groups", "Consumer groups").set(listings.len());
    let family = page.family("ottla_group_lag_records", "High watermarks less committed offsets");
    for (Reverse(lag), group, topic) in named.into_sorted_vec() {
        family.add([("group", &label(group)), ("topic", &topic)], lag);
    }
    family.add([("group", &OTHER), ("topic", &OTHER)], rest);
}

/// A name that is safe to show, and that no other group gets: two equal series would spoil a scrape.
fn label(group: &str) -> String {
    let whole = inert(&group.replace('\\', r"\\")).into_owned();
    match whole.len() {
        _ if whole == OTHER => format!(r"\{OTHER}"),
        ..=NAME_BYTES_MAX => whole,
        _ => {
            let start = &whole[..whole.floor_char_boundary(NAME_BYTES_MAX)];
            format!("{start}...{}", Digest::of(group.as_bytes()).as_str())
        }
    }
}
