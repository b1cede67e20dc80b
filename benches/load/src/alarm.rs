//! Ends a poll on time. A poll's own timeout counts whole milliseconds, in which ten records may
//! fall due.

use std::io;
use std::time::Duration;

use mio::{Poll, Token};

pub const TOKEN: Token = Token(usize::MAX);

#[cfg(target_os = "linux")]
pub struct Alarm(std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl Alarm {
    pub fn new(poll: &Poll) -> io::Result<Self> {
        use std::os::fd::AsRawFd;

        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};

        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::empty())?;
        let source = &mut mio::unix::SourceFd(&timer.as_raw_fd());
        poll.registry().register(source, TOKEN, mio::Interest::READABLE)?;
        Ok(Self(timer))
    }

    /// Returns the timeout that the poll needs as well, if any.
    pub fn set(&self, delay: Duration) -> io::Result<Option<Duration>> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

        // Zero would switch the timer off.
        let it_value = delay.max(Duration::from_nanos(1)).try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
        Ok(None)
    }
}

/// `kqueue` counts nanoseconds.
#[cfg(not(target_os = "linux"))]
pub struct Alarm;

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn new(_: &Poll) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn set(&self, delay: Duration) -> io::Result<Option<Duration>> {
        Ok(Some(delay))
    }
}
