//! The limits, as a consumer group meets them.

use super::super::bounds::limited;
use super::*;

#[test]
fn a_full_group_takes_only_those_who_have_a_place() {
    let mut scene = Scene::new().with_topic();
    scene.settings.consumer.max_size = 1;
    scene.restart();
    let [a] = scene.converge([consumer("a").of_instance("i")]);
    assert_eq!(scene.send(consumer("b").full()), Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    let classic = scene.subscribing(newcomer("c"), &["t"], &[].into());
    assert_eq!(scene.join(classic).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    a.depart(&mut scene, PAUSING);
    scene.converge([consumer("heir").of_instance("i")]);
}

#[test]
fn the_bytes_of_a_member_a_group_and_all_groups_are_bounded() {
    let mut scene = limited(|limits| {
        (limits.member_bytes, limits.group_bytes, limits.membership_bytes) =
            (20_000, 30_000, 40_000);
    });
    let mut join = |group: &str, id: &str, bytes: usize| {
        let request = consumer(id).with(|it| it.topics = Some(["x".repeat(bytes)].into())).full();
        scene.step(|it, world| it.consumer_heartbeat(group, request, world)).err().map(|it| it.code)
    };
    assert_eq!(join("first", "a", 20_000), Some(ErrorCode::MESSAGE_TOO_LARGE));
    assert_eq!(join("first", "a", 15_000), None);
    assert_eq!(join("first", "b", 15_000), Some(ErrorCode::GROUP_MAX_SIZE_REACHED));
    assert_eq!(join("second", "b", 15_000), None);
    assert_eq!(join("third", "c", 15_000), Some(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    let greedy = consumer("d").matching("x{999}");
    assert_eq!(scene.send(greedy.full()), Err(ErrorCode::MESSAGE_TOO_LARGE));
}

#[test]
fn a_group_keeps_its_assignment_until_there_is_room_for_the_next() {
    let mut scene = limited(|limits| limits.membership_bytes = 20_000).with_topic();
    let [mut a] = scene.converge([consumer("a")]);
    let other = consumer("b").with(|it| it.topics = Some(["x".repeat(10_000)].into()));
    scene.step(|it, world| it.consumer_heartbeat("other", other.full(), world)).unwrap();
    scene.set_topic("t", 100);
    assert_eq!((a.beat(&mut scene).len(), scene.kind().1), (4, "Assigning"));
    scene.step(|it, world| it.leave("other", &[who("b")], world)).unwrap();
    assert_eq!(a.beat(&mut scene).len(), 100);
}

#[test]
fn ids_for_classic_members_are_bounded() {
    let mut scene = limited(|limits| limits.pending_members = 1).with_topic();
    scene.converge([consumer("a")]);
    scene.join(modern("b")).required_id();
    assert_eq!(scene.join(modern("c")).error(), ErrorCode::GROUP_MAX_SIZE_REACHED);
    scene.pass(SESSION);
    scene.join(modern("c")).required_id();
}

#[test]
fn a_large_group_assigns_once_for_members_that_join_together() {
    let mut scene = Scene::new();
    scene.set_topic("t", 1200);
    let [mut a] = scene.converge([consumer("a")]);
    for id in ["b", "c"] {
        consumer(id).beat(&mut scene);
    }
    assert_eq!((a.beat(&mut scene).len(), scene.kind().1), (1200, "Assigning"));
    scene.pass(Duration::from_secs(1));
    assert_eq!(a.beat(&mut scene).len(), 400);
}

#[test]
fn a_member_that_would_be_too_large_prevents_an_upgrade() {
    let mut scene = limited(|limits| limits.member_bytes = 5000);
    let names = Vec::from_iter((0..100).map(|topic| topic.to_string()));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let [id] = scene.gather([scene.subscribing(newcomer("old"), &names, &[].into())]);
    scene.lead(&id, 1, &[]);
    assert_eq!(scene.send(consumer("new").full()), Err(ErrorCode::GROUP_ID_NOT_FOUND));
}
