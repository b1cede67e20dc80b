//! Damage that no copy can mend: the partition goes offline, and goes on once its loss is accepted.

mod verify;

use std::ops::Range;
use std::path::Path;

use super::ledger::{Ledger, PLAIN, entries};
use super::*;
use crate::partition::ReadError;

const ANYTHING: &str = "t-0:0-1000000";

#[derive(Clone, Debug)]
enum Harm {
    Flip(u64),
    Zero(Range<u64>),
    Cut(u64),
    Remove,
}

impl Site {
    fn harm(&self, path: &Path, harm: &Harm) {
        let file = self.disk.open(path).unwrap();
        match harm.clone() {
            Harm::Flip(at) => file.write_at(at, &[!file.read_vec(at, 1).unwrap()[0]]),
            Harm::Zero(at) => file.write_at(at.start, &vec![0; at.count()]),
            Harm::Cut(len) => file.set_len(len),
            Harm::Remove => self.disk.remove_file(path),
        }
        .unwrap();
        file.sync().and_then(|()| self.disk.sync_dir(path.parent().unwrap())).unwrap();
    }

    fn file(&self, broker: &Running, volume: i32, base_offset: Offset) -> PathBuf {
        self.log_dir(broker, volume).join(format!("{base_offset:020}.log"))
    }

    async fn run_accepting(&mut self, lost: &str) -> Running {
        self.settings.lost_offsets = lost.parse().unwrap();
        let broker = self.run().await;
        self.settings.lost_offsets = Default::default();
        broker
    }

    /// The contents of the files that a volume has set aside from `t`.
    fn set_aside(&self, volume: i32) -> Vec<Vec<u8>> {
        let list = |dir: PathBuf| {
            self.disk.list(&dir).unwrap_or_default().into_iter().map(move |name| dir.join(name))
        };
        let files = list(self.dir(volume).join("set-aside")).flat_map(|it| list(it.join("t-0")));
        files.map(|path| self.disk.read(&path).unwrap()).collect()
    }
}

impl Running {
    /// What clients are told, once the partition is offline for damage.
    async fn damage(&self) -> String {
        let refusal = || self.core.partitions.topic("t").unwrap().partitions[0].clone().err();
        eventually(|| refusal().is_some_and(|it| it.code == ErrorCode::KAFKA_STORAGE_ERROR)).await;
        refusal().unwrap().message.to_string()
    }

    async fn offsets_with_records(&self) -> Vec<Offset> {
        let headers = self.headers().await.into_iter().filter(|it| it.record_count > 0);
        headers.flat_map(|it| it.base_offset..it.end_offset()).collect()
    }

    async fn assert_lacks(&self, lost: &[Offset], end_offset: Offset) {
        let kept = Vec::from_iter((0..end_offset).filter(|it| !lost.contains(it)));
        assert_eq!(self.offsets_with_records().await, kept);
        assert_eq!(self.partition().high_watermark(), end_offset);
        assert_eq!(self.cluster.scrub().await.damaged, [""; 0]);
    }
}

fn batch_bytes() -> u64 {
    Builder::times(&[0]).build().header.size as u64
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_bad_batches_are_set_aside_and_only_by_the_setting_that_the_message_gives() {
    let size = batch_bytes();
    // In the offset, the length, the leader epoch, the magic, the count of offsets and the records.
    let flips = [0, 7, 8, 10, 11, 15, 16, 26, 100].map(|at| (4, Harm::Flip(size + at), 5..6));
    let others = [
        (0, Harm::Flip(7), 0..1),
        (4, Harm::Flip(3 * size + 11), 7..8),
        (8, Harm::Flip(size + 100), 9..10),
        (4, Harm::Zero(size - 5..2 * size + 20), 4..7),
        (4, Harm::Cut(2 * size), 6..8),
        (8, Harm::Cut(20), 8..10),
        (4, Harm::Remove, 4..8),
        (8, Harm::Remove, 8..10),
    ];
    let mut site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    let dir = site.log_dir(&broker, 1);
    site.stop(broker).await;
    let whole = site.disk.backup();
    for (base_offset, harm, lost) in flips.into_iter().chain(others) {
        site.disk = whole.backup();
        let path = dir.join(format!("{base_offset:020}.log"));
        site.harm(&path, &harm);
        let harmed = site.disk.read(&path).unwrap_or_default();

        let broker = site.run_accepting("t-0:10-20,t-1:0-9,u-0:0-9").await;
        broker.cluster.scrub().await;
        let (message, wanted) =
            (broker.damage().await, format!("t-0:{}-{}", lost.start, lost.end - 1));
        assert!(message.starts_with(path.to_str().unwrap()), "{message}");
        assert!(
            message.ends_with(&format!("log.accept.lost.offsets={wanted}")),
            "{harm:?}: {message}"
        );
        site.stop(broker).await;
        assert!(
            site.disk.read(&path).unwrap_or_default() == harmed && site.set_aside(1).is_empty()
        );

        let broker = site.run_accepting(&wanted).await;
        let [start, end] =
            [lost.start, lost.end].map(|it| ((it - base_offset) as u64 * size) as usize);
        let bad = harmed.get(start..end.min(harmed.len())).unwrap_or_default();
        assert_eq!(site.set_aside(1).concat(), bad, "{harm:?}");
        broker.write_all(10..11).await;
        site.cut_power(broker, 1).await;
        let broker = site.run().await;
        broker.assert_lacks(&Vec::from_iter(lost), 11).await;
        site.stop(broker).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_or_an_upload_that_meets_damage_takes_only_its_partition_offline() {
    for is_read in [true, false] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.flip(&broker, 1, 4, 100);
        site.stop(broker).await;
        let broker = site.run().await;
        broker
            .topics
            .create(NewTopic { name: "u".into(), ..NewTopic::default() }, false)
            .await
            .unwrap();
        if is_read {
            let limit = Limit { end_offset: 17, bytes: 1 << 20, at_least_one: true };
            let read = broker.core.partitions.read(
                &broker.partition(),
                4,
                limit,
                Isolation::ReadUncommitted,
                0,
            );
            assert!(matches!(read, Err(ReadError::Disk(_))));
        } else {
            site.install_puppet(&broker, "t", "upload_below = 16");
            broker.lifecycle.hotset_pass().await.unwrap();
        }
        assert!(broker.damage().await.ends_with("t-0:4-4"));
        broker.produce_to("u", 1).await;
        assert_eq!(
            broker.core.partitions.topic("u").unwrap().online().next().unwrap().high_watermark(),
            1
        );
        site.stop(broker).await;

        site.settings.lost_offsets = "t-0:4".parse().unwrap();
        let broker = site.start().await;
        site.tier_below(&broker, 16, 16).await;
        assert_eq!(broker.disk_start(), 16);
        broker.assert_lacks(&[4], 17).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_step_leaves_the_damage_or_the_gap() {
    let mut site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    let path = site.file(&broker, 1, 4);
    site.stop(broker).await;
    [100, 3 * batch_bytes() + 100].map(Harm::Flip).iter().for_each(|it| site.harm(&path, it));
    let (harmed, first_batch) =
        (site.disk.backup(), site.disk.read(&path).unwrap()[..batch_bytes() as usize].to_vec());
    for changes in 0.. {
        site.disk = harmed.backup();
        site.disk.fail_after(changes);
        site.settings.lost_offsets = "t-0:4-7".parse().unwrap();
        let started = site.try_to_start().await;
        site.disk = site.disk.cut_power(changes);
        let is_done = started.is_ok_and(|it| it.core.partitions.get(it.log()).is_some());

        site.settings.lost_offsets = Default::default();
        let mut broker = site.run().await;
        if !broker.cluster.scrub().await.damaged.is_empty() {
            assert!(!is_done && broker.damage().await.ends_with("=t-0:4-4,t-0:7-7"));
            site.stop(broker).await;
            broker = site.run_accepting("t-0:4-7").await;
        }
        broker.assert_lacks(&[4, 7], 10).await;
        assert!(site.set_aside(1).contains(&first_batch), "after {changes} changes");
        assert!(
            site.disk
                .list(path.parent().unwrap())
                .unwrap()
                .iter()
                .all(|it| !it.contains("salvaged"))
        );
        site.stop(broker).await;
        if is_done {
            break;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_do_not_open_mend_each_other_and_lose_only_what_all_lack() {
    let mut site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    let [first, second] =
        [1, 2].map(|volume| [0, 4, 8].map(|base| site.file(&broker, volume, base)));
    site.stop(broker).await;
    site.harm(&first[0], &Harm::Remove);
    site.harm(&second[2], &Harm::Cut(0));
    let broker = site.run().await;
    broker.assert_lacks(&[], 10).await;
    site.stop(broker).await;

    site.harm(&first[1], &Harm::Cut(2 * batch_bytes() + 9));
    site.harm(&second[1], &Harm::Zero(0..3 * batch_bytes()));
    let broker = site.run_accepting(ANYTHING).await;
    assert_eq!(broker.assignment().in_sync, [1, 2]);
    broker.assert_lacks(&[6], 10).await;
    broker.move_to(Some(Target::new(vec![3, 2]))).await.unwrap();
    eventually(|| broker.assignment().replicas == [3, 2]).await;
    site.assert_level(&broker).await;
    broker.assert_lacks(&[6], 10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_is_not_set_aside_with_the_last_good_copy_of_a_batch() {
    let site = Site::with_volumes(2, &[]);
    let broker = site.run_with(&[1, 2]).await;
    let (missing, rotten) = (site.file(&broker, 1, 4), site.file(&broker, 2, 0));
    site.stop(broker).await;
    site.harm(&missing, &Harm::Remove);
    site.harm(&rotten, &Harm::Flip(100));
    let broker = site.run().await;
    site.assert_level(&broker).await;
    broker.assert_has(10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_was_away_keeps_what_the_others_gave_up_and_follows_them() {
    let mut site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.cluster.take_offline(2, false).await.unwrap();
    let path = site.file(&broker, 1, 4);
    let whole = site.disk.read(&path).unwrap();
    site.harm(&path, &Harm::Remove);
    site.stop(broker).await;
    let broker = site.run_accepting(ANYTHING).await;
    broker.cluster.bring_online(2, false).await.unwrap();
    site.assert_level(&broker).await;
    broker.assert_lacks(&[4, 5, 6, 7], 10).await;
    assert!(site.set_aside(2).contains(&whole));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_takes_from_the_tier_before_it_gives_anything_up() {
    let mut site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 8, 0).await;
    let [uploaded, local] = [4, 8].map(|base| site.file(&broker, 1, base));
    site.stop(broker).await;
    site.harm(&uploaded, &Harm::Cut(300));
    let broker = site.run().await;
    broker.assert_lacks(&[], 17).await;
    site.stop(broker).await;
    [uploaded, local].iter().for_each(|path| site.harm(path, &Harm::Flip(100)));
    site.run_accepting(ANYTHING).await.assert_lacks(&[8], 17).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compacted_log_goes_on_being_compacted() {
    let mut site = Site::with_volumes(2, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    broker.configure(&[("segment.index.bytes", "800")]).await;
    for text in ["a=1", "b=1", "a=2", "c=1", "d=1", "c=2"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    broker.compact().await;
    let (name, bytes) = site.segments(&broker, 1).pop_first().unwrap();
    let paths = [1, 2].map(|volume| site.log_dir(&broker, volume).join(&name));
    site.stop(broker).await;
    let (whole, size) = (site.disk.backup(), bytes.len() as u64 / 4);
    for (harm, left) in [
        (Harm::Flip(30), "a=2 d=1 c=2"),
        (Harm::Zero(size..2 * size), "b=1 d=1 c=2"),
        (Harm::Cut(3 * size), "b=1 a=2 d=1"),
    ] {
        site.disk = whole.backup();
        paths.iter().for_each(|path| site.harm(path, &harm));
        let broker = site.run_accepting(ANYTHING).await;
        assert_eq!(
            (broker.shown().await, broker.assignment().in_sync),
            (entries(left), vec![1, 2])
        );
        Ledger::default().put(&broker, 5, "d=2").await;
        Ledger::default().end(&broker, 5, true).await;
        broker.compact().await;
        assert_eq!(broker.shown().await, entries(&(left.replace("d=1", "") + " d=2")));
        site.assert_level(&broker).await;
        site.stop(broker).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_damage_shows_an_aborted_record_or_holds_up_a_consumer_or_a_producer() {
    for seed in 0..24 {
        let (mut site, mut random) = (Site::with_volumes(2, &[]), fastrand::Rng::with_seed(seed));
        let (is_crash, keeps_indexes) = (seed % 3 == 0, seed % 3 == 1);
        // Without its tasks it makes no checkpoint, and the journal has no batch that is this large.
        let (broker, mut ledger) = (site.start().await, Ledger::default());
        broker.create_on(&[1]).await;
        broker.configure(&[("segment.index.bytes", "120")]).await;
        for step in 0..30 {
            match (random.i64(PLAIN..3), random.u8(..3)) {
                (producer @ 1.., 0) => ledger.end(&broker, producer, random.bool()).await,
                (producer, _) => {
                    ledger.put(&broker, producer, &format!("{step}={step:0600}")).await
                }
            }
        }
        ledger.conclude(&broker).await;
        let (committed, end) =
            (broker.committed(0, 1 << 20).await, broker.partition().high_watermark());
        let (dir, segments) = (site.log_dir(&broker, 1), site.segments(&broker, 1));
        if is_crash {
            site.disk = site.disk.restart()
        } else {
            site.stop(broker).await
        }

        for (name, bytes) in &segments {
            let markers = record::batches(bytes).map(Result::unwrap).scan(0, |end, (header, _)| {
                *end += header.size as u64;
                Some(header.is_control().then_some(*end - 1))
            });
            let at = random.choice(Vec::from_iter(markers.flatten())).filter(|_| random.bool());
            let at = at.unwrap_or(random.u64(..bytes.len() as u64));
            let zeros = at..(at + 700).min(bytes.len() as u64);
            let harm = random.choice([Harm::Flip(at), Harm::Zero(zeros), Harm::Cut(at)]);
            site.harm(&dir.join(name), &harm.unwrap());
            if !keeps_indexes {
                _ = site.disk.remove_file(&dir.join(name).with_extension("txnindex"));
            }
        }
        let broker = site.run_accepting(ANYTHING).await;
        let partition = broker.partition();
        assert_eq!(
            [partition.last_stable_offset(), partition.high_watermark()],
            [end; 2],
            "seed {seed}"
        );
        let (shown, kept) =
            (broker.committed(0, 1 << 20).await, broker.offsets_with_records().await);
        let mut readable = committed;
        readable.retain(|it| kept.contains(&it.0));
        assert!(shown.iter().all(|it| readable.contains(it)), "seed {seed}");
        assert!(shown == readable || !keeps_indexes, "seed {seed}");

        for producer in PLAIN..3 {
            ledger.put(&broker, producer, "next=1").await;
        }
        ledger.conclude(&broker).await;
        broker.move_to(Some(Target::new(vec![2]))).await.unwrap();
        eventually(|| broker.assignment().replicas == [2]).await;
        let mut on_the_copy = broker.committed(0, 0).await;
        assert_eq!(on_the_copy.split_off(shown.len()).len(), 2, "seed {seed}");
        assert!(on_the_copy == shown, "seed {seed}");
        site.stop(broker).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_left_of_a_segment_replaces_its_object_unless_that_has_been_put_right() {
    for (is_missing, is_put_right, deleted, lost) in [
        (true, false, 0, &[5][..]),
        (false, false, 0, &[5]),
        (false, true, 0, &[]),
        (true, false, 5, &[5]),
    ] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.tier_below(&broker, 16, 0).await;
        let path = site.file(&broker, 1, 4);
        let object = broker.core.catalog.read().extent(broker.log()).remote[1].object;
        site.stop(broker).await;
        site.harm(&path, &Harm::Flip(batch_bytes() + 100));
        let key = site.keys().await.into_iter().find(|it| it.ends_with(&object.to_string()));
        let key = key.unwrap().into();
        let whole = site.bucket.get(&key).await.unwrap().bytes().await.unwrap();
        let mut damaged = whole.to_vec();
        damaged[30] ^= 1;
        site.bucket.put(&key, damaged.into()).await.unwrap();
        if is_missing {
            site.lose(object).await;
        }

        site.settings.tier.accept_missing_objects = true;
        site.settings.lost_offsets = "t-0:5".parse().unwrap();
        site.stop(site.start().await).await;
        let report = site.verify().await;
        assert_eq!((report.problem_count, report.to_accept_losses), (1, None));
        if is_put_right {
            site.bucket.put(&key, whole.into()).await.unwrap();
        }
        let broker = site.start().await;
        site.delete_below(&broker, deleted).await;
        site.tier_below(&broker, 16, 16).await;
        assert_eq!(broker.disk_start(), 16);
        let kept = Vec::from_iter((deleted..17).filter(|it| !lost.contains(it)));
        assert_eq!(broker.offsets_with_records().await, kept);
        assert_eq!(site.verify().await.problems, []);
    }
}
