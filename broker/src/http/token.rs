//! The secret that opens the HTTP port to other machines.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

use crate::config::HttpToken;
use crate::disk::{Disk, OsDisk};

/// In the data directory.
pub(super) const FILE_NAME: &str = "http-token";

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("cannot make a token for the HTTP port: {0}; give one with OTTLA_HTTP_TOKEN")]
    Random(getrandom::Error),
    #[error("cannot use {}: {cause}; mend it, or give a token with OTTLA_HTTP_TOKEN", path.display())]
    File { path: PathBuf, cause: io::Error },
}

pub(super) fn make() -> Result<HttpToken, TokenError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(TokenError::Random)?;
    Ok(HttpToken::from_bits(u128::from_be_bytes(bytes)))
}

/// The one that an earlier start has made, or that the operator has put in its place.
pub(crate) fn read(data_dir: &Path) -> Result<Option<HttpToken>, TokenError> {
    let path = data_dir.join(FILE_NAME);
    let parse =
        |text: String| text.trim_start_matches('\u{feff}').parse().map_err(io::Error::other);
    match fs::read_to_string(&path).and_then(parse) {
        Ok(token) => Ok(Some(token)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(TokenError::File { path, cause }),
    }
}

pub(super) fn keep(data_dir: &Path, token: &HttpToken) -> Result<(), TokenError> {
    let path = data_dir.join(FILE_NAME);
    let write = || {
        // Only its owner can read a temporary file.
        let mut draft = NamedTempFile::new_in(data_dir)?;
        writeln!(draft, "{}", token.reveal())?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        OsDisk.sync_dir(data_dir).map_err(io::Error::other)
    };
    write().map_err(|cause| TokenError::File { path, cause })
}

/// Whether an `Authorization` header has the token: as a bearer's, or as any user's password.
pub(super) fn is_in(authorization: &str, token: &HttpToken) -> bool {
    let is_right = |offered: &[u8]| offered.ct_eq(token.reveal().as_bytes()).into();
    let (scheme, credentials) = authorization.split_once(' ').unwrap_or_default();
    let credentials = credentials.trim();
    if scheme.eq_ignore_ascii_case("Basic") {
        let pair = BASE64_STANDARD.decode(credentials).unwrap_or_default();
        pair.splitn(2, |&byte| byte == b':').nth(1).is_some_and(is_right)
    } else {
        scheme.eq_ignore_ascii_case("Bearer") && is_right(credentials.as_bytes())
    }
}
