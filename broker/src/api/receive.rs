//! Reads request frames from a socket, each into a buffer of its own that the budget covers.

use std::io::{self, ErrorKind};
use std::mem::replace;
use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::time::timeout;

use super::Node;
use super::budget::{FREE_QUERY_BYTES, Lease};
use super::stall::unless_stalled;
use super::transport::Incoming;
use crate::tls;
use crate::wire::{Api, produce};

/// Gathers small requests into one read. Larger ones go around it.
const BUFFER_BYTES: usize = 16 << 10;
/// The budget is asked for this much at a time, which is all of a request that has a usual size.
const STEP_BYTES: usize = 2 << 20;
/// A client that takes too long over this much has stalled.
const PROGRESS_BYTES: usize = 64 << 10;
/// A request header without a client id.
const FRAME_BYTES_MIN: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Head {
    size: usize,
    pub api_key: i16,
}

pub(super) struct Receiver {
    stream: BufReader<Incoming>,
    has_begun: bool,
}

impl Receiver {
    pub fn new(incoming: Incoming) -> Self {
        Self { stream: BufReader::with_capacity(BUFFER_BYTES, incoming), has_begun: false }
    }

    /// The start of the next frame, or `None` if the client has left or been idle too long.
    pub async fn head(&mut self, node: &Node) -> io::Result<Option<Head>> {
        match timeout(node.settings.connection_max_idle, self.stream.fill_buf()).await {
            Err(_) | Ok(Ok([])) => return Ok(None),
            Ok(started) => _ = started?,
        }
        let (size, size_max) =
            (unless_stalled(None, self.stream.read_u32()).await?, node.settings.request_max_bytes);
        if !replace(&mut self.has_begun, true)
            && size.to_be_bytes().starts_with(&tls::HANDSHAKE_START)
        {
            let problem = "the client speaks TLS to a port without it; give it \
                           security.protocol=PLAINTEXT or SASL_PLAINTEXT, or another port";
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        let size = size as usize;
        if !(FRAME_BYTES_MIN..=size_max).contains(&size) {
            let problem = format!(
                "a request of {size} bytes is outside {FRAME_BYTES_MIN} to {size_max} \
                 (socket.request.max.bytes); the client may not be speaking Kafka in plain text"
            );
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        Ok(Some(Head { size, api_key: unless_stalled(None, self.stream.read_i16()).await? }))
    }

    /// The whole frame, without its length.
    pub async fn frame(&mut self, head: Head, node: &Node) -> io::Result<Bytes> {
        let Head { size, api_key } = head;
        // These come before any payment, so a client cannot take memory without sending any.
        let first = size.min(BUFFER_BYTES);
        let mut frame = Vec::with_capacity(first);
        frame.put_i16(api_key);
        unless_stalled(None, self.fill(&mut frame, first..=first)).await?;
        let intake = match api_key {
            // A connection can have many of these, so even a small one pays.
            produce::Request::KEY => &node.budget.produce,
            _ if size > FREE_QUERY_BYTES => &node.budget.queries,
            _ => return Ok(frame.into()),
        };

        let (mut paid, mut lease) = (0, Lease::default());
        while paid < size {
            let step = STEP_BYTES.min(size - paid);
            intake.extend(&mut lease, step as u32).await?;
            paid += step;
            if frame.capacity() < paid {
                let capacity = (2 * frame.len()).clamp(paid, size);
                frame.reserve_exact(capacity - frame.len());
            }
            while frame.len() < paid {
                let enough = paid.min(frame.len() + PROGRESS_BYTES);
                intake.unless_stalled(self.fill(&mut frame, enough..=paid)).await?;
            }
        }
        Ok(lease.attach(frame))
    }

    /// A whole frame of any kind, outside the budget. The caller bounds the time.
    pub async fn small_frame(&mut self, size_max: usize) -> io::Result<Bytes> {
        let size = self.stream.read_u32().await? as usize;
        if size > size_max {
            let problem = format!(
                "a frame of {size} bytes is too large for a login; check the client's \
                 security.protocol"
            );
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        let mut frame = Vec::with_capacity(size);
        self.fill(&mut frame, size..=size).await?;
        Ok(frame.into())
    }

    /// Ends if the client hangs up without having sent anything more.
    pub async fn hung_up(&mut self) {
        if self.stream.fill_buf().await.is_ok_and(|sent| !sent.is_empty()) {
            std::future::pending().await
        }
    }

    /// Reads until `frame` has a length within `wanted`.
    async fn fill(&mut self, frame: &mut Vec<u8>, wanted: RangeInclusive<usize>) -> io::Result<()> {
        while frame.len() < *wanted.start() {
            let missing = wanted.end() - frame.len();
            if self.stream.read_buf(&mut frame.limit(missing)).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }
}
