//! What a run notes about itself: how often each thing happened, a trace, and its first failure.
//!
//! A run has a thread to itself, so these are that thread's, as the generator `fastrand` is.

use std::cell::RefCell;
use std::fmt;

use tokio::time::Instant;

macro_rules! events {
    ($($event:ident)*) => {
        /// Something that seeds must reach, or else they prove less than they seem to.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Event { $($event,)* }

        impl Event {
            pub const ALL: &[Self] = &[$(Self::$event,)*];
        }
    };
}

events! {
    PowerCut Kill CleanStop CrashInStart RefusedStart
    FailedWrite FailedSync WriteToFullDisk Unplugging Stall BitFlippedAtRest BitFlippedInUse
    SlowStore StoreOutage StoredThenFailed RepeatedRequest DamagedDownload
    ClockJumpedAhead ClockJumpedBack LostReply FaultyPolicy RandomPolicy
    VolumeTakenOffline VolumeReturned DiskReplaced Move LeaderChanged
    TopicDeleted RecordsDeletedOnRequest RecordsDeletedByPolicy Undelete
    AcknowledgedRecord DeduplicatedRetry UnsyncedRecordLost CheckedRecord
    Commit Abort AbortByBroker AbortedRecordSkipped CheckedGroupOffset
    Upload MultipartUpload AbortedUpload Eviction DeletedObject ByteFromTier
    ByteCompacted ByteCopiedToReplica RepairedBatch
    RestoreForDrill Drill RestoreAfterStop TakeOver RecordLostWithMachine FencedWriter
}

/// The promise that a run has found broken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breach {
    Lost,
    Duplicated,
    Reordered,
    OffsetReused,
    /// A record that nobody sent, or not as it was sent.
    Garbled,
    AbortedRead,
    SplitTransaction,
    ProducerIdReused,
    /// No policy or client had allowed it.
    Deleted,
    Resurrected,
    /// A drill has written to the bucket, or a broker has gone on after it was fenced.
    Trespass,
    Unsettled,
    Panic,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tracing {
    Off,
    Kept,
    /// With the broker's own log.
    Printed,
}

pub struct Counts([u64; Event::ALL.len()]);

#[derive(Default)]
pub struct Notes {
    pub counts: Counts,
    pub trace: Vec<String>,
    pub failure: Option<(Breach, String)>,
    tracing: Option<(Tracing, Instant)>,
}

thread_local!(static NOTES: RefCell<Notes> = RefCell::default());

pub fn begin(tracing: Tracing) {
    let tracing = (tracing != Tracing::Off).then(|| (tracing, Instant::now()));
    NOTES.set(Notes { tracing, ..Notes::default() });
}

pub fn finish() -> Notes {
    NOTES.take()
}

pub fn count(event: Event) {
    trace!("{event:?}");
    add(event, 1);
}

pub fn add(event: Event, times: u64) {
    NOTES.with_borrow_mut(|notes| notes.counts.0[event as usize] += times);
}

/// How often any of these has happened so far.
pub fn total(events: &[Event]) -> u64 {
    NOTES.with_borrow(|notes| events.iter().map(|&event| notes.counts.of(event)).sum())
}

/// Ends the run in a moment.
pub fn fail(breach: Breach, detail: impl fmt::Display) {
    trace!("FAILED, {breach:?}: {detail}");
    let detail = detail.to_string();
    NOTES.with_borrow_mut(|notes| {
        notes.failure.get_or_insert((breach, detail));
        notes.tracing = None;
    });
}

pub fn has_failed() -> bool {
    NOTES.with_borrow(|notes| notes.failure.is_some())
}

/// The simulated seconds since the run began, if it is being traced.
pub fn trace_time() -> Option<f64> {
    NOTES.with_borrow(|notes| notes.tracing).map(|(_, begun)| begun.elapsed().as_secs_f64())
}

pub fn add_line(line: String) {
    NOTES.with_borrow_mut(|notes| match notes.tracing {
        Some((Tracing::Printed, _)) => println!("{line}"),
        _ => notes.trace.push(line),
    });
}

macro_rules! trace {
    ($($line:tt)*) => {
        if let Some(time) = $crate::broker::simulation::notes::trace_time() {
            let line = format!("{time:8.3} {}", format_args!($($line)*));
            $crate::broker::simulation::notes::add_line(line);
        }
    };
}
pub(super) use trace;

impl Counts {
    pub fn of(&self, event: Event) -> u64 {
        self.0[event as usize]
    }

    pub fn include(&mut self, more: &Self) {
        self.0.iter_mut().zip(more.0).for_each(|(sum, more)| *sum += more);
    }
}

impl Default for Counts {
    fn default() -> Self {
        Self([0; _])
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Event::ALL.iter().try_for_each(|&event| writeln!(f, "{:>14} {event:?}", self.of(event)))
    }
}
