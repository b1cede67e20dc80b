//! Commits under member epochs, and the deletion and expiry of single offsets in either kind of group.

use super::*;

const STALE: Result<(), ErrorCode> = Err(ErrorCode::STALE_MEMBER_EPOCH);

impl Scene {
    /// With offsets in partition 0 of `t` and of another topic, which is returned.
    fn with_two_offsets() -> (Self, Uuid) {
        let settings = GroupSettings { offsets_retention: SESSION / 2, ..settings() };
        let mut scene = Scene::with(settings, Limits::default()).with_topic();
        let (other, mut offsets) = (scene.set_topic("other", 1), offset_at(0, 5, scene.now.wall));
        offsets.insert(other, offsets[&TOPIC].clone());
        scene.commit_to(GROUP, OUTSIDER, -1, offsets).unwrap();
        (scene, other)
    }

    /// Makes a member of one of three kinds read `t`.
    fn read_t(&mut self, kind: &str) {
        match kind {
            "named" => drop(self.converge([consumer("a")])),
            "pattern" => drop(self.converge([consumer("a").matching("t.*")])),
            _ => {
                let (id, generation) = self.join_owning(newcomer("a"), &[]);
                self.lead(&id, generation, &[0]);
            }
        }
    }

    /// Returns how many topics were kept.
    fn delete_offsets(&mut self, partitions: &[(Uuid, i32)]) -> Result<usize, ErrorCode> {
        let partitions = partitions.iter().copied().collect();
        self.step(|it, world| it.delete_offsets(GROUP, partitions, world)).map(|kept| kept.len())
    }

    /// Returns the topics that still have offsets.
    fn sweep(&mut self) -> Vec<Uuid> {
        self.step(|it, world| it.expire_offsets(GROUP, world));
        self.stored.offsets(GROUP).committed.keys().copied().collect()
    }
}

#[test]
fn an_earlier_epoch_commits_only_to_partitions_that_were_held_in_it() {
    let mut scene = Scene::new().with_topic();
    let [mut a, b] = scene.converge([consumer("a"), consumer("b")]);
    let earlier = a.epoch;
    b.depart(&mut scene, -1);
    a.beat(&mut scene);
    scene.restart();
    let mut commit =
        |id, epoch, partition| scene.commit_to(GROUP, who(id), epoch, offset_at(partition, 1, 0));
    assert_eq!([commit("a", a.epoch, 3), commit("a", earlier, 0)], [Ok(()); 2]);
    assert_eq!([commit("a", earlier, 3), commit("a", a.epoch + 1, 0)], [STALE; 2]);
    assert_eq!(
        [commit("b", earlier, 3), commit("", -1, 3)],
        [Err(ErrorCode::UNKNOWN_MEMBER_ID); 2]
    );

    assert_eq!(scene.stage_as(1, who("a"), a.epoch + 1, 5), STALE);
    assert_eq!([scene.stage_as(1, who("a"), earlier, 5), scene.stage(2, 6)], [Ok(()); 2]);
    assert_eq!(scene.coordinator.allow_fetch(GROUP, "a", a.epoch), Ok(()));
    assert_eq!(scene.coordinator.allow_fetch(GROUP, "a", earlier), STALE);
}

#[test]
fn only_offsets_of_topics_that_nobody_reads_are_deleted_or_expire() {
    for kind in ["named", "pattern", "classic"] {
        let (mut scene, other) = Scene::with_two_offsets();
        scene.read_t(kind);
        scene.stage(1, 6).unwrap();
        assert_eq!(scene.delete_offsets(&[(TOPIC, 0), (other, 0)]), Ok(1));
        assert_eq!(scene.sweep(), [TOPIC]);

        let (mut scene, other) = Scene::with_two_offsets();
        let start = scene.now.instant;
        scene.read_t(kind);
        scene.pass(SESSION / 2 - MILLISECOND - (scene.now.instant - start));
        assert_eq!(scene.sweep(), [TOPIC, other]);
        scene.pass(MILLISECOND);
        scene.restart();
        assert_eq!(scene.sweep(), [TOPIC]);
    }
}

#[test]
fn a_group_that_does_not_say_what_it_reads_keeps_every_offset() {
    let worker = JoinRequest { protocol_type: "connect".into(), ..newcomer("a") };
    for (request, outcome) in [(worker, Err(ErrorCode::NON_EMPTY_GROUP)), (newcomer("a"), Ok(1))] {
        let (mut scene, other) = Scene::with_two_offsets();
        scene.settle([request]);
        scene.pass(SESSION / 2);
        assert_eq!(scene.delete_offsets(&[(other, 0)]), outcome);
        assert_eq!(scene.sweep(), [TOPIC, other]);
    }
}

#[test]
fn an_empty_groups_offsets_expire_one_by_one_but_not_under_a_transaction() {
    let (mut scene, _) = Scene::with_two_offsets();
    scene.stage(1, 6).unwrap();
    scene.pass(SESSION);
    assert_eq!(scene.sweep(), [TOPIC]);
}

#[test]
fn a_group_that_has_just_emptied_keeps_its_old_offsets() {
    let (mut scene, _) = Scene::with_two_offsets();
    let [a] = scene.converge([consumer("a")]);
    scene.pass(SESSION);
    assert_eq!(scene.sweep(), [TOPIC]);
    a.depart(&mut scene, -1);
    scene.pass(SESSION / 2 - MILLISECOND);
    assert_eq!(scene.sweep(), [TOPIC]);
    scene.pass(MILLISECOND);
    assert_eq!(scene.stored, Stored::default());
}

#[test]
fn expiry_spares_an_offset_that_was_on_its_way_to_the_disk() {
    let (mut scene, _) = Scene::with_two_offsets();
    let until_ms = scene.now.wall;
    scene.pass(MILLISECOND);
    scene.commit(OUTSIDER, -1, 6).unwrap();
    let topic_ids = scene.stored.topic_ids();
    scene.stored.apply(Record::OffsetsExpired { group: GROUP.into(), topic_ids, until_ms });
    assert_eq!((scene.committed(), scene.stored.topic_ids().len()), (Some(6), 1));
}

#[test]
fn deleting_an_offset_drops_what_is_pending_and_in_time_a_bare_group() {
    let mut scene = Scene::new().with_topic();
    assert_eq!(scene.delete_offsets(&[(TOPIC, 0)]), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    scene.commit(OUTSIDER, -1, 5).unwrap();
    scene.stage(1, 6).unwrap();
    assert_eq!(scene.delete_offsets(&[(TOPIC, 0)]), Ok(0));
    scene.end(1, true);
    assert_eq!((scene.committed(), scene.kind()), (None, ("classic", "Empty")));
    scene.pass(Duration::from_secs(600));
    scene.sweep();
    assert_eq!(scene.coordinator.list(), []);
}
