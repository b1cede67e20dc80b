//! The Kafka protocol's server side: connections, and one file for each API.

mod access;
mod acl_requests;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod admin;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_replica_log_dirs;
mod alter_user_scram_credentials;
mod api_versions;
mod budget;
mod config_resource;
mod connection;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod dispatch;
mod elect_leaders;
mod end_txn;
mod fetch;
mod find_coordinator;
mod heartbeat;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod listener;
#[cfg(any(test, fuzzing))]
mod local;
mod login;
mod logins;
mod metadata;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod offsets_topic;
mod partition_requests;
mod produce;
mod receive;
mod sasl_authenticate;
mod sasl_handshake;
mod send;
mod session;
mod stall;
mod sync_group;
mod transactional;
mod transport;
mod txn_offset_commit;
mod write_txn_markers;

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::Semaphore;
use uuid::Uuid;

pub(crate) use listener::Listeners;
pub(crate) use logins::Logins;

use self::budget::Budget;
use crate::cluster::{Cluster, Endpoint};
use crate::disk;
use crate::group::Groups;
use crate::lifecycle::{Core, Topics};
use crate::partition::{Partition, Presence, Topic};
use crate::security::Principal;
use crate::txn::Transactions;
use crate::wire::ApiError;

/// What every connection shares: the [`Core`], and what only requests need.
pub(crate) struct Node {
    core: Arc<Core>,
    pub cluster: Arc<Cluster>,
    pub topics: Topics,
    pub groups: Arc<Groups>,
    pub transactions: Arc<Transactions>,
    pub logins: Logins,
    fetch_sessions: fetch::Sessions,
    budget: Budget,
    /// Bounds the decompressions that run at once, and the recompressed batches beyond the budget.
    codec_slots: Semaphore,
    /// Lets one description at a time be built, of those that pause while they are.
    listing_slot: Semaphore,
}

impl Node {
    /// Unsent responses keep at most `files_max` files open.
    pub fn new(
        cluster: Arc<Cluster>,
        topics: Topics,
        groups: Arc<Groups>,
        transactions: Arc<Transactions>,
        logins: Logins,
        files_max: usize,
    ) -> Self {
        let core = cluster.core.clone();
        Self {
            budget: Budget::new(core.settings.memory_budget, files_max),
            codec_slots: Semaphore::new(disk::cores()),
            listing_slot: Semaphore::new(1),
            fetch_sessions: fetch::Sessions::default(),
            core,
            topics,
            groups,
            transactions,
            logins,
            cluster,
        }
    }

    /// As [`Context::topic`], where the client's right has been checked in another way.
    fn topic(&self, name: &str, id: Option<Uuid>) -> Result<Arc<Topic>, ApiError> {
        id.map_or_else(|| self.partitions.topic(name), |id| self.partitions.topic_by_id(id))
    }
}

impl Deref for Node {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

/// One request's circumstances.
struct Context {
    node: Arc<Node>,
    version: i16,
    client_id: String,
    peer: SocketAddr,
    principal: Principal,
    /// The volume whose port the request came in on.
    broker_id: i32,
    /// That port's listener, by its index in the settings.
    listener: usize,
    presence: Presence,
    /// Whether it holds a part of the budget while it waits.
    is_large: bool,
}

impl Context {
    /// The brokers that are online, by id, as this client reaches them. It is told that the first
    /// is the controller.
    fn endpoints(&self) -> Vec<Endpoint> {
        self.node.cluster.ports.advertised(self.listener)
    }

    /// A partition of `topic` that this broker leads, at `leader_epoch` unless that is -1.
    fn partition<'a>(
        &self,
        topic: &'a Result<Arc<Topic>, ApiError>,
        index: i32,
        leader_epoch: i32,
    ) -> Result<(&'a Arc<Topic>, &'a Arc<Partition>), ApiError> {
        let topic = topic.as_ref().map_err(Clone::clone)?;
        let partition = topic.partition(index, self.broker_id)?;
        partition.check_leader_epoch(leader_epoch)?;
        Ok((topic, partition))
    }
}
