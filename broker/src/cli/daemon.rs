//! What a long-running process has to settle with its system: limits, and the service manager.

use std::ffi::OsStr;
use std::os::unix::net::UnixDatagram;
use std::{env, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The hard limit on macOS is "unlimited", which its kernel does not honour. This is `OPEN_MAX`.
const OPEN_FILES_MAX: u64 = if cfg!(target_vendor = "apple") { 10_240 } else { u64::MAX };

/// Every segment and connection takes a descriptor, and the usual soft limit is 1,024 or less.
pub(super) fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Some(raised) = raised(limit, OPEN_FILES_MAX)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit })
    {
        tracing::warn!(
            limit = limit.current,
            "cannot raise the open-file limit ({error}); use ulimit -n"
        );
    }
}

fn raised(Rlimit { current, maximum }: Rlimit, ceiling: u64) -> Option<u64> {
    let highest = maximum.unwrap_or(u64::MAX).min(ceiling);
    (current? < highest).then_some(highest)
}

/// Lets systemd start the units that wait for this one, if it runs us with `Type=notify`.
pub(super) fn report_ready() {
    if let Some(socket) = env::var_os("NOTIFY_SOCKET").filter(|socket| !socket.is_empty())
        && let Err(error) = notify(&socket, b"READY=1")
    {
        tracing::warn!("cannot tell NOTIFY_SOCKET that the broker is ready: {error}");
    }
}

fn notify(socket: &OsStr, state: &[u8]) -> io::Result<usize> {
    let sender = UnixDatagram::unbound()?;
    #[cfg(target_os = "linux")]
    if let Some(name) = socket.as_encoded_bytes().strip_prefix(b"@") {
        use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
        return sender.send_to_addr(state, &SocketAddr::from_abstract_name(name)?);
    }
    sender.send_to(state, socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_raised_as_far_as_the_system_goes_and_never_lowered() {
        for (current, maximum, ceiling, expected) in [
            (Some(1024), Some(524_288), u64::MAX, Some(524_288)),
            (Some(4096), Some(4096), u64::MAX, None),
            (Some(256), None, 10_240, Some(10_240)),
            (Some(256), Some(1000), 10_240, Some(1000)),
            (Some(65_536), None, 10_240, None),
            (None, None, 10_240, None),
        ] {
            assert_eq!(raised(Rlimit { current, maximum }, ceiling), expected);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_name_that_starts_with_an_at_sign_is_an_abstract_socket() {
        use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
        let name = format!("ottla-test-{}", fastrand::u64(..));
        let manager = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
        notify(format!("@{name}").as_ref(), b"READY=1").unwrap();
        assert_eq!(manager.unwrap().recv(&mut [0; 100]).unwrap(), 7);
    }
}
