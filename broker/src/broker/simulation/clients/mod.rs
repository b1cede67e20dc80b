//! Clients that speak Kafka's protocol to the broker, retry as real ones do, and tell the model.

mod batches;
mod connection;
mod consumer;
mod offsets;
mod producer;
mod transactor;

use std::rc::Rc;

pub use consumer::{delete_records, read_whole};
pub use offsets::{TOPIC as OFFSETS_TOPIC, check_offset};
pub use producer::Producer;

use super::plan::Client;
use super::world::World;

/// Never ends.
pub async fn run(world: Rc<World>, client: Client) {
    match client {
        Client::Plain { acks } => producer::run(&world, Some(acks)).await,
        Client::Idempotent => producer::run(&world, None).await,
        Client::Transactional { id, is_version_2 } => {
            transactor::run(&world, &format!("x{id}"), is_version_2).await
        }
        Client::Consumer => consumer::run(&world).await,
        Client::Committer => offsets::run(&world).await,
    }
}
