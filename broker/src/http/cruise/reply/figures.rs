//! Cruise Control's units, and its ways of writing values as text.

use std::fmt::Display;

use serde_json::Value;

pub const UNMEASURED: &str = "-";

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// Rounded up, so that only nothing at all is 0.
pub fn whole_megabytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

pub fn kilobytes(bytes: u64) -> f64 {
    bytes as f64 / 1024.0
}

pub fn decimal(figure: impl Into<Option<f64>>) -> String {
    figure.into().map_or(UNMEASURED.into(), |figure| format!("{figure:.3}"))
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

/// Without quotes: `{state: RUNNING, goals: [a, b]}`.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => UNMEASURED.into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => decimal(number.as_f64()),
        Value::Array(items) => list(items.iter().map(plain)),
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| format!("{name}: {}", plain(value)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        _ => value.to_string(),
    }
}

/// Columns aligned to the right, with commas between the values of a row.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = Vec::from_iter([headings.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |(index, row): (usize, &[String; N])| {
        // A wider format panics.
        let cells = row.iter().zip(widths.map(|width| width.min(256)));
        let cells = Vec::from_iter(cells.map(|(cell, width)| format!("{cell:>width$}")));
        cells.join(if index == 0 { "  " } else { ", " }) + "\n"
    };
    rows.iter().enumerate().map(line).collect()
}

/// All zero if there are no figures.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub mean: f64,
    pub max: f64,
    pub min: f64,
    pub deviation: f64,
}

impl Spread {
    pub fn of(figures: impl Iterator<Item = f64>) -> Self {
        let figures = Vec::from_iter(figures);
        let Some(&first) = figures.first() else { return Self::default() };
        let mean = figures.iter().sum::<f64>() / figures.len() as f64;
        let squares: f64 = figures.iter().map(|figure| (figure - mean).powi(2)).sum();
        let [max, min] = [f64::max, f64::min].map(|pick| figures.iter().copied().fold(first, pick));
        Self { mean, max, min, deviation: (squares / figures.len() as f64).sqrt() }
    }
}
