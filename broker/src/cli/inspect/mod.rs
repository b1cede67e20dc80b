//! `ottla inspect`: prints what files and objects hold, as it reads them.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use super::output::Output;
use super::{Result, settings};
use crate::audit::AuditError;
use crate::audit::inspect::{Inspection, Item, Wishes};
use crate::config::{Settings, TierLocation};
use crate::disk::ReadOnlyDisk;
use crate::record::Offset;
use crate::text::inert;

const AFTER_HELP: &str = "\
It changes nothing, and the broker may be running. It goes on past damage, and then fails.
S3's keys count as for `ottla serve`. docs/inspection.md has the rest.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Arguments {
    /// A segment, an index, a state file, a journal, a partition's directory or a data directory;
    /// or an object, a manifest or a whole tier, by its path or its s3:// or file:// URL
    #[arg(required = true, value_name = "PATH|URL")]
    places: Vec<PathBuf>,
    /// Print each record too
    #[arg(long)]
    records: bool,
    /// Measure what each codec would make of the records
    #[arg(long)]
    codecs: bool,
    /// The first offset to show
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(Offset).range(0..))]
    from: Option<Offset>,
    /// The last offset to show
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(Offset).range(0..))]
    to: Option<Offset>,
    #[command(flatten)]
    settings: settings::Common,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result {
    let Arguments { places, records, codecs, from, to, settings, output } = arguments;
    let offsets = from.unwrap_or(0)..to.unwrap_or(Offset::MAX).saturating_add(1);
    if offsets.is_empty() {
        return Err("--from must not be above --to".into());
    }
    let locate = |place: PathBuf| -> Result<TierLocation> {
        let Some(url) = place.to_str().filter(|it| it.contains("://")) else {
            return Ok(TierLocation::Directory(place));
        };
        let sources = settings.gather([("tier", Some(url.into()))])?;
        Ok(Settings::new(sources)?.tier.location)
    };
    let locations = Result::<Vec<_>>::from_iter(places.into_iter().map(locate))?;

    let (runtime, mut out) = (super::runtime()?, BufWriter::new(io::stdout().lock()));
    let (mut page, mut is_first) = (text::Page::default(), true);
    let mut print = |item: &Item| {
        if !output.json {
            return out.write_all(page.add(item).as_bytes());
        }
        // One array, with an item on each line.
        let before = if std::mem::take(&mut is_first) { "[\n" } else { ",\n" };
        write!(out, "{before}{}", inert(&serde_json::to_string(item)?))
    };
    let outcome = runtime.block_on(async {
        let mut inspection =
            Inspection::new(&ReadOnlyDisk, Wishes { offsets, records, codecs }, &mut print);
        for location in &locations {
            inspection.look_at(location).await?;
        }
        inspection.finish()
    });
    let end = if !output.json || is_first { "" } else { "\n]\n" };
    let flushed = out.write_all(end.as_bytes()).and_then(|()| out.flush());
    match outcome.and_then(|has_damage| Ok(flushed.map(|()| has_damage)?)) {
        Ok(false) => Ok(()),
        Ok(true) => {
            Err("there is damage; `ottla verify` looks for good copies, and gives the remedy"
                .into())
        }
        Err(AuditError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error.into()),
    }
}
