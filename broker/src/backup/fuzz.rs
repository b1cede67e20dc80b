//! The manifest: whatever is accepted can be written again, and put into a catalog as it is.
