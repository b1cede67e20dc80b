//! Members under the classic protocol.

use super::*;

#[test]
fn the_broker_names_itself_as_coordinator() {
    let (broker, mut client) = start();
    let here = (None, 1, "127.0.0.1".to_owned(), i32::from(broker.kafka.port()));
    for version in client.versions::<FindCoordinatorRequest>() {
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
    for version in client.versions::<JoinGroupRequest>() {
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
    for version in client.versions::<SyncGroupRequest>() {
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
    for version in client.versions::<HeartbeatRequest>() {
        let member = Member::alone(&mut client, &join_request(&format!("beat-{version}")));
        assert_eq!(member.heartbeat(&mut client, version), None);
        let stale = Member { generation: 0, ..member };
        assert_eq!(stale.heartbeat(&mut client, version), Some(IllegalGeneration));
    }
    for version in client.versions::<LeaveGroupRequest>() {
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
fn a_member_that_waits_for_a_rebalance_keeps_its_place_when_connections_run_out() {
    let setup = Setup::new().set("group.initial.rebalance.delay.ms", 0);
    let broker = setup.set("max.connections", 2).start();
    let request = join_request("group");
    let first = Member::alone(&mut broker.client(), &request);
    let mut waiting = broker.client();
    let join = waiting.send(3, &request);
    waiting.assert_silent();
    let mut idle = broker.client();
    idle.call(0, &ApiVersionsRequest::default());

    assert_eq!(first.leave(&mut broker.client(), 3), None);
    assert_eq!(error(waiting.receive(join).error_code), None);
    idle.assert_closed();
}
