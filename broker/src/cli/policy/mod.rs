//! `ottla policy`: the life of a policy, from its first line on.

mod build;
mod new;
#[cfg(test)]
mod templates;

use std::error::Error;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Write a crate with a small policy and its test
    New(new::Arguments),
    /// Compile a policy's crate to a WebAssembly module, and print its path
    Build(build::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::New(arguments) => new::run(arguments),
        Command::Build(arguments) => build::run(arguments),
    }
}
