//! Makes one bounded line of an event, whatever its message and fields hold.

use std::fmt::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::clock::{Clock, SystemClock};
use crate::text::{abridged, inert};

/// For the message and an `error`, and for any other field.
const PROSE_BYTES_MAX: usize = 4096;
const FIELD_BYTES_MAX: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    Coloured,
    Json,
}

pub(super) struct Line {
    level: Level,
    target: &'static str,
    message: String,
    /// Each with whether a text line has it in quotes.
    fields: Vec<(&'static str, Value, bool)>,
}

impl Line {
    pub fn new(level: Level, target: &'static str, message: &str) -> Self {
        let message = abridged(message, PROSE_BYTES_MAX).into();
        Self { level, target, message, fields: Vec::new() }
    }

    pub fn of(event: &Event) -> Self {
        let mut line = Self::new(*event.metadata().level(), event.metadata().target(), "");
        event.record(&mut line);
        line
    }

    pub fn render(self, style: Style) -> String {
        let now = UNIX_EPOCH + Duration::from_millis(SystemClock.now().unsigned_abs());
        let (time, Self { level, target, .. }) = (humantime::format_rfc3339_millis(now), &self);
        let rest = if style == Style::Json { self.as_json() } else { self.as_text() };
        let rest = inert(&rest);
        match style {
            Style::Plain => format!("{time} {level:>5} {target}: {rest}\n"),
            Style::Coloured => {
                let (colour, dim, off) = (colour(*level), "\x1b[2m", "\x1b[0m");
                format!("{dim}{time}{off} {colour}{level:>5}{off} {dim}{target}:{off} {rest}\n")
            }
            Style::Json => {
                let target = Value::from(*target);
                format!(
                    "{{\"timestamp\":\"{time}\",\"level\":\"{level}\",\"target\":{target},{rest}}}\n"
                )
            }
        }
    }

    fn as_text(&self) -> String {
        let mut text = self.message.clone();
        for (name, value, is_quoted) in &self.fields {
            _ = match value.as_str().filter(|_| !is_quoted) {
                Some(word) => write!(text, " {name}={word}"),
                None => write!(text, " {name}={value}"),
            };
        }
        text
    }

    fn as_json(&self) -> String {
        let mut text = format!("\"message\":{}", Value::from(&*self.message));
        for (name, value, _) in &self.fields {
            _ = write!(text, ",{}:{value}", Value::from(*name));
        }
        text
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.fields.push((field.name(), value.into(), false));
    }

    fn add_text(&mut self, field: &Field, text: &str, is_quoted: bool) {
        match field.name() {
            "message" => self.message = abridged(text, PROSE_BYTES_MAX).into(),
            name => {
                let bytes_max = if name == "error" { PROSE_BYTES_MAX } else { FIELD_BYTES_MAX };
                self.fields.push((name, abridged(text, bytes_max).into(), is_quoted));
            }
        }
    }
}

fn colour(level: Level) -> &'static str {
    match level {
        Level::ERROR => "\x1b[31m",
        Level::WARN => "\x1b[33m",
        Level::INFO => "\x1b[32m",
        _ => "\x1b[34m",
    }
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, text: &str) {
        self.add_text(field, text, true);
    }

    /// An address or an id goes without quotes, and what could pass for further fields does not.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        let is_special = |char: char| char.is_whitespace() || "\"=".contains(char);
        self.add_text(field, &text, text.is_empty() || text.contains(is_special));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.add(field, u64::try_from(value).unwrap_or(u64::MAX));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }
}
