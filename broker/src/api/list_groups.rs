//! ListGroups: this broker's groups, or those in given states (version 4) and of given types (version 5).

use std::collections::HashSet;

use super::Context;
use super::find_coordinator::coordinator_of;
use crate::security::acl::{Operation, Resource};
use crate::wire::list_groups::{Group, Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (state_matches, type_matches) =
        (filter(request.states_filter), filter(request.types_filter));
    // Clients ask every broker and join the answers.
    let (endpoints, mut groups) = (cx.endpoints(), cx.node.groups.list());
    let is_own =
        |group: &str| coordinator_of(&endpoints, group).is_some_and(|it| it.id == cx.broker_id);
    let sees_all = cx.may(Operation::Describe, Resource::Cluster);
    groups.retain(|group| {
        state_matches(group.state)
            && type_matches(group.group_type)
            && is_own(&group.id)
            && (sees_all || cx.may(Operation::Describe, Resource::Group(&group.id)))
    });
    let groups = groups.into_iter().map(|group| Group {
        group_id: group.id.to_string(),
        protocol_type: group.protocol_type,
        group_state: group.state.into(),
        group_type: group.group_type.into(),
    });
    Response { groups: groups.collect(), ..Default::default() }
}

/// An empty filter lets everything through, and case does not matter.
fn filter(names: Vec<String>) -> impl Fn(&str) -> bool {
    let names: HashSet<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    move |name| names.is_empty() || names.contains(&name.to_lowercase())
}
