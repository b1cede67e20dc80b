//! SaslHandshake: choose a mechanism. After version 0 its messages come as bare frames.

use super::ErrorCode;
use super::schema::{api, messages};

// No version is flexible.
api!(SaslHandshake, key 17, versions 0..=1, flexible 32767..);

messages! {
    struct Request {
        mechanism: String,
    }

    struct Response {
        error_code: ErrorCode,
        mechanisms: Vec<String>,
    }
}
