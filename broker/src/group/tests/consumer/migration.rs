//! Groups that change their protocol, and classic members among new ones.

use super::*;

const REJOIN: Result<(), ErrorCode> = Err(ErrorCode::REBALANCE_IN_PROGRESS);

/// A classic group whose one member has all of `t`, in generation 1.
fn classic_group(request: JoinRequest) -> (Scene, MemberId) {
    let mut scene = Scene::new().with_topic();
    let (id, _) = scene.join_owning(request, &[]);
    scene.lead(&id, 1, &[0, 1, 2, 3]);
    (scene, id)
}

impl Scene {
    /// A classic member of a consumer group joins and syncs. Returns its generation and share.
    #[track_caller]
    fn rejoin(&mut self, id: &str, owned: &[i32]) -> (i32, Vec<i32>) {
        let (_, generation) = self.join_owning(again(id), owned);
        let synced = self.sync(id, generation, &[]).ok();
        (generation, indexes(&self.decoded(&synced)))
    }
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy_and_keeps_its_offsets() {
    let mut scene = Scene::new().with_topic();
    (scene.settings.consumer.may_upgrade, scene.settings.consumer.may_downgrade) = (false, false);
    scene.commit(OUTSIDER, -1, 5).unwrap();
    for _ in 0..2 {
        scene.restart();
        let [a] = scene.converge([consumer("a")]);
        assert_eq!(scene.delete(), Err(ErrorCode::NON_EMPTY_GROUP));
        a.depart(&mut scene, -1);
        scene.restart();
        let (id, generation) = scene.join_owning(newcomer("b"), &[]);
        scene.lead(&id, generation, &[0]);
        assert_eq!(scene.kind(), ("classic", "Stable"));
        assert_eq!(scene.send(consumer("a").full()), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        scene.leave(who(&id)).unwrap();
    }
    assert_eq!(scene.committed(), Some(5));
}

#[test]
fn an_eager_member_shares_with_a_new_one_and_gets_its_group_back() {
    let (mut scene, old) = classic_group(newcomer("old"));
    let mut new = consumer("new");
    assert_eq!((new.beat(&mut scene).len(), scene.kind()), (0, ("consumer", "Reconciling")));
    assert_eq!(new.epoch, 2);
    scene.restart();
    assert_eq!(scene.heartbeat(&old, 1), REJOIN);
    assert_eq!(scene.commit(who(&old), 1, 5), Ok(()));
    let (generation, share) = scene.rejoin(&old, &[]);
    assert_eq!((share, new.beat(&mut scene)), (vec![0, 1], vec![2, 3]));
    assert_eq!(scene.heartbeat(&old, generation), Ok(()));
    assert_eq!(scene.heartbeat(&old, 1), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(scene.heartbeat("new", new.epoch), Err(ErrorCode::UNKNOWN_MEMBER_ID));

    new.depart(&mut scene, -1);
    // The rebalance that hands out the leaver's partitions outlives a restart.
    scene.restart();
    assert_eq!(scene.kind(), ("classic", "PreparingRebalance"));
    assert_eq!(scene.heartbeat(&old, generation), REJOIN);
    assert_eq!((scene.committed(), scene.commit(who(&old), generation, 6)), (Some(5), Ok(())));
    assert_eq!(scene.join(again(&old)).joined().leader, old);
    assert_eq!(scene.send(new.bare()), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn a_cooperative_member_lets_go_in_a_second_round() {
    let (mut scene, old) = classic_group(newcomer("old"));
    let mut new = consumer("new");
    new.beat(&mut scene);
    assert_eq!(scene.rejoin(&old, &[0, 1, 2, 3]), (1, vec![0, 1]));
    assert_eq!((new.beat(&mut scene).len(), scene.heartbeat(&old, 1)), (0, REJOIN));
    assert_eq!(scene.rejoin(&old, &[0, 1]), (new.epoch, vec![0, 1]));
    assert_eq!(new.beat(&mut scene), [2, 3]);
}

#[test]
fn what_a_cooperative_member_has_yet_to_give_up_stays_its_own_through_an_upgrade() {
    let mut scene = Scene::new().with_topic();
    let (old, _) = scene.join_owning(newcomer("old"), &[0, 1, 2, 3]);
    scene.lead(&old, 1, &[0, 1]);
    let mut new = consumer("new");
    assert_eq!(new.beat(&mut scene).len(), 0);
    scene.rejoin(&old, &[0, 1]);
    assert_eq!(new.beat(&mut scene), [2, 3]);
}

#[test]
fn a_classic_member_is_called_back_when_its_partitions_are_free() {
    let mut scene = Scene::new().with_topic();
    let [mut new] = scene.converge([consumer("new")]);
    let id = scene.join(modern("old")).required_id();
    let (generation, share) = scene.rejoin(&id, &[]);
    assert_eq!((share.len(), scene.heartbeat(&id, generation)), (0, Ok(())));
    (0..2).for_each(|_| drop(new.beat(&mut scene)));
    assert_eq!(scene.heartbeat(&id, generation), REJOIN);
    assert_eq!(scene.rejoin(&id, &[]), (generation, vec![2, 3]));
}

#[test]
fn a_classic_member_that_does_not_join_or_sync_in_time_is_removed() {
    for joins in [false, true] {
        let (mut scene, old) = classic_group(newcomer("old"));
        let mut new = consumer("new");
        new.beat(&mut scene);
        let generation = if joins { scene.join_owning(again(&old), &[]).1 } else { 1 };
        for _ in 0..2 {
            assert_eq!(scene.consumers().members.len(), 2);
            scene.pass_beating(REBALANCE / 2, &[&old], generation);
            new.beat(&mut scene);
        }
        assert_eq!(new.owned.len(), 4);
        // It must learn that its partitions are lost, or it would commit to them as it revokes.
        let back = scene.subscribing(again(&old), &["t"], &of_t(&[0]));
        assert_eq!(scene.join(back).error(), ErrorCode::UNKNOWN_MEMBER_ID);
    }
}

#[test]
fn an_upgrade_sends_back_those_who_wait_in_a_rebalance() {
    let (mut scene, _) = classic_group(newcomer("old"));
    let waiting = scene.join(scene.subscribing(newcomer("late"), &["t"], &[].into()));
    consumer("new").beat(&mut scene);
    assert_eq!(waiting.error(), ErrorCode::REBALANCE_IN_PROGRESS);
    assert_eq!(scene.consumers().members.len(), 2);
}

#[test]
fn a_static_member_changes_its_protocol_and_keeps_its_partitions() {
    let (mut scene, _) = classic_group(instance("i"));
    let mut new = consumer("new").of_instance("i");
    assert_eq!(new.beat(&mut scene), [0, 1, 2, 3]);
    new.depart(&mut scene, PAUSING);
    let (id, generation) = scene.join_owning(instance("i"), &[]);
    let synced = scene.sync(&id, generation, &[]).ok();
    assert_eq!((scene.decoded(&synced), scene.kind().0), (new.owned, "classic"));
}

#[test]
fn a_downgrade_waits_for_members_to_catch_up_and_for_the_policy() {
    for (may_downgrade, outcome) in [(true, "classic"), (false, "consumer")] {
        let (mut scene, old) = classic_group(newcomer("old"));
        scene.settings.consumer.may_downgrade = may_downgrade;
        scene.restart();
        let mut new = consumer("new");
        new.beat(&mut scene);
        new.depart(&mut scene, -1);
        assert_eq!((scene.kind().0, scene.heartbeat(&old, 1)), ("consumer", REJOIN));
        assert_eq!((scene.rejoin(&old, &[]).1.len(), scene.kind().0), (4, outcome));
    }
}

#[test]
fn a_group_that_the_broker_cannot_lead_stays_as_it_is() {
    let with_data = Assignment { user_data: Some("tasks".into()), ..Default::default() }.to_bytes();
    for (protocol_type, share) in
        [("connect", Bytes::new()), ("consumer", "?".into()), ("consumer", with_data)]
    {
        let mut scene = Scene::new().with_topic();
        let request = JoinRequest { protocol_type: protocol_type.into(), ..newcomer("old") };
        let (id, _) = scene.join_owning(request, &[]);
        let assignments = [(id.to_string(), share)].into();
        scene.sync_with(SyncRequest { assignments, ..sync_request(&id, 1, &[]) }).ok();
        assert_eq!(scene.send(consumer("new").full()), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        assert_eq!(scene.heartbeat(&id, 1), Ok(()));
    }
    let (mut scene, id) = classic_group(newcomer("old"));
    assert!(scene.send(consumer("new").matching("[").full()).is_err());
    assert_eq!((scene.kind(), scene.heartbeat(&id, 1)), (("classic", "Stable"), Ok(())));
}

#[test]
fn only_consumers_with_a_protocol_in_common_join_a_consumer_group() {
    let (mut scene, _) = classic_group(newcomer("old"));
    consumer("new").beat(&mut scene);
    let worker = JoinRequest { protocol_type: "connect".into(), ..newcomer("a") };
    let [worker, stranger] = [worker, newcomer("a").offering(&["sticky"])]
        .map(|it| scene.subscribing(it, &["t"], &[].into()));
    for request in [worker, stranger, newcomer("malformed")] {
        assert_eq!(scene.join(request).error(), ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
}

#[test]
fn the_data_in_a_cooperative_sticky_assignment_is_no_obstacle() {
    let mut scene = Scene::new().with_topic();
    let (id, _) = scene.join_owning(newcomer("old").offering(&["cooperative-sticky"]), &[]);
    let share = Assignment { user_data: Some("echo".into()), ..Default::default() }.to_bytes();
    let assignments = [(id.to_string(), share)].into();
    scene.sync_with(SyncRequest { assignments, ..sync_request(&id, 1, &[]) }).ok();
    assert_eq!(consumer("new").beat(&mut scene).len(), 2);
}

#[test]
fn a_sync_that_an_upgrade_has_overtaken_is_sent_back_whichever_protocol_was_chosen() {
    let mut scene = Scene::new().with_topic();
    let offers = [("a", &["x", "y"][..]), ("b", &["y"])];
    let [a, _] = scene.gather(
        offers.map(|(name, it)| scene.subscribing(newcomer(name).offering(it), &["t"], &[].into())),
    );
    consumer("new").beat(&mut scene);
    for (protocol, error) in
        [("y", ErrorCode::REBALANCE_IN_PROGRESS), ("z", ErrorCode::INCONSISTENT_GROUP_PROTOCOL)]
    {
        let sync = SyncRequest { protocol: Some(protocol), ..sync_request(&a, 1, &[]) };
        assert_eq!(scene.sync_with(sync).error(), error);
    }
}
