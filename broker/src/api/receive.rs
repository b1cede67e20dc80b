//! Reads request frames from a socket, each into a buffer of its own that the budget covers.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::time::timeout;

use super::Node;
use super::budget::Lease;
use crate::wire::{Api, produce};

/// Gathers small requests into one read. Larger ones go around it.
const BUFFER_BYTES: usize = 16 << 10;
/// The budget is asked for no more than has arrived already, within these bounds.
const STEP_BYTES: (usize, usize) = (64 << 10, 1 << 20);
/// A frame of up to this size is never moved to a larger buffer.
const FIRST_ALLOCATION_BYTES_MAX: usize = 2 << 20;
/// For each step of a frame, in either direction, so that a stalled client gives its memory back.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A request header without a client id.
const FRAME_BYTES_MIN: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Head {
    size: usize,
    pub api_key: i16,
}

pub(super) struct Receiver(BufReader<OwnedReadHalf>);

impl Receiver {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Self(BufReader::with_capacity(BUFFER_BYTES, socket))
    }

    /// The start of the next frame, or `None` if the client has left or been idle too long.
    pub async fn head(&mut self, node: &Node) -> io::Result<Option<Head>> {
        match timeout(node.settings.connection_max_idle, self.0.fill_buf()).await {
            Err(_) | Ok(Ok([])) => return Ok(None),
            Ok(started) => _ = started?,
        }
        let (size, size_max) =
            (unless_stalled(self.0.read_u32()).await?, node.settings.request_max_bytes);
        let size = size as usize;
        if !(FRAME_BYTES_MIN..=size_max).contains(&size) {
            let problem = format!(
                "a request of {size} bytes is outside {FRAME_BYTES_MIN} to {size_max} \
                 (socket.request.max.bytes); the client may not be speaking Kafka in plain text"
            );
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        Ok(Some(Head { size, api_key: unless_stalled(self.0.read_i16()).await? }))
    }

    /// The whole frame, without its length.
    pub async fn frame(&mut self, Head { size, api_key }: Head, node: &Node) -> io::Result<Bytes> {
        // A connection has only one of these at a time. They are free, so that heartbeats and
        // fetches go on while producers are held back.
        let is_free = size <= BUFFER_BYTES && api_key != produce::Request::KEY;

        let (mut frame, mut lease) = (Vec::new(), Lease::default());
        while frame.len() < size {
            let step = frame.len().clamp(STEP_BYTES.0, STEP_BYTES.1).min(size - frame.len());
            if !is_free {
                node.budget.extend(&mut lease, step as u32).await;
            }
            let end = frame.len() + step;
            if frame.capacity() < end {
                let capacity = (2 * frame.len()).max(FIRST_ALLOCATION_BYTES_MAX).min(size);
                frame.reserve_exact(capacity - frame.len());
            }
            if frame.is_empty() {
                frame.put_i16(api_key);
            }
            unless_stalled(self.fill(&mut frame, end)).await?;
        }
        Ok(lease.attach(frame))
    }

    /// Ends if the client hangs up without having sent anything more.
    pub async fn hung_up(&mut self) {
        if self.0.fill_buf().await.is_ok_and(|sent| !sent.is_empty()) {
            std::future::pending().await
        }
    }

    async fn fill(&mut self, frame: &mut Vec<u8>, end: usize) -> io::Result<()> {
        while frame.len() < end {
            let missing = end - frame.len();
            if self.0.read_buf(&mut frame.limit(missing)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}

pub(super) async fn unless_stalled<T>(io: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let stalled =
        |_| io::Error::new(ErrorKind::TimedOut, "the client stalled in the middle of a frame");
    timeout(STALL_TIMEOUT, io).await.map_err(stalled)?
}
