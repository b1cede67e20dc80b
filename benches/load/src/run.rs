//! The measured part of a job: when it starts and ends, and what it reports.

use std::io::stdin;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

/// How soon a job that waits for the broker notices that its run is over.
pub const GLANCE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Limits {
    /// End after this long.
    #[arg(long, value_parser = seconds)]
    pub seconds: Option<Duration>,
    /// End after this many records: of all producers together, or of each group.
    #[arg(long)]
    pub records: Option<NonZeroU64>,
    /// Print `ready` once connected, start on a line of input, and end on the next.
    #[arg(long)]
    gate: bool,
}

impl Limits {
    pub fn ends(&self) -> bool {
        self.seconds.is_some() || self.records.is_some() || self.gate
    }

    pub fn records_max(&self) -> u64 {
        self.records.map_or(u64::MAX, NonZeroU64::get)
    }
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// What was acknowledged or read.
#[derive(Default)]
pub struct Tally {
    pub records: u64,
    pub first: Option<Instant>,
    /// How long after it was due each record came, in the order in which they did.
    pub delays: Vec<Duration>,
}

impl Tally {
    pub fn count(&mut self, records: u64, now: Instant) {
        self.records += records;
        self.first.get_or_insert(now);
    }

    /// Of two groups that read side by side.
    pub fn beside(mut self, other: Self) -> Self {
        self.records += other.records;
        self.first = self.first.max(other.first);
        self
    }
}

pub struct Run {
    pub limits: Limits,
    pub start: Instant,
    start_unix: Duration,
    start_cpu: Duration,
    stopped: Arc<AtomicBool>,
}

impl Run {
    pub fn start(limits: Limits) -> Result<Self> {
        let stopped = Arc::new(AtomicBool::new(false));
        if limits.gate {
            println!("ready");
            stdin().read_line(&mut String::new())?;
            let stopped = stopped.clone();
            thread::spawn(move || {
                _ = stdin().read_line(&mut String::new());
                stopped.store(true, Ordering::Relaxed);
            });
        }
        #[expect(clippy::disallowed_methods, reason = "only the broker has a `Clock`")]
        let start_unix = SystemTime::now().duration_since(UNIX_EPOCH)?;
        Ok(Self { limits, start: Instant::now(), start_unix, start_cpu: cpu_time(), stopped })
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.limits.seconds.is_some_and(|it| now - self.start >= it)
            || self.stopped.load(Ordering::Relaxed)
    }

    /// When record number `index` is to be sent, at `rate` records a second.
    pub fn due(&self, index: u64, rate: NonZeroU64) -> Instant {
        self.start + Duration::from_secs_f64(index as f64 / rate.get() as f64)
    }

    pub fn unix_time(&self, at: Instant) -> Duration {
        self.start_unix + (at - self.start)
    }

    /// Stops the clock.
    pub fn report(&self, mut tally: Tally) -> String {
        let millis = |time: Duration| time.as_secs_f64() * 1e3;
        let mut report = json!({
            "seconds": self.start.elapsed().as_secs_f64(),
            "client_cpu_seconds": (cpu_time() - self.start_cpu).as_secs_f64(),
            "records": tally.records,
            "first_ms": tally.first.map(|it| millis(it - self.start)),
        });
        let lead_in = tally.delays.len() / 10;
        let delays = &mut tally.delays[lead_in..];
        delays.sort_unstable();
        if let Some(last) = delays.len().checked_sub(1) {
            for (name, percent) in [("p50_ms", 50), ("p99_ms", 99)] {
                report[name] = millis(delays[(last * percent).div_ceil(100)]).into();
            }
        }
        report.to_string()
    }
}

fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
