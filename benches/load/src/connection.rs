//! A connection to a broker. It blocks until it is given to a poll.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::wire::{Reply, Request};

/// A job fails when a broker is not ready, or is silent, for this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
const REPLY_BYTES_MAX: usize = 1 << 30;
/// Room beyond the reply in hand. A read that leaves some has emptied the socket.
const SPARE_BYTES: usize = 1024;

pub struct Connection {
    stream: TcpStream,
    outbox: VecDeque<Bytes>,
    inbox: Vec<u8>,
    unread: std::ops::Range<usize>,
    sent: i32,
    answered: i32,
    polled: bool,
    /// Whether the socket was emptied or filled since the poll last spoke of it.
    emptied: bool,
    filled: bool,
}

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).with_context(|| format!("{address} is away"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self {
            stream,
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            unread: 0..0,
            sent: 0,
            answered: 0,
            polled: false,
            emptied: false,
            filled: false,
        })
    }

    pub fn call(&mut self, request: Request) -> Result<Reply<'_>> {
        self.send(request)?;
        self.receive()?.context("the broker does not answer")
    }

    pub fn join(&mut self, poll: &Poll, token: usize) -> io::Result<()> {
        self.polled = true;
        self.stream.set_nonblocking(true)?;
        let source = &mut SourceFd(&self.stream.as_raw_fd());
        poll.registry().register(source, Token(token), Interest::READABLE | Interest::WRITABLE)
    }

    pub fn notice(&mut self, event: &Event) -> Result<()> {
        ensure!(!event.is_read_closed(), "the broker closed the connection");
        self.emptied &= !event.is_readable();
        self.filled &= !event.is_writable();
        self.flush()
    }

    /// Whether the socket has taken every request whole.
    pub fn is_flushed(&self) -> bool {
        self.outbox.is_empty()
    }

    pub fn send(&mut self, request: Request) -> Result<()> {
        request.finish(self.sent, &mut self.outbox);
        self.sent = self.sent.wrapping_add(1);
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        while !self.outbox.is_empty() && !self.filled {
            let slices = Vec::from_iter(self.outbox.iter().map(|it| IoSlice::new(it)));
            let mut written = unless_blocked(self.stream.write_vectored(&slices))?.unwrap_or(0);
            self.filled = written == 0;
            while let Some(piece) = self.outbox.pop_front_if(|it| it.len() <= written) {
                written -= piece.len();
            }
            if let Some(piece) = self.outbox.front_mut() {
                piece.advance(written);
            }
        }
        Ok(())
    }

    /// The body of the next reply, if all of it has come.
    pub fn receive(&mut self) -> Result<Option<Reply<'_>>> {
        loop {
            let size = (&self.inbox[self.unread.clone()]).try_get_u32().unwrap_or(0) as usize + 4;
            ensure!(size <= REPLY_BYTES_MAX, "a reply claims to have {size} bytes");
            if self.unread.len() >= size {
                let mut reply = Reply(&self.inbox[self.unread.start + 4..][..size - 4]);
                self.unread.start += size;
                ensure!(reply.i32()? == self.answered, "a reply is out of turn");
                self.answered = self.answered.wrapping_add(1);
                reply.end()?;
                return Ok(Some(reply));
            }
            if self.emptied || !self.read(size)? {
                return Ok(None);
            }
        }
    }

    /// Reads on towards a reply of `size` bytes. Returns whether anything came.
    fn read(&mut self, size: usize) -> Result<bool> {
        if self.unread.start > 0 {
            self.inbox.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.inbox.resize(self.inbox.len().max(size + SPARE_BYTES), 0);
        let read = unless_blocked(self.stream.read(&mut self.inbox[self.unread.end..]))?;
        ensure!(read != Some(0), "the broker closed the connection");
        self.unread.end += read.unwrap_or(0);
        self.emptied = self.polled && self.unread.end < self.inbox.len();
        Ok(read.is_some())
    }
}

fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Polls. A tracer that attaches interrupts the wait, which is no failure.
pub fn wait(poll: &mut Poll, events: &mut Events, timeout: Duration) -> io::Result<()> {
    match poll.poll(events, Some(timeout)) {
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
        outcome => outcome,
    }
}
