//! Epochs, the handing over of partitions, timeouts and static members.

use super::*;
use crate::config::Assignor;

const NOTHING: [i32; 0] = [];

/// `a` has all four partitions and has been told to keep two. `b` waits for the others.
fn in_mid_handover() -> (Scene, Consumer, Consumer) {
    let mut scene = Scene::new().with_topic();
    let [a] = scene.converge([consumer("a")]);
    let mut b = consumer("b");
    assert_eq!(b.beat(&mut scene), NOTHING);
    let reply = scene.send(a.bare()).unwrap();
    assert_eq!((reply.epoch, reply.assignment), (a.epoch, Some(of_t(&[0, 1]))));
    (scene, a, b)
}

#[test]
fn the_first_member_gets_everything_at_once_and_is_told_only_news() {
    let mut scene = Scene::new().with_topic();
    let mut a = consumer("a");
    assert_eq!((a.beat(&mut scene), a.epoch), (vec![0, 1, 2, 3], 2));
    let before = scene.stored.snapshot();
    let reply = scene.send(a.bare()).unwrap();
    assert_eq!((reply.epoch, reply.interval, reply.assignment), (2, Duration::from_secs(5), None));
    assert_eq!(scene.send(a.full()).unwrap().assignment, Some(a.owned));
    assert_eq!(scene.stored.snapshot(), before);
}

#[test]
fn a_member_without_an_id_is_given_one() {
    let mut scene = Scene::new().with_topic();
    let ids = [(); 2].map(|()| scene.send(consumer("").full()).unwrap().member_id);
    assert!(ids.iter().all(|id| scene.consumers().members.contains_key(id)) && ids[0] != ids[1]);
}

#[test]
fn a_partition_moves_only_once_its_owner_has_let_go_even_across_a_restart() {
    let (mut scene, mut a, mut b) = in_mid_handover();
    scene.restart();
    scene.send(a.bare()).unwrap();
    scene.send(Consumer { owned: of_t(&[0, 1, 2]), ..a.clone() }.full()).unwrap();
    assert_eq!((b.beat(&mut scene), scene.kind().1), (vec![], "Reconciling"));

    a.owned = of_t(&[0, 1]);
    assert_eq!((a.beat(&mut scene), a.epoch), (vec![0, 1], b.epoch));
    assert_eq!(scene.send(b.bare()).unwrap().assignment, Some(of_t(&[2, 3])));
    assert_eq!(scene.kind().1, "Stable");
}

#[test]
fn a_member_that_does_not_let_go_is_fenced_after_its_rebalance_timeout() {
    let (mut scene, a, mut b) = in_mid_handover();
    for _ in 0..2 {
        scene.pass(REBALANCE / 2 - MILLISECOND);
        scene.send(a.full()).unwrap();
        assert_eq!(b.beat(&mut scene), NOTHING);
    }
    scene.pass(MILLISECOND * 2);
    assert_eq!(b.beat(&mut scene), [0, 1, 2, 3]);
    assert_eq!(scene.send(a.bare()), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn partitions_are_free_when_their_owner_leaves_or_its_session_ends() {
    let mut scene = Scene::new().with_topic();
    let [mut a, b, _] = scene.converge([consumer("a"), consumer("b"), consumer("c")]);
    b.depart(&mut scene, -1);
    assert_eq!(scene.kind().1, "Assigning");
    scene.pass(LONG_SESSION - MILLISECOND);
    assert_eq!(a.beat(&mut scene).len(), 2);
    scene.pass(MILLISECOND);
    assert_eq!(a.beat(&mut scene).len(), 4);
    a.depart(&mut scene, -1);
    assert_eq!(scene.kind(), ("consumer", "Empty"));
    assert_eq!(scene.consumers().epochs.assignment, a.epoch + 1);
    scene.pass(RETENTION);
    assert_eq!(scene.stored, Stored::default());
    assert_eq!(scene.send(a.bare()), Err(ErrorCode::GROUP_ID_NOT_FOUND));
}

#[test]
fn a_lost_reply_is_made_up_for_but_any_other_epoch_is_fenced() {
    let mut scene = Scene::new().with_topic();
    let [mut a, b] = scene.converge([consumer("a"), consumer("b")]);
    b.depart(&mut scene, -1);
    let lost = scene.send(a.bare()).unwrap();
    scene.restart();
    let greedy = Consumer { owned: of_t(&[0, 7]), ..a.clone() };
    let [older, newer] = [a.epoch - 1, lost.epoch + 1].map(|epoch| Consumer { epoch, ..a.clone() });
    for request in [a.bare(), greedy.full(), older.full(), newer.full()] {
        assert_eq!(scene.send(request), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    }
    assert_eq!((a.beat(&mut scene), a.epoch), (vec![0, 1, 2, 3], lost.epoch));
}

#[test]
fn a_fenced_member_joins_again_under_its_id_and_so_lets_go() {
    let (mut scene, _, mut b) = in_mid_handover();
    assert_eq!(consumer("a").beat(&mut scene), [0, 1]);
    assert_eq!(b.beat(&mut scene), [2, 3]);
}

#[test]
fn a_static_member_that_pauses_keeps_its_partitions_for_a_session() {
    let mut scene = Scene::new().with_topic();
    let [mut a, b] = scene.converge([consumer("a"), consumer("b").of_instance("i")]);
    let (mut heir, epoch) = (consumer("heir").of_instance("i"), a.epoch);
    assert_eq!(scene.send(heir.full()), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    b.depart(&mut scene, PAUSING);
    scene.restart();
    assert_eq!(a.beat(&mut scene).len(), 2);
    assert_eq!((heir.beat(&mut scene), heir.epoch), (indexes(&b.owned), epoch));
    assert_eq!(scene.send(b.bare()), Err(ErrorCode::FENCED_INSTANCE_ID));
    // The reply to its join may have been lost.
    assert_eq!(consumer("heir").of_instance("i").beat(&mut scene), indexes(&b.owned));

    heir.depart(&mut scene, PAUSING);
    scene.pass(LONG_SESSION - MILLISECOND);
    assert_eq!((a.beat(&mut scene).len(), a.epoch), (2, epoch));
    scene.pass(MILLISECOND);
    assert_eq!(a.beat(&mut scene).len(), 4);
}

#[test]
fn an_operator_removes_a_static_member_by_its_instance_id() {
    let mut scene = Scene::new().with_topic();
    let [mut a, _] = scene.converge([consumer("a"), consumer("b").of_instance("i")]);
    assert_eq!(scene.leave(Identity { member_id: "", instance_id: Some("i") }), Ok(()));
    assert_eq!(a.beat(&mut scene).len(), 4);
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut scene = Scene::new().with_topic();
    let range = |id| consumer(id).with(|it| it.assignor = Some(Assignor::Range));
    let [z] = scene.converge([consumer("z")]);
    assert_eq!(scene.consumers().assignor, Assignor::Uniform);
    let [z, a] = scene.converge([z, consumer("a")]);
    assert_eq!(indexes(&a.owned), [2, 3]);
    let [z, a] = scene.converge([Consumer { joining: range("z").joining, ..z }, a]);
    assert_eq!((scene.consumers().assignor, indexes(&a.owned)), (Assignor::Range, vec![0, 1]));

    // Static members come first, whatever their member ids.
    let [_, _, s] = scene.converge([z, a, consumer("zz").of_instance("i")]);
    assert_eq!(indexes(&s.owned), [0, 1]);
}

#[test]
fn a_record_that_builds_on_a_refused_one_is_not_applied() {
    let (mut scene, mut a, mut b) = in_mid_handover();
    let before = scene.stored.snapshot();
    let world = World {
        now: scene.now,
        catalog: &scene.catalog,
        authorizer: &scene.authorizer,
        stored: &scene.stored,
    };
    a.owned = of_t(&[0, 1]);
    scene.coordinator.consumer_heartbeat(GROUP, a.full(), world).unwrap();
    assert_eq!(scene.coordinator.take_records().len(), 1);
    assert_eq!(b.beat(&mut scene), [2, 3]);
    assert_eq!(scene.stored.snapshot(), before);
}

#[test]
fn nor_is_one_that_builds_on_the_refused_first_record_after_a_restart() {
    let mut scene = Scene::new().with_topic();
    let [a] = scene.converge([consumer("a")]);
    scene.restart();
    let before = scene.stored.snapshot();
    let world = World {
        now: scene.now,
        catalog: &scene.catalog,
        authorizer: &scene.authorizer,
        stored: &scene.stored,
    };
    scene
        .coordinator
        .consumer_heartbeat(GROUP, HeartbeatRequest { epoch: -1, ..a.bare() }, world)
        .unwrap();
    scene.coordinator.take_records();
    assert_eq!(consumer("b").beat(&mut scene).len(), 4);
    assert_eq!(scene.stored.snapshot(), before);
}

#[test]
fn a_member_that_is_still_revoking_loses_a_topic_that_it_leaves_at_once() {
    let (mut scene, a, _) = in_mid_handover();
    let reply = scene.send(HeartbeatRequest { topics: Some([].into()), ..a.bare() }).unwrap();
    assert_eq!((reply.epoch, reply.assignment), (a.epoch, Some([].into())));
    assert_eq!(scene.consumers().members["a"].revoking, a.owned);
}
