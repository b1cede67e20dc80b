//! A row of a table of names, and the messages for a wrong name or value.

use super::Kind;

/// One thing that can be configured, under any of its names. Earlier names beat later ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    /// What a topic calls it. Empty unless it is a topic config.
    pub topic_names: &'static [&'static str],
    /// What the broker's configuration calls it.
    pub names: &'static [&'static str],
    pub kind: Kind,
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

    /// Checks and normalises a value that was given under `name`.
    pub fn check(&self, name: &str, value: &str) -> Result<String, String> {
        self.kind.normalise(value).ok_or_else(|| {
            format!("{name} cannot be {:?}: it must be {}", excerpt(value), self.kind)
        })
    }

    /// Converts a value given under `name`, such as `log.retention.hours`, to the key's own unit.
    pub fn in_own_unit(&self, name: &str, value: &str) -> String {
        let millis = match name.rsplit('.').next() {
            _ if self.names.first() == Some(&name) => return value.to_owned(),
            Some("minutes") => 60_000,
            Some("hours") => 3_600_000,
            _ => return value.to_owned(),
        };
        match value.parse::<i64>() {
            Ok(count) if count > 0 => count.saturating_mul(millis).to_string(),
            _ => value.to_owned(),
        }
    }
}

/// The start of what a user wrote: enough to recognise it, and bounded.
pub(super) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}

/// Says that `name` is no known `noun`, and what was probably meant.
pub(super) fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = excerpt(name);
    let plain = |name: &str| name.to_lowercase().replace(['_', '-'], ".");
    let written = plain(name);
    let nearest = known
        .map(|known| (strsim::damerau_levenshtein(&written, &plain(known)), known))
        .min_by_key(|&(distance, _)| distance)
        .filter(|&(distance, known)| distance <= known.len().div_ceil(4));
    match nearest {
        Some((_, known)) => format!("unknown {noun} {name:?}; did you mean {known}?"),
        None => format!("unknown {noun} {name:?}; docs/configuration.md lists the known ones"),
    }
}
