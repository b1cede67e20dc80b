//! The types of values. Each checks a value as people write it and gives it one spelling.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Bool,
    /// Between two inclusive bounds. Clients are told whether a number has 32 bits or 64.
    Int(i32, i32),
    Long(i64, i64),
    /// From 1 to 9, or -1.
    GzipLevel,
    /// From 0 to 1.
    Ratio,
    OneOf(&'static [&'static str]),
    ListOf(&'static [&'static str]),
    /// A list of `partition:broker`, or `*`.
    Replicas,
    /// Empty, or the name of a policy or of a parameter.
    Name,
    Text,
    /// Text that is never shown.
    Secret,
}

impl Kind {
    pub(super) const fn int_from(min: i32) -> Self {
        Self::Int(min, i32::MAX)
    }

    pub(super) const fn long_from(min: i64) -> Self {
        Self::Long(min, i64::MAX)
    }

    pub fn is_list(self) -> bool {
        matches!(self, Self::ListOf(_) | Self::Replicas)
    }

    /// Whether `text` can name a policy or a parameter. Names become file names and metric labels.
    pub fn is_name(text: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        text.len() <= 100 && !text.starts_with('.') && text.bytes().all(is_plain)
    }

    /// The items of a list value.
    pub fn items(list: &str) -> impl Iterator<Item = &str> {
        list.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// The one spelling of `value`, or `None` if it is not of this kind.
    pub(super) fn normalise(self, value: &str) -> Option<String> {
        let value = value.trim();
        let number = |valid: &dyn Fn(i64) -> bool| {
            value.parse().ok().filter(|&number| valid(number)).map(|number| number.to_string())
        };
        match self {
            Self::Bool => choose(&["true", "false"], value).map(str::to_owned),
            Self::Int(min, max) => Self::Long(min.into(), max.into()).normalise(value),
            Self::Long(min, max) => number(&|number| (min..=max).contains(&number)),
            Self::GzipLevel => number(&|level| matches!(level, -1 | 1..=9)),
            Self::Ratio => {
                let ratio: f64 = value.parse().ok()?;
                (0.0..=1.0).contains(&ratio).then(|| format!("{ratio:?}"))
            }
            Self::OneOf(choices) => choose(choices, value).map(str::to_owned),
            Self::ListOf(choices) => {
                let mut chosen = Vec::new();
                for item in Self::items(value) {
                    let choice = choose(choices, item)?;
                    if !chosen.contains(&choice) {
                        chosen.push(choice);
                    }
                }
                Some(chosen.join(","))
            }
            Self::Replicas => {
                let replicas: Vec<_> = Self::items(value).collect();
                let valid = replicas == ["*"] || replicas.iter().all(|item| is_replica(item));
                valid.then(|| replicas.join(","))
            }
            Self::Name => Self::is_name(value).then(|| value.to_owned()),
            Self::Text | Self::Secret => Some(value.to_owned()),
        }
    }
}

fn choose(choices: &[&'static str], value: &str) -> Option<&'static str> {
    choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(value))
}

fn is_replica(item: &str) -> bool {
    let is_id = |id: &str| id.parse::<u32>().is_ok();
    item.split_once(':').is_some_and(|(partition, broker)| is_id(partition) && is_id(broker))
}

/// Completes "it must be ...".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bool => f.write_str("true or false"),
            Self::Int(min, max) => Self::Long(min.into(), max.into()).fmt(f),
            Self::Long(i64::MIN, i64::MAX) => f.write_str("a whole number"),
            Self::Long(min, i64::MAX) => write!(f, "a whole number, at least {min}"),
            Self::Long(min, max) => write!(f, "a whole number from {min} to {max}"),
            Self::GzipLevel => f.write_str("a whole number from 1 to 9, or -1"),
            Self::Ratio => f.write_str("a number from 0 to 1"),
            Self::OneOf([only]) => f.write_str(only),
            Self::OneOf(choices) => write!(f, "one of {}", choices.join(", ")),
            Self::ListOf(choices) => write!(f, "a list of {}", choices.join(", ")),
            Self::Replicas => f.write_str("a list of partition:broker, or *"),
            Self::Name => f.write_str("a name of up to 100 letters, digits, '.', '_' and '-'"),
            Self::Text | Self::Secret => f.write_str("text"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICIES: Kind = Kind::ListOf(&["compact", "delete"]);

    #[test]
    fn values_as_people_write_them_get_one_spelling() {
        for (kind, written, normal) in [
            (Kind::Bool, " True\r", "true"),
            (Kind::int_from(1), "+007", "7"),
            (Kind::GzipLevel, "-1", "-1"),
            (Kind::Ratio, "1", "1.0"),
            (Kind::OneOf(&["CreateTime"]), "createtime", "CreateTime"),
            (POLICIES, "Delete, compact,delete", "delete,compact"),
            (POLICIES, "", ""),
            (Kind::Replicas, "0:1, 2:1", "0:1,2:1"),
            (Kind::Replicas, "*", "*"),
        ] {
            assert_eq!(kind.normalise(written).as_deref(), Some(normal));
        }
    }

    #[test]
    fn wrong_values_are_refused() {
        for (kind, written) in [
            (Kind::Bool, "yes"),
            (Kind::int_from(1), "0"),
            (Kind::int_from(1), "2147483648"),
            (Kind::long_from(0), "9223372036854775808"),
            (Kind::long_from(0), "1.5"),
            (Kind::long_from(0), ""),
            (Kind::GzipLevel, "0"),
            (Kind::Ratio, "NaN"),
            (POLICIES, "delete,shred"),
            (Kind::Replicas, "*,0:1"),
            (Kind::Replicas, "0"),
        ] {
            assert_eq!(kind.normalise(written), None, "{written:?} as {kind}");
        }
    }
}
