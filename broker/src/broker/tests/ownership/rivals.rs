//! Two data directories, and one prefix.

use super::*;
use crate::disk::Disk;

const SUPERSEDED: &str = "from another data directory of this cluster";

#[tokio::test]
async fn a_new_data_directory_is_refused_and_stays_empty() {
    let mut site = Site::owning();
    let first = site.start_evicted().await;
    let refusal = site.refusal_of(MemoryDisk::default()).await;
    assert!(refusal.contains("run `ottla restore`"), "{refusal}");
    assert!(site.disk.read(&site.settings.volumes[0].path.join("catalog")).is_err());

    site.prefix = "prefix/nested".into();
    site.start_evicted().await;
    first.write_manifest().await.unwrap();
}

#[tokio::test]
async fn a_new_broker_that_started_with_the_store_down_is_fenced_and_keeps_its_records() {
    let mut site = Site::owning();
    let first = site.start_evicted().await;
    site.meddler.set(|_, _| Fate::Fail);
    site.disk = MemoryDisk::default();
    let second = site.start_filled().await;
    site.meddler.desist();
    let keys = site.keys().await;
    assert!(matches!(second.backup.flush().await, Err(BackupError::Foreign { .. })));
    second.tier().await;
    assert!(second.core.gate.check().is_err() && site.keys().await == keys);
    first.write_manifest().await.unwrap();

    site.prefix = "other".into();
    let second = site.restart(second, site.disk.restart()).await;
    assert!(second.core.gate.check().is_ok() && second.consume().await.into_iter().eq(0..17));
}

#[tokio::test]
async fn an_older_copy_is_refused_even_of_the_same_run_and_can_go_on_under_another_prefix() {
    let mut site = Site::owning();
    let original = site.start_evicted().await;
    let copy = site.disk.backup().restart();
    original.produce(BATCHES_PER_SEGMENT).await;
    original.tier().await;
    let refusal = site.refusal_of(copy.backup()).await;
    assert!(refusal.contains(SUPERSEDED), "{refusal}");
    site.settings.accepts_data_loss = true;
    site.settings.tier.accept_missing_objects = true;
    assert!(site.refusal_of(copy.backup().restart()).await.contains(SUPERSEDED));

    site.prefix = "empty".into();
    let bare = site.try_on(copy.backup().restart()).await.unwrap();
    assert_eq!((bare.disk_start(), bare.partition().high_watermark()), (16, 18));

    (site.prefix, site.settings.tier.accept_missing_objects) = ("prefix".into(), false);
    site.move_to("other", &site.manifest().await.writer.cluster_id).await;
    let copy = site.try_on(copy).await.unwrap();
    copy.backup.find_strays().await.unwrap();
    copy.lifecycle.sweep().await.unwrap();
    assert!(copy.consume().await.into_iter().eq(0..18));
    original.write_manifest().await.unwrap();
    assert!(original.consume().await.into_iter().eq(0..22));
}

#[tokio::test]
async fn an_older_copy_is_refused_without_manifests_too_and_sweeps_nothing() {
    let mut site = Site::owning();
    let (original, disk) = (site.start_evicted().await, site.disk.clone());
    let copy = disk.backup().restart();
    original.produce(2 * BATCHES_PER_SEGMENT).await;
    site.clock.advance(2 * MINUTE);
    original.tier().await;
    assert!(original.disk_start() > 18);
    for key in site.keys().await.iter().filter(|key| key.ends_with(".manifest")) {
        site.bucket.delete(&key.as_str().into()).await.unwrap();
    }
    let refusal = site.refusal_of(copy).await;
    assert!(refusal.contains("which this data directory does not know"), "{refusal}");

    let original = site.restart(original, disk.restart()).await;
    assert!(original.consume().await.into_iter().eq(0..26));
}

/// With few manifests of the successor the stale writer's number is taken, and with many it is free.
#[tokio::test]
async fn a_stale_writer_deletes_and_evicts_nothing_whatever_the_store_makes_of_conditions() {
    for create in [Fate::Pass, Fate::IgnoreCondition, Fate::Refuse(501)] {
        for manifests in [0, 6] {
            let mut site = Site::owning();
            site.meddler.set(move |verb, _| if verb == Verb::Create { create } else { Fate::Pass });
            let (stale, stale_disk) = (site.start_evicted().await, site.disk.clone());
            let successor = site.try_on(stale_disk.backup().restart()).await.unwrap();
            for _ in 0..manifests {
                successor.write_manifest().await.unwrap();
            }
            let newest = site.manifest().await;

            stale.produce(2 * BATCHES_PER_SEGMENT).await;
            site.clock.advance(2 * MINUTE);
            stale.tier().await;
            assert!(stale.core.tenure.fence().is_some_and(|it| it.contains(SUPERSEDED)));
            assert!(stale.core.gate.check().is_err() && stale.disk_start() == 16);
            assert!(stale.consume().await.into_iter().eq(0..26));
            let keys = site.keys().await;
            site.expire(&stale).await;
            stale.tier().await;
            stale.backup.stop(true).await;
            assert_eq!((site.keys().await, site.manifest().await), (keys, newest));

            successor.backup.find_strays().await.unwrap();
            successor.lifecycle.sweep().await.unwrap();
            assert_eq!(site.segment_objects().await, 4);
            assert!(successor.consume().await.into_iter().eq(0..18));
        }
    }
}

#[tokio::test]
async fn a_stale_writer_whose_first_act_is_a_deletion_is_fenced_before_it() {
    let mut site = Site::owning();
    let stale = site.start_evicted().await;
    let successor = site.try_on(site.disk.backup().restart()).await.unwrap();
    site.expire(&stale).await;
    assert!(stale.remote().is_empty() && stale.core.tenure.fence().is_some());
    assert!(successor.consume().await.into_iter().eq(0..18));
}

#[tokio::test]
async fn a_fence_is_seen_without_a_write_and_outlasts_a_restart_with_the_store_down() {
    let mut site = Site::owning();
    let (stale, disk) = (site.start_evicted().await, site.disk.clone());
    stale.backup.look_for_fence().await.unwrap();
    site.try_on(disk.backup().restart()).await.unwrap();
    assert!(stale.backup.look_for_fence().await.is_err() && stale.core.gate.check().is_err());

    assert!(site.refusal_of(disk.backup().restart()).await.contains(SUPERSEDED));
    site.meddler.set(|_, _| Fate::Fail);
    assert!(site.refusal_of(disk.restart()).await.contains("was fenced"));
}

#[tokio::test]
async fn a_successor_of_a_later_release_fences_too() {
    let site = Site::owning();
    let broker = site.start().await;
    site.put(&format!("prefix/{}", Shelf::key(2)), &b"ottlaman\0\0\0\x02 and more"[..]).await;
    assert!(broker.write_manifest().await.is_err());
    assert!(broker.core.tenure.fence().is_some_and(|it| it.contains("format version 2")));
}
