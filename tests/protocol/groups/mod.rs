//! Consumer groups and their offsets, at every advertised version and across `kill -9`.
//! The rules of rebalancing are tested in virtual time, beside the coordinator.

mod admin;
mod classic;
mod consumer;
mod offsets;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use crate::harness::{Broker, Client, Setup, error, eventually, text};

pub const TOPIC: &str = "orders";

/// A broker with a topic of three partitions, whose groups form at once.
fn start() -> (Broker, Client) {
    let setup = Setup::new().set("group.initial.rebalance.delay.ms", 0);
    let setup = setup.set("group.consumer.session.timeout.ms", 600_000);
    let broker = setup.set("group.min.session.timeout.ms", 1).start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 3, &[]);
    (broker, client)
}

/// With timeouts that no test reaches.
fn join_request(group: &str) -> JoinGroupRequest {
    let protocol = JoinGroupRequestProtocol::default()
        .with_name(text("range"))
        .with_metadata("subscription".into());
    JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol])
}

/// A member of one generation.
struct Member {
    group: GroupId,
    id: StrBytes,
    instance: Option<StrBytes>,
    generation: i32,
}

impl Member {
    #[track_caller]
    fn of(request: &JoinGroupRequest, response: &JoinGroupResponse) -> Self {
        assert_eq!(error(response.error_code), None);
        Self {
            group: request.group_id.clone(),
            id: response.member_id.clone(),
            instance: request.group_instance_id.clone(),
            generation: response.generation_id,
        }
    }

    /// Joins an empty group, and assigns itself "everything".
    #[track_caller]
    fn alone(client: &mut Client, request: &JoinGroupRequest) -> Self {
        let version = if request.group_instance_id.is_some() { 9 } else { 3 };
        let member = Self::of(request, &client.call(version, request));
        assert_eq!(
            client.call(5, &member.sync(&[(&member, "everything")])).assignment,
            "everything"
        );
        member
    }

    fn sync(&self, shares: &[(&Member, &'static str)]) -> SyncGroupRequest {
        let shares = shares.iter().map(|(member, share)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.id.clone())
                .with_assignment((*share).into())
        });
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone())
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(text("range")))
            .with_assignments(shares.collect())
    }

    fn heartbeat(&self, client: &mut Client, version: i16) -> Option<ResponseError> {
        let request = HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_generation_id(self.generation)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone());
        error(client.call(version, &request).error_code)
    }

    fn commit(&self, client: &mut Client, offset: i64) -> Option<ResponseError> {
        let request = commit_request(&self.group, &[(TOPIC, 0, offset, "")])
            .with_generation_id_or_member_epoch(self.generation)
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance.clone());
        commit(client, 9, &request)[0]
    }

    fn leave(&self, client: &mut Client, version: i16) -> Option<ResponseError> {
        let request = LeaveGroupRequest::default().with_group_id(self.group.clone());
        if version < 3 {
            return error(
                client.call(version, &request.with_member_id(self.id.clone())).error_code,
            );
        }
        let members = vec![MemberIdentity::default().with_member_id(self.id.clone())];
        let response = client.call(version, &request.with_members(members));
        assert_eq!((error(response.error_code), &response.members[0].member_id), (None, &self.id));
        error(response.members[0].error_code)
    }
}

/// From outside the group, at leader epoch 7. Each entry is topic, partition, offset and metadata.
pub fn commit_request(group: &str, entries: &[(&str, i32, i64, &str)]) -> OffsetCommitRequest {
    let topics = entries.iter().map(|&(topic, index, offset, metadata)| {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset)
            .with_committed_leader_epoch(7)
            .with_committed_metadata(Some(text(metadata)));
        OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition])
    });
    OffsetCommitRequest::default().with_group_id(text(group)).with_topics(topics.collect())
}

pub fn commit(
    client: &mut Client,
    version: i16,
    request: &OffsetCommitRequest,
) -> Vec<Option<ResponseError>> {
    let topics = client.call(version, request).topics;
    topics.iter().flat_map(|topic| &topic.partitions).map(|it| error(it.error_code)).collect()
}

/// Partition, offset, leader epoch and metadata.
type Position = (i32, i64, i32, String);

/// The group's positions in some partitions of [`TOPIC`], or all that it has.
#[track_caller]
fn fetch(client: &mut Client, version: i16, group: &str, asked: Option<&[i32]>) -> Vec<Position> {
    // The two layouts have different types with the same fields.
    macro_rules! topics {
        ($Topic:ty) => {
            asked.map(|asked| {
                vec![
                    <$Topic>::default().with_name(text(TOPIC)).with_partition_indexes(asked.into()),
                ]
            })
        };
    }
    macro_rules! positions {
        ($answer:expr) => {{
            let answer = $answer;
            assert_eq!(error(answer.error_code), None);
            assert!(answer.topics.iter().all(|topic| topic.name.as_str() == TOPIC));
            let partitions = answer.topics.into_iter().flat_map(|topic| topic.partitions);
            Vec::from_iter(partitions.map(|it| {
                assert_eq!(error(it.error_code), None);
                let metadata = it.metadata.unwrap().to_string();
                (it.partition_index, it.committed_offset, it.committed_leader_epoch, metadata)
            }))
        }};
    }
    let request = OffsetFetchRequest::default();
    if version < 8 {
        let request =
            request.with_group_id(text(group)).with_topics(topics!(OffsetFetchRequestTopic));
        return positions!(client.call(version, &request));
    }
    let group = OffsetFetchRequestGroup::default()
        .with_group_id(text(group))
        .with_topics(topics!(OffsetFetchRequestTopics));
    positions!(client.call(version, &request.with_groups(vec![group])).groups.remove(0))
}

/// The offset in partition 0.
#[track_caller]
pub fn committed(client: &mut Client, group: &str) -> i64 {
    fetch(client, 9, group, Some(&[0]))[0].1
}

fn describe(client: &mut Client, version: i16, group: &str) -> DescribedGroup {
    let request = DescribeGroupsRequest::default().with_groups(vec![text(group)]);
    client.call(version, &request).groups.remove(0)
}
