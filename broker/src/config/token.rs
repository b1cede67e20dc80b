//! The HTTP port's token, as users write it.

use std::fmt;
use std::str::FromStr;

use super::Kind::Secret;
use super::key::Key;

pub(super) const NAME: &str = "http.token";

pub(super) static TOKEN_KEYS: &[Key] = &[Key::new(&[NAME], Secret)
    .variables(&["OTTLA_HTTP_TOKEN"])
    .doc("What the HTTP port asks for, on loopback too. Unset: off loopback, one is made.")];

/// Guesses are not slowed down, so a token must be too long for them.
const LENGTH_MIN: usize = 16;

#[derive(Clone)]
pub(crate) struct HttpToken(String);

impl HttpToken {
    pub fn from_bits(bits: u128) -> Self {
        Self(format!("{bits:032x}"))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl FromStr for HttpToken {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() >= LENGTH_MIN && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "a token has at least {LENGTH_MIN} ASCII characters and no spaces, as from `openssl \
             rand -hex 16`"
        ))
    }
}

impl fmt::Debug for HttpToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
