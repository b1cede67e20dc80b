//! The host against real modules.
