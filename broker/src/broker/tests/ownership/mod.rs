//! Manifests: when they are written, what waits for them, and which broker may write them.

mod faults;
mod rivals;

use super::meddling::{Fate, Verb};
use super::*;
use crate::backup::{BackupError, Manifest, Shelf, WriterState};
use crate::catalog::Record;
use crate::tier::RemoteSegment;

impl Site {
    fn owning() -> Self {
        let mut site = Self::new();
        site.settings.tier.is_default = false;
        site
    }

    /// A second broker, on the disk given. The first goes on.
    async fn try_on(&mut self, disk: MemoryDisk) -> Result<Running, StartError> {
        self.disk = disk;
        self.try_to_start().await
    }

    async fn refusal_of(&mut self, disk: MemoryDisk) -> String {
        let (keys, refusal) = (self.keys().await, self.try_on(disk).await.err());
        assert_eq!(self.keys().await, keys);
        refusal.expect("it started").to_string()
    }

    async fn manifest(&self) -> Manifest {
        newest_in(&self.bucket, &self.prefix).unwrap()
    }

    async fn put(&self, key: &str, bytes: impl Into<object_store::PutPayload>) {
        self.bucket.put(&key.into(), bytes.into()).await.unwrap();
    }

    /// Goes on with another prefix, and a copy of the keys there that have `part` in them.
    async fn move_to(&mut self, prefix: &str, part: &str) {
        for key in self.keys().await.iter().filter(|key| key.contains(part)) {
            if let Some(rest) = key.strip_prefix(&format!("{}/", self.prefix)) {
                let (from, to) = (key.as_str().into(), format!("{prefix}/{rest}").into());
                self.bucket.copy(&from, &to).await.unwrap();
            }
        }
        self.prefix = prefix.into();
    }

    fn fail_manifests(&self) {
        self.meddler.set(|verb, _| if verb == Verb::Create { Fate::Fail } else { Fate::Pass });
    }

    /// Has the default policies delete all that there is now.
    async fn expire(&self, broker: &Running) {
        self.clock.advance(11 * MINUTE);
        _ = broker.lifecycle.retention_pass().await;
        _ = broker.lifecycle.sweep().await;
    }

    /// With offsets 0 to 16 in the tier alone.
    async fn start_evicted(&self) -> Running {
        let broker = self.start().await;
        broker.create_topic("durable").await;
        broker.produce(4 * BATCHES_PER_SEGMENT).await;
        self.clock.advance(MINUTE / 2);
        broker.produce(2).await;
        self.clock.advance(MINUTE * 3 / 4);
        broker.tier().await;
        assert_eq!(broker.disk_start(), 16);
        broker
    }
}

impl Running {
    fn remote(&self) -> Vec<RemoteSegment> {
        self.core.catalog.read().extent(self.partition().id).remote.clone()
    }

    /// Changes something, and writes the manifest that says so.
    async fn write_manifest(&self) -> Result<(), BackupError> {
        let next = self.core.catalog.read().next_producer_id + 1;
        self.core.catalog.commit(vec![Record::ProducerIds { next }]).await?;
        self.backup.flush().await
    }
}

/// Not async, for a hook's sake.
fn newest_in(bucket: &InMemory, prefix: &str) -> Option<Manifest> {
    let read = async {
        let folder = bucket.list(Some(&format!("{prefix}/manifests").into()));
        let key = folder.try_collect::<Vec<_>>().await.unwrap().pop()?.location;
        let bytes = bucket.get(&key).await.unwrap().bytes().await.unwrap();
        Some(Manifest::parse(key.as_ref(), &bytes).unwrap())
    };
    read.now_or_never().unwrap()
}

#[tokio::test]
async fn a_manifest_follows_each_change_and_nothing_else_and_few_are_kept() {
    let mut site = Site::owning();
    let secrets = ["log.retention.hours=-1", "tier.s3.secret.access.key=hidden"];
    site.settings = Settings::for_test(site.data_dir.path(), &secrets);
    site.settings.tier.is_default = false;
    let broker = site.start_evicted().await;
    let manifest = site.manifest().await;
    let log = &manifest.topics[0].logs[0];
    assert_eq!((&log.extent.remote, log.known_end), (&broker.remote(), 18));
    assert_eq!(manifest.settings, [("log.retention.hours".into(), "-1".into())].into());

    site.meddler.set(|verb, key| panic!("{verb:?} {key}"));
    broker.produce(1).await;
    broker.backup.flush().await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    site.meddler.desist();

    for _ in 0..10 {
        broker.write_manifest().await.unwrap();
    }
    let number = manifest.edition.number + 10;
    assert_eq!(
        Shelf(&broker.core.store).numbers().await.unwrap(),
        Vec::from_iter(number - 3..=number)
    );
    assert_eq!(broker.core.catalog.read().tenancy.claims.len(), 2);

    assert_eq!(site.manifest().await.writer.state, WriterState::Running);
    broker.backup.stop(true).await;
    assert_eq!(site.manifest().await.writer.state, WriterState::Stopped);
    site.restart(broker, site.disk.restart()).await;
    assert_eq!(site.manifest().await.writer.state, WriterState::Running);
}

#[tokio::test]
async fn a_point_is_no_later_than_the_next_record_though_recovery_has_dated_both() {
    let mut site = Site::owning();
    let broker = site.start().await;
    let written = site.clock.now();
    broker.core.catalog.commit(vec![Record::BackedUp { until: written }]).await.unwrap();
    broker.create_topic("durable").await;
    broker.produce(BATCHES_PER_SEGMENT + 1).await;
    site.clock.advance(MINUTE / 2);
    let broker = site.restart(broker, site.disk.restart()).await;
    site.tier_below(&broker, BATCHES_PER_SEGMENT, 0).await;

    let manifest = site.manifest().await;
    let point = manifest.topics[0].logs[0].point.as_ref().unwrap();
    assert_eq!((point.end_offset, point.time), (BATCHES_PER_SEGMENT, written));
}

#[tokio::test]
async fn the_tier_inside_the_data_directory_has_no_manifest() {
    let site = Site::new();
    site.start_evicted().await;
    assert_eq!((site.segment_objects().await, newest_in(&site.bucket, &site.prefix)), (4, None));
}

#[tokio::test]
async fn evictions_and_deletions_wait_for_a_manifest() {
    let site = Site::owning();
    let broker = site.start_filled().await;
    site.fail_manifests();
    site.tier_below(&broker, 16, 16).await;
    assert_eq!((site.segment_objects().await, broker.disk_start()), (4, 0));
    site.meddler.desist();
    broker.tier().await;
    assert_eq!(broker.disk_start(), 16);

    site.fail_manifests();
    site.delete_below(&broker, 12).await;
    broker.lifecycle.make_room_in_tier(u64::MAX).await.unwrap();
    assert_eq!((broker.remote().len(), site.segment_objects().await), (1, 4));
    site.meddler.desist();
    broker.lifecycle.sweep().await.unwrap();
    assert_eq!(site.segment_objects().await, 1);
}

#[tokio::test]
async fn an_object_stays_while_a_manifest_that_lists_it_may_have_been_stored() {
    let site = Site::owning();
    let broker = site.start_filled().await;
    site.meddler.set(|verb, _| if verb == Verb::Create { Fate::FailAfter } else { Fate::Pass });
    broker.tier().await;
    site.expire(&broker).await;
    assert_eq!((broker.remote().len(), site.segment_objects().await), (0, 4));
    assert_eq!(site.manifest().await.objects().count(), 4);
}

#[tokio::test]
async fn a_short_disk_has_a_manifest_written_rather_than_give_up_what_is_uploaded() {
    // Without a manifest nothing may be evicted, so the grace is cut short.
    for (is_writable, start) in [(true, 0), (false, 12)] {
        let mut site = Site::owning();
        let bytes = Builder::times(&[0]).build().header.size as u64;
        site.settings.volumes[0].capacity = Some(1 << 30);
        site.settings.volume_reserve_bytes = Some((1 << 30) - (4 << 20) - bytes);
        let broker = site.start_filled().await;
        site.fail_manifests();
        site.tier_below(&broker, 12, 0).await;
        site.delete_below(&broker, 12).await;
        if is_writable {
            site.meddler.desist();
        }
        broker.lifecycle.grace_pass().await.unwrap();
        assert_eq!((broker.disk_start(), broker.undelete().await), (12, start));
    }
}

#[tokio::test]
async fn only_strays_of_this_cluster_and_of_no_later_epoch_are_swept() {
    let mut site = Site::owning();
    let broker = site.start_evicted().await;
    let broker = site.restart(broker, site.disk.restart()).await;
    let (root, segment) =
        (format!("prefix/{}", site.manifest().await.writer.cluster_id), broker.remote()[0]);
    let of_epoch = |writer_epoch| ObjectId { writer_epoch, attempt: 7, ..segment.object };
    let others = [
        format!("{root}/{}", of_epoch(3)),
        format!("{root}/{}.old", of_epoch(1)),
        format!("{root}/nested/{}", of_epoch(1)),
        format!("{root}/topics/notes.txt"),
        format!("{root}-2/{}", of_epoch(1)),
        "prefix/manifests/1.manifest".into(),
        format!("prefix/manifests/nested/{}", Shelf::key(99)),
        format!("prefix/nested/{}", Shelf::key(99)),
    ];
    for key in &others {
        site.put(key, "kept").await;
    }
    let is_manifest = |key: &String| key.starts_with("prefix/manifests/0");
    let mut expected = site.keys().await;
    expected.retain(|key| !is_manifest(key));
    for stray in [of_epoch(1), of_epoch(2), ObjectId::module(1, 7)] {
        site.put(&format!("{root}/{stray}"), "stray").await;
    }

    broker.backup.find_strays().await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    for _ in 0..5 {
        broker.write_manifest().await.unwrap();
    }
    let mut left = site.keys().await;
    left.retain(|key| !is_manifest(key));
    assert_eq!(left, expected);
    assert!(broker.core.catalog.read().loose_objects.is_empty());
}

#[tokio::test]
async fn an_upload_that_a_predecessor_left_unfinished_is_aborted() {
    use object_store::multipart::MultipartStore;

    let mut site = Site::owning();
    let broker = site.start_evicted().await;
    let object = ObjectId { attempt: 7, ..broker.remote()[0].object };
    let key = format!("prefix/{}/{object}", site.manifest().await.writer.cluster_id).into();
    let id = site.bucket.create_multipart(&key).await.unwrap();
    let _under_way = broker.lifecycle.keep(object);
    let begun = Record::LooseObject { object, upload_id: Some(id.clone()) };
    broker.core.catalog.commit(vec![begun]).await.unwrap();
    broker.backup.flush().await.unwrap();
    // A restored catalog does not know of it.
    broker.core.catalog.commit(vec![Record::ObjectDeleted { object }]).await.unwrap();

    let broker = site.restart(broker, site.disk.restart()).await;
    site.bucket.put_part(&key, &id, 0, "part".into()).await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    assert!(site.bucket.put_part(&key, &id, 1, "part".into()).await.is_err());
}

#[tokio::test]
async fn a_tier_can_be_moved_with_or_without_its_manifests_and_returned_to() {
    let mut site = Site::owning();
    let mut broker = site.start_evicted().await;
    for (prefix, copied) in [("whole", ""), ("objects", "/topics/"), ("prefix", "nothing")] {
        site.move_to(prefix, copied).await;
        broker = site.restart(broker, site.disk.restart()).await;
        for _ in 0..5 {
            broker.write_manifest().await.unwrap();
        }
        assert!(broker.consume().await.into_iter().eq(0..18));
        assert_eq!(site.manifest().await.topics[0].logs[0].extent.remote, broker.remote());
    }
}

#[tokio::test]
async fn a_damaged_or_newer_manifest_is_refused_by_name() {
    let mut site = Site::owning();
    site.start_evicted().await;
    let (manifest, disk) = (site.manifest().await, site.disk.restart());
    let (key, good) = (Shelf::key(manifest.edition.number), manifest.encode().unwrap());
    for (index, complaint) in [(11, "has format version 3"), (40, "is damaged: it fails its CRC")] {
        let mut bytes = good.to_vec();
        bytes[index] ^= 2;
        site.put(&format!("prefix/{key}"), bytes).await;
        for disk in [disk.backup(), MemoryDisk::default()] {
            let refusal = site.refusal_of(disk).await;
            assert!(refusal.contains(&format!("{key} {complaint}")), "{refusal}");
        }
    }

    for key in site.keys().await.iter().filter(|key| key.ends_with(".manifest")) {
        site.bucket.delete(&key.as_str().into()).await.unwrap();
    }
    let broker = site.try_on(disk).await.unwrap();
    assert_eq!(site.manifest().await.topics[0].logs[0].extent.remote, broker.remote());
}
