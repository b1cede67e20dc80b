//! The broker, driven over its sockets.
