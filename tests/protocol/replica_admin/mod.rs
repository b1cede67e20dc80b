//! What operators steer replicas with: Kafka's admin APIs, and `ottla volume`.

mod elections;
mod reassignments;
mod throttles;
mod volumes;

use crate::harness::*;

fn three_volumes() -> Broker {
    Setup::new().volumes(3).start()
}

#[track_caller]
fn await_in_sync(client: &mut Client, topic: &str, index: usize, expected: &[i32]) {
    let what = format!("{expected:?} are in sync for {topic}-{index}");
    eventually(&what, || client.placement(topic, index).in_sync == expected);
}
