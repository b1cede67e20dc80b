//! Bytes that must not be shown or guessed.

use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// Compares in constant time, has no `Debug` form to speak of, and is stored as base64.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Secret(pub(super) Vec<u8>);

impl Secret {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    /// From the operating system, since the broker's own generator can be predicted.
    pub fn random() -> io::Result<Self> {
        let mut bytes = vec![0; 24];
        getrandom::fill(&mut bytes)
            .map_err(|cause| io::Error::other(format!("cannot get random bytes: {cause}")))?;
        Ok(Self(bytes))
    }

    pub(super) fn base64(&self) -> String {
        STANDARD.encode(&self.0)
    }

    pub(super) fn from_base64(text: &str) -> Option<Self> {
        STANDARD.decode(text).ok().map(Self)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_slice().ct_eq(other.0.as_slice()).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl From<Secret> for String {
    fn from(secret: Secret) -> Self {
        secret.base64()
    }
}

impl TryFrom<String> for Secret {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::from_base64(&text).ok_or("a key is not base64")
    }
}
