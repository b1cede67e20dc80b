//! The tier layer.
