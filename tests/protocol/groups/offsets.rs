//! Committing and fetching offsets.

use bytes::{Buf, BufMut};

use super::*;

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
    assert_eq!(client.versions::<OffsetCommitRequest>(), 0..=10);
    assert_eq!(client.versions::<OffsetFetchRequest>(), 0..=10);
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
