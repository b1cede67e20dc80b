//! A group's offsets as part of a transaction.

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::protocol::Encodable;

use super::producer::commit_offset;
use super::*;

const GROUP: &str = "billing";

/// In partition 0 of [`TOPIC`].
fn position(client: &mut Client, require_stable: bool) -> Outcome<i64> {
    let topic =
        OffsetFetchRequestTopic::default().with_name(text(TOPIC)).with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default()
        .with_group_id(text(GROUP))
        .with_topics(Some(vec![topic]))
        .with_require_stable(require_stable);
    let answer = client.call(7, &request).topics.remove(0).partitions.remove(0);
    outcome(answer.error_code).map(|()| answer.committed_offset)
}

#[test]
fn offsets_count_once_their_transaction_commits() {
    for flow in Flow::BOTH {
        let (_broker, mut client) = start();
        let mut producer = Producer::new(&mut client, "app", flow);
        producer.send_offset(&mut client, GROUP, 5).unwrap();
        assert_eq!(position(&mut client, false), Ok(-1));
        assert_eq!(position(&mut client, true), Err(UnstableOffsetCommit));
        producer.commit(&mut client);
        assert_eq!(position(&mut client, true), Ok(5));

        producer.send_offset(&mut client, GROUP, 6).unwrap();
        producer.abort(&mut client);
        assert_eq!(position(&mut client, true), Ok(5));

        producer.send_offset(&mut client, GROUP, 7).unwrap();
        Producer::new(&mut client, "app", flow);
        assert_eq!(position(&mut client, true), Ok(5));
    }
}

#[test]
fn the_newest_versions_name_topics_by_id() {
    let (_broker, mut client) = start();
    let topic_id = client.describe(TOPIC).topic_id;
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    let mut request = producer.produce_request(TOPIC, 0, Batch::of(["a"]));
    let second = producer.produce_request(TOPIC, 1, Batch::of(["b"])).topic_data.remove(0);
    request.topic_data[0].partition_data.extend(second.partition_data);
    (request.topic_data[0].name, request.topic_data[0].topic_id) = (text(""), topic_id);
    client.call(13, &request);

    // Version 6 is too new for `kafka-protocol`, and is version 5 with an id in place of the name.
    let mut body = Vec::new();
    producer.offset_request(GROUP, 5).encode(&mut body, 5).unwrap();
    let name = body.windows(TOPIC.len()).position(|it| it == TOPIC.as_bytes()).unwrap();
    for (id, code) in [([9; 16], UnknownTopicId.code()), (topic_id.into_bytes(), 0)] {
        let body = [&body[..name - 1], &id, &body[name + TOPIC.len()..]].concat();
        let reply = client.call_raw::<TxnOffsetCommitRequest>(6, &body);
        let expected = [&[0, 0, 0, 0, 2], &id[..], &[2, 0, 0, 0, 0], &code.to_be_bytes(), &[0; 3]];
        assert_eq!(reply, expected.concat());
    }
    producer.commit(&mut client);
    assert_eq!(position(&mut client, true), Ok(5));
    assert_eq!([committed(&mut client, 0), committed(&mut client, 1)], [["a"], ["b"]]);
}

#[test]
fn offsets_and_records_of_an_open_transaction_outlive_a_crash_together() {
    let (broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 1, "a");
    producer.send_offset(&mut client, GROUP, 5).unwrap();
    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(position(&mut client, true), Err(UnstableOffsetCommit));
    assert_eq!(committed(&mut client, 1).len(), 0);
    producer.commit(&mut client);
    assert_eq!(position(&mut client, true), Ok(5));
    assert_eq!(committed(&mut client, 1), ["a"]);
}

#[test]
fn offsets_outside_a_transaction_are_refused_and_leave_nothing_pending() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    let request = producer.offset_request(GROUP, 9);
    assert_eq!(commit_offset(&mut client, 3, &request), Err(InvalidTxnState));
    producer.add_group(&mut client, 0, "another").unwrap();
    assert_eq!(commit_offset(&mut client, 4, &request), Err(TransactionAbortable));
    producer.add_group(&mut client, 0, GROUP).unwrap();
    for version in 0..=4 {
        commit_offset(&mut client, version, &producer.offset_request(GROUP, 1)).unwrap();
    }
    producer.commit(&mut client);
    assert_eq!(commit_offset(&mut client, 0, &request), Err(InvalidTxnState));
    assert_eq!(position(&mut client, true), Ok(1));
}

#[test]
fn no_offset_that_races_the_end_stays_pending() {
    let (broker, mut client) = start();
    let mut writer = broker.client();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    for _ in 0..20 {
        producer.send_offset(&mut client, GROUP, 1).unwrap();
        let request = producer.offset_request(GROUP, 2);
        std::thread::scope(|scope| {
            scope.spawn(|| (0..500).any(|_| commit_offset(&mut writer, 4, &request).is_err()));
            producer.abort(&mut client);
        });
        assert_eq!(position(&mut client, true), Ok(-1));
    }
}

#[test]
fn only_a_member_of_the_present_generation_commits_as_one() {
    let (_broker, mut client) = start_with(Setup::new().set("group.initial.rebalance.delay.ms", 0));
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text("range"));
    let join = JoinGroupRequest::default()
        .with_group_id(text(GROUP))
        .with_session_timeout_ms(600_000)
        .with_rebalance_timeout_ms(600_000)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol]);
    let joined = client.call(3, &join);
    let (member, generation) = (joined.member_id.as_str(), joined.generation_id);

    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    let mut wordy = producer.offset_request(GROUP, 0);
    wordy.topics[0].partitions[0].committed_metadata = Some(text(&"x".repeat(5000)));
    assert_eq!(commit_offset(&mut client, 5, &wordy), Err(OffsetMetadataTooLarge));
    assert_eq!(describe(&mut client, "app").transaction_state, *"Ongoing");
    for (member, generation, offset, expected) in [
        (member, generation, 1, Ok(())),
        (member, generation + 1, 2, Err(IllegalGeneration)),
        ("stranger", generation, 3, Err(UnknownMemberId)),
    ] {
        let request = producer.offset_request(GROUP, offset);
        let request = request.with_member_id(text(member)).with_generation_id(generation);
        assert_eq!(commit_offset(&mut client, 5, &request), expected);
    }
    let mut request = producer.offset_request(GROUP, 4);
    request.topics[0].partitions[0].partition_index = 2;
    assert_eq!(commit_offset(&mut client, 5, &request), Err(UnknownTopicOrPartition));
    producer.commit(&mut client);
    assert_eq!(position(&mut client, true), Ok(1));
}
