//! Subscriptions, by name and by pattern, while topics come, grow and go.

use super::*;
use crate::security::acl::{Acl, AclSettings, Operation, Pattern, Permission, ResourceKind};

#[test]
fn creating_growing_and_deleting_a_topic_each_bump_the_epoch() {
    for member in [consumer("a"), consumer("a").matching("[s-u]")] {
        let mut scene = Scene::new();
        let [mut a] = scene.converge([member]);
        let epoch = a.epoch;
        scene.set_topic("unrelated", 1);
        assert_eq!((a.beat(&mut scene), a.epoch), (vec![], epoch));
        let first = scene.set_topic("t", 1);
        assert_eq!((a.beat(&mut scene), a.epoch), (vec![0], epoch + 1));
        scene.set_topic("t", 2);
        scene.restart();
        assert_eq!((a.beat(&mut scene), a.epoch), (vec![0, 1], epoch + 2));

        scene.delete_topic(first);
        let second = scene.set_topic("t", 2);
        let [a] = scene.converge([a]);
        assert_eq!((&a.owned, a.epoch), (&[(second, 0), (second, 1)].into(), epoch + 3));
        scene.delete_topic(second);
        let [a] = scene.converge([a]);
        assert_eq!((a.owned.len(), a.epoch), (0, epoch + 4));
    }
}

#[test]
fn names_and_a_pattern_add_up_and_change_apart() {
    let mut scene = Scene::new().with_topic();
    scene.set_topic("eu-orders", 1);
    scene.set_topic("old-eu-orders", 8);
    let [a] = scene.converge([consumer("a").with(|it| it.pattern = Some("eu-.*".into()))]);
    assert_eq!(a.owned.len(), 5);
    let mut change = |topics, pattern: Option<&str>| {
        let pattern = pattern.map(Into::into);
        scene.send(HeartbeatRequest { topics, pattern, ..a.bare() }).unwrap();
        scene.consumers().members["a"].target.len()
    };
    assert_eq!(change(None, Some("")), 4);
    assert_eq!(change(None, Some("old.*")), 12);
    assert_eq!(change(Some([].into()), None), 8);
}

#[test]
fn a_pattern_matches_only_what_its_member_may_describe() {
    let mut scene = Scene::new();
    scene.authorizer = Authorizer::new(AclSettings { are_enforced: true, ..Default::default() });
    let [first, second] = ["first", "second"].map(|name| scene.set_topic(name, 1));
    scene.set_topic("hidden", 1);
    let show = |scene: &Scene, to_a: &str, to_b: &str| {
        let acls = [("User:a", to_a), ("User:b", to_b)].map(|(principal, name)| Acl {
            resource: ResourceKind::Topic,
            pattern: Pattern::Literal,
            name: name.into(),
            principal: principal.into(),
            host: "10.0.0.1".into(),
            operation: Operation::Read,
            permission: Permission::Allow,
        });
        scene.authorizer.follow(acls.map(Arc::new).into());
    };
    let members = ["a", "b"].map(|id| {
        let subscriber =
            Subscriber { principal: format!("User:{id}"), address: [10, 0, 0, 1].into() };
        consumer(id).matching(".*").with(|it| it.subscriber = Some(subscriber))
    });
    show(&scene, "first", "second");
    let [a, b] = scene.converge(members);
    assert_eq!((&a.owned, &b.owned), (&[(first, 0)].into(), &[(second, 0)].into()));

    let epoch = a.epoch;
    scene.restart();
    let [a, b] = scene.converge([a, b]);
    assert_eq!(a.epoch, epoch);
    show(&scene, "second", "first");
    let [a, b] = scene.converge([a, b]);
    assert_eq!((a.owned, b.owned), ([(second, 0)].into(), [(first, 0)].into()));
}

#[test]
fn a_bad_pattern_is_refused_and_changes_nothing() {
    let mut scene = Scene::new().with_topic();
    let refusal = Err(ErrorCode::INVALID_REGULAR_EXPRESSION);
    assert_eq!(scene.send(consumer("a").matching("[").full()), refusal);
    assert_eq!(scene.coordinator.list(), []);
    let [a] = scene.converge([consumer("a")]);
    let before = scene.consumers();
    assert_eq!(scene.send(a.matching("[").full()), refusal);
    assert_eq!(scene.consumers(), before);
}

#[test]
fn a_costly_pattern_is_matched_over_several_quick_heartbeats() {
    let mut scene = Scene::new();
    (0..100).for_each(|topic| _ = scene.set_topic(&format!("{topic:040}"), 1));
    let mut a = consumer("a").matching("x{999}|x{999}|0*1.");
    let hurry = |scene: &mut Scene, a: &mut Consumer| {
        let mut beats = 0;
        while scene.send(a.full()).unwrap().interval < Duration::from_secs(1) {
            scene.pass(50 * MILLISECOND);
            beats += 1;
            assert!(beats < 10);
        }
        assert!(beats > 1);
    };
    // More heartbeats in the same moment do no more of the work.
    for _ in 0..10 {
        assert_eq!((a.beat(&mut scene), scene.kind().1), (vec![], "Assigning"));
    }
    hurry(&mut scene, &mut a);
    assert_eq!(a.beat(&mut scene).len(), 10);

    // After a restart it is matched anew, and nothing is taken away meanwhile.
    let before = scene.consumers();
    scene.restart();
    hurry(&mut scene, &mut a);
    assert_eq!(scene.consumers(), before);
}
