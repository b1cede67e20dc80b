//! SaslAuthenticate: one message of a mechanism, and the reply to it.

use bytes::Bytes;

use super::ErrorCode;
use super::schema::{api, messages};

api!(SaslAuthenticate, key 36, versions 0..=2, flexible 2..);

messages! {
    struct Request {
        auth_bytes: Bytes,
    }

    struct Response {
        error_code: ErrorCode,
        error_message: Option<String>,
        auth_bytes: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
