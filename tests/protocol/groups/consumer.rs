//! Members under the consumer protocol (KIP-848), alone and beside classic ones.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::*;

/// Holds the member's next heartbeat, which says everything.
#[derive(Clone)]
struct Consumer(ConsumerGroupHeartbeatRequest);

impl Consumer {
    /// Of group `g`, subscribed to [`TOPIC`].
    fn new(id: &str) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text("g"))
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(600_000)
            .with_subscribed_topic_names(Some(vec![text(TOPIC)]))
            .with_topic_partitions(Some(Vec::new()));
        Self(request)
    }

    /// Takes up its assignment, and returns the partitions' indexes.
    #[track_caller]
    fn beat(&mut self, client: &mut Client) -> Vec<i32> {
        let reply = client.call(1, &self.0);
        assert_eq!(error(reply.error_code), None, "{:?}", reply.error_message);
        let topics = reply.assignment.unwrap().topic_partitions;
        let owned = topics.iter().map(|it| {
            TopicPartitions::default()
                .with_topic_id(it.topic_id)
                .with_partitions(it.partitions.clone())
        });
        (self.0.member_epoch, self.0.topic_partitions) =
            (reply.member_epoch, Some(owned.collect()));
        topics.into_iter().flat_map(|it| it.partitions).collect()
    }

    fn beat_at(&self, client: &mut Client, epoch: i32) -> Option<ResponseError> {
        error(client.call(1, &self.0.clone().with_member_epoch(epoch)).error_code)
    }

    fn commit(&self, client: &mut Client, version: i16, epoch: i32) -> Option<ResponseError> {
        let request = commit_request("g", &[(TOPIC, 0, 42, "")])
            .with_member_id(self.0.member_id.clone())
            .with_generation_id_or_member_epoch(epoch);
        commit(client, version, &request)[0]
    }
}

fn describe_consumers(
    client: &mut Client,
    version: i16,
    group: &str,
) -> consumer_group_describe_response::DescribedGroup {
    let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text(group); 2]);
    let [group] = client.call(version, &request).groups.try_into().unwrap();
    group
}

/// The join of an eager consumer of [`TOPIC`], in group `g`.
fn classic_consumer() -> JoinGroupRequest {
    let mut metadata = BytesMut::new();
    metadata.put_i16(3);
    let subscription = ConsumerProtocolSubscription::default().with_topics(vec![text(TOPIC)]);
    subscription.encode(&mut metadata, 3).unwrap();
    let mut request = join_request("g");
    request.protocols[0].metadata = metadata.freeze();
    request
}

fn partitions_in(mut assignment: Bytes) -> Vec<i32> {
    let version = assignment.get_i16();
    let topics = ConsumerProtocolAssignment::decode(&mut assignment, version).unwrap();
    assert!(topics.assigned_partitions.iter().all(|it| it.topic.as_str() == TOPIC));
    topics.assigned_partitions.into_iter().flat_map(|it| it.partitions).collect()
}

/// The outcome for the group, and for each topic and partition.
fn delete_offsets(
    client: &mut Client,
    group: &str,
    asked: &[(&str, i32)],
) -> (Option<ResponseError>, Vec<Option<ResponseError>>) {
    let topics = asked.iter().map(|&(name, index)| {
        let partition = OffsetDeleteRequestPartition::default().with_partition_index(index);
        OffsetDeleteRequestTopic::default().with_name(text(name)).with_partitions(vec![partition])
    });
    let request =
        OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(topics.collect());
    let reply = client.call(0, &request);
    let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
    (error(reply.error_code), partitions.map(|it| error(it.error_code)).collect())
}

#[test]
fn version_0_gives_a_member_its_id() {
    let (_broker, mut client) = start();
    assert_eq!(client.versions::<ConsumerGroupHeartbeatRequest>(), 0..=1);
    let reply = client.call(0, &Consumer::new("").0);
    assert_eq!((reply.member_epoch, reply.heartbeat_interval_ms), (2, 5000));
    let bare = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("g"))
        .with_member_id(reply.member_id.unwrap())
        .with_member_epoch(2);
    let reply = client.call(0, &bare);
    assert_eq!((error(reply.error_code), reply.member_epoch, reply.assignment), (None, 2, None));
}

#[test]
fn a_malformed_heartbeat_is_refused_with_a_reason() {
    let broker = Setup::new().set("group.consumer.assignors", "uniform").start();
    let (mut client, good) = (broker.client(), || Consumer::new("a").0);
    for (request, expected) in [
        (good().with_member_id(text("")), InvalidRequest),
        (good().with_group_id(text("")), InvalidRequest),
        (good().with_instance_id(Some(text(""))), InvalidRequest),
        (good().with_rack_id(Some(text(" "))), InvalidRequest),
        (good().with_rebalance_timeout_ms(-1), InvalidRequest),
        (good().with_topic_partitions(None), InvalidRequest),
        (good().with_subscribed_topic_names(None), InvalidRequest),
        (good().with_member_epoch(-2), InvalidRequest),
        (good().with_member_epoch(-3), InvalidRequest),
        (good().with_server_assignor(Some(text("range"))), UnsupportedAssignor),
        (good().with_subscribed_topic_regex(Some(text("("))), InvalidRegularExpression),
        (good().with_member_epoch(1), GroupIdNotFound),
    ] {
        let reply = client.call(1, &request);
        assert_eq!(error(reply.error_code), Some(expected), "{request:?}");
        assert!(reply.error_message.is_some());
    }
}

#[test]
fn a_partition_changes_hands_once_across_kill_9() {
    let (broker, mut client) = start();
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    assert_eq!(a.beat(&mut client), [0, 1, 2]);
    assert_eq!(b.beat(&mut client).len(), 0);
    assert_eq!(a.beat(&mut client), [0, 1]);
    let before = describe_consumers(&mut client, 1, "g");
    assert_eq!(before.members[0].assignment.topic_partitions[0].partitions, [0, 1, 2]);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(describe_consumers(&mut client, 1, "g"), before);
    assert_eq!(b.beat(&mut client).len(), 0);
    assert_eq!(a.beat(&mut client), [0, 1]);
    assert_eq!(b.beat(&mut client), [2]);
    assert_eq!(a.beat_at(&mut client, 9), Some(FencedMemberEpoch));
    assert_eq!(a.beat_at(&mut client, -1), None);
    assert_eq!(b.beat(&mut client), [0, 1, 2]);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let setup = Setup::new().set("group.consumer.heartbeat.interval.ms", 10);
    let broker = setup.set("group.consumer.session.timeout.ms", 100).start();
    let mut client = broker.client();
    Consumer::new("a").beat(&mut client);
    eventually("the group is empty", || {
        describe_consumers(&mut client, 0, "g").group_state.as_str() == "Empty"
    });
}

#[test]
fn a_pattern_follows_topics_as_they_come_grow_and_go() {
    let (_broker, mut client) = start();
    let request = Consumer::new("a").0.with_subscribed_topic_names(None);
    let mut a = Consumer(request.with_subscribed_topic_regex(Some(text("eu-.*"))));
    assert_eq!(a.beat(&mut client).len(), 0);
    client.create_topic("eu-orders", 1, &[]);
    assert_eq!(a.beat(&mut client), [0]);
    let growth = CreatePartitionsTopic::default()
        .with_name(text("eu-orders"))
        .with_count(2)
        .with_assignments(None);
    client.call(3, &CreatePartitionsRequest::default().with_topics(vec![growth]));
    assert_eq!(a.beat(&mut client), [0, 1]);
    client.delete_topic("eu-orders");
    assert_eq!(a.beat(&mut client).len(), 0);
}

#[test]
fn a_member_commits_and_fetches_under_its_epoch() {
    let (_broker, mut client) = start();
    let mut a = Consumer::new("a");
    a.beat(&mut client);
    assert_eq!(a.commit(&mut client, 8, 2), Some(UnsupportedVersion));
    assert_eq!(a.commit(&mut client, 9, 1), Some(StaleMemberEpoch));
    assert_eq!(a.commit(&mut client, 9, 2), None);
    assert_eq!(committed(&mut client, "g"), 42);
    for (id, epoch, expected) in
        [("a", 2, None), ("a", 1, Some(StaleMemberEpoch)), ("b", 2, Some(UnknownMemberId))]
    {
        let group = OffsetFetchRequestGroup::default()
            .with_group_id(text("g"))
            .with_member_id(Some(text(id)))
            .with_member_epoch(epoch)
            .with_topics(None);
        let reply = client
            .call(9, &OffsetFetchRequest::default().with_groups(vec![group]))
            .groups
            .remove(0);
        assert_eq!(
            (error(reply.error_code), reply.topics.len()),
            (expected, expected.is_none().into())
        );
    }
}

#[test]
fn each_kind_of_group_is_described_by_its_own_api() {
    let (_broker, mut client) = start();
    Member::alone(&mut client, &join_request("classic"));
    Consumer(Consumer::new("a").0.with_instance_id(Some(text("host-1")))).beat(&mut client);
    for version in client.versions::<ConsumerGroupDescribeRequest>() {
        let group = describe_consumers(&mut client, version, "g");
        assert_eq!([&*group.group_state, &*group.assignor_name], ["Stable", "uniform"]);
        let [member] = &group.members[..] else { panic!("{group:?}") };
        assert_eq!([group.group_epoch, group.assignment_epoch, member.member_epoch], [2; 3]);
        assert_eq!(
            (member.instance_id.as_deref(), &*member.client_host),
            (Some("host-1"), "/127.0.0.1")
        );
        assert_eq!(member.member_type, if version >= 1 { 1 } else { -1 });
        let share = &member.assignment.topic_partitions[0];
        assert_eq!((share.topic_name.as_str(), &share.partitions[..]), (TOPIC, &[0, 1, 2][..]));
        assert_eq!(member.target_assignment, member.assignment);
        for (other, expected) in
            [("classic", GroupIdNotFound), ("missing", GroupIdNotFound), ("", InvalidGroupId)]
        {
            assert_eq!(
                error(describe_consumers(&mut client, version, other).error_code),
                Some(expected)
            );
        }
    }
    assert_eq!(describe(&mut client, 5, "g").group_state.as_str(), "Dead");
    assert_eq!(error(describe(&mut client, 6, "g").error_code), Some(GroupIdNotFound));

    let of_type = ListGroupsRequest::default().with_types_filter(vec![text("Consumer")]);
    let [listed] = &client.call(5, &of_type).groups[..] else { panic!("not one group") };
    assert_eq!(
        [&*listed.group_id.0, &*listed.group_state, &*listed.group_type],
        ["g", "Stable", "consumer"]
    );
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![text("g")]);
    assert_eq!(error(client.call(2, &deletion).results[0].error_code), Some(NonEmptyGroup));
    assert_eq!(Consumer::new("a").beat_at(&mut client, -1), None);
    assert_eq!(error(client.call(2, &deletion).results[0].error_code), None);
}

#[test]
fn a_classic_member_lives_beside_a_new_one_and_is_left_with_a_classic_group() {
    let (broker, mut client) = start();
    let mut new = Consumer::new("new");
    new.beat(&mut client);
    let request = classic_consumer();
    let old = Member::of(&request, &client.call(3, &request));
    assert_eq!(partitions_in(client.call(5, &old.sync(&[])).assignment).len(), 0);
    assert_eq!([new.beat(&mut client), new.beat(&mut client)], [[0, 1]; 2]);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(old.heartbeat(&mut client, 4), Some(RebalanceInProgress));
    let request = request.with_member_id(old.id);
    let old = Member::of(&request, &client.call(9, &request));
    assert_eq!(partitions_in(client.call(5, &old.sync(&[])).assignment), [2]);
    assert_eq!(old.commit(&mut client, 7), None);
    let types =
        describe_consumers(&mut client, 1, "g").members.into_iter().map(|it| it.member_type);
    assert!(types.eq([1, 0]));

    assert_eq!(new.beat_at(&mut client, -1), None);
    assert_eq!(describe(&mut client, 5, "g").group_state.as_str(), "PreparingRebalance");
    assert_eq!((client.call(9, &request).leader, committed(&mut client, "g")), (old.id, 7));
}

#[test]
fn offsets_are_deleted_for_good_unless_the_group_reads_their_topic() {
    for is_classic in [true, false] {
        let (broker, mut client) = start();
        client.create_topic("former", 1, &[]);
        commit(&mut client, 9, &commit_request("g", &[(TOPIC, 0, 5, ""), ("former", 0, 6, "")]));
        match is_classic {
            true => drop(Member::alone(&mut client, &classic_consumer())),
            false => drop(Consumer::new("a").beat(&mut client)),
        }
        let unknown = Some(UnknownTopicOrPartition);
        assert_eq!(
            delete_offsets(
                &mut client,
                "g",
                &[(TOPIC, 0), ("former", 0), (TOPIC, 3), ("missing", 0)]
            ),
            (None, vec![Some(GroupSubscribedToTopic), None, unknown, unknown])
        );
        for (group, expected) in [("missing", GroupIdNotFound), ("", InvalidGroupId)] {
            assert_eq!(delete_offsets(&mut client, group, &[(TOPIC, 0)]), (Some(expected), vec![]));
        }
        let broker = broker.kill().start();
        assert_eq!(fetch(&mut broker.client(), 9, "g", None), [(0, 5, 7, String::new())]);
    }
}
