//! AlterUserScramCredentials: give users a credential, or take one away.

use bytes::Bytes;

use super::ErrorCode;
use super::schema::{api, messages};

api!(AlterUserScramCredentials, key 51, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        deletions: Vec<Deletion>,
        upsertions: Vec<Upsertion>,
    }

    struct Deletion {
        name: String,
        mechanism: i8,
    }

    struct Upsertion {
        name: String,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Bytes,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<ResponseUser>,
    }

    struct ResponseUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
