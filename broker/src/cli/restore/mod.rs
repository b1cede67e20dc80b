//! `ottla restore`: builds a data directory from the tier, and says what came back.

mod text;

use std::sync::Arc;

use super::output::Output;
use super::{Result, logging, settings};
use crate::broker::Surroundings;
use crate::config::Settings;
use crate::restore::{self, Options, Role};

const AFTER_HELP: &str = "\
If the lost broker stopped cleanly, the directory takes its place when it is first served. If not,
the directory is a drill, which is only read, unless --take-over is given.
Variables and S3's keys count as for `ottla serve`. docs/backup.md has the rest.";

/// Well within the usual soft limit of descriptors.
const OPEN_FILES_MAX: usize = 256;

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP, args_override_self = true)]
pub(super) struct Arguments {
    /// s3://BUCKET/PREFIX or file:///PATH, as the lost broker had it
    #[arg(long, value_name = "URL")]
    tier: Option<String>,
    /// Where the broker is rebuilt; it must hold no data [default: ./ottla-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// Fence the broker that writes to the tier, whether it is dead or alive
    #[arg(long)]
    take_over: bool,
    /// Make a drill even if that broker has stopped cleanly
    #[arg(long, conflicts_with = "take_over")]
    drill: bool,
    /// How many volumes to make in the data directory [default: as many as there were]
    #[arg(long, value_name = "N")]
    volumes: Option<String>,
    #[command(flatten)]
    settings: settings::Common,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result {
    let Arguments { tier, data_dir, take_over, drill, volumes, settings, output } = arguments;
    let flags = [("tier", tier), ("data-dir", data_dir), ("volumes", volumes)];
    let sources = settings.gather(flags)?;
    logging::start(sources.logs_json());
    let options = Options {
        role: take_over.then_some(Role::TakeOver).or(drill.then_some(Role::Drill)),
        names_volumes: sources.names_volumes(),
    };
    let settings = Arc::new(Settings::new(sources)?);
    let restoring = restore::run(&settings, Surroundings::real(OPEN_FILES_MAX), options);
    let report = super::runtime()?.block_on(restoring)?;
    output.print(&report, text::report)
}
