//! Sizes and times such as `100MB` and `10m`. The SDK reads them, so a setting and a policy's
//! parameter cannot mean different things by the same text.

use std::time::Duration;

use ottla_policy_sdk::{ByteSize, from_parameters};
use serde::Deserialize;

/// What a plain number counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    Bytes,
    /// So many milliseconds.
    Time(u64),
}

impl Unit {
    /// Kafka's names say it, as in `log.retention.hours` and `log.scrub.bytes.per.second`.
    pub fn named_in(name: &str) -> Option<Self> {
        name.split('.').find_map(|word| match word {
            "bytes" => Some(Self::Bytes),
            "ms" => Some(Self::Time(1)),
            "seconds" => Some(Self::Time(1000)),
            "minutes" => Some(Self::Time(60_000)),
            "hours" => Some(Self::Time(3_600_000)),
            _ => None,
        })
    }

    /// How many of this unit `text` comes to, if that is a whole number. Nothing is rounded.
    pub fn count_in(self, text: &str) -> Option<u64> {
        #[derive(Deserialize)]
        struct Parameters {
            time: Duration,
        }
        match self {
            Self::Bytes => text.parse().ok().map(ByteSize::as_u64),
            Self::Time(each) => {
                let Parameters { time } = from_parameters(&[("time", text)]).ok()?;
                let millis = u64::try_from(time.as_millis()).ok()?;
                millis.is_multiple_of(each).then(|| millis / each)
            }
        }
    }

    /// The short way to write `count`, if there is one that is exact.
    pub fn spell(self, count: u64) -> Option<String> {
        let (amount, units): (_, &[(&str, u64)]) = match self {
            Self::Bytes => (count, SIZES),
            Self::Time(each) => (count.checked_mul(each)?, TIMES),
        };
        let (unit, size) = units.iter().find(|it| amount > 0 && amount.is_multiple_of(it.1))?;
        Some(format!("{}{unit}", amount / size))
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Bytes => "it may end in kB, MB, GB or TB, or in KiB, MiB, GiB or TiB",
            Self::Time(1) => "it may end in ms, s, m, h or d",
            Self::Time(_) => "it may end in s, m, h or d, if that makes a whole number",
        }
    }
}

const SIZES: &[(&str, u64)] = &[
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
];
const TIMES: &[(&str, u64)] = &[("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_spelt_reads_back() {
        for (unit, units) in [(Unit::Bytes, SIZES), (Unit::Time(1), TIMES)] {
            for (name, size) in units {
                assert_eq!(unit.spell(7 * size), Some(format!("7{name}")));
                assert_eq!(unit.count_in(&format!("7{name}")), Some(7 * size));
            }
            assert_eq!(
                [0, 1001, i64::MAX as u64].map(|count| unit.spell(count)),
                [None, None, None]
            );
        }
    }
}
