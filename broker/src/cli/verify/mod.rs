//! `ottla verify`: checks a data directory and its tier, and says what to do about each fault.

mod bar;

use std::fmt::Write;
use std::sync::Arc;

use ottla_policy_sdk::ByteSize;

use super::output::{Output, count};
use super::{Result, settings};
use crate::audit::AuditError;
use crate::audit::verify::{Checked, Problem, Progress, Report, Verification};
use crate::config::Settings;
use crate::disk::ReadOnlyDisk;
use crate::text::inert;
use crate::tier::Store;

const AFTER_HELP: &str = "\
It reads every batch and every object, changes nothing, and fails if anything is damaged. The broker
may be running. Variables and S3's keys count as for `ottla serve`. docs/inspection.md has the rest.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, args_override_self = true)]
pub(super) struct Arguments {
    /// The broker's data directory [default: ./ottla-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// s3://BUCKET/PREFIX or file:///PATH, as the broker has it
    #[arg(long, value_name = "URL")]
    tier: Option<String>,
    #[command(flatten)]
    settings: settings::Common,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Arguments { data_dir, tier, settings, output }: Arguments) -> Result {
    let sources = settings.gather([("data-dir", data_dir), ("tier", tier)])?;
    let Settings { data_dir, tier, .. } = Settings::new(sources)?;
    let store = match Store::visit(&tier.location) {
        Err(_) if tier.is_default => None,
        store => {
            Some(store.map_err(|error| format!("cannot read the tier: {error}; check --tier"))?)
        }
    };
    let (disk, progress) = (Arc::new(ReadOnlyDisk), Arc::<Progress>::default());
    let verification = Verification {
        disk,
        data_dir,
        store: store.clone(),
        is_default_tier: tier.is_default,
        progress: progress.clone(),
    };
    let report = super::runtime()?.block_on(bar::shown_during(&progress, verification.run()));
    let report = report.map_err(|error| match (&error, store) {
        (AuditError::Tier(cause), Some(store)) => {
            format!("{error}; {}", store.remedy_for_reader(cause))
        }
        _ => error.to_string(),
    })?;
    output.print(&report, text)?;
    match report.problem_count {
        0 => Ok(()),
        problems => Err(format!("found {}", count(problems, "problem")).into()),
    }
}

fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for Problem {
        place,
        detail,
        topic,
        partition,
        first_offset,
        last_offset,
        good_copies,
        remedy,
    } in &report.problems
    {
        lines.push(format!("DAMAGED: {place}"));
        let mut what = topic
            .iter()
            .zip(partition)
            .map(|(topic, it)| format!("{topic}-{it}"))
            .collect::<String>();
        if let Some((first, last)) = first_offset.zip(*last_offset) {
            _ = write!(what, ", offsets {first} to {last}");
        }
        lines.push(format!("  {what}{}{detail}", if what.is_empty() { "" } else { ": " }));
        let copies = Some(good_copies.join(", ")).filter(|it| !it.is_empty());
        lines.push(format!("  Good copy: {}", copies.as_deref().unwrap_or("none found")));
        lines.push(format!("  Remedy: {remedy}"));
    }
    let unlisted = report.problem_count - report.problems.len();
    lines.extend((unlisted > 0).then(|| format!("And {unlisted} more.")));
    lines.extend(report.notes.iter().map(|it| format!("Note: {it}")));
    lines.extend(report.unchecked.iter().map(|it| format!("Not checked: {it}")));
    lines.extend(
        report.to_accept_losses.iter().map(|it| format!("To go on without all that is lost: {it}")),
    );
    let Checked { volumes, partitions, segments, objects, bytes, .. } = report.checked;
    let counts = [
        (volumes, "volume"),
        (partitions, "partition"),
        (segments, "segment"),
        (objects, "object"),
    ];
    let counts = counts.map(|(number, noun)| count(number, noun)).join(", ");
    let verdict = if report.problem_count == 0 { " No damage." } else { "" };
    lines.push(format!("Checked {}: {counts}.{verdict}", ByteSize::new(bytes)));
    lines.iter().map(|line| format!("{}\n", inert(line))).collect()
}
