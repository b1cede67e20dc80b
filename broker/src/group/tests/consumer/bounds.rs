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
    let greedy = consumer("d").matching(&"(a)".repeat(100));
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
