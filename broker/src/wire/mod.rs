//! Kafka's wire format: frames to requests, and responses to frames.
//!
//! Each API has a file that describes its messages once, in the notation of [`schema`]. Decoding
//! trusts nothing: any bytes give a request or a [`DecodeError`], in memory bounded by the size of
//! the frame and a fixed number of array elements. Encoding cannot fail. Record bytes are passed
//! along by reference in both directions.

#[cfg(any(test, fuzzing))]
pub(crate) mod client;
mod decode;
mod encode;
mod error_code;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg(any(test, fuzzing))]
mod sample;
mod schema;
#[cfg(test)]
mod tests;

pub(crate) mod add_offsets_to_txn;
pub(crate) mod add_partitions_to_txn;
pub(crate) mod alter_configs;
pub(crate) mod alter_partition_reassignments;
pub(crate) mod alter_replica_log_dirs;
pub(crate) mod alter_user_scram_credentials;
pub(crate) mod api_versions;
pub(crate) mod consumer_group_describe;
pub(crate) mod consumer_group_heartbeat;
pub(crate) mod consumer_protocol;
pub(crate) mod create_acls;
pub(crate) mod create_partitions;
pub(crate) mod create_topics;
pub(crate) mod delete_acls;
pub(crate) mod delete_groups;
pub(crate) mod delete_records;
pub(crate) mod delete_topics;
pub(crate) mod describe_acls;
pub(crate) mod describe_client_quotas;
pub(crate) mod describe_cluster;
pub(crate) mod describe_configs;
pub(crate) mod describe_groups;
pub(crate) mod describe_log_dirs;
pub(crate) mod describe_producers;
pub(crate) mod describe_topic_partitions;
pub(crate) mod describe_transactions;
pub(crate) mod describe_user_scram_credentials;
pub(crate) mod elect_leaders;
pub(crate) mod end_txn;
pub(crate) mod fetch;
pub(crate) mod find_coordinator;
pub(crate) mod heartbeat;
pub(crate) mod incremental_alter_configs;
pub(crate) mod init_producer_id;
pub(crate) mod join_group;
pub(crate) mod leave_group;
pub(crate) mod list_config_resources;
pub(crate) mod list_groups;
pub(crate) mod list_offsets;
pub(crate) mod list_partition_reassignments;
pub(crate) mod list_transactions;
pub(crate) mod metadata;
pub(crate) mod offset_commit;
pub(crate) mod offset_delete;
pub(crate) mod offset_fetch;
pub(crate) mod offset_for_leader_epoch;
pub(crate) mod produce;
pub(crate) mod sasl_authenticate;
pub(crate) mod sasl_handshake;
pub(crate) mod sync_group;
pub(crate) mod txn_offset_commit;
pub(crate) mod write_txn_markers;

use std::ops::RangeInclusive;

use bytes::Bytes;

use self::decode::Reader;
pub(crate) use self::decode::{Decode, DecodeError};
use self::encode::Writer;
pub(crate) use self::encode::{Encode, Frame, Payload};
pub(crate) use self::error_code::{ApiError, ErrorCode};

/// The longest string, in bytes. Kafka keeps this limit in compact strings too.
const STRING_BYTES_MAX: usize = i16::MAX as usize;

/// A Kafka API, implemented by its request.
pub(crate) trait Api: Decode {
    const KEY: i16;
    const NAME: &str;
    const VERSIONS: RangeInclusive<i16>;
    /// The first version with compact lengths and tagged fields (KIP-482).
    const FLEXIBLE_FROM: i16;
    type Response: Encode;
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RequestHeader {
    pub(crate) api_key: i16,
    pub(crate) api_version: i16,
    pub(crate) correlation_id: i32,
    /// Empty if the client sent null.
    pub(crate) client_id: String,
}

/// The API key, version and correlation id, with which every version of the header starts.
pub(crate) fn peek_api(frame: &[u8]) -> Result<(i16, i16, i32), DecodeError> {
    let &[k0, k1, v0, v1, c0, c1, c2, c3] = frame.first_chunk().ok_or(DecodeError::Truncated)?;
    Ok((
        i16::from_be_bytes([k0, k1]),
        i16::from_be_bytes([v0, v1]),
        i32::from_be_bytes([c0, c1, c2, c3]),
    ))
}

/// Decodes a frame, given without its length prefix. Bytes after the request are ignored, as
/// Kafka ignores them.
pub(crate) fn decode_request<A: Api>(frame: Bytes) -> Result<(RequestHeader, A), DecodeError> {
    let mut reader = Reader::new(frame);
    let header = RequestHeader {
        api_key: reader.read()?,
        api_version: reader.read()?,
        correlation_id: reader.read()?,
        // Read before the version is set, because the client id is never compact.
        client_id: reader.read::<Option<String>>()?.unwrap_or_default(),
    };
    let version = header.api_version;
    if !A::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion { api: A::NAME, version });
    }
    reader.set_version(version, version >= A::FLEXIBLE_FROM);
    reader.tagged_fields(|_, _| Ok(()))?;
    Ok((header, reader.read()?))
}

/// Encodes a response with its length prefix and header, and tells which error codes it has.
pub(crate) fn encode_response<A: Api>(
    correlation_id: i32,
    version: i16,
    response: A::Response,
) -> (Frame, Vec<ErrorCode>) {
    let mut writer = Writer::new(version, version >= A::FLEXIBLE_FROM);
    // A client reads this reply before it knows what the broker speaks, so its header never grows.
    if A::KEY != api_versions::Request::KEY {
        writer.tagged_fields(Vec::new());
    }
    response.encode(&mut writer);
    let errors = std::mem::take(&mut writer.errors);
    (writer.into_frame(correlation_id), errors)
}
