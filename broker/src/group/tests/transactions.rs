//! Offsets that are committed in a transaction.

use super::*;

impl Scene {
    /// Commits to partition 0 in the producer's transaction.
    pub(super) fn stage_as(
        &mut self,
        producer_id: i64,
        who: Identity,
        generation: i32,
        offset: i64,
    ) -> Result<(), ErrorCode> {
        let request = commit_request(who, generation, offset_at(0, offset, self.now.wall));
        self.step(|coordinator, world| coordinator.commit(GROUP, request, Some(producer_id), world))
    }

    pub(super) fn stage(&mut self, producer_id: i64, offset: i64) -> Result<(), ErrorCode> {
        self.stage_as(producer_id, OUTSIDER, -1, offset)
    }

    pub(super) fn end(&mut self, producer_id: i64, commit: bool) {
        self.step(|it, world| it.end_transaction(GROUP, producer_id, commit, world));
    }

    /// What is committed in partition 0, and whether that is stable.
    fn position(&self) -> (Option<i64>, bool) {
        (self.committed(), self.stored.offsets(GROUP).is_stable(TOPIC, 0))
    }
}

#[test]
fn an_offset_is_hidden_and_unstable_until_its_transaction_ends() {
    for (commit, outcome) in [(true, 9), (false, 5)] {
        let mut scene = Scene::new();
        scene.commit(OUTSIDER, -1, 5).unwrap();
        scene.stage(1, 8).unwrap();
        scene.stage(1, 9).unwrap();
        scene.restart();
        scene.end(2, true);
        assert_eq!(scene.position(), (Some(5), false));
        for _ in 0..2 {
            scene.end(1, commit);
            assert_eq!(scene.position(), (Some(outcome), true));
        }
        assert_eq!(scene.stored.offset_bytes, limits::ENTRY_BYTES);
    }
}

#[test]
fn the_commit_that_was_made_last_wins() {
    let mut scene = Scene::new();
    scene.stage(1, 10).unwrap();
    scene.commit(OUTSIDER, -1, 5).unwrap();
    scene.restart();
    assert_eq!(scene.position(), (Some(5), false));
    scene.end(1, true);
    assert_eq!(scene.position(), (Some(5), true));

    for (first, second) in [(1, 2), (2, 1)] {
        scene.stage(1, 10).unwrap();
        scene.stage(2, 20).unwrap();
        scene.end(first, true);
        scene.restart();
        scene.end(second, true);
        assert_eq!(scene.position(), (Some(20), true));
    }
    scene.stage(1, 30).unwrap();
    scene.stage(2, 40).unwrap();
    scene.end(2, false);
    scene.end(1, true);
    assert_eq!(scene.position(), (Some(30), true));
}

#[test]
fn a_transaction_that_names_a_member_is_fenced_with_it() {
    let mut scene = Scene::new();
    assert_eq!(scene.stage_as(1, who("a"), 1, 5), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    let [a] = scene.settle([instance("a")]);
    let usurped = Identity { member_id: "former", instance_id: Some("a") };
    assert_eq!(scene.stage_as(1, usurped, 1, 5), Err(ErrorCode::FENCED_INSTANCE_ID));
    assert_eq!(scene.stage_as(1, who("b"), 1, 5), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(scene.stage_as(1, who(&a), 0, 5), Err(ErrorCode::ILLEGAL_GENERATION));
    assert_eq!(scene.position(), (None, true));
    assert_eq!(scene.stage(1, 5), Ok(()));

    // Unlike a plain commit, it need not wait for the assignment.
    scene.join(again(&a)).joined();
    assert_eq!(scene.stage_as(1, who(&a), 2, 6), Ok(()));
}

#[test]
fn an_open_transaction_keeps_its_group_from_expiring() {
    let mut scene = Scene::new();
    scene.commit(OUTSIDER, -1, 5).unwrap();
    scene.stage(1, 6).unwrap();
    scene.pass(RETENTION * 2);
    scene.restart();
    scene.pass(RETENTION);
    assert_eq!(scene.position(), (Some(5), false));
    scene.end(1, false);
    scene.pass(MILLISECOND);
    assert_eq!((scene.state(), &scene.stored), (None, &Stored::default()));
}

#[test]
fn pending_offsets_go_with_their_group_or_their_topic() {
    let mut scene = Scene::new();
    scene.stage(1, 5).unwrap();
    scene.delete().unwrap();
    scene.end(1, true);
    assert_eq!(scene.stored, Stored::default());

    scene.stage(1, 5).unwrap();
    scene.stored.apply(Record::TopicsDeleted { topic_ids: scene.stored.topic_ids() });
    scene.end(1, true);
    assert_eq!(scene.stored, Stored::default());
}

#[test]
fn pending_offsets_count_towards_the_limit() {
    let limits = Limits { offset_bytes: limits::ENTRY_BYTES, ..Limits::default() };
    let mut scene = Scene::with(settings(), limits);
    scene.stage(1, 5).unwrap();
    assert_eq!(scene.stage(1, 6), Ok(()));
    assert_eq!(scene.stage(2, 7), Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE));
    scene.end(1, false);
    assert_eq!(scene.stage(2, 7), Ok(()));
}
