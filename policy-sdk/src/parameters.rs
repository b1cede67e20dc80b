//! Turns a policy's parameters, which are names and text, into its own type.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, IntoDeserializer, MapAccess, Visitor,
};
use serde::forward_to_deserialize_any;

use crate::units::parse_duration;

/// Makes a policy from its parameters, as the broker does when it loads the module.
///
/// Each field is read from the parameter of its name. It may be a string, a number, a `bool`, a
/// [`Duration`](std::time::Duration) (`500ms`, `30s`, `5m`, `2h`, `7d`), a
/// [`ByteSize`](crate::ByteSize), a [`Share`](crate::Share), an enum without data, an `Option` of
/// those, or a list of them separated by commas. A parameter that no field takes is an error. A
/// unit struct takes none.
///
/// A topic's config `policy.param.NAME` replaces the parameter `NAME` for that topic. Topics whose
/// parameters differ are decided in separate calls.
///
/// ```
/// # use {ottla_policy_sdk::from_parameters, std::time::Duration};
/// #[derive(Debug, serde::Deserialize)]
/// struct Idle {
///     after: Duration,
///     #[serde(default)]
///     except: Vec<String>,
/// }
///
/// let idle: Idle = from_parameters(&[("after", "2h"), ("except", "audit, billing")])?;
/// assert_eq!(idle.after, Duration::from_secs(7200));
/// assert_eq!(idle.except, ["audit", "billing"]);
///
/// let error = from_parameters::<Idle>(&[("aftre", "2h")]).unwrap_err();
/// assert_eq!(error.to_string(), "parameter `aftre`: the policy has no such parameter");
/// # Ok::<(), ottla_policy_sdk::ParameterError>(())
/// ```
pub fn from_parameters<P: DeserializeOwned>(
    parameters: &[(&str, &str)],
) -> Result<P, ParameterError> {
    P::deserialize(Parameters(parameters))
}

/// Reads one parameter, as [`from_parameters`] reads a field.
pub(crate) fn from_text<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, ParameterError> {
    T::deserialize(Text(text)).map_err(|error| error.about(name))
}

/// The parameters that a policy takes.
pub(crate) fn names<P: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    _ = P::deserialize(Names(&mut names));
    names
}

/// Gives no data, and notes which fields were asked for.
struct Names<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for Names<'_> {
    type Error = ParameterError;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Visited<'de, V> {
        Err(ParameterError::unknown())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Visited<'de, V> {
        *self.0 = fields;
        Err(ParameterError::unknown())
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Says which parameter is wrong, and how.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParameterError(String);

impl ParameterError {
    pub(crate) fn not(text: &str, expected: &str) -> Self {
        Self(format!("`{text}` is not {expected}"))
    }

    fn unknown() -> Self {
        Self("the policy has no such parameter".into())
    }

    fn about(self, name: &str) -> Self {
        Self(format!("parameter `{name}`: {self}"))
    }
}

impl fmt::Display for ParameterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParameterError {}

impl Error for ParameterError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn missing_field(name: &'static str) -> Self {
        Self(format!("parameter `{name}` is missing"))
    }
}

type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, ParameterError>;

/// The parameters that are still to be read.
struct Parameters<'a>(&'a [(&'a str, &'a str)]);

impl<'de> Deserializer<'de> for Parameters<'_> {
    type Error = ParameterError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_map(self)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Visited<'de, V> {
        match self.0.first() {
            None => visitor.visit_unit(),
            Some((name, _)) => Err(ParameterError::unknown().about(name)),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Parameters<'_> {
    type Error = ParameterError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ParameterError> {
        self.0.first().map(|(name, _)| seed.deserialize(Text(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, ParameterError> {
        let (name, value) = self.0.split_off_first().ok_or_else(ParameterError::unknown)?;
        seed.deserialize(Text(value)).map_err(|error| error.about(name))
    }
}

/// A value, which is parsed as whatever type asks for it.
struct Text<'a>(&'a str);

macro_rules! parse {
    ($($deserialize:ident $visit:ident $expected:literal,)*) => {$(
        fn $deserialize<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
            visitor.$visit(self.0.parse().map_err(|_| ParameterError::not(self.0, $expected))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Text<'_> {
    type Error = ParameterError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_str(self.0)
    }

    parse! {
        deserialize_bool visit_bool "true or false",
        deserialize_i8 visit_i64 "a whole number",
        deserialize_i16 visit_i64 "a whole number",
        deserialize_i32 visit_i64 "a whole number",
        deserialize_i64 visit_i64 "a whole number",
        deserialize_u8 visit_u64 "a whole number, 0 or more",
        deserialize_u16 visit_u64 "a whole number, 0 or more",
        deserialize_u32 visit_u64 "a whole number, 0 or more",
        deserialize_u64 visit_u64 "a whole number, 0 or more",
        deserialize_f32 visit_f64 "a number",
        deserialize_f64 visit_f64 "a number",
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Visited<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let items = self.0.split(',').map(str::trim_ascii).filter(|item| !item.is_empty());
        SeqDeserializer::new(items.map(Text)).deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Visited<'de, V> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        _: &[&str],
        visitor: V,
    ) -> Visited<'de, V> {
        if name != "Duration" {
            return self.deserialize_any(visitor);
        }
        // Serde reads the standard library's `Duration` as a struct with these two fields.
        let duration = parse_duration(self.0)?;
        let fields = [("secs", duration.as_secs()), ("nanos", duration.subsec_nanos().into())];
        visitor.visit_map(MapDeserializer::new(fields.into_iter()))
    }

    /// Serde skips a value in this way when no field has its name.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Visited<'de, V> {
        Err(ParameterError::unknown())
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map identifier
    }
}

impl IntoDeserializer<'_, ParameterError> for Text<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde::Deserialize;

    use super::*;
    use crate::ByteSize;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Everything {
        count: u8,
        share: f64,
        strict: bool,
        ceiling: Option<Duration>,
        budget: ByteSize,
        volumes: Vec<i32>,
        order: Option<Order>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Order {
        ColdestFirst,
    }

    #[test]
    fn text_becomes_the_type_of_its_field() {
        let parsed = from_parameters(&[
            ("count", "3"),
            ("share", "0.5"),
            ("strict", "true"),
            ("ceiling", "1500ms"),
            ("budget", "10 MB"),
            ("volumes", "1, -2"),
            ("order", "coldest-first"),
        ]);
        let expected = Everything {
            count: 3,
            share: 0.5,
            strict: true,
            ceiling: Some(Duration::from_millis(1500)),
            budget: ByteSize::new(10_000_000),
            volumes: vec![1, -2],
            order: Some(Order::ColdestFirst),
        };
        assert_eq!(parsed, Ok(expected));
    }

    #[test]
    fn a_wrong_value_is_refused_by_name() {
        for (name, value) in [
            ("count", "256"),
            ("count", "-1"),
            ("strict", "yes"),
            ("ceiling", "10"),
            ("ceiling", "99999999999999999d"),
            ("budget", "1.5GiB"),
            ("volumes", "1,two"),
            ("order", "hottest-first"),
            ("colour", "red"),
        ] {
            let error = from_parameters::<Everything>(&[(name, value)]).unwrap_err().to_string();
            assert!(error.starts_with(&format!("parameter `{name}`: ")), "{error}");
        }
    }

    #[test]
    fn a_unit_struct_takes_no_parameters() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Plain;

        assert_eq!(from_parameters(&[]), Ok(Plain));
        assert!(from_parameters::<Plain>(&[("count", "1")]).is_err());
        assert!(names::<Plain>().is_empty());
    }

    #[test]
    fn the_names_of_the_parameters_are_the_fields() {
        assert_eq!(names::<Everything>()[..3], ["count", "share", "strict"]);
    }
}
