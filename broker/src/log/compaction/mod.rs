//! Compaction: rewrites closed segments so that they keep only the latest record of each key.
//!
//! A [`Pass`] reads one replica and makes new segments from it, piece by piece. Every replica gets
//! the same pieces, through a [`Draft`](super::Draft), so their files stay equal.
//! `docs/compaction.md` has the rules.

mod keys;
mod pass;
mod plan;
mod sieve;
mod source;

pub(crate) use pass::Pass;
