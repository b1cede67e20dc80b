//! `ottla config`: prints what `ottla serve` would go by, and fails where that would.

use std::fmt::Write;

use super::output::{Output, shown, table};
use super::{Result, serve};
use crate::broker;
use crate::config::{Effective, Entry, Mention};

/// A longer value pushes its own source to the right, and no other.
const VALUE_WIDTH: usize = 26;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    #[command(flatten)]
    flags: serve::Arguments,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(Arguments { flags, output }: Arguments) -> Result {
    let settings = flags.into_settings()?;
    broker::check(&settings)?;
    output.print(&settings.effective(), text)
}

/// What the user has given comes after the defaults, so that it stays on the screen.
fn text(Effective { settings, volumes, passed_over, warnings }: &Effective) -> String {
    let is_unsaid = |it: &&Entry| it.given.is_none() && !it.is_flag;
    let (defaults, others): (Vec<_>, Vec<_>) = settings.iter().partition(is_unsaid);
    let (idle, others): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| it.no_effect.is_some());
    let defaults = defaults.into_iter().filter(|it| it.no_effect.is_none());

    let idle = idle.into_iter().filter_map(|it| {
        let given = it.given.as_ref()?;
        Some([&*given.name, &given.source, it.no_effect?])
    });
    let foreign = passed_over.iter().map(|it| [&*it.name, &it.source, it.reason]);
    let listeners = volumes.iter().flat_map(|volume| {
        volume.listeners.iter().map(move |it| {
            let told = it.advertise.as_ref().map(|it| format!(", advertised as {it}"));
            [
                volume.id.to_string(),
                volume.path.clone(),
                format!("rack {}", volume.rack),
                format!("{} ({})", it.name, it.protocol),
                format!("{}{}", it.listen, told.unwrap_or_default()),
            ]
        })
    });
    let sections = [
        ("Defaults", rows(defaults)),
        (
            "Without effect",
            table(&Vec::from_iter(idle.chain(foreign).map(|it| it.map(String::from)))),
        ),
        ("Flags, and what is given", rows(others.into_iter())),
        ("Volumes", table(&Vec::from_iter(listeners))),
        ("Warnings", warnings.iter().map(|it| shown(it) + "\n").collect()),
    ];
    let filled = sections.into_iter().filter(|(_, body)| !body.is_empty());
    Vec::from_iter(filled.map(|(title, body)| format!("# {title}\n{body}"))).join("\n")
}

fn rows<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let row = |entry: &Entry| {
        let value = match (&entry.value, &entry.spelt) {
            (Some(value), Some(spelt)) => format!("{value} ({spelt})"),
            (Some(value), None) => value.clone(),
            (None, _) if entry.given.is_some() => "(hidden)".into(),
            (None, _) => "(unset)".into(),
        };
        let mut source = match &entry.given {
            None => "default".to_owned(),
            Some(Mention { name, source, .. }) if *name == entry.name => source.clone(),
            Some(Mention { name, source, .. }) => format!("{source}, as {name}"),
        };
        for Mention { name, value, source: beaten } in &entry.overridden {
            _ = write!(
                source,
                "; beats {name}={} ({beaten})",
                value.as_deref().unwrap_or("(hidden)")
            );
        }
        [entry.name.clone(), format!("{value:VALUE_WIDTH$}  {source}")]
    };
    table(&Vec::from_iter(entries.map(row)))
}
