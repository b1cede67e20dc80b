//! A listening socket that has really stopped listening once it is dropped.

use std::net::{Shutdown, TcpStream};
use std::ops::Deref;
use std::os::fd::AsFd;

use tokio::net::TcpListener;

/// A program that embeds the broker may be starting a child, which has a copy of every descriptor
/// until it executes. If ours were only closed, the port would be taken until then.
pub(crate) struct Listening(pub(super) TcpListener);

impl Deref for Listening {
    type Target = TcpListener;

    fn deref(&self) -> &TcpListener {
        &self.0
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        // Only Linux does this for a listener, and the standard library has it only for a stream.
        if let Ok(socket) = self.0.as_fd().try_clone_to_owned() {
            _ = TcpStream::from(socket).shutdown(Shutdown::Both);
        }
    }
}
