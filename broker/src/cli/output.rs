//! Prints a command's result, for people or as JSON. Nothing in it can act on the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use super::Result;
use crate::text::{abridged, inert};

const VALUE_BYTES_MAX: usize = 2048;
const ERROR_BYTES_MAX: usize = 64 << 10;

#[derive(clap::Args)]
pub(super) struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn print<T: Serialize + ?Sized>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result {
        let text =
            if self.json { serde_json::to_string_pretty(value)? + "\n" } else { text(value) };
        let text = Vec::from_iter(text.split('\n').map(inert)).join("\n");
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// For what a client, file, store or policy has supplied: it is bounded, and begins no line.
pub(super) fn shown(value: impl Display) -> String {
    inert(&abridged(&value.to_string(), VALUE_BYTES_MAX)).into()
}

/// Further lines are indented, so that none of them can pass for another error or for the log's.
pub(super) fn error(error: &str) -> String {
    let error = abridged(error, ERROR_BYTES_MAX);
    format!("error: {}\n", Vec::from_iter(error.lines().map(inert)).join("\n    "))
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let rows = Vec::from_iter(rows.iter().map(|row| row.each_ref().map(shown)));
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let padding = |cell: &str, width: usize| " ".repeat(width - cell.chars().count() + 2);
        let cells =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &padding(cell, width));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// As it has to be typed.
pub(super) fn shell_word(word: &str) -> String {
    if word.chars().all(|it| it.is_alphanumeric() || "=.,:/_-".contains(it)) {
        return word.into();
    }
    format!("'{}'", word.replace(char::is_control, " ").replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_quoted_only_if_a_shell_needs_that() {
        assert_eq!(shell_word("../a-b/c.wasm"), "../a-b/c.wasm");
        assert_eq!(shell_word("it's $5"), r"'it'\''s $5'");
    }
}
