//! DescribeClientQuotas: the quotas of users, client ids and addresses.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeClientQuotas, key 48, versions 0..=1, flexible 1..);

messages! {
    struct Request {
        components: Vec<Component>,
        strict: bool,
    }

    struct Component {
        entity_type: String,
        match_type: i8,
        /// Kafka calls it `match`.
        _match: Option<String>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        entries: Option<Vec<Entry>>,
    }

    struct Entry {
        entity: Vec<Entity>,
        values: Vec<Value>,
    }

    struct Entity {
        entity_type: String,
        entity_name: Option<String>,
    }

    struct Value {
        key: String,
        value: f64,
    }
}
