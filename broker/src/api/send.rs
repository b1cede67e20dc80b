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
use crate::socket::write_ahead;
use crate::wire::Payload;

/// `IOV_MAX`.
const PIECES_PER_WRITE_MAX: usize = 1024;
/// Under TLS and where there is no `sendfile`, a file goes through memory in pieces of this size.
const COPY_BYTES: usize = 256 << 10;
/// The same while the budget has no room for that.
const FREE_COPY_BYTES: usize = 16 << 10;
/// After sending this much, a connection lets the others on its thread have a turn.
const TURN_BYTES: usize = disk::CACHED_BYTES_MAX;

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
    let shortage = Some(budget.reply_shortage());
    while !pieces.is_empty() {
        let mut len = 0;
        match disk::from_cache(|| gather(&mut pieces, &mut buffer, &mut len)) {
            Err(error) if error.is_uncached() => {
                let rest = move || {
                    gather(&mut pieces, &mut buffer, &mut len).map(|()| (pieces, buffer, len))
                };
                (pieces, buffer, len) = disk::run(rest).await.map_err(io::Error::other)?;
            }
            outcome => outcome.map_err(io::Error::other)?,
        }
        let mut unsent = &buffer[..len];
        while !unsent.is_empty() {
            if unless_stalled(shortage, stream.write_buf(&mut unsent)).await? == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
        }
    }
    unless_stalled(shortage, stream.flush()).await
}

/// Moves the start of `pieces` into what is not yet `filled` of `buffer`.
fn gather(
    pieces: &mut VecDeque<Payload>,
    buffer: &mut [u8],
    filled: &mut usize,
) -> disk::Result<()> {
    while let Some(first) = pieces.front().filter(|_| *filled < buffer.len()) {
        let len = first.len().min(buffer.len() - *filled);
        let room = &mut buffer[*filled..][..len];
        match first {
            Payload::Memory(bytes) => room.copy_from_slice(&bytes[..len]),
            Payload::File(range) => {
                if is_last_to_hold(range) {
                    disk::may_wait()?;
                }
                range.file.read_at(range.position, room)?;
            }
        }
        advance(pieces, len);
        *filled += len;
    }
    Ok(())
}

/// Closing a segment that has been removed frees its blocks, which takes long.
fn is_last_to_hold(range: &FileRange) -> bool {
    Arc::strong_count(&range.file) == 1
}

async fn send_plain(
    socket: &Arc<OwnedWriteHalf>,
    mut pieces: VecDeque<Payload>,
    shortage: &Shortage,
) -> io::Result<()> {
    let mut sent_in_turn = 0;
    while let Some(first) = pieces.front() {
        if sent_in_turn >= TURN_BYTES {
            sent_in_turn = 0;
            tokio::task::yield_now().await;
        }
        unless_stalled(Some(shortage), socket.writable()).await?;
        // The socket never blocks, but a page that is not cached does.
        if let Payload::File(range) = first
            && (is_last_to_hold(range)
                || !range.file.is_cached(range.position, range.len.min(TURN_BYTES)))
        {
            let socket = socket.clone();
            pieces = disk::run(move || {
                while !pieces.is_empty() && send_some(&socket, &mut pieces)? > 0 {}
                io::Result::Ok(pieces)
            })
            .await?;
        } else {
            sent_in_turn += send_some(socket, &mut pieces)?;
        }
    }
    Ok(())
}

/// Makes one call, and returns how much the socket had room for.
fn send_some(socket: &OwnedWriteHalf, pieces: &mut VecDeque<Payload>) -> io::Result<usize> {
    let sent = match (&pieces[0], pieces.get(1)) {
        (Payload::File(range), _) => send_file(socket.as_ref(), range),
        (Payload::Memory(head), Some(Payload::File(_))) => write_ahead(socket.as_ref(), head),
        (Payload::Memory(_), _) => {
            let in_memory =
                pieces.iter().take(PIECES_PER_WRITE_MAX).map_while(|piece| match piece {
                    Payload::Memory(bytes) => Some(IoSlice::new(bytes)),
                    Payload::File(_) => None,
                });
            socket.try_write_vectored(&in_memory.collect::<Vec<_>>())
        }
    };
    match sent {
        Ok(0) => Err(io::Error::other("a segment is shorter than it was")),
        Ok(sent) => {
            advance(pieces, sent);
            Ok(sent)
        }
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(0)
        }
        Err(error) => Err(error),
    }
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
        let (mut position, len) = (range.position, range.len.min(TURN_BYTES));
        return socket.try_io(tokio::io::Interest::WRITABLE, || {
            Ok(rustix::fs::sendfile(socket, file, Some(&mut position), len)?)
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
