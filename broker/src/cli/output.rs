//! Prints a command's result, for people or as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::Result;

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
        match io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// A line that a terminal only shows. JSON stays JSON.
pub(super) fn printable(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    for char in line.chars() {
        if char.is_control() {
            text += &format!("\\u{:04x}", u32::from(char))
        } else {
            text.push(char)
        }
    }
    text
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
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
