//! A progress bar on standard error, if that is a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ottla_policy_sdk::ByteSize;
use tokio::time::{Instant, sleep};

use crate::audit::verify::Progress;

const CELLS: usize = 24;
const INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";
/// A narrow terminal then cuts the bar, which can so be drawn over.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub(super) async fn shown_during<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
        return work.await;
    }
    let (started, mut work) = (Instant::now(), std::pin::pin!(work));
    loop {
        let line =
            line(progress.done.load(Relaxed), progress.total.load(Relaxed), started.elapsed());
        _ = io::stderr().write_all(format!("{CLEAR_LINE}{WRAP_OFF}{line}{WRAP_ON}").as_bytes());
        tokio::select! {
            biased;
            outcome = &mut work => {
                _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
                return outcome;
            }
            () = sleep(INTERVAL) => {}
        }
    }
}

fn line(done: u64, total: u64, elapsed: Duration) -> String {
    if total == 0 {
        return "Reading the state files".into();
    }
    // Segments grow while a broker runs.
    let done = done.min(total);
    let share = done as f64 / total as f64;
    let filled = "#".repeat((share * CELLS as f64) as usize);
    let left = Duration::try_from_secs_f64((elapsed.as_secs_f64() * (1.0 - share) / share).ceil());
    let left =
        left.map_or(String::new(), |it| format!(", {} left", humantime::format_duration(it)));
    let (percent, done, total) =
        ((share * 100.0).floor(), ByteSize::new(done), ByteSize::new(total));
    format!("[{filled:-<CELLS$}] {percent:3}%  {done} of {total}{left}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_pace_so_far() {
        let after_a_minute = |done| line(done, 4 << 30, Duration::from_secs(60));
        assert_eq!(
            after_a_minute(1 << 30),
            "[######------------------]  25%  1.0 GiB of 4.0 GiB, 3m left"
        );
        assert_eq!(after_a_minute(0), "[------------------------]   0%  0 B of 4.0 GiB");
        assert!(after_a_minute(5 << 30).ends_with("100%  4.0 GiB of 4.0 GiB, 0s left"));
    }
}
