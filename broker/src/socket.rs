//! What the broker asks of TCP beyond its defaults.

use std::io;
#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;

use tokio::net::{TcpSocket, TcpStream};

/// For a port on loopback, where there is no congestion to control. If BBR is the default, it sets
/// a timer for each packet, which can double the cost of a fetch. Reno is the algorithm that anyone
/// may choose. This must come before `listen`: a connection that began with BBR stays paced.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "neither std nor tokio wraps this option")]
pub(crate) fn stop_pacing(socket: &TcpSocket) {
    const NAME: &[u8] = b"reno";
    let (descriptor, name, len) = (socket.as_raw_fd(), NAME.as_ptr().cast(), NAME.len() as _);
    // SAFETY: the pointer and the length are those of `NAME`. A refusal changes nothing.
    unsafe { libc::setsockopt(descriptor, libc::IPPROTO_TCP, libc::TCP_CONGESTION, name, len) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn stop_pacing(_: &TcpSocket) {}

/// Like `try_write`, for bytes that are to share a packet with what is sent next. In one of their
/// own they would wake the client for nothing.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "neither std nor tokio takes flags for a write")]
pub(crate) fn write_ahead(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    socket.try_io(tokio::io::Interest::WRITABLE, || {
        let flags = libc::MSG_MORE | libc::MSG_NOSIGNAL;
        // SAFETY: the pointer and the length are those of `bytes`.
        let sent =
            unsafe { libc::send(socket.as_raw_fd(), bytes.as_ptr().cast(), bytes.len(), flags) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    })
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn write_ahead(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    socket.try_write(bytes)
}
