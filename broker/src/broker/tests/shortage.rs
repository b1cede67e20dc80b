//! A disk that runs short takes back what is in grace, but no more than it must.

use super::*;

impl Site {
    /// Starts again with a capacity whose nine tenths hold so many segments and a half.
    async fn shrink_to(&mut self, broker: Running, segments: u64) -> Running {
        let room = broker.segment_bytes() * (2 * segments + 1) / 2;
        self.settings.volumes[0].capacity = Some(room * 10 / 9);
        let broker = self.restart(broker, self.disk.restart()).await;
        broker.lifecycle.grace_pass().await.unwrap();
        broker
    }
}

#[tokio::test]
async fn only_as_much_is_given_up_as_helps_and_never_what_is_in_the_log() {
    for (room, start) in [(4, 0), (3, 4), (2, 8), (0, 12)] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.delete_below(&broker, 12).await;
        let broker = site.shrink_to(broker, room).await;
        assert_eq!((broker.disk_start(), broker.undelete().await), (start, start));
    }
}

#[tokio::test]
async fn a_large_reserve_makes_the_disk_short_before_it_refuses_writes() {
    for (reserve, start) in [(4 << 20, 0), (12 << 20, 0), (19 << 20, 12)] {
        let mut site = Site::new();
        site.settings.volumes[0].capacity = Some(20 << 20);
        site.settings.volume_reserve_bytes = Some(reserve);
        let broker = site.start_filled().await;
        site.delete_below(&broker, 12).await;
        broker.lifecycle.grace_pass().await.unwrap();
        assert_eq!(broker.undelete().await, start);
    }
}

#[tokio::test]
async fn a_large_reserve_also_makes_a_tier_on_the_same_disk_short() {
    let mut site = Site::new();
    std::fs::create_dir_all(&site.settings.volumes[0].path).unwrap();
    site.tier = Some(TierLocation::Directory(site.data_dir.path().join("tier")));
    let broker = site.start_filled().await;
    site.tier_below(&broker, 16, 16).await;
    site.delete_below(&broker, 12).await;
    assert_eq!(broker.disk_start(), 16);

    site.settings.volume_reserve_bytes = Some(1 << 60);
    let broker = site.restart(broker, site.disk.restart()).await;
    broker.lifecycle.grace_pass().await.unwrap();
    assert_eq!(broker.undelete().await, 12);
}

#[tokio::test]
async fn what_was_deleted_first_is_given_up_first() {
    let mut site = Site::new();
    let broker = site.start_filled().await;
    let overrides = broker.core.partitions.topic("t").unwrap().entry.overrides.clone();
    let new = NewTopic { name: "u".into(), overrides, ..NewTopic::default() };
    broker.topics.create(new, false).await.unwrap();
    broker.produce_to("u", 2 * BATCHES_PER_SEGMENT).await;
    site.delete_below(&broker, 4).await;
    site.clock.advance(MINUTE);
    site.install_puppet(&broker, "u", "delete_below = 8");
    broker.lifecycle.retention_pass().await.unwrap();
    site.clock.advance(MINUTE);
    site.delete_below(&broker, 12).await;

    let broker = site.shrink_to(broker, 4).await;
    assert_eq!(broker.undelete().await, 4);
    assert_eq!(broker.lifecycle.undelete("u").await.unwrap()[0].first_offset, 4);
}

#[tokio::test]
async fn what_the_tier_holds_is_evicted_and_stays_in_grace() {
    for (evicted, room) in [(4, 1), (12, 0)] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.tier_below(&broker, 12, evicted).await;
        site.delete_below(&broker, 12).await;
        let broker = site.shrink_to(broker, room).await;
        assert_eq!((broker.disk_start(), broker.undelete().await), (12, 0));
    }
}

#[tokio::test]
async fn a_segment_whose_object_was_lost_is_given_up_rather_than_evicted() {
    let mut site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 12, 0).await;
    site.delete_below(&broker, 12).await;
    let first = broker.core.catalog.read().extent(broker.partition().id).remote[0].object;
    site.lose(first).await;
    let broker = site.shrink_to(broker, 3).await;
    assert_eq!((broker.disk_start(), broker.undelete().await), (4, 4));
}

#[tokio::test]
async fn a_tier_that_is_short_gives_up_its_oldest_objects() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 16, 16).await;
    site.delete_below(&broker, 12).await;
    broker.lifecycle.make_room_in_tier(1).await.unwrap();
    assert_eq!((site.segment_objects().await, broker.undelete().await), (3, 4));
}
