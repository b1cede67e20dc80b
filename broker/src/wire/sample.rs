//! Messages of every API, filled with values at random.

use std::fmt::Debug;

use bytes::Bytes;
use uuid::Uuid;

use super::{ErrorCode, Payload};

/// Calls `$check::<our request, the oracle's request>(..)` for every API.
macro_rules! for_each_api {
    ($check:ident $arguments:tt) => {
        $check::<add_offsets_to_txn::Request, oracle::AddOffsetsToTxnRequest> $arguments;
        $check::<add_partitions_to_txn::Request, oracle::AddPartitionsToTxnRequest> $arguments;
        $check::<alter_configs::Request, oracle::AlterConfigsRequest> $arguments;
        $check::<
            alter_partition_reassignments::Request,
            oracle::AlterPartitionReassignmentsRequest,
        > $arguments;
        $check::<alter_replica_log_dirs::Request, oracle::AlterReplicaLogDirsRequest> $arguments;
        $check::<alter_user_scram_credentials::Request, oracle::AlterUserScramCredentialsRequest>
            $arguments;
        $check::<api_versions::Request, oracle::ApiVersionsRequest> $arguments;
        $check::<consumer_group_describe::Request, oracle::ConsumerGroupDescribeRequest> $arguments;
        $check::<consumer_group_heartbeat::Request, oracle::ConsumerGroupHeartbeatRequest>
            $arguments;
        $check::<create_acls::Request, oracle::CreateAclsRequest> $arguments;
        $check::<create_partitions::Request, oracle::CreatePartitionsRequest> $arguments;
        $check::<create_topics::Request, oracle::CreateTopicsRequest> $arguments;
        $check::<delete_acls::Request, oracle::DeleteAclsRequest> $arguments;
        $check::<delete_groups::Request, oracle::DeleteGroupsRequest> $arguments;
        $check::<delete_records::Request, oracle::DeleteRecordsRequest> $arguments;
        $check::<delete_topics::Request, oracle::DeleteTopicsRequest> $arguments;
        $check::<describe_acls::Request, oracle::DescribeAclsRequest> $arguments;
        $check::<describe_client_quotas::Request, oracle::DescribeClientQuotasRequest> $arguments;
        $check::<describe_cluster::Request, oracle::DescribeClusterRequest> $arguments;
        $check::<describe_configs::Request, oracle::DescribeConfigsRequest> $arguments;
        $check::<describe_groups::Request, oracle::DescribeGroupsRequest> $arguments;
        $check::<describe_log_dirs::Request, oracle::DescribeLogDirsRequest> $arguments;
        $check::<describe_producers::Request, oracle::DescribeProducersRequest> $arguments;
        $check::<describe_topic_partitions::Request, oracle::DescribeTopicPartitionsRequest>
            $arguments;
        $check::<describe_transactions::Request, oracle::DescribeTransactionsRequest> $arguments;
        $check::<
            describe_user_scram_credentials::Request,
            oracle::DescribeUserScramCredentialsRequest,
        > $arguments;
        $check::<elect_leaders::Request, oracle::ElectLeadersRequest> $arguments;
        $check::<end_txn::Request, oracle::EndTxnRequest> $arguments;
        $check::<fetch::Request, oracle::FetchRequest> $arguments;
        $check::<find_coordinator::Request, oracle::FindCoordinatorRequest> $arguments;
        $check::<heartbeat::Request, oracle::HeartbeatRequest> $arguments;
        $check::<incremental_alter_configs::Request, oracle::IncrementalAlterConfigsRequest>
            $arguments;
        $check::<init_producer_id::Request, oracle::InitProducerIdRequest> $arguments;
        $check::<join_group::Request, oracle::JoinGroupRequest> $arguments;
        $check::<leave_group::Request, oracle::LeaveGroupRequest> $arguments;
        $check::<list_config_resources::Request, oracle::ListConfigResourcesRequest> $arguments;
        $check::<list_groups::Request, oracle::ListGroupsRequest> $arguments;
        $check::<list_offsets::Request, oracle::ListOffsetsRequest> $arguments;
        $check::<list_partition_reassignments::Request, oracle::ListPartitionReassignmentsRequest>
            $arguments;
        $check::<list_transactions::Request, oracle::ListTransactionsRequest> $arguments;
        $check::<metadata::Request, oracle::MetadataRequest> $arguments;
        $check::<offset_commit::Request, oracle::OffsetCommitRequest> $arguments;
        $check::<offset_delete::Request, oracle::OffsetDeleteRequest> $arguments;
        $check::<offset_fetch::Request, oracle::OffsetFetchRequest> $arguments;
        $check::<offset_for_leader_epoch::Request, oracle::OffsetForLeaderEpochRequest> $arguments;
        $check::<produce::Request, oracle::ProduceRequest> $arguments;
        $check::<sasl_authenticate::Request, oracle::SaslAuthenticateRequest> $arguments;
        $check::<sasl_handshake::Request, oracle::SaslHandshakeRequest> $arguments;
        $check::<sync_group::Request, oracle::SyncGroupRequest> $arguments;
        $check::<txn_offset_commit::Request, oracle::TxnOffsetCommitRequest> $arguments;
        $check::<write_txn_markers::Request, oracle::WriteTxnMarkersRequest> $arguments;
    };
}
pub(super) use for_each_api;

/// Fills every field that a version has with a random value, and notes what went where.
pub(super) struct Sampler {
    pub(super) version: i16,
    random: fastrand::Rng,
    field: &'static str,
    /// Field names, each with the debug form of a value in that field.
    pub(super) notes: Vec<(&'static str, String)>,
    /// With this, arrays vary in length and options may be null.
    pub(super) suggest: Option<Suggest>,
}

/// A value for the field of that name: a number or an id as text, or else its bytes.
pub(crate) type Suggest = fn(&str, &mut fastrand::Rng) -> Vec<u8>;

pub(super) trait Sample {
    fn sample(sampler: &mut Sampler) -> Self;
}

impl Sampler {
    pub(super) fn new(version: i16, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { version, random, field: "", notes: Vec::new(), suggest: None }
    }

    fn suggestion(&mut self) -> Option<Vec<u8>> {
        self.suggest.map(|suggest| suggest(self.field, &mut self.random))
    }

    fn note<T: Debug>(&mut self, value: T) -> T {
        self.notes.push((self.field, format!("{value:?}")));
        value
    }

    pub(super) fn field<T: Sample>(&mut self, name: &'static str) -> T {
        self.field = name;
        T::sample(self)
    }
}

macro_rules! scalars {
    ($($type:ty: |$random:ident| $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample(sampler: &mut Sampler) -> Self {
                let suggested = sampler.suggestion().and_then(|it| str::from_utf8(&it).ok()?.parse().ok());
                let $random = &mut sampler.random;
                let value = suggested.unwrap_or_else(|| $value);
                sampler.note(value)
            }
        }
    )*};
}

scalars! {
    bool: |random| random.bool(),
    i8: |random| random.i8(..),
    i16: |random| random.i16(..),
    i32: |random| random.i32(..),
    i64: |random| random.i64(..),
    f64: |random| random.f64(),
    Uuid: |random| Uuid::from_u128(random.u128(..)),
    String: |random| format!("é{}", random.u32(..)),
}

impl Sample for Bytes {
    fn sample(sampler: &mut Sampler) -> Self {
        // Long enough, at times, for a compact length of two bytes.
        let any = sampler.random.u32(..).to_string().repeat(sampler.random.usize(1..30));
        let bytes = sampler.suggestion().unwrap_or(any.into());
        sampler.note(Self::from(bytes))
    }
}

impl Sample for ErrorCode {
    fn sample(sampler: &mut Sampler) -> Self {
        Self(i16::sample(sampler))
    }
}

impl Sample for Payload {
    fn sample(sampler: &mut Sampler) -> Self {
        Self::Memory(Bytes::sample(sampler))
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        (sampler.suggest.is_none() || sampler.random.u8(..3) > 0).then(|| T::sample(sampler))
    }
}

impl<T: Sample> Sample for Box<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        T::sample(sampler).into()
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        let len = sampler.suggest.map_or(2, |_| [0, 1, 1, 1, 1, 1, 2][sampler.random.usize(..7)]);
        (0..len).map(|_| T::sample(sampler)).collect()
    }
}
