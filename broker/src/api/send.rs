//! Writes responses to a socket. Batches in a file go from the page cache without a copy,
//! unless they have to be encrypted.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::sync::Arc;

use bytes::Buf;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;

use super::budget::Budget;
use super::stall::{Shortage, unless_stalled};
use super::transport::Outgoing;
use crate::disk::{self, FileRange};
use crate::wire::Payload;

/// `IOV_MAX`.
const PIECES_PER_WRITE_MAX: usize = 1024;
/// Under TLS and where there is no `sendfile`, a file goes through memory in pieces of this size.
const COPY_BYTES: usize = 256 << 10;
/// The same while the budget has no room for that.
const FREE_COPY_BYTES: usize = 16 << 10;

pub(super) async fn send(
    outgoing: &mut Outgoing,
    pieces: VecDeque<Payload>,
    budget: &Budget,
) -> io::Result<()> {
    match outgoing {
        Outgoing::Plain(socket) => send_plain(socket, pieces, budget.reply_shortage()).await,
        Outgoing::Encrypted(stream) => send_copies(stream, pieces, budget).await,
    }
}

/// Gathering the pieces also makes full TLS records of the small ones.
async fn send_copies(
    stream: &mut (impl AsyncWrite + Unpin),
    mut pieces: VecDeque<Payload>,
    budget: &Budget,
) -> io::Result<()> {
    let wanted = pieces.iter().map(Payload::len).sum::<usize>().min(COPY_BYTES);
    let lease = (wanted > FREE_COPY_BYTES).then(|| budget.try_copy(wanted)).flatten();
    let mut buffer = vec![0; if lease.is_some() { wanted } else { wanted.min(FREE_COPY_BYTES) }];
    let (shortage, has_files) = (Some(budget.reply_shortage()), has_files(&pieces));
    while !pieces.is_empty() {
        let gather = move || gather(&mut pieces, &mut buffer).map(|len| (pieces, buffer, len));
        let len;
        (pieces, buffer, len) = if has_files { disk::run(gather).await } else { gather() }?;
        let mut unsent = &buffer[..len];
        while !unsent.is_empty() {
            if unless_stalled(shortage, stream.write_buf(&mut unsent)).await? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
    }
    unless_stalled(shortage, stream.flush()).await
}

/// Moves the start of `pieces` into `buffer`, and returns how much that is.
fn gather(pieces: &mut VecDeque<Payload>, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while let Some(first) = pieces.front().filter(|_| filled < buffer.len()) {
        let len = first.len().min(buffer.len() - filled);
        let room = &mut buffer[filled..][..len];
        match first {
            Payload::Memory(bytes) => room.copy_from_slice(&bytes[..len]),
            Payload::File(range) => {
                range.file.read_at(range.position, room).map_err(io::Error::other)?
            }
        }
        advance(pieces, len);
        filled += len;
    }
    Ok(filled)
}

fn has_files(pieces: &VecDeque<Payload>) -> bool {
    pieces.iter().any(|piece| matches!(piece, Payload::File(_)))
}

async fn send_plain(
    socket: &Arc<OwnedWriteHalf>,
    mut pieces: VecDeque<Payload>,
    shortage: &Shortage,
) -> io::Result<()> {
    while !pieces.is_empty() {
        unless_stalled(Some(shortage), socket.writable()).await?;
        if has_files(&pieces) {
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

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;
    use crate::disk::{Disk, ScratchDisk};

    /// A file in memory has no descriptor, so it goes the way of systems without `sendfile`.
    #[tokio::test]
    async fn a_copied_file_arrives_whole_through_a_socket_that_takes_only_parts() {
        let bytes = Vec::from_iter((0..3 * COPY_BYTES).map(|at| (at % 251) as u8));
        let file = ScratchDisk::default().open_or_create("/log".as_ref()).unwrap();
        file.write_at(0, &bytes).unwrap();
        let range = FileRange { file, position: 5, len: bytes.len() - 12, _permit: None };
        let expected = [b"head", &bytes[5..][..range.len], b"tail"].concat();
        let [head, tail] = ["head", "tail"].map(|text| Payload::Memory(text.into()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_send_buffer_size(COPY_BYTES as u32 / 4).unwrap();
        let socket = socket.connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut client, _) = listener.accept().await.unwrap();
        let sending = async move {
            let pieces = [head, Payload::File(range), tail].into();
            send_plain(&Arc::new(socket.into_split().1), pieces, &Shortage::default()).await
        };
        let mut received = Vec::new();
        tokio::try_join!(sending, client.read_to_end(&mut received)).unwrap();
        assert!(received == expected);
    }
}
