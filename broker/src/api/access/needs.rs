//! What each API needs. One that is not listed here cannot be dispatched.
//!
//! Produce is not dispatched as the others are, and checks for itself.

use super::Refuse;
use crate::api::Context;
use crate::security::acl::Operation::*;
use crate::security::acl::Resource::{Cluster, Group, Topic, TransactionalId};
use crate::wire::{self, Api, ApiError};

pub(in crate::api) trait Guarded: Api {
    /// Gives the request back if its handler may have it, and otherwise the reply.
    fn admit(self, _cx: &Context) -> Result<Self, Self::Response> {
        Ok(self)
    }
}

macro_rules! needs {
    (
        nothing: $($open:ident),*;
        a right for each item: $($itemised:ident),*;
        $($api:ident($cx:ident, $request:pat) => $check:expr,)*
    ) => {
        $(impl Guarded for wire::$open::Request {})*
        $(impl Guarded for wire::$itemised::Request {})*
        $(impl Guarded for wire::$api::Request {
            fn admit(self, $cx: &Context) -> Result<Self, Self::Response> {
                let $request = &self;
                match $check {
                    Ok(()) => Ok(self),
                    Err(error) => Err(self.refuse(error)),
                }
            }
        })*
    };
}

needs! {
    nothing: api_versions, describe_cluster, sasl_authenticate, sasl_handshake;

    a right for each item:
        alter_configs, consumer_group_describe, create_partitions, create_topics, delete_groups,
        delete_records, delete_topics, describe_configs, describe_groups, describe_producers,
        describe_topic_partitions, describe_transactions, fetch, find_coordinator,
        incremental_alter_configs, list_groups, list_offsets, list_transactions, metadata,
        offset_fetch, offset_for_leader_epoch;

    join_group(cx, it) => cx.require(Read, Group(&it.group_id)),
    sync_group(cx, it) => cx.require(Read, Group(&it.group_id)),
    heartbeat(cx, it) => cx.require(Read, Group(&it.group_id)),
    leave_group(cx, it) => cx.require(Read, Group(&it.group_id)),
    consumer_group_heartbeat(cx, it) => cx.require(Read, Group(&it.group_id)).and_then(|()| {
        let mut names = it.subscribed_topic_names.iter().flatten();
        names.try_for_each(|name| cx.require(Describe, Topic(name)))
    }),

    init_producer_id(cx, it) => match &it.transactional_id {
        Some(id) => cx.require(Write, TransactionalId(id)),
        None => may_write_anywhere(cx),
    },
    add_offsets_to_txn(cx, it) => may_commit(cx, &it.transactional_id, &it.group_id),
    end_txn(cx, it) => cx.require(Write, TransactionalId(&it.transactional_id)),
    write_txn_markers(cx, _) => match cx.may(ClusterAction, Cluster) {
        true => Ok(()),
        false => cx.require(Alter, Cluster),
    },

    // The handlers of these four go on to check each topic.
    offset_commit(cx, it) => cx.require(Read, Group(&it.group_id)),
    offset_delete(cx, it) => cx.require(Delete, Group(&it.group_id)),
    txn_offset_commit(cx, it) => may_commit(cx, &it.transactional_id, &it.group_id),
    add_partitions_to_txn(cx, it) => match cx.version {
        ..4 => cx.require(Write, TransactionalId(&it.v3_and_below_transactional_id)),
        _ => cx.require(ClusterAction, Cluster),
    },

    describe_acls(cx, _) => cx.require(Describe, Cluster),
    describe_log_dirs(cx, _) => cx.require(Describe, Cluster),
    describe_user_scram_credentials(cx, _) => cx.require(Describe, Cluster),
    list_partition_reassignments(cx, _) => cx.require(Describe, Cluster),
    list_config_resources(cx, _) => cx.require(DescribeConfigs, Cluster),
    describe_client_quotas(cx, _) => cx.require(DescribeConfigs, Cluster),
    alter_partition_reassignments(cx, _) => cx.require(Alter, Cluster),
    alter_replica_log_dirs(cx, _) => cx.require(Alter, Cluster),
    alter_user_scram_credentials(cx, _) => cx.require(Alter, Cluster),
    create_acls(cx, _) => cx.require(Alter, Cluster),
    delete_acls(cx, _) => cx.require(Alter, Cluster),
    elect_leaders(cx, _) => cx.require(Alter, Cluster),
}

/// Clients are idempotent by default, so whoever may produce may have a producer id (KIP-679).
fn may_write_anywhere(cx: &Context) -> Result<(), ApiError> {
    match cx.node.authorizer.allows_for_some_topic(cx.subject(), Write) {
        true => Ok(()),
        false => cx.require(IdempotentWrite, Cluster),
    }
}

fn may_commit(cx: &Context, transactional_id: &str, group: &str) -> Result<(), ApiError> {
    cx.require(Write, TransactionalId(transactional_id))?;
    cx.require(Read, Group(group))
}
