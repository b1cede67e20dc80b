//! Kafka's encoding, for the one flexible version of each request that this client sends. It is
//! written by hand so that a request can borrow its batches, and a reply is read where it lies.

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes};

#[derive(Clone, Copy, Debug)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    OffsetCommit = 8,
    FindCoordinator = 10,
    InitProducerId = 22,
}

impl Api {
    /// What the Java client of Kafka 4.4 sends.
    fn version(self) -> i16 {
        match self {
            Self::Produce | Self::Metadata => 13,
            Self::Fetch => 18,
            Self::ListOffsets => 11,
            Self::OffsetCommit => 10,
            Self::FindCoordinator => 6,
            Self::InitProducerId => 5,
        }
    }
}

pub type TopicId = [u8; 16];

/// An error code in a reply.
#[derive(Debug)]
pub struct Refusal(pub i16);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the broker answered with error code {}", self.0)
    }
}

impl std::error::Error for Refusal {}

pub fn put_varint(bytes: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

pub struct Request {
    fields: Vec<u8>,
    /// Each with the length that `fields` had when it was added.
    borrowed: Vec<(usize, Bytes)>,
}

impl Request {
    pub fn new(api: Api) -> Self {
        const CLIENT_ID: &[u8] = b"load";
        let mut request = Self { fields: Vec::with_capacity(256), borrowed: Vec::new() };
        // The size and the correlation id are filled in by `finish`.
        request.i32(0).i16(api as i16).i16(api.version()).i32(0);
        request.i16(CLIENT_ID.len() as i16).raw(CLIENT_ID).end();
        request
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.fields.extend_from_slice(bytes);
        self
    }

    pub fn i8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// The length of an array, or of bytes.
    pub fn length(&mut self, length: usize) -> &mut Self {
        put_varint(&mut self.fields, length + 1);
        self
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.length(text.len()).raw(text.as_bytes())
    }

    pub fn null(&mut self) -> &mut Self {
        self.i8(0)
    }

    /// Ends a structure, with no tagged fields.
    pub fn end(&mut self) -> &mut Self {
        self.i8(0)
    }

    pub fn borrow(&mut self, bytes: Bytes) -> &mut Self {
        self.borrowed.push((self.fields.len(), bytes));
        self
    }

    /// The frame, in pieces.
    pub fn finish(mut self, correlation_id: i32, pieces: &mut impl Extend<Bytes>) {
        let borrowed_bytes: usize = self.borrowed.iter().map(|(_, it)| it.len()).sum();
        let size = self.fields.len() + borrowed_bytes - 4;
        (&mut self.fields[..]).put_u32(size as u32);
        (&mut self.fields[8..]).put_i32(correlation_id);
        let (fields, mut done) = (Bytes::from(self.fields), 0);
        for (at, bytes) in self.borrowed {
            pieces.extend([fields.slice(done..at), bytes]);
            done = at;
        }
        pieces.extend([fields.slice(done..)]);
    }
}

/// What is left of a reply.
pub struct Reply<'a>(pub &'a [u8]);

impl<'a> Reply<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).context("a reply ends too soon")
    }

    pub fn skip(&mut self, length: usize) -> Result<&mut Self> {
        self.take(length)?;
        Ok(self)
    }

    pub fn i16(&mut self) -> Result<i16> {
        Ok(self.0.try_get_i16()?)
    }

    pub fn i32(&mut self) -> Result<i32> {
        Ok(self.0.try_get_i32()?)
    }

    pub fn i64(&mut self) -> Result<i64> {
        Ok(self.0.try_get_i64()?)
    }

    /// An error code, which must be none.
    pub fn ok(&mut self) -> Result<&mut Self> {
        match self.i16()? {
            0 => Ok(self),
            code => Err(Refusal(code).into()),
        }
    }

    fn varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.0.try_get_u8()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("a reply has a varint that is too long")
    }

    /// The length of an array. Null counts as empty.
    pub fn length(&mut self) -> Result<usize> {
        Ok(self.varint()?.saturating_sub(1))
    }

    /// The start of an array of one element.
    pub fn one(&mut self) -> Result<&mut Self> {
        let length = self.length()?;
        ensure!(length == 1, "a reply has {length} answers to one question");
        Ok(self)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    pub fn skip_string(&mut self) -> Result<&mut Self> {
        self.skip_array(1)
    }

    pub fn skip_array(&mut self, element_bytes: usize) -> Result<&mut Self> {
        let length = self.length()?;
        self.skip(length * element_bytes)
    }

    /// A host and a port.
    pub fn address(&mut self) -> Result<String> {
        Ok(format!("{}:{}", str::from_utf8(self.bytes()?)?, self.i32()?))
    }

    /// Ends a structure, passing over its tagged fields.
    pub fn end(&mut self) -> Result<&mut Self> {
        for _ in 0..self.varint()? {
            let (_tag, length) = (self.varint()?, self.varint()?);
            self.skip(length)?;
        }
        Ok(self)
    }
}
