//! ListTransactions: this broker's transactional ids, by state, producer id, the age of their latest
//! transaction (version 1) and a pattern that matches the whole id (version 2).

use std::collections::{BTreeSet, HashSet};

use super::Context;
use super::find_coordinator::coordinator_of;
use crate::disk;
use crate::group::whole_name_pattern;
use crate::security::acl::{Operation, Resource};
use crate::txn::{Phase, Status};
use crate::wire::ErrorCode;
use crate::wire::list_transactions::{Request, Response, ResponseTransactionState};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let _slot = cx.node.listing_slot.acquire().await;
    let pattern = request.transactional_id_pattern.filter(|pattern| !pattern.is_empty());
    let Ok(pattern) = pattern.as_deref().map(whole_name_pattern).transpose() else {
        return Response {
            error_code: ErrorCode::INVALID_REGULAR_EXPRESSION,
            ..Response::default()
        };
    };
    let states = BTreeSet::from_iter(request.state_filters);
    let producers: HashSet<_> = request.producer_id_filters.into_iter().collect();
    let (now, age_min) = (cx.node.clock.now(), request.duration_filter);
    // As in Kafka, an id that has had no transaction is as old as can be.
    let age = |status: &Status| now.saturating_sub(status.started_at_ms.unwrap_or(-1));
    let mut listed = cx.node.transactions.list(|status| {
        (states.is_empty() || states.contains(status.phase.name()))
            && (producers.is_empty() || producers.contains(&status.producer.id))
            && (age_min < 0 || age(status) > age_min)
    });
    listed.retain(|(id, _)| cx.may(Operation::Describe, Resource::TransactionalId(id)));

    // Clients ask every broker and join the answers.
    let (endpoints, broker_id) = (cx.endpoints(), cx.broker_id);
    let listed = disk::run(move || {
        listed.retain(|(id, _)| {
            coordinator_of(&endpoints, id).is_some_and(|it| it.id == broker_id)
                && pattern.as_ref().is_none_or(|(pattern, _)| pattern.is_match(id))
        });
        listed
    })
    .await;
    let transaction_states =
        Vec::from_iter(listed.into_iter().map(|(id, status)| ResponseTransactionState {
            transactional_id: id.to_string(),
            producer_id: status.producer.id,
            transaction_state: status.phase.name().into(),
        }));
    let unknown = states.into_iter().filter(|name| !Phase::NAMES.contains(&name.as_str()));
    Response { unknown_state_filters: unknown.collect(), transaction_states, ..Response::default() }
}
