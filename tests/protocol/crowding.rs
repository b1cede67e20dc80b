//! Clients that hang up, stop reading or leak connections cost the others nothing.

use std::net::TcpStream;

use crate::harness::*;

#[test]
fn consumers_that_stop_reading_do_not_stop_producers() {
    const PARTITIONS: i32 = 200;
    let broker = Setup::new().set("queued.max.request.bytes", 4 << 20).start();
    let mut producer = broker.client();
    producer.create_topic("events", PARTITIONS, &[]);
    let batch = Batch::of([noise(0, 150_000)]);
    for partition in 0..PARTITIONS {
        producer.produce("events", partition, &batch);
    }

    // Each response is larger than a socket's buffers, and has a write queued behind it.
    let everything = Vec::from_iter((0..PARTITIONS).map(|partition| (partition, 0)));
    let stalled = [(); 3].map(|()| {
        let sent_before = broker.metric("ottla_fetched_bytes_total", &[]);
        let mut consumer = broker.client();
        consumer.send(FETCH_VERSION, &fetch_request("events", &everything));
        eventually("it is served", || {
            broker.metric("ottla_fetched_bytes_total", &[]) > sent_before
        });
        let small = Batch::of([noise(0, 20_000)]);
        consumer.send(PRODUCE_VERSION, &produce_request("events", 1, small.encode()));
        consumer
    });
    for offset in 1..4 {
        assert_eq!(producer.append("events", &batch), offset);
    }
    // Had the writes needed the stalled connections to time out, these would be gone.
    assert!(broker.metric("ottla_connections", &[]) > 1.0);
    drop(stalled);
}

#[test]
fn a_consumer_that_hangs_up_in_a_long_poll_frees_its_connection() {
    let broker = Setup::new().set("max.connections", 1).start();
    let mut consumer = broker.client();
    consumer.create_topic("events", 1, &[]);
    consumer.send(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    drop(consumer);
    assert_eq!(broker.client().append("events", &Batch::of(["next"])), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn idle_http_connections_leave_the_logs_their_descriptors() {
    let broker = Setup::new().open_files_max(256).start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    broker.limit_open_files(64);
    let idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(broker.http).unwrap()));
    assert_eq!(client.append("events", &Batch::of(["written"])), 0);
    assert_eq!(broker.get("/healthz"), "ok\n");
    drop(idle);
}
