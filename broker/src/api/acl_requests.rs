//! What the APIs that manage ACLs share.

use super::Context;
use super::admin::invalid_request;
use crate::security::acl::{Filter, Matching, STANDARD_CLASS};
use crate::wire::describe_acls::Request;
use crate::wire::{ApiError, ErrorCode};

/// In a filter, in the place of any term.
const ANY: i8 = 1;
/// In a filter, in the place of the pattern.
const MATCH: i8 = 2;
/// Kafka's limit on what one request changes.
const ENTRIES_MAX: usize = 10_000;

/// Whether a request with this many rules or filters can be served at all.
pub(super) fn check(cx: &Context, entries: usize) -> Result<(), ApiError> {
    if !cx.node.authorizer.is_enforcing() {
        let message = format!(
            "no authorizer is configured; start the broker with \
             authorizer.class.name={STANDARD_CLASS}"
        );
        return Err(ApiError::new(ErrorCode::SECURITY_DISABLED, message));
    }
    if entries > ENTRIES_MAX {
        return Err(invalid_request(format!("send at most {ENTRIES_MAX} at once")));
    }
    Ok(())
}

pub(super) fn term<T: TryFrom<i8, Error = String>>(code: i8) -> Result<T, ApiError> {
    T::try_from(code).map_err(invalid_request)
}

pub(super) fn filter(asked: Request) -> Result<Filter, ApiError> {
    fn unless_any<T: TryFrom<i8, Error = String>>(code: i8) -> Result<Option<T>, ApiError> {
        (code != ANY).then(|| term(code)).transpose()
    }
    Ok(Filter {
        resource: unless_any(asked.resource_type_filter)?,
        matching: match asked.pattern_type_filter {
            MATCH => Matching::Resource,
            code => Matching::Rules(unless_any(code)?),
        },
        name: asked.resource_name_filter,
        principal: asked.principal_filter,
        host: asked.host_filter,
        operation: unless_any(asked.operation)?,
        permission: unless_any(asked.permission_type)?,
    })
}
