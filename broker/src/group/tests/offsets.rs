//! Who may commit, and for how long offsets are kept.

use super::*;

#[test]
fn an_outsider_commits_only_while_the_group_is_empty() {
    let mut scene = Scene::new();
    assert_eq!(scene.commit(who("a"), 1, 4), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(scene.commit(OUTSIDER, -1, 5), Ok(()));
    assert_eq!(scene.coordinator.list()[0].protocol_type, "");
    let [a] = scene.settle([newcomer("a")]);
    assert_eq!(scene.commit(OUTSIDER, -1, 6), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(scene.committed(), Some(5));
    scene.leave(who(&a)).unwrap();
    assert_eq!(scene.commit(OUTSIDER, -1, 2), Ok(()));
    assert_eq!(scene.committed(), Some(2));
}

#[test]
fn a_member_commits_until_the_next_generation_is_announced() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a")]);
    assert_eq!(scene.commit(who(&a), 1, 1), Ok(()));
    scene.join(newcomer("b"));
    assert_eq!(scene.commit(who(&a), 1, 2), Ok(()));
    scene.join(again(&a)).joined();
    assert_eq!(scene.commit(who(&a), 1, 3), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(scene.commit(who(&a), 2, 3), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    assert_eq!(scene.committed(), Some(2));
}

#[test]
fn commits_keep_a_session_alive() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a")]);
    for offset in 0..3 {
        scene.pass(SESSION - MILLISECOND);
        assert_eq!(scene.commit(who(&a), 1, offset), Ok(()));
    }
}

#[test]
fn a_commit_of_nothing_makes_no_group() {
    let mut scene = Scene::new();
    assert_eq!(scene.commit_to(GROUP, OUTSIDER, -1, Offsets::new()), Ok(()));
    assert_eq!(scene.state(), None);
}

#[test]
fn retention_counts_from_when_the_group_became_empty() {
    let mut scene =
        Scene::with(GroupSettings { offsets_retention: SESSION, ..settings() }, Limits::default());
    let [a] = scene.settle([newcomer("a")]);
    scene.commit(who(&a), 1, 5).unwrap();
    scene.pass_beating(SESSION * 3, &[&a], 1);
    scene.leave(who(&a)).unwrap();
    scene.pass(SESSION - MILLISECOND);
    scene.restart();
    scene.pass(Duration::ZERO);
    assert_eq!(scene.committed(), Some(5));
    scene.pass(MILLISECOND);
    assert_eq!((scene.state(), &scene.stored), (None, &Stored::default()));
}

#[test]
fn a_commit_from_outside_renews_retention() {
    let mut scene = Scene::new();
    scene.commit(OUTSIDER, -1, 5).unwrap();
    scene.pass(RETENTION - MILLISECOND);
    scene.commit_to(GROUP, OUTSIDER, -1, offset_at(1, 9, scene.now.wall)).unwrap();
    scene.restart();
    scene.pass(RETENTION - MILLISECOND);
    assert_eq!(scene.committed(), Some(5));
    scene.pass(MILLISECOND);
    assert_eq!(scene.committed(), None);
}

#[test]
fn offsets_do_not_expire_under_a_member_that_is_on_its_way_in() {
    let mut scene = Scene::new();
    scene.commit(OUTSIDER, -1, 5).unwrap();
    scene.pass(RETENTION - MILLISECOND);
    let id = scene.join(modern("a")).required_id();
    scene.pass(DELAY);
    scene.join(modern("a").under(&id));
    scene.pass(DELAY);
    assert_eq!(scene.committed(), Some(5));
}

#[test]
fn a_long_outage_does_not_expire_a_group_that_had_members() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a")]);
    scene.commit(who(&a), 1, 5).unwrap();
    scene.now.wall += 2 * RETENTION.as_millis() as i64;
    scene.restart();
    scene.pass(RETENTION);
    assert_eq!((scene.state(), scene.committed()), (Some(GroupState::Empty), Some(5)));
}

#[test]
fn an_empty_group_without_offsets_goes_after_ten_minutes() {
    let mut scene = Scene::new();
    let [a] = scene.settle([newcomer("a")]);
    scene.leave(who(&a)).unwrap();
    scene.pass(Duration::from_secs(599));
    assert_eq!(scene.state(), Some(GroupState::Empty));
    scene.pass(Duration::from_secs(1));
    assert_eq!((scene.state(), &scene.stored), (None, &Stored::default()));
}

#[test]
fn only_an_empty_group_can_be_deleted() {
    let mut scene = Scene::new();
    assert_eq!(scene.delete(), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    let [a] = scene.settle([newcomer("a")]);
    scene.commit(who(&a), 1, 5).unwrap();
    assert_eq!(scene.delete(), Err(ErrorCode::NON_EMPTY_GROUP));
    scene.leave(who(&a)).unwrap();
    assert_eq!(scene.delete(), Ok(()));
    assert_eq!((scene.state(), &scene.stored), (None, &Stored::default()));
}
