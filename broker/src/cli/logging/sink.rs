//! Writes the log on a thread of its own, so that a pipe that nobody reads cannot stop the broker.
//!
//! Whoever logs waits for its line to be written, so a crash loses none. Once such a wait runs out,
//! nobody waits until the backlog is gone, and lines beyond its bound are dropped and counted.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};

const BACKLOG_BYTES_MAX: usize = 1 << 20;
const LINE_PATIENCE: Duration = Duration::from_millis(100);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Sink {
    state: Mutex<State>,
    has_work: Condvar,
    has_written: Condvar,
}

#[derive(Default)]
struct State {
    backlog: String,
    dropped: u64,
    /// Both count lines.
    queued: u64,
    written: u64,
    is_slow: bool,
}

impl Sink {
    /// `gap` makes the line that stands for a number of dropped ones.
    pub fn start(
        output: impl Write + Send + 'static,
        gap: impl Fn(u64) -> String + Send + 'static,
    ) -> Arc<Self> {
        let (state, has_work, has_written) = Default::default();
        let sink = Arc::new(Self { state, has_work, has_written });
        let writer = sink.clone();
        thread::spawn(move || writer.keep_writing(output, gap));
        sink
    }

    pub fn push(&self, line: &str) {
        let mut state = self.state.lock();
        if state.backlog.len() >= BACKLOG_BYTES_MAX {
            state.dropped += 1;
            return;
        }
        state.backlog += line;
        state.queued += 1;
        self.has_work.notify_one();
        let own = state.queued;
        let is_pending = |state: &mut State| state.written < own && !state.is_slow;
        if self.has_written.wait_while_for(&mut state, is_pending, LINE_PATIENCE).timed_out() {
            state.is_slow = state.written < own;
        }
    }

    /// Waits for the whole backlog. The `last_word`, which may be empty, joins it however long it is.
    pub fn finish(&self, last_word: &str) {
        let mut state = self.state.lock();
        state.backlog += last_word;
        state.queued += u64::from(!last_word.is_empty());
        self.has_work.notify_one();
        let is_pending = |state: &mut State| state.written < state.queued;
        self.has_written.wait_while_for(&mut state, is_pending, EXIT_PATIENCE);
    }

    fn keep_writing(&self, mut output: impl Write, gap: impl Fn(u64) -> String) {
        loop {
            let mut state = self.state.lock();
            self.has_work.wait_while(&mut state, |state| state.backlog.is_empty());
            let (mut text, dropped) =
                (mem::take(&mut state.backlog), mem::take(&mut state.dropped));
            let queued = state.queued;
            drop(state);
            text.extend((dropped > 0).then(|| gap(dropped)));
            // There is nowhere else to tell of a failure.
            _ = output.write_all(text.as_bytes());
            let mut state = self.state.lock();
            state.written = queued;
            state.is_slow &= !state.backlog.is_empty();
            self.has_written.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, BufReader};

    use super::*;

    #[test]
    fn a_pipe_that_nobody_reads_stops_nobody_and_every_line_is_accounted_for() {
        const LINES: usize = 5000;
        let (reader, writer) = io::pipe().unwrap();
        let sink = Sink::start(writer, |dropped| format!("{dropped}\n"));
        let line = "x".repeat(999) + "\n";
        (0..LINES).for_each(|_| sink.push(&line));
        assert!(sink.state.lock().backlog.len() < BACKLOG_BYTES_MAX + line.len());
        sink.finish("the last word\n");

        let (mut lines, mut kept, mut dropped) = (BufReader::new(reader).lines(), Vec::new(), 0);
        while kept.len() + dropped <= LINES {
            let line = lines.next().unwrap().unwrap();
            match line.parse::<usize>() {
                Ok(count) => dropped += count,
                Err(_) => kept.push(line),
            }
        }
        assert_eq!((kept.len() + dropped, dropped > LINES / 2), (LINES + 1, true));
        assert_eq!(kept.last().unwrap(), "the last word");
    }
}
