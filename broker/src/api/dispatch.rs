//! The table of APIs: it routes each request to its handler, and is what ApiVersions advertises.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::access::Guarded;
use super::budget::{FREE_QUERY_BYTES, Lease};
use super::connection::{Connection, Reply};
use super::{Context, Node};
use crate::wire::{self, Api, Frame, Payload, produce};

macro_rules! apis {
    ($($api:ident,)*) => {
        /// Each API's key and versions.
        pub(super) const SERVED: &[(i16, RangeInclusive<i16>)] = &[
            (produce::Request::KEY, produce::Request::VERSIONS),
            $((wire::$api::Request::KEY, wire::$api::Request::VERSIONS),)*
        ];

        async fn answer(connection: &Connection, key: i16, frame: Bytes) -> io::Result<Frame> {
            let arrived = Instant::now();
            match key {
                $(wire::$api::Request::KEY => {
                    let (cx, correlation_id, request) = decode::<wire::$api::Request>(connection, frame)?;
                    let response = match request.admit(&cx) {
                        // Boxed, so that an idle connection is not as large as the largest handler.
                        Ok(request) => Box::pin(super::$api::handle(&cx, request)).await,
                        Err(refusal) => refusal,
                    };
                    Ok(encode::<wire::$api::Request>((&cx.node, cx.version), arrived, correlation_id, response))
                })*
                _ => Err(refusal(format!("API {key} is not supported"))),
            }
        }
    };
}

apis! {
    fetch,
    list_offsets,
    metadata,
    api_versions,
    sasl_handshake,
    sasl_authenticate,
    describe_user_scram_credentials,
    alter_user_scram_credentials,
    describe_client_quotas,
    init_producer_id,
    offset_for_leader_epoch,
    find_coordinator,
    join_group,
    sync_group,
    heartbeat,
    leave_group,
    offset_commit,
    offset_fetch,
    list_groups,
    describe_groups,
    delete_groups,
    create_topics,
    delete_topics,
    create_partitions,
    describe_configs,
    alter_configs,
    incremental_alter_configs,
    describe_cluster,
    describe_log_dirs,
    describe_topic_partitions,
    alter_partition_reassignments,
    list_partition_reassignments,
    alter_replica_log_dirs,
    elect_leaders,
    add_partitions_to_txn,
    add_offsets_to_txn,
    end_txn,
    write_txn_markers,
    txn_offset_commit,
    describe_producers,
    describe_transactions,
    list_transactions,
    delete_records,
    offset_delete,
    consumer_group_heartbeat,
    consumer_group_describe,
    list_config_resources,
    describe_acls,
    create_acls,
    delete_acls,
}

pub(super) fn is_pipelined(key: i16) -> bool {
    key == produce::Request::KEY
}

/// These may wait for minutes, and can be dropped at any point.
pub(super) fn may_be_abandoned(key: i16) -> bool {
    key == wire::fetch::Request::KEY || waits_for_group(key) || is_description(key)
}

pub(super) fn waits_for_group(key: i16) -> bool {
    [wire::join_group::Request::KEY, wire::sync_group::Request::KEY].contains(&key)
}

/// Their replies grow with the broker's state, and answering one twice does no harm.
fn is_description(key: i16) -> bool {
    [
        wire::consumer_group_describe::Request::KEY,
        wire::describe_acls::Request::KEY,
        wire::describe_configs::Request::KEY,
        wire::describe_groups::Request::KEY,
        wire::describe_log_dirs::Request::KEY,
        wire::describe_producers::Request::KEY,
        wire::describe_topic_partitions::Request::KEY,
        wire::describe_transactions::Request::KEY,
        wire::describe_user_scram_credentials::Request::KEY,
        wire::list_config_resources::Request::KEY,
        wire::list_groups::Request::KEY,
        wire::list_partition_reassignments::Request::KEY,
        wire::list_transactions::Request::KEY,
        wire::metadata::Request::KEY,
        wire::offset_fetch::Request::KEY,
    ]
    .contains(&key)
}

/// Does what must be done before the next request starts. The reply waits for the rest.
pub(super) async fn start(connection: &Connection, frame: Bytes) -> io::Result<Reply> {
    use wire::api_versions::Request as ApiVersions;
    let (key, version, correlation_id) = wire::peek_api(&frame).map_err(refusal)?;
    let (response, lease) = match key {
        produce::Request::KEY => {
            let arrived = Instant::now();
            let (cx, _, request) = decode::<produce::Request>(connection, frame)?;
            let lease = super::produce::pay_for_reply(&cx, &request).await;
            let appending = super::produce::append(&cx, request).await;
            let node = cx.node;
            let reply = async move {
                let Some(response) = appending.finish().await? else {
                    node.metrics.requests.count::<produce::Request>(arrived.elapsed(), &[]);
                    return Ok(Frame::new());
                };
                Ok(encode::<produce::Request>((&node, version), arrived, correlation_id, response))
            };
            return Ok(Reply { frame: reply.boxed(), lease });
        }
        ApiVersions::KEY if !ApiVersions::VERSIONS.contains(&version) => {
            let response = super::api_versions::unsupported();
            (wire::encode_response::<ApiVersions>(correlation_id, 0, response).0, Lease::default())
        }
        _ if is_description(key) => describe(connection, key, frame).await?,
        // The other members' requests may need the memory. Groups have bounds of their own.
        _ if waits_for_group(key) => (answer(connection, key, frame).await?, Lease::default()),
        _ => (answer(connection, key, frame.clone()).await?, Lease::of_request(frame)),
    };
    Ok(Reply { frame: std::future::ready(Ok(response)).boxed(), lease })
}

/// Only building a reply tells its size. One without room is dropped, and built again once it has.
async fn describe(connection: &Connection, key: i16, frame: Bytes) -> io::Result<(Frame, Lease)> {
    let budget = &connection.node.budget;
    let mut room = None;
    loop {
        let response = answer(connection, key, frame.clone()).await?;
        let bytes = response.iter().map(Payload::len).sum();
        if let Some(lease) = room.or_else(|| budget.try_description(bytes)) {
            return Ok((response, lease));
        }
        drop(response);
        room = Some(budget.description(bytes).await);
    }
}

fn decode<A: Api>(connection: &Connection, frame: Bytes) -> io::Result<(Context, i32, A)> {
    let is_large = frame.len() > FREE_QUERY_BYTES;
    let (header, request) = wire::decode_request::<A>(frame)
        .map_err(|cause| refusal(format!("bad {} request: {cause}", A::NAME)))?;
    let &Connection { ref node, peer, broker_id, listener, ref presence, .. } = connection;
    let (version, client_id) = (header.api_version, header.client_id);
    let (node, presence) = (node.clone(), presence.clone());
    let principal = connection.principal();
    let cx = Context {
        node,
        version,
        client_id,
        peer,
        principal,
        broker_id,
        listener,
        presence,
        is_large,
    };
    Ok((cx, header.correlation_id, request))
}

/// Also counts the request, which ends here as far as the metrics go.
pub(super) fn encode<A: Api>(
    (node, version): (&Node, i16),
    arrived: Instant,
    correlation_id: i32,
    response: A::Response,
) -> Frame {
    let (frame, errors) = wire::encode_response::<A>(correlation_id, version, response);
    node.metrics.requests.count::<A>(arrived.elapsed(), &errors);
    frame
}

/// The protocol has no reply to a request that cannot be read.
fn refusal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
