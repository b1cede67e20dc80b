//! The notation in which messages are described, and from which both directions are derived.
//!
//! ```text
//! acks: i16,                              in every version that has the enclosing struct
//! log_start_offset: i64 [5..] = -1,       from version 5, with a default
//! name: Option<String> [0.., null 12..],  before version 12, `None` is sent as empty
//! cursor: Option<Box<Cursor>>,            a struct that may be null
//! current_leader: Leader [10.., tag 0],   a tagged field, sent unless it has its default
//! ```
//!
//! Fields are listed in wire order, under Kafka's names. A field that a version lacks is skipped
//! on encoding and has its default after decoding. Defaults are Kafka's, except that an `Option`
//! is `None` and an offset in a response is -1, so that an error never reads as offset 0. Tagged
//! fields that only brokers and controllers exchange are left out, and skipped like unknown ones.

/// Where a field is found in one version of a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Absent,
    Inline,
    Tagged(u32),
}

/// Makes the `Request` and `Response` of the calling module an [`Api`](super::Api).
macro_rules! api {
    ($name:ident, key $key:literal, versions $versions:expr, flexible $flexible:literal..) => {
        impl $crate::wire::Api for Request {
            const KEY: i16 = $key;
            const NAME: &str = stringify!($name);
            const VERSIONS: std::ops::RangeInclusive<i16> = $versions;
            const FLEXIBLE_FROM: i16 = $flexible;
            type Response = Response;
        }
    };
}

/// Defines structs that can be decoded and encoded.
macro_rules! messages {
    ($(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty
                $([$versions:pat $(, null $null:pat)? $(, tag $tag:literal)?])?
                $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub(crate) $field: $type,)*
        }

        const _: () = {
            use $crate::wire::decode::{Decode, DecodeError, Reader};
            use $crate::wire::encode::{Encode, Writer};
            use $crate::wire::schema::{Place, first, place};

            impl Default for $name {
                fn default() -> Self {
                    Self { $($field: first!($($default,)? Default::default()),)* }
                }
            }

            impl Decode for $name {
                fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
                    let mut message = Self::default();
                    $(if place!(reader.version() $(, $versions $(, $tag)?)?) == Place::Inline {
                        message.$field = reader.read()?;
                    })*
                    reader.tagged_fields(|tag, reader| {
                        let here = Place::Tagged(tag);
                        $(if place!(reader.version() $(, $versions $(, $tag)?)?) == here {
                            message.$field = reader.read()?;
                        })*
                        Ok(())
                    })?;
                    Ok(message)
                }
            }

            impl Encode for $name {
                fn encode(&self, writer: &mut Writer) {
                    let mut tagged = Vec::new();
                    $(match place!(writer.version() $(, $versions $(, $tag)?)?) {
                        $($(Place::Inline if !matches!(writer.version(), $null) => {
                            self.$field.encode_non_null(writer);
                        })?)?
                        Place::Inline => self.$field.encode(writer),
                        Place::Tagged(tag) if self.$field != Self::default().$field => {
                            tagged.push((tag, writer.aside(&self.$field)));
                        }
                        Place::Tagged(_) | Place::Absent => {}
                    })*
                    writer.tagged_fields(tagged);
                }
            }

            #[cfg(any(test, fuzzing))]
            impl $crate::wire::sample::Sample for $name {
                fn sample(sampler: &mut $crate::wire::sample::Sampler) -> Self {
                    let mut message = Self::default();
                    $(if place!(sampler.version $(, $versions $(, $tag)?)?) != Place::Absent {
                        message.$field = sampler.field(stringify!($field));
                    })*
                    message
                }
            }
        };
    )*};
}

/// The [`Place`] of a field in a version, given the field's versions and tag, if it has them.
macro_rules! place {
    ($version:expr) => {
        Place::Inline
    };
    ($version:expr, $versions:pat $(, $tag:literal)?) => {
        match $version {
            $versions => first!($(Place::Tagged($tag),)? Place::Inline),
            _ => Place::Absent,
        }
    };
}

/// The first of its arguments: gives an optional part of the notation a fallback.
macro_rules! first {
    ($first:expr $(, $fallback:expr)?) => {
        $first
    };
}

pub(super) use {api, first, messages, place};
