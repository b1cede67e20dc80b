//! Writes responses to a socket. Batches in a file go from the page cache without a copy.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::Arc;

use bytes::Buf;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;

use super::stall::{Shortage, unless_stalled};
use crate::disk::{self, FileRange};
use crate::wire::Payload;

/// `IOV_MAX`.
const PIECES_PER_WRITE_MAX: usize = 1024;
/// Where there is no `sendfile`, a file goes through memory in pieces of this size.
const COPY_BYTES: usize = 256 << 10;

pub(super) async fn send(
    socket: &Arc<OwnedWriteHalf>,
    mut pieces: VecDeque<Payload>,
    shortage: &Shortage,
) -> io::Result<()> {
    while !pieces.is_empty() {
        unless_stalled(Some(shortage), socket.writable()).await?;
        if pieces.iter().any(|piece| matches!(piece, Payload::File(_))) {
            // The socket never blocks, but a page that is not cached does.
            let socket = socket.clone();
            pieces = disk::run(move || send_until_full(&socket, pieces)).await?;
        } else {
            pieces = send_until_full(socket, pieces)?;
        }
    }
    Ok(())
}

/// Returns what the socket had no room for.
fn send_until_full(
    socket: &OwnedWriteHalf,
    mut pieces: VecDeque<Payload>,
) -> io::Result<VecDeque<Payload>> {
    while let Some(first) = pieces.front() {
        let sent = match first {
            Payload::File(range) => send_file(socket.as_ref(), range),
            Payload::Memory(_) => {
                let in_memory =
                    pieces.iter().take(PIECES_PER_WRITE_MAX).map_while(|piece| match piece {
                        Payload::Memory(bytes) => Some(IoSlice::new(bytes)),
                        Payload::File(_) => None,
                    });
                socket.try_write_vectored(&in_memory.collect::<Vec<_>>())
            }
        };
        match sent {
            Ok(0) => return Err(io::Error::other("a segment is shorter than it was")),
            Ok(sent) => advance(&mut pieces, sent),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(pieces)
}

fn advance(pieces: &mut VecDeque<Payload>, mut sent: usize) {
    while let Some(whole) = pieces.pop_front_if(|piece| piece.len() <= sent) {
        sent -= whole.len();
    }
    match pieces.front_mut() {
        Some(Payload::Memory(bytes)) => bytes.advance(sent),
        Some(Payload::File(range)) => {
            range.position += sent as u64;
            range.len -= sent;
        }
        None => {}
    }
}

fn send_file(socket: &TcpStream, range: &FileRange) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    if let Some(file) = range.file.descriptor() {
        let mut position = range.position;
        return socket.try_io(tokio::io::Interest::WRITABLE, || {
            Ok(rustix::fs::sendfile(socket, file, Some(&mut position), range.len)?)
        });
    }
    let piece = range.file.read_vec(range.position, range.len.min(COPY_BYTES));
    socket.try_write(&piece.map_err(io::Error::other)?)
}
