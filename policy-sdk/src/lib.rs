//! Write policies for the Ottla broker.
//!
//! A policy is a pure function: facts in, a decision and a short reason out. It runs in a
//! WebAssembly sandbox with no clock, files, network or randomness, and the broker checks each
//! answer before it acts.
//!
//! | Trait | The question |
//! |---|---|
//! | [`Hotset`] | Which segments are uploaded now, and which may leave the local disk? |
//! | [`Retention`] | Up to which offset may a partition be deleted for good? |
//! | [`Compression`] | With which codec is a batch stored, and a segment uploaded? |
//! | [`Placement`] | Which volumes hold a partition's replicas? |
//!
//! Implement one or more on a type whose fields are the policy's [parameters](from_parameters),
//! and [`export!`] it from a `cdylib` built for `wasm32-unknown-unknown`:
//!
//! ```
//! use ottla_policy_sdk::{LogFacts, Retention, RetentionAnswer, export};
//!
//! #[derive(serde::Deserialize)]
//! struct KeepNewest {
//!     records: u32,
//! }
//!
//! impl Retention for KeepNewest {
//!     fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
//!         let mut answer = RetentionAnswer::default();
//!         for partition in &facts.partitions {
//!             let offset = partition.last_stable_offset - i64::from(self.records);
//!             answer.delete_below(partition, offset, "enough newer records");
//!         }
//!         answer
//!     }
//! }
//!
//! export!(KeepNewest: Retention);
//!
//! // Facts have builders, so a policy is tested like any other Rust code.
//! use ottla_policy_sdk::{ByteSize, Partition, Segment, Timestamp, Topic};
//!
//! let segments = [Segment::new(0..500, ByteSize::mib(1))];
//! let partition = Partition::new(Topic::new("clicks"), 0).with_segments(segments);
//! let facts = LogFacts::new(Timestamp::EPOCH).with_partitions([partition]);
//! assert_eq!(KeepNewest { records: 100 }.retention(&facts).deletions[0].below, 400);
//! ```
//!
//! Facts and answers are `#[non_exhaustive]`: later versions add fields, and neither your source
//! nor your compiled module has to change. Facts are also `Deserialize`, so those that
//! `ottla policy decisions --facts ID` prints can go straight into a test.

#[doc(hidden)]
pub mod abi;
mod codec;
mod compression;
mod consumers;
mod hotset;
pub mod log;
mod parameters;
mod partition;
mod placement;
mod retention;
mod samples;
mod topic;
mod units;
mod volume;

pub use codec::{Codec, Codecs, Encoding};
pub use compression::{Batch, Compression, CompressionAnswer, UploadFacts};
pub use consumers::{Commit, Reader};
pub use hotset::{Hotset, HotsetAction, HotsetAnswer};
pub use parameters::{ParameterError, from_parameters};
pub use partition::{LogFacts, Partition, Segment, TierState};
pub use placement::{
    Assignment, Goal, GoalStatus, Placement, PlacementAnswer, PlacementFacts, PlacementRequest,
    Proposal,
};
pub use retention::{Deletion, Retention, RetentionAnswer};
pub use samples::{Sample, Samples};
pub use topic::{Configs, Topic};
pub use units::{ByteSize, Share, Timestamp};
pub use volume::Volume;

/// Makes a type the module's policy for the decisions named: `export!(Mine: Hotset, Retention)`.
///
/// The type implements those traits and `serde::Deserialize`, by which it is made from the
/// policy's [parameters](from_parameters). Outside WebAssembly the macro only checks as much.
#[macro_export]
macro_rules! export {
    ($policy:ty: $($decision:ident),+ $(,)?) => {$(
        const _: () = {
            type Exported = $crate::abi::guest::Exported<$policy>;

            const fn is_exportable<G: $crate::abi::guest::$decision::Guest>() {}
            is_exportable::<Exported>();

            #[cfg(target_arch = "wasm32")]
            $crate::abi::guest::$decision::export!(
                Exported with_types_in $crate::abi::guest::$decision
            );
        };
    )+};
}
