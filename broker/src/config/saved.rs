//! Text files as people save them, whatever their syntax.
//!
//! A message names the line but never quotes it, since it may hold a secret.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use toml::de::DeTable;

const FILE_BYTES_MAX: u64 = 1 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub(crate) struct LineError {
    pub(super) line: usize,
    pub(super) problem: String,
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path)?.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 {
        ..=FILE_BYTES_MAX => Ok(bytes),
        _ => Err(io::Error::other("it is over 1 MiB")),
    }
}

/// From UTF-8, or from UTF-16 with a byte-order mark. Every line ends in `\n`.
pub(super) fn decode(bytes: &[u8]) -> Result<String, LineError> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let is_garbled = |line: &str| {
        let is_comment = line.trim_start().starts_with(['#', '!']);
        line.contains('\0') || line.contains(char::REPLACEMENT_CHARACTER) && !is_comment
    };
    match text.lines().position(is_garbled) {
        None => Ok(text),
        Some(index) => {
            Err(LineError { line: index + 1, problem: "not UTF-8; save the file as UTF-8".into() })
        }
    }
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Text from a web page or a word processor looks right, so any other message would mislead.
pub(super) fn check_lookalikes(text: &str) -> Result<(), &'static str> {
    let is_lookalike = |c: char| !c.is_ascii() && (c.is_whitespace() || "‘’“”\u{200b}".contains(c));
    match text.contains(is_lookalike) {
        true => Err("the line has a no-break space or curly quotes: type it again"),
        false => Ok(()),
    }
}

/// TOML, with two things mended that it lacks and people write: `True`, and `100MB` without quotes.
pub(crate) struct Toml(pub String);

impl Toml {
    pub fn decode(bytes: &[u8]) -> Result<Self, LineError> {
        let mut text = decode(bytes)?;
        // The parser says where they are not in a string.
        let (_, errors) = DeTable::parse_recoverable(&text);
        let mut offsets = BTreeSet::new();
        for span in errors.iter().filter_map(toml::de::Error::span) {
            offsets.insert(span.start);
            if let Some(word) = text.get_mut(span)
                && (word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false"))
            {
                word.make_ascii_lowercase();
            }
        }
        let mut end = 0;
        let lines = text.split_inclusive('\n').map(|line| {
            end += line.len();
            let is_faulty = offsets.range(end - line.len()..end).next().is_some();
            is_faulty.then(|| quote_quantity(line)).flatten().unwrap_or_else(|| line.into())
        });
        Ok(Self(lines.collect()))
    }

    /// With the `remedy`, unless the line has a better one.
    pub fn explain(&self, error: &toml::de::Error, remedy: &str) -> LineError {
        let line = line_at(&self.0, error.span().unwrap_or_default().start);
        let lookalike = self.0.lines().nth(line - 1).and_then(|it| check_lookalikes(it).err());
        let parts = [error.message(), lookalike.unwrap_or(remedy)];
        let problem = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("; ");
        LineError { line, problem }
    }
}

fn quote_quantity(line: &str) -> Option<String> {
    let (name, rest) = line.split_once('=')?;
    let value = rest.split('#').next()?.trim();
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_quantity = unit != value && unit.trim().bytes().all(|it| it.is_ascii_alphabetic());
    (is_quantity && !unit.is_empty()).then(|| format!("{name}= '{value}'\n"))
}
