//! Each limit refuses what would pass it, and keeps serving those who are within it.

use super::*;

fn carrying(request: JoinRequest, bytes: usize) -> JoinRequest {
    request.with(|member| member.protocols[0].metadata = vec![0; bytes].into())
}

pub(super) fn limited(change: impl FnOnce(&mut Limits)) -> Scene {
    let mut limits = Limits::default();
    change(&mut limits);
    Scene::with(settings(), limits)
}

#[test]
fn a_full_group_turns_newcomers_away_but_takes_a_static_member_back() {
    let mut scene = Scene::with(GroupSettings { max_size: 2, ..settings() }, Limits::default());
    scene.settle([newcomer("a"), instance("b")]);
    for request in [newcomer("c"), modern("c"), instance("c")] {
        assert_eq!(scene.join(request).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    }
    assert_eq!(scene.join(instance("b")).joined().generation, 1);
}

#[test]
fn a_lowered_size_sheds_the_last_to_rejoin() {
    let mut scene = Scene::new();
    let [a, b, c] = scene.settle([newcomer("a"), newcomer("b"), newcomer("c")]);
    scene.settings.max_size = 2;
    scene.restart();
    let calls = [scene.join(again(&c)), scene.join(again(&b))];
    assert_eq!(scene.join(again(&a)).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    assert_eq!(calls.map(|call| call.joined().generation), [2, 2]);
    assert_eq!(scene.names(), ["b", "c"]);
}

#[test]
fn pending_members_are_bounded() {
    let mut scene = limited(|limits| limits.pending_members = 1);
    scene.join(modern("a")).required_id();
    assert_eq!(scene.join(modern("b")).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    scene.pass(SESSION);
    scene.join(modern("b")).required_id();
}

#[test]
fn groups_are_bounded() {
    let mut scene = limited(|limits| limits.groups = 1);
    scene.commit(OUTSIDER, -1, 5).unwrap();
    let full = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    assert_eq!(scene.join_group("other", modern("a")).error(), full);
    assert_eq!(scene.commit_to("other", OUTSIDER, -1, offset_at(0, 1, 0)), Err(full));
    scene.delete().unwrap();
    scene.join_group("other", modern("a")).required_id();
}

#[test]
fn the_bytes_of_a_member_a_group_and_all_groups_are_bounded() {
    let mut scene = limited(|limits| {
        (limits.member_bytes, limits.group_bytes, limits.membership_bytes) =
            (20_000, 30_000, 40_000);
    });
    let large = |name| carrying(newcomer(name), 15_000);
    assert_eq!(scene.join(carrying(newcomer("a"), 20_000)).error(), ErrorCode::MESSAGE_TOO_LARGE);
    let [a] = scene.settle([large("a")]);
    assert_eq!(scene.join(large("b")).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    scene.join_group("second", large("b")).assert_waiting();
    assert_eq!(scene.join_group("third", large("c")).error(), ErrorCode::COORDINATOR_NOT_AVAILABLE);

    assert_eq!(scene.join(large("a").under(&a)).joined().generation, 2);
    scene.leave(who(&a)).unwrap();
    scene.join_group("third", large("c")).assert_waiting();
}

#[test]
fn an_assignment_that_is_too_large_sends_everyone_back_to_join() {
    for (bytes, error) in
        [(20_001, ErrorCode::MESSAGE_TOO_LARGE), (15_000, ErrorCode::GROUP_MAX_SIZE_REACHED)]
    {
        let mut scene =
            limited(|limits| (limits.member_bytes, limits.group_bytes) = (20_000, 30_000));
        let [a, b] = scene.gather([newcomer("a"), newcomer("b")]);
        let (follower, share) = (scene.sync(&b, 1, &[]), "x".repeat(bytes));
        assert_eq!(scene.sync(&a, 1, &[(&a, &share), (&b, &share)]).error(), error);
        assert_eq!(follower.error(), ErrorCode::REBALANCE_IN_PROGRESS);
        assert_eq!(scene.stored, Stored::default());
    }
}

#[test]
fn when_offsets_are_at_their_limit_those_that_exist_still_advance() {
    let mut scene = limited(|limits| limits.offset_bytes = limits::ENTRY_BYTES);
    scene.commit(OUTSIDER, -1, 5).unwrap();
    let another = scene.commit_to(GROUP, OUTSIDER, -1, offset_at(1, 1, 0));
    assert_eq!(another, Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE));
    assert_eq!(scene.commit(OUTSIDER, -1, 6), Ok(()));
}

#[test]
fn a_long_client_id_does_not_make_a_long_member_id() {
    let id = Scene::new().join(modern(&"é".repeat(16_000))).required_id();
    assert_eq!(id.len(), 254 + 1 + 36);
}
