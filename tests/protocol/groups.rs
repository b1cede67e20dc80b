//! Consumer groups and their offsets, at every advertised version and across `kill -9`.
//! The rules of rebalancing are tested in virtual time, beside the coordinator.

use std::ops::RangeInclusive;

use bytes::{Buf, BufMut};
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
use kafka_protocol::protocol::{Request, StrBytes};

use crate::harness::{Broker, Client, Setup, error, eventually, text};

pub const TOPIC: &str = "orders";

/// A broker with a topic of three partitions, whose groups form at once.
fn start() -> (Broker, Client) {
    let setup = Setup::new().set("group.initial.rebalance.delay.ms", 0);
    let broker = setup.set("group.min.session.timeout.ms", 1).start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 3, &[]);
    (broker, client)
}

fn versions<R: Request>(client: &mut Client) -> RangeInclusive<i16> {
    let apis = client.call(0, &ApiVersionsRequest::default()).api_keys;
    let api = apis.iter().find(|api| api.api_key == R::KEY).unwrap();
    api.min_version..=api.max_version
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

#[test]
fn the_broker_names_itself_as_coordinator() {
    let (broker, mut client) = start();
    let here = (None, 1, "127.0.0.1".to_owned(), i32::from(broker.kafka.port()));
    for version in versions::<FindCoordinatorRequest>(&mut client) {
        let request = FindCoordinatorRequest::default();
        if version < 4 {
            let it = client.call(version, &request.with_key(text("a")));
            assert_eq!((error(it.error_code), it.node_id.0, it.host.to_string(), it.port), here);
            continue;
        }
        let keys = vec![text("a"), text("b")];
        let found = client.call(version, &request.with_coordinator_keys(keys.clone())).coordinators;
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.key.clone())), keys);
        for it in found {
            assert_eq!((error(it.error_code), it.node_id.0, it.host.to_string(), it.port), here);
        }
    }
}

#[test]
fn a_member_joins_at_every_version() {
    let (_broker, mut client) = start();
    for version in versions::<JoinGroupRequest>(&mut client) {
        let request = join_request(&format!("v{version}"));
        let mut joined = client.call(version, &request);
        if version >= 4 {
            assert_eq!(
                (error(joined.error_code), joined.generation_id),
                (Some(MemberIdRequired), -1)
            );
            joined = client.call(version, &request.clone().with_member_id(joined.member_id));
        }
        assert_eq!((error(joined.error_code), joined.generation_id), (None, 1));
        assert!(joined.member_id.starts_with("protocol-test-"));
        assert_eq!(
            (&joined.leader, &joined.members[0].member_id),
            (&joined.member_id, &joined.member_id)
        );
        assert_eq!(joined.members[0].metadata, "subscription");
        assert_eq!(joined.protocol_name.as_deref(), Some("range"));
        assert_eq!(joined.protocol_type.as_deref(), (version >= 7).then_some("consumer"));

        let refused = client.call(version, &request.with_session_timeout_ms(-5));
        assert_eq!(error(refused.error_code), Some(InvalidSessionTimeout));
        assert_eq!(refused.protocol_name.as_deref(), (version < 7).then_some(""));
    }
}

#[test]
fn a_member_syncs_beats_and_leaves_at_every_version() {
    let (_broker, mut client) = start();
    for version in versions::<SyncGroupRequest>(&mut client) {
        let request = join_request(&format!("sync-{version}"));
        let member = Member::of(&request, &client.call(3, &request));
        let stale = client.call(version, &member.sync(&[]).with_generation_id(0));
        assert_eq!(error(stale.error_code), Some(IllegalGeneration));
        if version >= 5 {
            let vague = client.call(version, &member.sync(&[]).with_protocol_name(None));
            assert_eq!(error(vague.error_code), Some(InconsistentGroupProtocol));
        }
        let synced = client.call(version, &member.sync(&[(&member, "share")]));
        assert_eq!((error(synced.error_code), synced.assignment), (None, "share".into()));
        assert_eq!(synced.protocol_name.as_deref(), (version >= 5).then_some("range"));
    }
    for version in versions::<HeartbeatRequest>(&mut client) {
        let member = Member::alone(&mut client, &join_request(&format!("beat-{version}")));
        assert_eq!(member.heartbeat(&mut client, version), None);
        let stale = Member { generation: 0, ..member };
        assert_eq!(stale.heartbeat(&mut client, version), Some(IllegalGeneration));
    }
    for version in versions::<LeaveGroupRequest>(&mut client) {
        let member = Member::alone(&mut client, &join_request(&format!("leave-{version}")));
        assert_eq!(member.commit(&mut client, 1), None);
        assert_eq!(member.leave(&mut client, version), None);
        assert_eq!(member.leave(&mut client, version), Some(UnknownMemberId));
        assert_eq!(describe(&mut client, 5, &member.group).group_state.as_str(), "Empty");
        let lost = Member { group: text("missing"), ..member };
        assert_eq!(lost.leave(&mut client, version), Some(UnknownMemberId));
    }
}

#[test]
fn two_members_rebalance_and_then_outlive_the_broker() {
    let (broker, mut one) = start();
    let (mut two, request) = (broker.client(), join_request("g"));
    let first = Member::alone(&mut one, &request);
    let joining = two.send(3, &request);
    eventually("a rebalance starts", || first.heartbeat(&mut one, 4) == Some(RebalanceInProgress));
    assert_eq!(first.commit(&mut one, 41), None);

    let rejoined = one.call(9, &request.clone().with_member_id(first.id));
    assert_eq!(rejoined.members.len(), 2);
    let first = Member::of(&request, &rejoined);
    let second = Member::of(&request, &two.receive(joining));
    let syncing = two.send(5, &second.sync(&[]));
    two.assert_silent();
    assert_eq!(one.call(5, &first.sync(&[(&first, "0"), (&second, "1 2")])).assignment, "0");
    assert_eq!(two.receive(syncing).assignment, "1 2");
    let before = describe(&mut one, 5, "g");

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(describe(&mut client, 5, "g"), before);
    assert_eq!(committed(&mut client, "g"), 41);
    assert_eq!((first.heartbeat(&mut client, 4), second.heartbeat(&mut client, 4)), (None, None));
    assert_eq!(second.commit(&mut client, 42), None);
}

#[test]
fn a_member_that_hangs_up_is_removed_when_its_session_ends() {
    let (broker, mut client) = start();
    let request = join_request("g").with_session_timeout_ms(100);
    Member::of(&request, &broker.client().call(3, &request));
    eventually("the group is empty", || describe(&mut client, 5, "g").members.is_empty());
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_stays_fenced_after_a_crash() {
    let (broker, mut client) = start();
    let request = join_request("g").with_group_instance_id(Some(text("host-1")));
    let first = Member::alone(&mut client, &request);
    let older = client.call(8, &request);
    assert_eq!((&older.leader, older.members.len()), (&first.id, 0));
    let newer = client.call(9, &request);
    assert_eq!((&newer.leader, newer.skip_assignment), (&newer.member_id, true));
    assert_eq!(newer.members[0].group_instance_id, request.group_instance_id);
    let latest = Member::of(&request, &newer);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(latest.generation, 1);
    assert_eq!(client.call(5, &latest.sync(&[])).assignment, "everything");
    assert_eq!(first.heartbeat(&mut client, 4), Some(FencedInstanceId));
    assert_eq!(first.commit(&mut client, 1), Some(FencedInstanceId));

    let by_instance = MemberIdentity::default().with_group_instance_id(request.group_instance_id);
    let removal =
        LeaveGroupRequest::default().with_group_id(text("g")).with_members(vec![by_instance]);
    assert_eq!(error(client.call(5, &removal).members[0].error_code), None);
    assert_eq!(latest.heartbeat(&mut client, 4), Some(UnknownMemberId));
}

#[test]
fn offsets_are_committed_and_fetched_at_every_version_that_the_oracle_has() {
    let (_broker, mut client) = start();
    for version in 2..=9 {
        let request = commit_request("g", &[(TOPIC, 1, version.into(), "note")]);
        assert_eq!(commit(&mut client, version, &request), [None]);
        let epoch = if version >= 6 { 7 } else { -1 };
        assert_eq!(fetch(&mut client, 9, "g", None), [(1, version.into(), epoch, "note".into())]);

        let stranger = request.with_group_id(text("unknown")).with_generation_id_or_member_epoch(1);
        let expected = if version >= 9 { GroupIdNotFound } else { IllegalGeneration };
        assert_eq!(commit(&mut client, version, &stranger), [Some(expected)]);
    }
    for version in 1..=9 {
        let found = (1, 9, if version >= 5 { 7 } else { -1 }, "note".to_owned());
        let none = (2, -1, -1, String::new());
        assert_eq!(fetch(&mut client, version, "g", Some(&[2, 1])), [none.clone(), found.clone()]);
        assert_eq!(fetch(&mut client, version, "unknown", Some(&[2])), [none]);
        if version >= 2 {
            assert_eq!(fetch(&mut client, version, "g", None), [found]);
        }
    }
}

#[test]
fn the_oldest_versions_commit_and_fetch() {
    let (_broker, mut client) = start();
    for (version, member, timestamp) in
        [(0, &b""[..], &b""[..]), (1, b"\xff\xff\xff\xff\0\0", &[0; 8])]
    {
        let offset = 100 + i64::from(version);
        let partition_0 = b"\0\0\0\x01\0\x06orders\0\0\0\x01\0\0\0\0";
        let body = [b"\0\x01g", member, partition_0, &offset.to_be_bytes(), timestamp, b"\xff\xff"];
        let reply = client.call_raw::<OffsetCommitRequest>(version, &body.concat());
        assert_eq!(reply, [&partition_0[..], b"\0\0"].concat());

        let reply =
            client.call_raw::<OffsetFetchRequest>(0, &[&b"\0\x01g"[..], partition_0].concat());
        assert_eq!(reply, [&partition_0[..], &offset.to_be_bytes(), b"\0\0\0\0"].concat());
    }
}

#[test]
fn version_10_names_topics_by_id() {
    let (_broker, mut client) = start();
    assert_eq!(versions::<OffsetCommitRequest>(&mut client), 0..=10);
    assert_eq!(versions::<OffsetFetchRequest>(&mut client), 0..=10);
    let known = client.describe(TOPIC).topic_id.into_bytes();
    for (id, offset, epoch, code) in [(known, 42, 7, 0), ([9; 16], -1, -1, UnknownTopicId.code())] {
        // One topic, and its partition 0.
        let topic = [&[2][..], &id, &[2, 0, 0, 0, 0]].concat();
        let mut body = [&b"\x02g\xff\xff\xff\xff\x01\0"[..], &topic].concat();
        body.put_i64(42);
        body.put_i32(7);
        body.put_bytes(0, 4);
        let reply = client.call_raw::<OffsetCommitRequest>(10, &body);
        assert_eq!(reply, [&[0; 4][..], &topic, &code.to_be_bytes(), &[0; 3]].concat());

        let body = [&b"\x02\x02g\0\xff\xff\xff\xff"[..], &topic, &[0; 4]].concat();
        let mut reply = client.call_raw::<OffsetFetchRequest>(10, &body);
        assert_eq!(reply.split_to(7 + topic.len()), [&b"\0\0\0\0\x02\x02g"[..], &topic].concat());
        let position = (reply.get_i64(), reply.get_i32(), reply.get_u8(), reply.get_i16());
        assert_eq!(position, (offset, epoch, 1, code));
    }
}

#[test]
fn a_bad_partition_fails_alone() {
    let (_broker, mut client) = start();
    let (longest, too_long) = ("x".repeat(4096), "x".repeat(4097));
    let entries = [
        ("missing", 0, 1, ""),
        (TOPIC, 3, 1, ""),
        (TOPIC, -1, 1, ""),
        (TOPIC, 0, 1, &too_long),
        (TOPIC, 2, 5, &longest),
    ];
    let unknown = Some(UnknownTopicOrPartition);
    let errors = commit(&mut client, 9, &commit_request("g", &entries));
    assert_eq!(errors, [unknown, unknown, unknown, Some(OffsetMetadataTooLarge), None]);
    assert_eq!(fetch(&mut client, 9, "g", None), [(2, 5, 7, longest)]);
}

#[test]
fn naming_a_thing_many_times_does_not_multiply_the_reply() {
    let (_broker, mut client) = start();
    Member::alone(&mut client, &join_request("g")).commit(&mut client, 1);
    assert_eq!(fetch(&mut client, 7, "g", Some(&[0; 1000])).len(), 1);
    let group = OffsetFetchRequestGroup::default().with_group_id(text("g")).with_topics(None);
    let request = OffsetFetchRequest::default().with_groups(vec![group; 1000]);
    assert_eq!(client.call(8, &request).groups.len(), 1);
    let request = DescribeGroupsRequest::default().with_groups(vec![text("g"); 1000]);
    assert_eq!(client.call(5, &request).groups.len(), 1);
}

#[test]
fn every_acknowledged_commit_survives_kill_9() {
    let (mut broker, mut client) = start();
    for round in 1..=3 {
        let request = |offset| commit_request("g", &[(TOPIC, 0, offset, "")]);
        let mut sent: Vec<_> = (0..50).map(|n| client.send(9, &request(round * 100 + n))).collect();
        for pending in sent.drain(..=20) {
            assert_eq!(error(client.receive(pending).topics[0].partitions[0].error_code), None);
        }
        broker = broker.kill().start();
        client = broker.client();
        assert!((20..50).contains(&(committed(&mut client, "g") - round * 100)));
    }
}

#[test]
fn a_topic_that_is_created_again_has_no_offsets() {
    let (_broker, mut client) = start();
    assert_eq!(commit(&mut client, 9, &commit_request("g", &[(TOPIC, 0, 5, "")])), [None]);
    client.delete_topic(TOPIC);
    client.create_topic(TOPIC, 1, &[]);
    assert_eq!((committed(&mut client, "g"), fetch(&mut client, 9, "g", None)), (-1, vec![]));
}

#[test]
fn groups_are_listed_at_every_version() {
    let (_broker, mut client) = start();
    Member::alone(&mut client, &join_request("active"));
    commit(&mut client, 9, &commit_request("idle", &[(TOPIC, 0, 5, "")]));
    let every_version = versions::<ListGroupsRequest>(&mut client);
    let mut list = |version, request: ListGroupsRequest| {
        let groups = client.call(version, &request).groups.into_iter();
        let line = |it: list_groups_response::ListedGroup| {
            [it.group_id.0, it.protocol_type, it.group_state, it.group_type]
                .map(|it| it.to_string())
                .join("/")
        };
        Vec::from_iter(groups.map(line))
    };
    for version in every_version {
        let expected = match version {
            ..4 => ["active/consumer//", "idle///"],
            4 => ["active/consumer/Stable/", "idle//Empty/"],
            5.. => ["active/consumer/Stable/classic", "idle//Empty/classic"],
        };
        assert_eq!(list(version, Default::default()), expected);
    }
    let in_state = |name| ListGroupsRequest::default().with_states_filter(vec![text(name)]);
    let of_type = |name| ListGroupsRequest::default().with_types_filter(vec![text(name)]);
    assert_eq!(list(4, in_state("EMPTY")), ["idle//Empty/"]);
    assert_eq!((list(5, of_type("Classic")).len(), list(5, of_type("consumer")).len()), (2, 0));
}

#[test]
fn groups_are_described_at_every_version() {
    let (_broker, mut client) = start();
    let request = join_request("g").with_group_instance_id(Some(text("host-1")));
    let id = Member::alone(&mut client, &request).id;
    for version in versions::<DescribeGroupsRequest>(&mut client) {
        let group = describe(&mut client, version, "g");
        let summary = [&*group.group_state, &*group.protocol_type, &*group.protocol_data];
        assert_eq!((error(group.error_code), summary), (None, ["Stable", "consumer", "range"]));
        let [member] = &group.members[..] else { panic!("{group:?}") };
        let names = [&*member.member_id, &*member.client_id, &*member.client_host];
        assert_eq!(names, [&*id, "protocol-test", "/127.0.0.1"]);
        assert_eq!(member.group_instance_id.as_deref(), (version >= 4).then_some("host-1"));
        assert_eq!(
            [&member.member_metadata, &member.member_assignment],
            ["subscription", "everything"]
        );

        let missing = describe(&mut client, version, "missing");
        assert_eq!(missing.group_state.as_str(), "Dead");
        assert_eq!(error(missing.error_code), (version >= 6).then_some(GroupIdNotFound));
    }
}

#[test]
fn empty_groups_are_deleted_for_good_at_every_version() {
    let (broker, mut client) = start();
    Member::alone(&mut client, &join_request("active"));
    let request = DeleteGroupsRequest::default()
        .with_groups_names(["idle", "active", "missing", "idle"].map(text).into());
    for version in 0..=2 {
        assert_eq!(commit(&mut client, 9, &commit_request("idle", &[(TOPIC, 0, 5, "")])), [None]);
        let results = client.call(version, &request).results;
        let errors = Vec::from_iter(results.iter().map(|result| error(result.error_code)));
        assert_eq!(errors, [None, Some(NonEmptyGroup), Some(GroupIdNotFound)]);
        assert_eq!(committed(&mut client, "idle"), -1);
    }
    // Version 3 adds a message, and is too new for `kafka-protocol`.
    assert_eq!(versions::<DeleteGroupsRequest>(&mut client), 0..=3);
    assert_eq!(commit(&mut client, 9, &commit_request("idle", &[(TOPIC, 0, 5, "")])), [None]);
    let reply = client.call_raw::<DeleteGroupsRequest>(3, b"\x02\x05idle\0");
    assert_eq!(reply, &b"\0\0\0\0\x02\x05idle\0\0\0\0\0"[..]);

    let broker = broker.kill().start();
    assert_eq!(committed(&mut broker.client(), "idle"), -1);
    assert_eq!(describe(&mut broker.client(), 5, "idle").group_state.as_str(), "Dead");
}
