//! Dynamic members: joining, syncing, leaving and every timeout.

use GroupState::*;

use super::*;

#[test]
fn the_first_member_leads_after_the_initial_delay() {
    let mut scene = Scene::new();
    let mut call = scene.join(newcomer("a"));
    scene.pass(DELAY - MILLISECOND);
    call.assert_waiting();
    scene.pass(MILLISECOND);
    let joined = call.joined();
    assert_eq!((joined.generation, joined.protocol.as_str()), (1, "range"));
    assert_eq!(joined.leader, joined.member_id);
    assert!(joined.member_id.starts_with("a-"));
    assert_eq!(joined.members[0].metadata, "a for range");
    assert_eq!(scene.state(), Some(CompletingRebalance));
}

#[test]
fn arrivals_prolong_the_initial_delay_up_to_the_rebalance_timeout() {
    let mut scene = Scene::new();
    let mut first = scene.join(newcomer("a").with(|member| member.rebalance_timeout_ms = 7000));
    let mut later = Vec::new();
    for _ in 0..7 {
        first.assert_waiting();
        later.push(scene.join(newcomer("b")));
        scene.pass(Duration::from_secs(1));
    }
    assert_eq!(first.joined().members.len(), 8);
    assert!(later.into_iter().all(|call| call.joined().members.is_empty()));
}

#[test]
fn a_current_client_is_sent_back_with_an_id() {
    let mut scene = Scene::new();
    let id = scene.join(modern("a")).required_id();
    assert_eq!((scene.state(), scene.names().len()), (Some(Empty), 0));
    assert_eq!(scene.heartbeat(&id, 0), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    let call = scene.join(modern("a").under(&id));
    scene.pass(DELAY);
    assert_eq!(*call.joined().member_id, id);
}

#[test]
fn an_id_that_is_never_used_leaves_nothing_behind() {
    let mut scene = Scene::new();
    let id = scene.join(modern("a")).required_id();
    scene.pass(SESSION);
    assert_eq!(scene.state(), None);
    assert_eq!(scene.join(modern("a").under(&id)).error(), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(scene.stored, Stored::default());
}

#[test]
fn a_rebalance_waits_for_a_pending_member_until_it_expires_or_leaves() {
    for leaves in [false, true] {
        let mut scene = Scene::new();
        let [a] = scene.settle([newcomer("a")]);
        let pending = scene.join(modern("b")).required_id();
        assert_eq!(scene.state(), Some(Stable));
        let mut call = scene.join(again(&a));
        scene.pass(SESSION - MILLISECOND);
        call.assert_waiting();
        if leaves {
            scene.leave(who(&pending)).unwrap()
        } else {
            scene.pass(MILLISECOND)
        }
        assert_eq!(call.joined().members.len(), 1);
    }
}

#[test]
fn followers_wait_for_the_leaders_assignment() {
    let mut scene = Scene::new();
    let [a, b, c] = scene.gather([newcomer("a"), newcomer("b"), newcomer("c")]);
    let mut early = scene.sync(&b, 1, &[(&b, "a follower has no say")]);
    scene.pass_beating(SESSION * 2, &[&a, &c], 1);
    early.assert_waiting();
    let shares = [(&*a, "0"), (&*b, "1"), (&*c, "2"), ("stranger", "3")];
    assert_eq!(scene.sync(&a, 1, &shares).ok().assignment, "0");
    assert_eq!(early.ok().assignment, "1");
    assert_eq!(scene.sync(&c, 1, &[]).ok().assignment, "2");
    scene.pass_beating(REBALANCE * 2, &[&a, &b, &c], 1);
    assert_eq!((scene.state(), scene.names().len()), (Some(Stable), 3));
}

#[test]
fn a_consumer_that_is_left_out_gets_an_assignment_that_it_can_decode() {
    for (protocol_type, expected) in
        [("consumer", &b"\0\0\0\0\0\0\xff\xff\xff\xff"[..]), ("connect", b"")]
    {
        let mut scene = Scene::new();
        let [a] =
            scene.gather([JoinRequest { protocol_type: protocol_type.into(), ..newcomer("a") }]);
        assert_eq!(scene.sync(&a, 1, &[]).ok().assignment, expected);
    }
}

#[test]
fn a_newcomer_starts_a_rebalance_that_ends_when_all_have_rejoined() {
    let mut scene = Scene::new();
    let [b, c] = scene.settle([newcomer("b"), newcomer("c")]);
    let mut new = scene.join(newcomer("a"));
    assert_eq!(scene.heartbeat(&b, 1), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(scene.sync(&b, 1, &[]).error(), ErrorCode::REBALANCE_IN_PROGRESS);
    let follower = scene.join(again(&c));
    new.assert_waiting();
    let leader = scene.join(again(&b)).joined();
    assert_eq!((leader.generation, leader.members.len()), (2, 3));
    assert_eq!((&*new.joined().leader, &*follower.joined().leader), (&*b, &*b));
    assert_eq!(scene.heartbeat(&c, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(scene.heartbeat(&c, 2), Ok(()));
}

#[test]
fn only_a_change_or_the_leader_makes_a_stable_group_rebalance() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a"), newcomer("b")]);
    assert_eq!(scene.join(again(&b)).joined().generation, 1);
    assert_eq!(scene.state(), Some(Stable));
    scene.join(again(&a)).assert_waiting();
    assert_eq!(scene.state(), Some(PreparingRebalance));

    // The second round of a cooperative rebalance: a member has given partitions up.
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a"), newcomer("b")]);
    let follower =
        scene.join(again(&b).with(|member| member.protocols[0].metadata = "less".into()));
    assert_eq!(scene.join(again(&a)).joined().members[1].metadata, "less");
    assert_eq!(follower.joined().generation, 2);
}

#[test]
fn a_lost_join_reply_is_repeated() {
    let mut scene = Scene::new();
    let [a, b] = scene.gather([newcomer("a"), newcomer("b")]);
    let (leader, follower) = (scene.join(again(&a)).joined(), scene.join(again(&b)).joined());
    assert_eq!((leader.generation, leader.members.len()), (1, 2));
    assert_eq!((follower.generation, follower.members.len()), (1, 0));
}

#[test]
fn a_repeated_request_takes_the_place_of_the_first() {
    let mut scene = Scene::new();
    let [a, b] = scene.gather([newcomer("a"), newcomer("b")]);
    let (first, second) = (scene.sync(&b, 1, &[]), scene.sync(&b, 1, &[]));
    scene.sync(&a, 1, &[(&b, "1")]).ok();
    assert_eq!(first.error(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(second.ok().assignment, "1");

    let (first, second) = (scene.join(again(&a)), scene.join(again(&a)));
    scene.join(again(&b)).joined();
    assert_eq!(first.error(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(second.joined().generation, 2);
}

#[test]
fn the_protocol_is_chosen_by_vote_among_those_that_all_support() {
    let elect = |offers: [&[&str]; 3]| {
        let mut scene = Scene::new();
        let [leader, ..] = scene.gather(offers.map(|names| newcomer("a").offering(names)));
        scene.sync(&leader, 1, &[]).ok().protocol
    };
    assert_eq!(elect([&["x", "y"], &["y", "x"], &["y", "x"]]), "y");
    assert_eq!(elect([&["x", "y"], &["x", "y"], &["z", "y"]]), "y");
    assert_eq!(elect([&["y", "z", "x"], &["x", "y", "z"], &["z", "x", "y"]]), "y");
    assert_eq!(elect([&["x", "x", "y"], &["x", "y"], &["y"]]), "y");
}

#[test]
fn a_join_that_does_not_fit_is_refused_and_disturbs_nobody() {
    let mut scene = Scene::new();
    let typed = |name: &str| JoinRequest { protocol_type: name.into(), ..newcomer("b") };
    let session = |ms| newcomer("b").with(|member| member.session_timeout_ms = ms);
    assert_eq!(scene.join(typed("")).error(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(scene.join_group("", newcomer("b")).error(), ErrorCode::INVALID_GROUP_ID);
    assert_eq!(scene.coordinator.list(), []);

    scene.settle([newcomer("a")]);
    for (request, error) in [
        (typed("connect"), ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        (newcomer("b").offering(&["sticky"]), ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        (newcomer("b").offering(&[]), ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        (session(5999), ErrorCode::INVALID_SESSION_TIMEOUT),
        (session(1_800_001), ErrorCode::INVALID_SESSION_TIMEOUT),
        (again("b-made-up"), ErrorCode::UNKNOWN_MEMBER_ID),
    ] {
        assert_eq!(scene.join(request).error(), error);
        assert_eq!(scene.state(), Some(Stable));
    }
}

#[test]
fn a_sync_must_match_the_generation_and_its_protocol() {
    let mut scene = Scene::new();
    let [a] = scene.gather([newcomer("a")]);
    assert_eq!(scene.sync("stranger", 1, &[]).error(), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(scene.sync(&a, 2, &[]).error(), ErrorCode::ILLEGAL_GENERATION);
    let mut claim = |protocol_type, protocol| {
        let (protocol_type, protocol) = (Some(protocol_type), Some(protocol));
        scene.sync_with(SyncRequest { protocol_type, protocol, ..sync_request(&a, 1, &[]) })
    };
    assert_eq!(claim("connect", "range").error(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(claim("consumer", "sticky").error(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(claim("consumer", "range").ok().protocol_type, "consumer");
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a"), newcomer("b")]);
    scene.pass_beating(SESSION - MILLISECOND, &[&b], 1);
    assert_eq!(scene.state(), Some(Stable));
    scene.pass(MILLISECOND);
    assert_eq!(scene.heartbeat(&a, 1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(scene.heartbeat(&b, 1), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(*scene.join(again(&b)).joined().leader, b);
}

#[test]
fn a_member_that_only_sends_heartbeats_misses_the_rebalance() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a"), newcomer("b")]);
    let mut call = scene.join(again(&b).offering(&["range", "sticky"]));
    scene.pass_beating(REBALANCE - MILLISECOND, &[&a], 1);
    call.assert_waiting();
    scene.pass(MILLISECOND);
    assert_eq!(*call.joined().leader, b);
    assert_eq!(scene.names(), ["b"]);
}

#[test]
fn a_leader_that_never_syncs_is_removed() {
    let mut scene = Scene::new();
    let [a, b] = scene.gather([newcomer("a"), newcomer("b")]);
    let mut call = scene.sync(&b, 1, &[]);
    scene.pass_beating(REBALANCE - MILLISECOND, &[&a], 1);
    call.assert_waiting();
    scene.pass(MILLISECOND);
    assert_eq!(call.error(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(scene.names(), ["b"]);
}

#[test]
fn a_follower_that_never_syncs_is_removed() {
    let mut scene = Scene::new();
    let [a, b] = scene.gather([newcomer("a"), newcomer("b")]);
    scene.sync(&a, 1, &[]).ok();
    scene.pass_beating(REBALANCE, &[&a, &b], 1);
    assert_eq!((scene.state(), scene.names()), (Some(PreparingRebalance), vec!["a".into()]));
}

#[test]
fn a_newcomer_does_not_wait_for_ever() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a").with(|member| member.rebalance_timeout_ms = u32::MAX)]);
    let mut call = scene.join(newcomer("b"));
    scene.pass_beating(Duration::from_secs(299), &[&a], 1);
    call.assert_waiting();
    scene.pass(Duration::from_secs(1));
    assert_eq!(call.error(), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn the_last_to_leave_empties_the_group_for_any_protocol() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a"), newcomer("b")]);
    let leavers = [who(&a), who("stranger"), who(&b), who(&a)];
    let results = scene.step(|coordinator, world| coordinator.leave(GROUP, &leavers, world));
    let unknown = Err(ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!(results, Ok(vec![Ok(()), unknown, Ok(()), unknown]));
    scene.restart();
    assert_eq!(scene.state(), Some(Empty));
    let call = scene.join(JoinRequest { protocol_type: "connect".into(), ..newcomer("c") });
    scene.pass(DELAY);
    assert_eq!(call.joined().generation, 3);
}

#[test]
fn members_carry_on_after_a_restart() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([newcomer("a").offering(&["range", "sticky"]), newcomer("b")]);
    let before = scene.coordinator.describe(GROUP);
    scene.pass(SESSION - MILLISECOND);
    scene.restart();
    scene.pass(SESSION - MILLISECOND);
    assert_eq!(scene.coordinator.describe(GROUP), before);
    assert_eq!(scene.sync(&a, 1, &[]).ok().assignment, a);

    // The one that does not come back is removed, and what the other offered is not forgotten.
    scene.pass(MILLISECOND);
    assert_eq!(scene.heartbeat(&b, 1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    scene.join(newcomer("c").offering(&["sticky"])).assert_waiting();
}

#[test]
fn only_a_stable_group_shows_its_protocol_and_metadata() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a")]);
    let shown = |scene: &Scene| {
        let mut group = scene.coordinator.describe(GROUP).unwrap();
        let member = group.members.remove(0);
        (group.protocol, member.metadata, member.assignment)
    };
    assert_eq!(shown(&scene), ("range".into(), "a for range".into(), a.clone().into()));
    scene.join(newcomer("b"));
    assert_eq!(shown(&scene), (String::new(), Bytes::new(), a.clone().into()));
    scene.join(again(&a)).joined();
    scene.join(newcomer("c"));
    assert_eq!(shown(&scene), Default::default());
}
