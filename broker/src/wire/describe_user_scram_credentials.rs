//! DescribeUserScramCredentials: the mechanisms for which users have a credential.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeUserScramCredentials, key 50, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        users: Option<Vec<UserName>>,
    }

    struct UserName {
        name: String,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        results: Vec<ResponseUser>,
    }

    struct ResponseUser {
        user: String,
        error_code: ErrorCode,
        error_message: Option<String>,
        credential_infos: Vec<CredentialInfo>,
    }

    struct CredentialInfo {
        mechanism: i8,
        iterations: i32,
    }
}
