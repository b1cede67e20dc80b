//! Times, sizes and shares. Their arithmetic saturates, so no fact can make it overflow.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Deserializer, Error, Visitor};
use serde::{Deserialize, Serialize};

use crate::ParameterError;

/// A moment in wall-clock time, to the millisecond.
///
/// ```
/// # use {ottla_policy_sdk::Timestamp, std::time::Duration};
/// let now = Timestamp::from_millis(90_000);
/// let written = now - Duration::from_secs(60);
/// assert_eq!(now.since(written), Duration::from_secs(60));
/// assert_eq!(written.since(now), Duration::ZERO);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of 1970, in UTC.
    pub const EPOCH: Self = Self(0);

    /// From milliseconds since the epoch, as Kafka counts them.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the epoch.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time that has passed since `earlier`, or zero if that is still to come.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

/// An amount of data. As a parameter it is a number of bytes, or has a unit from `kB` to `TiB`.
///
/// ```
/// # use ottla_policy_sdk::ByteSize;
/// assert_eq!("2 GiB".parse(), Ok(ByteSize::mib(2048)));
/// assert_eq!(ByteSize::kib(1) - ByteSize::mib(1), ByteSize::ZERO);
/// assert_eq!(ByteSize::kib(1536).to_string(), "1.5 MiB");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ByteSize(u64);

impl ByteSize {
    /// No bytes.
    pub const ZERO: Self = Self(0);

    /// So many bytes.
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// So many times 1,024 bytes.
    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 10))
    }

    /// So many times 1,024 KiB.
    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    /// So many times 1,024 MiB.
    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    /// The number of bytes.
    pub const fn as_u64(self) -> u64 {
        self.0
    }
}

impl Add for ByteSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for ByteSize {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for ByteSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // In integers, because printing a float would double the size of a small module.
        for (unit, shift) in [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)] {
            let (whole, rest) = (self.0 >> shift, self.0 % (1 << shift));
            if whole > 0 {
                return write!(f, "{whole}.{} {unit}", (rest * 10) >> shift);
            }
        }
        write!(f, "{} B", self.0)
    }
}

impl FromStr for ByteSize {
    type Err = ParameterError;

    fn from_str(text: &str) -> Result<Self, ParameterError> {
        const UNITS: &[(&str, u64)] = &[
            ("", 1),
            ("B", 1),
            ("kB", 1_000),
            ("MB", 1_000_000),
            ("GB", 1_000_000_000),
            ("TB", 1_000_000_000_000),
            ("KiB", 1 << 10),
            ("MiB", 1 << 20),
            ("GiB", 1 << 30),
            ("TiB", 1 << 40),
        ];
        let bytes = quantity(text, UNITS);
        bytes.map(Self).ok_or_else(|| ParameterError::not(text, "a size such as 512MiB or 10GB"))
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Size;

        impl Visitor<'_> for Size {
            type Value = ByteSize;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a size such as \"512MiB\"")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<ByteSize, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_u64<E: Error>(self, bytes: u64) -> Result<ByteSize, E> {
                Ok(ByteSize(bytes))
            }

            fn visit_i64<E: Error>(self, bytes: i64) -> Result<ByteSize, E> {
                bytes.try_into().map(ByteSize).map_err(|_| E::custom("a size cannot be negative"))
            }
        }

        deserializer.deserialize_any(Size)
    }
}

/// A share of a whole, to the nearest thousandth. As a parameter it is a whole percentage: `80%`.
///
/// ```
/// # use ottla_policy_sdk::{ByteSize, Share};
/// let used = Share::between(ByteSize::gib(3), ByteSize::gib(4));
/// assert_eq!(used, Share::percent(75));
/// assert_eq!(used.of(ByteSize::new(200)), ByteSize::new(150));
/// assert_eq!("80%".parse(), Ok(Share::percent(80)));
/// assert_eq!(Share::thousandths(125).to_string(), "12.5%");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Share(u16);

impl Share {
    /// So many hundredths. It may be above 100.
    pub const fn percent(count: u16) -> Self {
        Self(count.saturating_mul(10))
    }

    /// So many thousandths.
    pub const fn thousandths(count: u16) -> Self {
        Self(count)
    }

    /// The share that `part` is of `whole`, or none if that is empty.
    pub fn between(part: ByteSize, whole: ByteSize) -> Self {
        let thousandths = (u128::from(part.0) * 1000).checked_div(whole.0.into()).unwrap_or(0);
        Self(thousandths.try_into().unwrap_or(u16::MAX))
    }

    /// The number of thousandths.
    pub const fn as_thousandths(self) -> u16 {
        self.0
    }

    /// This share of `whole`.
    pub fn of(self, whole: ByteSize) -> ByteSize {
        // In two parts, since WebAssembly is slow at wider integers.
        let (share, thousands, rest) = (u64::from(self.0), whole.0 / 1000, whole.0 % 1000);
        ByteSize(thousands.saturating_mul(share).saturating_add(rest * share / 1000))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 10, self.0 % 10) {
            (percent, 0) => write!(f, "{percent}%"),
            (percent, tenths) => write!(f, "{percent}.{tenths}%"),
        }
    }
}

impl FromStr for Share {
    type Err = ParameterError;

    fn from_str(text: &str) -> Result<Self, ParameterError> {
        let thousandths = quantity(text, &[("%", 10)]).and_then(|count| count.try_into().ok());
        thousandths.map(Self).ok_or_else(|| ParameterError::not(text, "a percentage such as 80%"))
    }
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Percentage;

        impl Visitor<'_> for Percentage {
            type Value = Share;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a percentage such as \"80%\"")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Share, E> {
                text.parse().map_err(E::custom)
            }

            /// As it is serialised. Parameters are always text.
            fn visit_u64<E: Error>(self, thousandths: u64) -> Result<Share, E> {
                Ok(Share(thousandths.try_into().unwrap_or(u16::MAX)))
            }
        }

        deserializer.deserialize_any(Percentage)
    }
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, ParameterError> {
    const UNITS: &[(&str, u64)] =
        &[("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let duration = quantity(text, UNITS).map(Duration::from_millis);
    duration.ok_or_else(|| ParameterError::not(text, "a duration such as 500ms, 30s, 5m, 2h or 7d"))
}

/// Reads a whole number followed by one of `units`.
fn quantity(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let (_, factor) = units.iter().find(|(name, _)| *name == unit.trim_ascii())?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}
