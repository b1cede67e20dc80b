//! What a start reads, and what an idle broker keeps.

use crate::harness::*;

const MIB: usize = 1 << 20;

#[test]
fn a_start_after_a_kill_reads_the_tail_and_not_the_log() {
    const TAIL: usize = 4 * MIB;
    let batch = Batch::of([noise(0, MIB / 2)]);
    let write = |broker: &Broker, bytes: usize| {
        (0..2 * bytes / MIB).for_each(|_| _ = broker.client().append("events", &batch));
    };
    let setup = Setup::new().set("log.flush.offset.checkpoint.interval.ms", 3_600_000);
    let mut broker = setup.start();
    // There is a closed segment, and the tail fits into the active one.
    broker.client().create_topic("events", 1, &[("segment.bytes", "33554432")]);
    write(&broker, 48 * MIB);
    broker = broker.stop().start();
    // The rest is state files and compiled policies.
    assert!(broker.bytes_read() < 2 * MIB);

    write(&broker, TAIL);
    broker = broker.kill().start();
    assert!((TAIL..TAIL + 2 * MIB).contains(&broker.bytes_read()), "{}", broker.bytes_read());
}

#[test]
fn the_memory_that_compiling_and_a_burst_took_is_given_back() {
    let broker = Setup::new().env("TOKIO_WORKER_THREADS", 2).start_as_it_is();
    broker.client().create_topic("events", 1, &[]);
    std::thread::scope(|scope| {
        for size in (1..=16).map(|step| step * 60_000) {
            let (mut client, batch) = (broker.client(), Batch::of([noise(0, size)]));
            scope.spawn(move || (0..4).for_each(|_| _ = client.append("events", &batch)));
        }
    });
    // The compiler alone takes over 30 MiB.
    eventually("the memory is given back", || broker.resident_bytes() < 16 * MIB);
}
