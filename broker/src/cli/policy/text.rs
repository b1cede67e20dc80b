//! What the policy commands print for people. Scripts should ask for JSON.

use std::fmt::Display;
use std::time::Duration;

use ottla_policy_sdk::{ByteSize, Timestamp};

use crate::cli::output::{count, shown};
use crate::http::Undeletion;
use crate::policy::{
    Comparison, Cost, DEFAULT_NAME, Decision, Difference, Entry, Inspection, Listing, Mode,
    Parameters, Report, State, Totals, Verdict, Version,
};

/// Of one entry's verdicts, or one comparison's differences.
const LINES_MAX: usize = 20;

#[derive(Default)]
struct Page(String);

impl Page {
    fn line(&mut self, text: impl Display) {
        self.0 += &(shown(text) + "\n");
    }

    /// Nothing, if there is no value.
    fn field(&mut self, label: &str, value: Option<impl Display>) {
        value.inspect(|value| self.line(format_args!("  {label:<12}{value}")));
    }

    fn lines<const N: usize>(&mut self, lines: [String; N]) {
        lines.into_iter().for_each(|line| self.line(line));
    }

    /// The first of `total` items.
    fn some<const N: usize>(&mut self, items: impl Iterator<Item = [String; N]>, total: usize) {
        let shown = items.take(LINES_MAX).map(|item| self.lines(item)).count();
        if total > shown {
            self.line(format_args!("  and {} more", total - shown));
        }
    }
}

pub(super) fn listings(listings: &[Listing]) -> String {
    let mut page = Page::default();
    for listing in listings {
        let Listing { name, version, calls, failures, .. } = listing;
        let state = match (listing.state, listing.mode) {
            (State::Running, Mode::Active) => "active",
            (State::Running, Mode::Shadow) => "shadow",
            (State::Failing, Mode::Active) => "active, FAILING",
            (State::Failing, Mode::Shadow) => "shadow, FAILING",
            (State::Broken, _) => "BROKEN",
            (State::Missing, _) => "MISSING",
            (State::Unloaded, _) => "unloaded",
        };
        let usage = format!("{}, {failures} failed", count(*calls as usize, "call"));
        let Some(Version { module, decisions, settings, from_file, loaded }) = version else {
            page.line(format_args!("{name}  {state}"));
            troubles(&mut page, listing);
            continue;
        };
        let (decisions, topics) = (names(decisions), count(listing.topics, "topic"));
        if name == DEFAULT_NAME {
            page.line(format_args!("{name}  {decisions:<11}  {module}  {topics}, {usage}"));
            continue;
        }
        page.line(format_args!("{name}  {state}  {decisions}  {module}"));
        page.field("topics", Some(format!("{:?}, {topics} now", settings.topics.pattern())));
        page.field("parameters", parameters(&settings.parameters));
        let origin = if *from_file { " from the policy directory" } else { "" };
        page.field("loaded", Some(time(*loaded) + origin));
        page.field("asked", Some(usage));
        if listing.mode == Mode::Shadow {
            page.field("disagreed", Some(count(listing.disagreements as usize, "time")));
            listing.latest_disagreement.iter().for_each(|it| page.lines(difference(it, "active")));
        }
        for Version { module, settings, .. } in &listing.earlier {
            let (topics, given) = (settings.topics.pattern(), parameters(&settings.parameters));
            page.field(
                "earlier",
                Some(format!("{module}  {topics:?}  {}", given.unwrap_or_default()).trim_end()),
            );
        }
        troubles(&mut page, listing);
    }
    page.0
}

fn troubles(page: &mut Page, listing: &Listing) {
    page.field("failure", listing.latest_failure.as_ref());
    page.field("problem", listing.problem.as_ref());
    let paused = (listing.paused_topics > 0).then(|| count(listing.paused_topics, "topic"));
    page.field("paused", paused.map(|topics| format!("nothing is deleted from {topics}")));
}

pub(super) fn entries(newest_first: &[Entry]) -> String {
    let mut page = Page::default();
    for entry in newest_first.iter().rev() {
        let Entry { id, question, policy, module, fuel, verdicts, .. } = entry;
        let (time, mode) =
            (time(entry.time), if entry.mode == Mode::Shadow { " (shadow)" } else { "" });
        page.line(format_args!("{id}  {time}  {question}  {policy}{mode}  {module}  fuel {fuel}"));
        page.field("parameters", parameters(&entry.parameters));
        page.field("failure", entry.failure.as_ref());
        let lines = verdicts.iter().map(|it| {
            let effect = if it.applied { "" } else { " [not applied]" };
            [format!("  {}: {}{effect}", place(&it.topic, it.partition), verdict(Some(it)))]
        });
        page.some(lines, verdicts.len() + entry.verdicts_omitted);
        if verdicts.is_empty() && entry.failure.is_none() {
            page.line("  nothing to do");
        }
    }
    if newest_first.is_empty() {
        page.line("The decision log has no such entry.");
    }
    page.0
}

pub(super) fn plan(report: &Report) -> String {
    let mut page = heading(report, "There is nothing to ask it about: no topic is for it now.");
    for comparison in &report.comparisons {
        let topics = count(comparison.topics, "topic");
        page.line(format_args!(
            "{}, {topics}, against {}",
            comparison.question,
            against(comparison)
        ));
        let given_up = Some(comparison.topics_given_up).filter(|&topics| topics > 0);
        page.field(
            "gives up",
            given_up.map(|it| count(it, "topic") + ", for others or the default to decide"),
        );
        page.field("active", Some(totals(&comparison.active)));
        page.field("candidate", Some(totals(&comparison.candidate)));
        findings(&mut page, comparison, "active");
    }
    page.0
}

pub(super) fn replay(report: &Report) -> String {
    let mut page = heading(report, "The decision log has no facts for its decisions and topics.");
    for comparison in &report.comparisons {
        let calls = count(comparison.calls, "call");
        page.line(format_args!(
            "{}, {calls}, against {}",
            comparison.question,
            against(comparison)
        ));
        findings(&mut page, comparison, "recorded");
    }
    if report.cut_short {
        page.line("Time ran out before the oldest calls were replayed.");
    }
    page.0
}

fn heading(report: &Report, if_empty: &str) -> Page {
    let mut page = Page::default();
    page.line(format_args!("{}  {}  {}", report.name, names(&report.decisions), report.module));
    page.field("topics", Some(format!("{:?}", report.settings.topics.pattern())));
    page.field("parameters", parameters(&report.settings.parameters));
    if report.comparisons.is_empty() {
        page.line(if_empty);
    }
    page
}

fn against(comparison: &Comparison) -> String {
    match comparison.against.len() {
        0 => "none, since deletion is paused".into(),
        _ => join(&comparison.against),
    }
}

fn findings(page: &mut Page, comparison: &Comparison, other_side: &str) {
    let failed = comparison.first_failure.as_ref();
    page.field("failed", failed.map(|it| format!("{}: {it}", count(comparison.failures, "call"))));
    page.field("differences", Some(comparison.disagreements));
    let lines = comparison.differences.iter().map(|finding| match finding.entry {
        Some(id) => difference(&finding.difference, &format!("entry {id}")),
        None => difference(&finding.difference, other_side),
    });
    page.some(lines, comparison.disagreements);
}

fn difference(
    Difference { topic, partition, active, candidate }: &Difference,
    other_side: &str,
) -> [String; 3] {
    let [active, candidate] = [active, candidate].map(|side| verdict(side.as_ref()));
    [
        format!("  {}", place(topic, *partition)),
        format!("    {other_side:<9} {active}"),
        format!("    candidate {candidate}"),
    ]
}

pub(super) fn undeletion(
    topic: &str,
    Undeletion { restored, threatened_by }: &Undeletion,
) -> String {
    let mut page = Page::default();
    for it in restored {
        let (first, last, segments) =
            (it.first_offset, it.end_offset - 1, count(it.segments, "segment"));
        let (place, bytes) = (place(topic, Some(it.partition)), ByteSize::new(it.bytes));
        page.line(format_args!(
            "{place}: offsets {first} to {last} are back ({segments}, {bytes})"
        ));
    }
    if restored.is_empty() {
        page.line(format_args!("Nothing of {topic} is in its grace period."));
    } else if !threatened_by.is_empty() {
        let policies = join(threatened_by);
        page.line(format_args!(
            "Warning: {policies} will delete from {topic} again at the next pass."
        ));
    }
    page.0
}

pub(super) fn inspection(inspection: &Inspection) -> String {
    let mut page = Page::default();
    page.line(format_args!("{}  {}", inspection.module.as_str(), inspection.bytes));
    page.field("exports", Some(names(&inspection.decisions)));
    page.field("parameters", Some(join(&inspection.parameter_names)).filter(|it| !it.is_empty()));
    page.field("loads", Some(if inspection.refusal.is_some() { "no" } else { "yes" }));
    for trial in &inspection.examples {
        page.line(format_args!("{}, {}: fuel {}", trial.question, trial.facts, trial.fuel));
        page.field("failure", trial.failure.as_ref());
        page.field("would", trial.failure.is_none().then(|| totals(&trial.totals)));
        page.field("such as", trial.first_verdict.as_ref().map(|it| verdict(Some(it))));
    }
    page.0
}

pub(super) fn costs(costs: &[Cost]) -> String {
    let mut page = Page::default();
    let mut row = |[question, facts, time, fuel, default_time, default_fuel]: [&dyn Display; 6]| {
        page.line(format_args!(
            "{question:<22} {facts:<17} {time:>9} {fuel:>11} {default_time:>14} {default_fuel:>11}"
        ));
    };
    row([&"decision", &"facts", &"time", &"fuel", &"default's time", &"its fuel"]);
    for cost in costs {
        let [time, default_time] = [cost.nanoseconds, cost.default_nanoseconds]
            .map(|it| format!("{:.1?}", Duration::from_nanos(it)));
        row([&cost.question, &cost.facts, &time, &cost.fuel, &default_time, &cost.default_fuel]);
    }
    page.0
}

fn totals(Totals(totals): &Totals) -> String {
    let deeds = totals.iter().map(|(deed, amount)| {
        let topics = count(amount.topics, "topic");
        match (amount.segments, amount.partitions) {
            (0, 0) => format!("{deed} in {topics}"),
            (0, partitions) => format!("{deed} in {} of {topics}", count(partitions, "partition")),
            (segments, _) => {
                format!("{deed} {} ({}) in {topics}", count(segments, "segment"), amount.bytes)
            }
        }
    });
    if totals.is_empty() { "do nothing".into() } else { join(deeds) }
}

fn verdict(verdict: Option<&Verdict>) -> String {
    match verdict {
        None => "do nothing".into(),
        Some(Verdict { action, reason, .. }) if reason.is_empty() => action.to_string(),
        Some(Verdict { action, reason, .. }) => format!("{action}: {reason}"),
    }
}

fn place(topic: &str, partition: Option<i32>) -> String {
    partition.map_or_else(|| topic.into(), |index| format!("{topic}-{index}"))
}

fn parameters(parameters: &Parameters) -> Option<String> {
    let each = parameters.iter().map(|(name, value)| format!("{name}={}", value.escape_debug()));
    Some(Vec::from_iter(each).join(" ")).filter(|text| !text.is_empty())
}

fn names(decisions: &[Decision]) -> String {
    join(decisions.iter().map(|decision| decision.name()))
}

fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

fn time(time: Timestamp) -> String {
    crate::clock::show_time(time.as_millis())
}
