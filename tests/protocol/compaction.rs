//! Transactions on a topic that is being compacted all the time.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::harness::*;
use crate::transactions::{Flow, Producer, TOPIC, read_committed};

const KEYS: usize = 7;

/// The latest of the values, each of which starts with its key.
fn table(values: &[Bytes]) -> BTreeMap<u8, Bytes> {
    values.iter().map(|value| (value[0], value.clone())).collect()
}

#[test]
fn only_the_latest_committed_values_are_left_in_any_codec_although_the_broker_is_killed() {
    let mut broker = Setup::new().set("log.cleaner.backoff.ms", 0).start();
    let configs = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "10"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "0"),
    ];
    broker.client().create_topic(TOPIC, 1, &configs);
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), Vec::<Bytes>::new());
    let mut send = |producer: &mut Producer, client: &mut Client| {
        let key = random.usize(..KEYS).to_string();
        let value = Bytes::from(format!("{key}={}", random.u64(..)));
        let batch = Batch::of([&value]).key(&key).codec(random.choice(Codec::ALL).unwrap());
        producer.try_send(client, (TOPIC, 0), batch).unwrap();
        value
    };

    for flow in Flow::BOTH.repeat(2) {
        let client = &mut broker.client();
        // This aborts what the last life left open.
        let [mut kind, mut fickle] = ["kind", "fickle"].map(|id| Producer::new(client, id, flow));
        for _ in 0..15 {
            written.push(send(&mut kind, client));
            send(&mut fickle, client);
            written.push(send(&mut kind, client));
            kind.commit(client);
            send(&mut fickle, client);
            fickle.abort(client);
        }
        let read = read_committed(client, TOPIC, 0, 0);
        assert!(read.iter().all(|value| written.contains(value)));
        assert_eq!(table(&read), table(&written));
        send(&mut kind, client);
        broker = broker.kill().start();
    }

    let client = &mut broker.client();
    Producer::new(client, "kind", Flow::Classic);
    let is_left = |client: &mut Client| {
        let data = client.fetch(TOPIC, 0, 0);
        let markers = records(&data.records).iter().filter(|record| record.control).count();
        // One for each key's transaction, and the log's last.
        read_committed(client, TOPIC, 0, 0).len() == KEYS && markers <= KEYS + 1
    };
    eventually("one record is left of each key", || is_left(client));
    assert_eq!(table(&read_committed(client, TOPIC, 0, 0)), table(&written));
}
