//! [`Groups`] itself: its timer, and its promise that an answer outlives a power cut.

use super::*;
use crate::clock::ManualClock;
use crate::disk::MemoryDisk;

fn open(disk: &MemoryDisk, clock: Arc<ManualClock>) -> Arc<Groups> {
    let catalog = Catalog::open(&Quorum::alone(&MemoryDisk::default(), "/"), "catalog").unwrap();
    let quorum = Quorum::alone(disk, "/");
    let groups = Groups::open(
        &quorum,
        &settings(),
        catalog.into(),
        Arc::default(),
        clock,
        Random::seeded(1),
    );
    let groups = Arc::new(groups.unwrap());
    let timer = groups.clone();
    tokio::spawn(async move { timer.run().await });
    groups
}

async fn join(groups: &Groups, name: &str) -> Arc<str> {
    match groups.join(GROUP, newcomer(name)).await.unwrap() {
        JoinReply::Joined(joined) => joined.member_id,
        other => panic!("answered with {other:?}"),
    }
}

fn committed(groups: &Groups) -> Option<i64> {
    Some(groups.offsets(GROUP).get(TOPIC, 0)?.offset)
}

#[tokio::test(start_paused = true)]
async fn the_timer_wakes_for_a_deadline_that_is_set_while_it_sleeps() {
    let groups = open(&MemoryDisk::default(), ManualClock::at(0));
    tokio::time::sleep(MILLISECOND).await;
    let start = Instant::now();
    let a = join(&groups, "a").await;
    assert_eq!(start.elapsed(), DELAY);
    tokio::time::sleep(SESSION + MILLISECOND).await;
    assert_eq!(groups.heartbeat(GROUP, who(&a), 1), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[tokio::test(start_paused = true)]
async fn what_was_answered_survives_a_power_cut_wherever_the_disk_fails() {
    let mut outcomes = Vec::new();
    for changes in 0..8 {
        let disk = MemoryDisk::default();
        let groups = open(&disk, ManualClock::at(0));
        let (a, b) = tokio::join!(join(&groups, "a"), join(&groups, "b"));
        disk.fail_after(changes);
        let (follower, _) = tokio::join!(groups.sync(GROUP, sync_request(&b, 1, &[])), async {
            tokio::time::sleep(MILLISECOND).await;
            groups.sync(GROUP, sync_request(&a, 1, &[(&b, "share")])).await
        });
        let commit = groups.commit(GROUP, commit_request(who(&b), 1, offset_at(0, 5, 0))).await;
        assert_eq!(committed(&groups).is_some(), commit.is_ok());

        let groups = open(&disk.cut_power(changes), ManualClock::at(0));
        if follower.is_ok() {
            assert_eq!(
                groups.sync(GROUP, sync_request(&b, 1, &[])).await.unwrap().assignment,
                "share"
            );
        }
        if commit.is_ok() {
            assert_eq!(committed(&groups), Some(5));
        }
        outcomes.push((follower.err(), commit.err()));
    }
    outcomes.dedup();
    let failed = Some(UNAVAILABLE);
    assert_eq!(outcomes, [(failed, failed), (None, failed), (None, None)]);
}

#[tokio::test(start_paused = true)]
async fn offsets_expire_by_the_wall_clock() {
    let clock = ManualClock::at(0);
    let groups = open(&MemoryDisk::default(), clock.clone());
    groups.commit(GROUP, commit_request(OUTSIDER, -1, offset_at(0, 5, 0))).await.unwrap();
    tokio::time::sleep(EXPIRY_CHECK_INTERVAL * 2).await;
    assert_eq!(committed(&groups), Some(5));
    clock.advance(RETENTION);
    tokio::time::sleep(EXPIRY_CHECK_INTERVAL * 2).await;
    assert_eq!((committed(&groups), groups.list()), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_offsets_of_a_deleted_topic_go_for_good() {
    let (disk, deleted) = (MemoryDisk::default(), Uuid::from_u128(2));
    let groups = open(&disk, ManualClock::at(0));
    let mut offsets = offset_at(0, 5, 0);
    offsets.insert(deleted, offsets[&TOPIC].clone());
    groups.commit(GROUP, commit_request(OUTSIDER, -1, offsets)).await.unwrap();
    groups.retain_topics(|id| id != deleted).await;
    let groups = open(&disk.cut_power(0), ManualClock::at(0));
    assert_eq!(groups.offsets(GROUP).committed, offset_at(0, 5, 0));
    assert_eq!(groups.log.read().offset_bytes, limits::ENTRY_BYTES);
}

#[tokio::test(start_paused = true)]
async fn single_offsets_expire_at_the_next_check() {
    let clock = ManualClock::at(0);
    let groups = open(&MemoryDisk::default(), clock.clone());
    groups.commit(GROUP, commit_request(OUTSIDER, -1, offset_at(0, 5, 0))).await.unwrap();
    clock.advance(RETENTION - MILLISECOND);
    let later = offset_at(1, 6, groups.now());
    groups.commit(GROUP, commit_request(OUTSIDER, -1, later.clone())).await.unwrap();
    clock.advance(MILLISECOND);
    tokio::time::sleep(settings().offsets_check_interval * 2).await;
    assert_eq!(groups.offsets(GROUP).committed, later);
}

/// Returns the member's epoch.
async fn beat(groups: &Groups, id: &str, epoch: i32) -> Result<i32, ErrorCode> {
    let request = HeartbeatRequest { member_id: id.into(), epoch, ..Default::default() };
    groups.consumer_heartbeat(GROUP, request).await.map(|it| it.epoch).map_err(|it| it.code)
}

#[tokio::test(start_paused = true)]
async fn only_a_heartbeat_without_news_is_answered_while_the_disk_fails() {
    let disk = MemoryDisk::default();
    let groups = open(&disk, ManualClock::at(0));
    assert_eq!(beat(&groups, "a", JOINING).await, Ok(1));
    disk.fail_after(0);
    assert_eq!(beat(&groups, "b", JOINING).await, Err(UNAVAILABLE));
    // This one changes nothing, but would be told what was never stored.
    assert_eq!(beat(&groups, "b", JOINING).await, Err(UNAVAILABLE));
    assert_eq!(beat(&groups, "a", 1).await, Ok(1));
    let groups = open(&disk.cut_power(0), ManualClock::at(0));
    assert!(groups.describe_consumers(GROUP).unwrap().members.keys().map(|id| &**id).eq(["a"]));
}

#[tokio::test(start_paused = true)]
async fn a_heartbeat_that_waits_for_its_turn_extends_the_session_first() {
    let groups = open(&MemoryDisk::default(), ManualClock::at(0));
    beat(&groups, "a", JOINING).await.unwrap();
    let most_of_a_session = settings().consumer.session_timeout * 3 / 4;
    let backlog = groups.unsynced_changes.acquire_many(UNSYNCED_CHANGES_MAX as u32).await;
    tokio::time::sleep(most_of_a_session).await;
    let (reply, ()) = tokio::join!(beat(&groups, "a", 1), async {
        tokio::time::sleep(most_of_a_session).await;
        drop(backlog);
    });
    assert_eq!(reply, Ok(1));
}
