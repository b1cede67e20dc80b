//! Listing, describing and deleting groups.

use super::*;

#[test]
fn groups_are_listed_at_every_version() {
    let (_broker, mut client) = start();
    Member::alone(&mut client, &join_request("active"));
    commit(&mut client, 9, &commit_request("idle", &[(TOPIC, 0, 5, "")]));
    let every_version = client.versions::<ListGroupsRequest>();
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
    for version in client.versions::<DescribeGroupsRequest>() {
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
    assert_eq!(client.versions::<DeleteGroupsRequest>(), 0..=3);
    assert_eq!(commit(&mut client, 9, &commit_request("idle", &[(TOPIC, 0, 5, "")])), [None]);
    let reply = client.call_raw::<DeleteGroupsRequest>(3, b"\x02\x05idle\0");
    assert_eq!(reply, &b"\0\0\0\0\x02\x05idle\0\0\0\0\0"[..]);

    let broker = broker.kill().start();
    assert_eq!(committed(&mut broker.client(), "idle"), -1);
    assert_eq!(describe(&mut broker.client(), 5, "idle").group_state.as_str(), "Dead");
}
