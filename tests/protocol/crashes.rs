//! `kill -9`, again and again, in the middle of writes, rolls, uploads and evictions.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::harness::*;

const ROUNDS: usize = 8;
const IN_FLIGHT: usize = 5;
/// What a producer sends at most in a round, should the kill be long in coming.
const ROUND_BYTES_MAX: usize = 30 << 20;

/// An idempotent producer of one partition, whose record number n belongs at offset n.
struct Producer {
    id: i64,
    partition: i32,
    value_bytes: usize,
    acknowledged: AtomicUsize,
}

impl Producer {
    fn value(&self, number: usize) -> Vec<u8> {
        noise(number as u64, self.value_bytes + number % 100)
    }

    /// Goes on from the first unacknowledged record, as a real client does, until the broker dies.
    fn run(&self, mut client: Client) -> io::Result<()> {
        let mut pending = VecDeque::new();
        let first = self.acknowledged.load(Ordering::SeqCst);
        for number in first..first + ROUND_BYTES_MAX / self.value_bytes {
            let batch = Batch::of([self.value(number)]).producer(self.id, 0, number as i32);
            let request = produce_request("events", self.partition, batch.encode());
            pending.push_back(client.try_send(PRODUCE_VERSION, &request)?);
            if pending.len() == IN_FLIGHT {
                let response = client.try_receive(pending.pop_front().unwrap())?;
                let outcome = &response.responses[0].partition_responses[0];
                let expected = self.acknowledged.fetch_add(1, Ordering::SeqCst) as i64;
                assert_eq!((error(outcome.error_code), outcome.base_offset), (None, expected));
            }
        }
        Ok(())
    }

    fn assert_nothing_lost(&self, client: &mut Client) {
        let records = client.consume("events", self.partition, 0);
        assert!(records.len() >= self.acknowledged.load(Ordering::SeqCst));
        for (number, record) in records.into_iter().enumerate() {
            assert!(record.value.unwrap() == self.value(number), "record {number} differs");
        }
    }
}

/// Kills the broker when segments have rolled and it `is_due`. Returns it after its last start.
fn crash_repeatedly(
    setup: Setup,
    configs: &[(&str, &str)],
    is_due: impl Fn(&Broker) -> bool,
) -> Broker {
    let mut broker = setup.brisk().set("log.segment.bytes", 1 << 20).start();
    broker.client().create_topic("events", 3, configs);
    // Small and large appends take different routes to the disk.
    let producers = [(0, 300_000), (1, 20_000), (2, 10)].map(|(partition, value_bytes)| {
        let id = broker.client().new_producer();
        Producer { id, partition, value_bytes, acknowledged: AtomicUsize::new(0) }
    });

    for round in 0..ROUNDS {
        let progress = || producers[0].acknowledged.load(Ordering::SeqCst);
        let goal = progress() + 8 + round;
        let setup = std::thread::scope(|scope| {
            for producer in &producers {
                let client = broker.client_of_leader("events", producer.partition);
                scope.spawn(|| producer.run(client));
            }
            eventually("some segments have rolled", || progress() >= goal);
            eventually("the kill is due", || is_due(&broker));
            broker.kill()
        });
        broker = setup.start();
        // Only the end is checked now: a full read would give uploads time to catch up.
        for producer in &producers {
            let mut client = broker.client_of_leader("events", producer.partition);
            let end = client.fetch("events", producer.partition, 0).high_watermark;
            assert!(end as usize >= producer.acknowledged.load(Ordering::SeqCst));
        }
    }
    for producer in &producers {
        producer.assert_nothing_lost(&mut broker.client_of_leader("events", producer.partition));
    }
    broker
}

#[test]
fn nothing_acknowledged_is_lost_or_repeated() {
    crash_repeatedly(Setup::new(), &[], |_| true);
}

/// The page cache outlives the process, so this mode risks data only when the machine goes down.
#[test]
fn nor_with_relaxed_durability() {
    crash_repeatedly(Setup::new().set("durability", "relaxed"), &[], |_| true);
}

#[test]
fn nor_with_three_replicas_whose_files_end_up_equal() {
    let setup = Setup::new().volumes(3).set("default.replication.factor", 3);
    let broker = crash_repeatedly(setup, &[], |_| true);
    eventually("all are in sync", || {
        (0..3).all(|it| broker.client().placement("events", it).in_sync.len() == 3)
    });
    let data_dir = broker.setup.data_dir();
    let _stopped = broker.stop();
    let [first, second, third] = [1, 2, 3].map(|volume| {
        let paths = files(&data_dir.join(format!("volume-{volume}/logs")), "log");
        let contents = paths.iter().map(|path| std::fs::read(path).unwrap());
        Vec::from_iter(contents.filter(|it| !it.is_empty()).map(|it| crc32c::crc32c(&it)))
    });
    assert!(first.len() > ROUNDS && first == second && first == third);
}

#[test]
fn nor_during_uploads_and_evictions_and_no_object_is_left_behind() {
    let setup = Setup::new().tiered().set("confluent.tier.topic.delete.check.interval.ms", 50);
    // By the first eviction of each run, further uploads are queued or under way.
    let has_evicted = |broker: &Broker| broker.metric("ottla_tier_evictions_total", &[]) > 0.0;
    let broker = crash_repeatedly(setup, &[("local.retention.bytes", "1")], has_evicted);
    let mut client = broker.client();
    // The last kill may have left the active segment empty, and then the limit keeps another.
    client.append("events", &Batch::of(["last"]));
    eventually("the closed segments leave the disk", || broker.setup.segments("events").len() == 1);
    assert_eq!(client.values("events").len() as i64, client.offset("events", LATEST));
    assert!(broker.metric("ottla_fetched_bytes_total", &[r#"source="tier""#]) > 0.0);

    client.set_topic_config("events", "retention.ms", "1");
    eventually("all objects are gone", || broker.setup.objects().is_empty());
    eventually("so are the parts of unfinished uploads", || {
        files(&broker.setup.tier_dir(), "segment#1").is_empty()
    });
}
