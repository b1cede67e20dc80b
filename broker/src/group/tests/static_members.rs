//! Members with an instance id (KIP-345).

use GroupState::*;

use super::*;

fn as_instance<'a>(instance_id: &'a str, member_id: &'a str) -> Identity<'a> {
    Identity { member_id, instance_id: Some(instance_id) }
}

#[test]
fn a_returning_member_keeps_its_assignment_and_fences_its_former_self() {
    let mut scene = Scene::new();
    let [a, old] = scene.settle([instance("a"), instance("b")]);
    let joined = scene.join(instance("b")).joined();
    assert_eq!((joined.generation, &*joined.leader, joined.skip_assignment), (1, &*a, false));
    assert_eq!(scene.sync(&joined.member_id, 1, &[]).ok().assignment, old);

    for _ in 0..2 {
        let (former, fenced) = (as_instance("b", &old), ErrorCode::FENCED_INSTANCE_ID);
        assert_eq!(scene.heartbeat_as(former, 1), Err(fenced));
        assert_eq!(scene.commit(former, 1, 5), Err(fenced));
        assert_eq!(scene.leave(former), Err(fenced));
        assert_eq!(scene.join(instance("b").under(&old)).error(), fenced);
        let sync = SyncRequest { who: former, ..sync_request(&old, 1, &[]) };
        assert_eq!(scene.sync_with(sync).error(), fenced);
        assert_eq!(scene.heartbeat_as(as_instance("b", &joined.member_id), 1), Ok(()));
        assert_eq!(scene.state(), Some(Stable));
        scene.restart();
    }
}

#[test]
fn a_returning_leader_is_told_to_skip_the_assignment() {
    let mut scene = Scene::new();
    let [_, b] = scene.settle([instance("b"), instance("a")]);
    let joined = scene.join(instance("b")).joined();
    assert_eq!((&joined.leader, joined.skip_assignment), (&joined.member_id, true));
    assert_eq!(joined.members.len(), 2);
    assert_eq!(scene.heartbeat(&b, 1), Ok(()));
}

#[test]
fn an_older_returning_leader_is_not_told_that_it_leads() {
    let mut scene = Scene::new();
    let [old] = scene.settle([instance("a")]);
    let joined = scene.join(JoinRequest { can_skip_assignment: false, ..instance("a") }).joined();
    assert_eq!((&*joined.leader, joined.members.len(), joined.skip_assignment), (&*old, 0, false));
    assert_ne!(*joined.member_id, old);
}

#[test]
fn a_return_that_changes_the_vote_rebalances() {
    let mut scene = Scene::new();
    scene.settle([instance("a").offering(&["range", "sticky"])]);
    let joined = scene.join(instance("a").offering(&["sticky"])).joined();
    assert_eq!((joined.generation, joined.protocol.as_str()), (2, "sticky"));
}

#[test]
fn a_return_during_a_rebalance_fences_the_request_that_waits() {
    let mut scene = Scene::new();
    let [a, b] = scene.gather([instance("a"), instance("b")]);
    let syncing = scene.sync(&b, 1, &[]);
    let joining = scene.join(instance("b"));
    assert_eq!(syncing.error(), ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!(scene.state(), Some(PreparingRebalance));
    let latest = scene.join(instance("b"));
    assert_eq!(joining.error(), ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!(scene.join(instance("a").under(&a)).joined().members.len(), 2);
    assert_eq!(latest.joined().generation, 2);
}

#[test]
fn an_absent_member_stays_in_the_next_generation_but_does_not_lead_it() {
    let mut scene = Scene::new();
    scene.settle([instance("a").with(|member| member.session_timeout_ms = 600_000)]);
    let call = scene.join(newcomer("b"));
    scene.pass(REBALANCE);
    let joined = call.joined();
    assert_eq!(joined.leader, joined.member_id);
    assert_eq!(joined.members[0].instance_id.as_deref(), Some("a"));
}

#[test]
fn a_rebalance_with_only_absent_members_lasts_until_their_sessions_end() {
    let mut scene = Scene::new();
    let patient = instance("a").with(|member| member.session_timeout_ms = 600_000);
    let [_, b] = scene.settle([patient, newcomer("b")]);
    scene.leave(who(&b)).unwrap();
    scene.pass(Duration::from_secs(599));
    assert_eq!(scene.state(), Some(PreparingRebalance));
    scene.pass(Duration::from_secs(1));
    assert_eq!(scene.state(), Some(Empty));
}

#[test]
fn an_operator_removes_a_member_by_its_instance_id() {
    let mut scene = Scene::new();
    let [a, b] = scene.settle([instance("a"), instance("b")]);
    assert_eq!(scene.leave(as_instance("c", "")), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(scene.leave(as_instance("c", &a)), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(scene.leave(as_instance("b", "")), Ok(()));
    assert_eq!(scene.names(), ["a"]);
    assert_eq!(scene.join(instance("b").under(&b)).error(), ErrorCode::UNKNOWN_MEMBER_ID);
}
