//! Reads the protocol's primitive types from bytes that a stranger sent.
//!
//! Every length is checked against what is left of the frame before it is used, and all the
//! arrays of a request share one allowance of elements.

use bytes::{Buf, Bytes};
use uuid::Uuid;

use super::{ErrorCode, Payload, STRING_BYTES_MAX};

/// How many array elements and tagged fields one request may hold. An element can be one byte on
/// the wire and a hundred in memory, so the size of the frame alone is no useful bound.
pub(super) const ELEMENTS_MAX: usize = 250_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("the request ends in the middle of a field")]
    Truncated,
    #[error("version {version} of {api} is not supported")]
    UnsupportedVersion { api: &'static str, version: i16 },
    #[error("a field has the negative length {0}")]
    NegativeLength(i32),
    #[error("a field that needs a value is null")]
    UnexpectedNull,
    #[error("a variable-length integer does not fit in 32 bits")]
    VarintTooLong,
    #[error("a string of {0} bytes is over the limit of {STRING_BYTES_MAX}")]
    StringTooLong(usize),
    #[error("the request has more than {ELEMENTS_MAX} array elements and tagged fields")]
    TooManyElements,
}

pub(crate) trait Decode: Sized {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError>;
}

/// The unread part of a frame.
pub(crate) struct Reader {
    rest: Bytes,
    version: i16,
    flexible: bool,
    elements_left: usize,
}

impl Reader {
    pub(super) fn new(frame: Bytes) -> Self {
        Self { rest: frame, version: 0, flexible: false, elements_left: ELEMENTS_MAX }
    }

    pub(super) fn set_version(&mut self, version: i16, flexible: bool) {
        self.version = version;
        self.flexible = flexible;
    }

    pub(super) fn version(&self) -> i16 {
        self.version
    }

    pub(super) fn read<T: Decode>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    /// Reads the tagged fields that end a flexible struct. `field` sees the bytes of one field at
    /// a time, and whatever it leaves unread is skipped.
    pub(super) fn tagged_fields(
        &mut self,
        mut field: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        let count = self.varint()? as usize;
        self.spend_elements(count)?;
        for _ in 0..count {
            let tag = self.varint()?;
            let len = self.varint()? as usize;
            let value = self.take(len)?;
            let after = std::mem::replace(&mut self.rest, value);
            field(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    fn spend_elements(&mut self, count: usize) -> Result<(), DecodeError> {
        let left = self.elements_left.checked_sub(count);
        self.elements_left = left.ok_or(DecodeError::TooManyElements)?;
        Ok(())
    }

    fn take(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        if len > self.rest.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(self.rest.split_to(len))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = *self.rest.first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest.advance(N);
        Ok(bytes)
    }

    fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return u32::try_from(value).map_err(|_| DecodeError::VarintTooLong);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    /// A length, or `None` for null. `Classic` is its type where the version is not flexible.
    fn length<Classic: Decode + Into<i32>>(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            return Ok((self.varint()? as usize).checked_sub(1));
        }
        match self.read::<Classic>()?.into() {
            -1 => Ok(None),
            len => usize::try_from(len).map(Some).map_err(|_| DecodeError::NegativeLength(len)),
        }
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Decode for $type {
            fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.fixed().map(Self::from_be_bytes)
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, f64);

impl Decode for bool {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<i8>()? != 0)
    }
}

impl Decode for Uuid {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.fixed().map(Self::from_bytes)
    }
}

impl Decode for ErrorCode {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read().map(Self)
    }
}

impl Decode for Option<String> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        let Some(len) = reader.length::<i16>()? else { return Ok(None) };
        if len > STRING_BYTES_MAX {
            return Err(DecodeError::StringTooLong(len));
        }
        let bytes = reader.rest.get(..len).ok_or(DecodeError::Truncated)?;
        // Like Kafka: C and Go clients put any bytes in client ids and commit metadata.
        let string = String::from_utf8_lossy(bytes).into_owned();
        reader.rest.advance(len);
        Ok(Some(string))
    }
}

/// A slice of the frame, which keeps all of the frame alive: copy it to keep it for long.
impl Decode for Option<Bytes> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.length::<i32>()?.map(|len| reader.take(len)).transpose()
    }
}

impl<T: Decode> Decode for Option<Vec<T>> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        let Some(count) = reader.length::<i32>()? else { return Ok(None) };
        reader.spend_elements(count)?;
        // The vector grows with the elements that are really there, not with the claimed count.
        (0..count).map(|_| reader.read()).collect::<Result<_, _>>().map(Some)
    }
}

/// A struct that may be null.
impl<T: Decode> Decode for Option<Box<T>> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        (reader.read::<i8>()? >= 0).then(|| reader.read().map(Box::new)).transpose()
    }
}

impl Decode for String {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read::<Option<Self>>()?.ok_or(DecodeError::UnexpectedNull)
    }
}

impl Decode for Bytes {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read::<Option<Self>>()?.ok_or(DecodeError::UnexpectedNull)
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read::<Option<Self>>()?.ok_or(DecodeError::UnexpectedNull)
    }
}

impl Decode for Payload {
    fn decode(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read().map(Self::Memory)
    }
}
