//! The command line. Results go to standard output and all else to standard error; either may be
//! closed without harm, so nothing here uses `println!`.

mod allocator;
mod client;
mod completions;
mod config;
mod daemon;
mod health;
mod inspect;
mod logging;
mod output;
mod policy;
mod restore;
mod serve;
mod settings;
mod verify;
mod volume;

#[cfg(any(test, fuzzing))]
pub(crate) use inspect::fuzz;

use std::error::Error;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// A single-node, Kafka-compatible broker with S3 tiering and WebAssembly policies.
#[derive(Parser)]
#[command(name = "ottla", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker (the default when no command is given)
    Serve(serve::Arguments),
    /// Check what `serve` would go by, and print each value with its source
    Config(config::Arguments),
    /// Say what is wrong with a running broker, and fail unless it serves clients
    Health(client::Client),
    /// Rebuild a lost broker's data directory from its tier
    Restore(restore::Arguments),
    /// Write, try out, load and follow WebAssembly policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// List, add, take out, bring back and check a running broker's disks
    #[command(subcommand)]
    Volume(volume::Command),
    /// Print the batches and records of a segment, or what another stored file or object holds
    Inspect(inspect::Arguments),
    /// Check a whole data directory and its tier for damage
    Verify(verify::Arguments),
    /// Print the script that makes a shell complete these commands
    Completions(completions::Arguments),
}

/// The whole of the `ottla` binary. Not part of the library's interface.
pub fn run_command_line(collect: allocator::Collect) -> ExitCode {
    let line = CommandLine::try_parse().unwrap_or_else(|error| without_secrets(error).exit());
    let result = match line.command {
        Some(Command::Serve(arguments)) => serve::run(arguments, collect),
        Some(Command::Config(arguments)) => config::run(arguments),
        Some(Command::Health(client)) => health::run(&client),
        Some(Command::Restore(arguments)) => restore::run(arguments),
        Some(Command::Policy(command)) => policy::run(command),
        Some(Command::Volume(command)) => volume::run(command),
        Some(Command::Inspect(arguments)) => inspect::run(arguments),
        Some(Command::Verify(arguments)) => verify::run(arguments),
        Some(Command::Completions(arguments)) => completions::run(arguments),
        None => serve::run(serve::Arguments::default(), collect),
    };
    logging::finish(result.as_ref().err());
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A URL may hold a password, and a stray word may be a value that has lost its `--set KEY=`.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let has_settings = std::env::args_os().any(|word| word == "--set");
    let text = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let kind = if text(ContextKind::InvalidValue).contains('@') {
        ContextKind::InvalidValue
    } else if has_settings && text(ContextKind::InvalidArg).starts_with(|first| first != '-') {
        ContextKind::InvalidArg
    } else {
        return error;
    };
    error.insert(kind, ContextValue::String("[hidden]".into()));
    error
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    let explain = |error| format!("cannot start threads: {error}; check the limits in ulimit -a");
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    Ok(allocator::count_threads(&mut runtime).enable_all().build().map_err(explain)?)
}
