//! Writes the protocol's primitive types into a frame.
//!
//! Fields go into one buffer. Large payloads and file ranges are not copied: the buffer is cut
//! around them. Whatever the values, the frame's lengths agree with its contents.

use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::{ErrorCode, STRING_BYTES_MAX};
use crate::disk::FileRange;
use crate::throttle::throttled;

/// Up to this size, copying a payload costs less than sending it as a piece of its own.
pub(super) const INLINE_BYTES_MAX: usize = 4096;
/// None is copied once the buffer has this size, since no budget covers the copies.
const INLINE_BUFFER_BYTES_MAX: usize = 64 << 10;

/// The length prefix and the correlation id.
const PREAMBLE_BYTES: usize = 8;

/// The pieces of one response, in sending order. None of them is empty.
pub(crate) type Frame = Vec<Payload>;

/// Bytes to send, wherever they are now.
#[derive(Clone, Debug)]
pub(crate) enum Payload {
    Memory(Bytes),
    File(FileRange),
}

impl Payload {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(range) => range.len,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Memory(Bytes::new())
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Memory(a), Self::Memory(b)) => a == b,
            (Self::File(a), Self::File(b)) => {
                Arc::ptr_eq(&a.file, &b.file) && (a.position, a.len) == (b.position, b.len)
            }
            _ => false,
        }
    }
}

pub(crate) trait Encode {
    fn encode(&self, writer: &mut Writer);

    /// Encodes for a version in which this field cannot be null.
    fn encode_non_null(&self, writer: &mut Writer) {
        self.encode(writer);
    }
}

/// A frame in the making.
pub(crate) struct Writer {
    /// Room for the preamble, then everything but the splices.
    buffer: Vec<u8>,
    /// Payloads, each with the position in `buffer` before which it is sent.
    splices: Vec<(usize, Payload)>,
    /// The codes among the fields, each once and without `NONE`.
    pub(super) errors: Vec<ErrorCode>,
    version: i16,
    flexible: bool,
}

impl Writer {
    pub(super) fn new(version: i16, flexible: bool) -> Self {
        let mut buffer = Vec::with_capacity(256);
        buffer.resize(PREAMBLE_BYTES, 0);
        Self { buffer, splices: Vec::new(), errors: Vec::new(), version, flexible }
    }

    pub(super) fn version(&self) -> i16 {
        self.version
    }

    /// Encodes the value of a tagged field apart, because its size has to go first.
    pub(super) fn aside(&self, value: &impl Encode) -> Self {
        let mut writer = Self::new(self.version, self.flexible);
        value.encode(&mut writer);
        writer
    }

    /// Ends a flexible struct with its tagged fields.
    pub(super) fn tagged_fields(&mut self, mut fields: Vec<(u32, Self)>) {
        if !self.flexible {
            return;
        }
        fields.sort_by_key(|&(tag, _)| tag);
        self.varint(fields.len());
        for (tag, value) in fields {
            self.varint(tag as usize);
            self.varint(value.len());
            let shift = self.buffer.len() - PREAMBLE_BYTES;
            self.splices.extend(value.splices.into_iter().map(|(at, piece)| (at + shift, piece)));
            self.put(&value.buffer[PREAMBLE_BYTES..]);
        }
    }

    pub(super) fn into_frame(mut self, correlation_id: i32) -> Frame {
        let Ok(len) = i32::try_from(self.len().saturating_add(size_of_val(&correlation_id))) else {
            // No frame can hold this. An empty reply fails that request and keeps the stream whole.
            throttled!(error, bytes = self.len(), "a response is too large to send");
            return Self::new(self.version, self.flexible).into_frame(correlation_id);
        };
        self.buffer[..4].copy_from_slice(&len.to_be_bytes());
        self.buffer[4..PREAMBLE_BYTES].copy_from_slice(&correlation_id.to_be_bytes());

        let mut rest = Bytes::from(self.buffer);
        let mut frame = Vec::with_capacity(2 * self.splices.len() + 1);
        let mut cut = 0;
        for (at, payload) in self.splices {
            frame.extend([Payload::Memory(rest.split_to(at - cut)), payload]);
            cut = at;
        }
        if !rest.is_empty() {
            frame.push(Payload::Memory(rest));
        }
        frame
    }

    /// For a message that travels inside another, and has no large payloads.
    pub(super) fn into_bytes(self) -> Bytes {
        Bytes::from(self.buffer).slice(PREAMBLE_BYTES..)
    }

    /// The bytes written so far, without the preamble.
    fn len(&self) -> usize {
        let spliced = self.splices.iter().map(|(_, payload)| payload.len());
        spliced.fold(self.buffer.len() - PREAMBLE_BYTES, usize::saturating_add)
    }

    fn put(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }

    /// The length of bytes or of an array. If it overflows, so does the frame, which is not sent.
    fn length(&mut self, len: usize) {
        if self.flexible { self.varint(len.saturating_add(1)) } else { (len as i32).encode(self) }
    }

    /// Null, where `classic` is -1 in the type that the length has if the version is not flexible.
    fn null(&mut self, classic: impl Encode) {
        if self.flexible { self.varint(0) } else { classic.encode(self) }
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            fn encode(&self, writer: &mut Writer) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, f64);

impl Encode for bool {
    fn encode(&self, writer: &mut Writer) {
        i8::from(*self).encode(writer);
    }
}

impl Encode for Uuid {
    fn encode(&self, writer: &mut Writer) {
        writer.put(self.as_bytes());
    }
}

impl Encode for ErrorCode {
    fn encode(&self, writer: &mut Writer) {
        if *self != Self::NONE && !writer.errors.contains(self) {
            writer.errors.push(*self);
        }
        self.0.encode(writer);
    }
}

/// Cut to the protocol's limit, which an error message that quotes a client can exceed.
impl Encode for String {
    fn encode(&self, writer: &mut Writer) {
        let len = self.floor_char_boundary(STRING_BYTES_MAX);
        if writer.flexible {
            writer.length(len);
        } else {
            (len as i16).encode(writer);
        }
        writer.put(&self.as_bytes()[..len]);
    }
}

impl Encode for Payload {
    fn encode(&self, writer: &mut Writer) {
        writer.length(self.len());
        let has_room = writer.buffer.len() < INLINE_BUFFER_BYTES_MAX;
        match self {
            Self::Memory(bytes) if has_room && bytes.len() <= INLINE_BYTES_MAX => writer.put(bytes),
            _ if self.is_empty() => {}
            _ => writer.splices.push((writer.buffer.len(), self.clone())),
        }
    }
}

impl Encode for Bytes {
    fn encode(&self, writer: &mut Writer) {
        Payload::Memory(self.clone()).encode(writer);
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, writer: &mut Writer) {
        writer.length(self.len());
        for element in self {
            element.encode(writer);
        }
    }
}

/// A struct that may be null, and is not.
impl<T: Encode> Encode for Box<T> {
    fn encode(&self, writer: &mut Writer) {
        1_i8.encode(writer);
        T::encode(self, writer);
    }
}

/// A type that has a null, and that is empty by default.
trait Nullable: Encode + Default {
    fn encode_null(writer: &mut Writer) {
        writer.null(-1_i32);
    }
}

impl Nullable for String {
    fn encode_null(writer: &mut Writer) {
        writer.null(-1_i16);
    }
}

impl<T: Encode + Default> Nullable for Box<T> {
    fn encode_null(writer: &mut Writer) {
        (-1_i8).encode(writer);
    }
}

impl Nullable for Bytes {}

impl<T: Encode> Nullable for Vec<T> {}

impl<T: Nullable> Encode for Option<T> {
    fn encode(&self, writer: &mut Writer) {
        match self {
            Some(value) => value.encode(writer),
            None => T::encode_null(writer),
        }
    }

    fn encode_non_null(&self, writer: &mut Writer) {
        self.as_ref().unwrap_or(&T::default()).encode(writer);
    }
}
