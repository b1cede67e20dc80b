//! Each of these is the `src/lib.rs` of a new crate. They are modules here only so that the
//! formatter, the lints and the tests reach them.

mod compression;
mod hotset;
mod placement;
mod retention;
