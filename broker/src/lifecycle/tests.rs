//! The whole storage path on a disk and a store in memory.
