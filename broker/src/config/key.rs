//! A row of a table of names, and the messages for a wrong name or value.

use super::Kind;
use super::units::Unit;
use crate::text::excerpt;

/// One thing that can be configured, under any of its names. Earlier names beat later ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    /// What a topic calls it. Empty unless it is a topic config.
    pub topic_names: &'static [&'static str],
    /// What the broker's configuration calls it.
    pub names: &'static [&'static str],
    pub kind: Kind,
    /// For a size or a time whose name does not say so.
    unit: Option<Unit>,
    pub default: Option<&'static str>,
    /// False for a name that is accepted only because users bring it from Kafka or Confluent.
    pub has_effect: bool,
    /// Whether clients may set it on the running broker, under the first of `names`.
    pub is_alterable: bool,
    /// Whether `listener.name.NAME.` may stand before it.
    pub is_per_listener: bool,
    /// Those that give it besides its `KAFKA_*` form. Earlier ones beat later ones.
    pub variables: &'static [&'static str],
    pub doc: &'static str,
}

impl Key {
    pub const fn new(names: &'static [&'static str], kind: Kind) -> Self {
        Self {
            topic_names: &[],
            names,
            kind,
            unit: None,
            default: None,
            has_effect: true,
            is_alterable: false,
            is_per_listener: false,
            variables: &[],
            doc: "",
        }
    }

    pub const fn topic(topic_names: &'static [&'static str], kind: Kind) -> Self {
        Self { topic_names, ..Self::new(&[], kind) }
    }

    pub const fn broker_wide(self, names: &'static [&'static str]) -> Self {
        Self { names, ..self.alterable() }
    }

    pub const fn alterable(self) -> Self {
        Self { is_alterable: true, ..self }
    }

    pub const fn counted_in(self, unit: Unit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    pub const fn per_listener(self) -> Self {
        Self { is_per_listener: true, ..self }
    }

    pub const fn variables(self, variables: &'static [&'static str]) -> Self {
        Self { variables, ..self }
    }

    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub const fn doc(self, doc: &'static str) -> Self {
        Self { doc, ..self }
    }

    pub const fn no_effect(self, reason: &'static str) -> Self {
        Self { has_effect: false, doc: reason, ..self }
    }

    pub fn is_alterable_as(&self, name: &str) -> bool {
        self.is_alterable && self.names.first() == Some(&name)
    }

    pub fn documentation(&self) -> String {
        if self.has_effect { self.doc.to_owned() } else { format!("No effect: {}", self.doc) }
    }

    /// What a number under `name` counts, if it is a size or a time.
    pub fn unit(&self, name: &str) -> Option<Unit> {
        let is_number = matches!(self.kind, Kind::Int(..) | Kind::Long(..));
        Unit::named_in(name).or(self.unit).filter(|_| is_number)
    }

    /// Checks and normalises a value that was given under `name`. A size or a time becomes a number.
    pub fn check(&self, name: &str, value: &str) -> Result<String, String> {
        let (unit, is_plain) = (self.unit(name), value.trim().parse::<i128>().is_ok());
        let count = unit.filter(|_| !is_plain).and_then(|unit| unit.count_in(value.trim()));
        let count = count.map(|count| count.to_string());
        self.kind.normalise(count.as_deref().unwrap_or(value)).ok_or_else(|| {
            let (value, kind) = (excerpt(value), self.kind);
            match (count, unit.filter(|_| !is_plain)) {
                (Some(count), _) => {
                    format!("{name} cannot be {value:?}, which is {count}: it must be {kind}")
                }
                (_, Some(unit)) => {
                    format!("{name} cannot be {value:?}: it must be {kind}; {}", unit.advice())
                }
                _ => format!("{name} cannot be {value:?}: it must be {kind}"),
            }
        })
    }

    /// Converts a value given under `name`, such as `log.retention.hours`, to the key's own unit.
    pub fn in_own_unit(&self, name: &str, value: &str) -> String {
        let own = self.names.first().and_then(|own| self.unit(own));
        match (own, self.unit(name), value.parse::<i64>()) {
            (Some(Unit::Time(1)), Some(Unit::Time(millis)), Ok(count @ 1..)) => {
                count.saturating_mul(millis as i64).to_string()
            }
            _ => value.to_owned(),
        }
    }
}

/// Without what people vary: the case, and the sign between words.
pub(super) fn flatten(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], ".")
}

/// The `known` name that takes the fewest edits, and at most `edits_max` of its length.
fn nearest_within<'a>(
    name: &str,
    known: impl Iterator<Item = &'a str>,
    edits_max: impl Fn(usize) -> usize,
) -> Option<&'a str> {
    let written = flatten(excerpt(name));
    let near = known.filter(|known| known.len().abs_diff(written.len()) <= edits_max(known.len()));
    near.map(|known| (strsim::osa_distance(&written, &flatten(known)), known))
        .filter(|&(edits, known)| edits <= edits_max(known.len()))
        .min_by_key(|&(edits, _)| edits)
        .map(|(_, known)| known)
}

pub(super) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    nearest_within(name, known, |length| length.div_ceil(4))
}

/// So near that no other program would have called something `name`.
pub(super) fn misspelt<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    nearest_within(name, known, |length| (length / 7).min(2))
}

/// Says that `name` is no known `noun`, and what was probably meant.
pub(super) fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = excerpt(name);
    match nearest(name, known) {
        Some(known) => format!("unknown {noun} {name:?}; did you mean {known}?"),
        None => format!("unknown {noun} {name:?}; docs/configuration.md lists the known ones"),
    }
}
