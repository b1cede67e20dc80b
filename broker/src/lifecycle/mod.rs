//! The lifecycle layer.
