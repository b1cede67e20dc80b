//! What a restore prints for people, with what they must do next at the end.

use std::slice;

use crate::backup::{Keeping, WriterState};
use crate::cli::output::{count, shell_word, shown, table};
use crate::clock::show_time;
use crate::record::Offset;
use crate::restore::{Clamp, PartitionReport, REPORT_FILE, Report, Role, TopicReport};

/// With more partitions than this, the table has a row for each topic instead.
const ROWS_MAX: usize = 40;
/// Of any other list.
const ITEMS_MAX: usize = 10;
const HEADINGS: [&str; 6] = ["TOPIC", "PARTITION", "START", "END", "AS OF", "NOTES"];

pub(super) fn report(report: &Report) -> String {
    let sections = [partitions(&report.topics), summary(report), outcome(report), settings(report)];
    Vec::from_iter(sections.into_iter().filter(|it| !it.is_empty())).join("\n")
}

fn partitions(topics: &[TopicReport]) -> String {
    let total: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
    let mut rows = vec![HEADINGS.map(str::to_owned)];
    for topic in topics {
        if total <= ROWS_MAX {
            rows.extend(topic.partitions.iter().map(|it| row(topic, slice::from_ref(it))));
        } else {
            rows.push(row(topic, &topic.partitions));
        }
    }
    if topics.is_empty() { String::new() } else { table(&rows) }
}

/// For several partitions: the range of their offsets, and the time that all of them reach.
fn row(topic: &TopicReport, partitions: &[PartitionReport]) -> [String; HEADINGS.len()] {
    let range = |of: fn(&PartitionReport) -> Offset| {
        let values = partitions.iter().map(of);
        match (values.clone().min().unwrap_or(0), values.max().unwrap_or(0)) {
            (low, high) if low == high => low.to_string(),
            (low, high) => format!("{low}..{high}"),
        }
    };
    let as_of = partitions.iter().filter_map(|it| it.as_of).min();
    let lost = partitions.iter().map(|it| it.known_end_offset - it.end_offset);
    let lost = lost.fold(0, Offset::saturating_add) as usize;
    let aborted: usize = partitions.iter().map(|it| it.aborted.len()).sum();
    let notes = [
        (topic.keeping == Keeping::OptedOut).then(|| "opted out".into()),
        partitions
            .iter()
            .any(|it| it.lost_object.is_some())
            .then(|| "EMPTY: AN OBJECT IS LOST".into()),
        (lost > 0).then(|| format!("{} or more lost", count(lost, "offset"))),
        (aborted > 0).then(|| format!("{} aborted", count(aborted, "transaction"))),
        topic.has_fewer_replicas.then(|| "fewer replicas".into()),
    ];
    [
        topic.name.clone(),
        range(|it| it.partition.into()),
        range(|it| it.start_offset),
        range(|it| it.end_offset),
        as_of.map_or("-".into(), show_time),
        Vec::from_iter(notes.into_iter().flatten()).join(", "),
    ]
}

fn summary(report: &Report) -> String {
    let Report { cluster_id, data_dir, topics, clamped, .. } = report;
    let partitions = topics.iter().map(|topic| topic.partitions.len()).sum();
    let mut text = format!(
        "Restored cluster {} as of {}: {} with {}, on {}.\n",
        shown(cluster_id),
        show_time(report.written_at),
        count(topics.len(), "topic"),
        count(partitions, "partition"),
        count(report.volumes.len(), "volume"),
    );
    let opted_out = topics.iter().filter(|topic| topic.keeping == Keeping::OptedOut);
    text += &list("Opted out of the backup", opted_out.map(|topic| topic.name.clone()));
    if report.groups > 0 {
        let as_of = show_time(report.offsets_as_of);
        text += &format!(
            "Committed offsets of {}, last saved at {as_of}\n",
            count(report.groups, "group")
        );
    }
    let clamp = |Clamp { group, topic, partition, from, to }: &Clamp| {
        format!("{} on {topic}-{partition} from {from} to {to}", group.escape_debug())
    };
    text += &list("Moved back to their log's end", clamped.iter().map(clamp));
    text += &list("Policies", report.policies.iter().cloned());
    text += &list("POLICIES TO LOAD AGAIN", report.broken_policies.iter().cloned());
    text + &format!("{} has all of it in full.\n", data_dir.join(REPORT_FILE).display())
}

/// Nothing, if there are no items.
fn list(label: &str, mut items: impl Iterator<Item = String>) -> String {
    let shown = Vec::from_iter(items.by_ref().take(ITEMS_MAX).map(shown)).join(", ");
    match items.count() {
        0 if shown.is_empty() => shown,
        0 => format!("{label}: {shown}\n"),
        more => format!("{label}: {shown} and {more} more\n"),
    }
}

fn outcome(report: &Report) -> String {
    let writer = match report.writer {
        WriterState::Running => "had not stopped cleanly, so what it wrote later is not here",
        WriterState::Stopped => "had stopped cleanly, with everything uploaded",
        WriterState::StoppedBehind => "had stopped before its last uploads were done",
    };
    let role = match report.role {
        Role::Drill => {
            "THIS IS A DRILL: it can be served and read, but takes no writes and leaves the tier \
             alone.\nIf that broker is lost for good, run this again with --take-over."
        }
        Role::Successor => {
            "This directory takes its place when it is first served, and the old one can then \
             start no more."
        }
        Role::TakeOver => "It is fenced now, and this directory has taken its place.",
    };
    format!("The tier's broker {writer}.\n{role}\n")
}

fn settings(report: &Report) -> String {
    let text = "Run `ottla serve` with the same --tier and --data-dir".to_owned();
    if report.settings.is_empty() {
        return text + ".\n";
    }
    let flag = |(name, value)| format!("    --set {}", shell_word(&format!("{name}={value}")));
    let flags = Vec::from_iter(report.settings.iter().map(flag)).join(" \\\n");
    format!(
        "{text}, and with that broker's settings.\nThey are not restored, and the defaults may \
         delete what these kept:\n{flags}\n"
    )
}
