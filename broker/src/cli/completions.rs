//! `ottla completions`: prints the script that makes a shell complete commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::Output;
use super::{CommandLine, Result};

const AFTER_HELP: &str = "\
Save it where your shell looks, and start a new shell:
  ottla completions bash > ~/.local/share/bash-completion/completions/ottla
  ottla completions fish > ~/.config/fish/completions/ottla.fish
  ottla completions zsh > DIR/_ottla    # DIR is in $fpath";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Arguments {
    /// The shell that the script is for
    shell: Shell,
}

pub(super) fn run(Arguments { shell }: Arguments) -> Result {
    // The generator panics at a failed write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "ottla", &mut script);
    Output { json: false }.print(&script, |script| String::from_utf8_lossy(script).into())
}
