//! DescribeClientQuotas: there are none, and AlterClientQuotas is not served. `kafka-configs` asks
//! before it describes a user.

use super::Context;
use super::admin::{code_and_message, invalid_request};
use super::config_resource::check_distinct;
use crate::wire::describe_client_quotas::{Component, Request, Response};
use crate::wire::{ApiError, ErrorCode};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

pub(super) async fn handle(_: &Context, request: Request) -> Response {
    let outcome = check(&request.components);
    let entries = outcome.is_ok().then(Vec::new);
    let (error_code, error_message) = code_and_message(outcome);
    Response { error_code, error_message, entries, ..Response::default() }
}

fn check(filter: &[Component]) -> Result<(), ApiError> {
    for Component { entity_type, match_type, _match: name } in filter {
        match (entity_type.as_str(), *match_type, name) {
            ("", ..) => return Err(invalid_request("an entity type is empty")),
            ("user" | "client-id" | "ip", EXACT, Some(_)) => {}
            ("user" | "client-id" | "ip", DEFAULT | ANY, None) => {}
            ("user" | "client-id" | "ip", ..) => {
                return Err(invalid_request("an exact match needs a name, and no other takes one"));
            }
            _ => {
                let message = "the entity types are user, client-id and ip";
                return Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message));
            }
        }
    }
    check_distinct(filter.iter().map(|it| it.entity_type.as_str()))?;
    if filter.len() > 1 && filter.iter().any(|it| it.entity_type == "ip") {
        return Err(invalid_request("ip goes with neither user nor client-id"));
    }
    Ok(())
}
