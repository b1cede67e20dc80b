//! What a broker finds around it: disks, a bucket and a clock, each of which can misbehave.

mod bucket;
mod clock;
mod device;
mod machine;
mod mount;

pub use bucket::{Bucket, Weather};
pub use clock::WallClock;
pub use device::Ailment;
pub use machine::{Effect, Machine, Trap};

/// Cancelled at the instant at which a broker's process dies. Its tasks take a moment to notice,
/// but from then on they reach no disk, no bucket and no client.
pub type Life = tokio_util::sync::CancellationToken;
