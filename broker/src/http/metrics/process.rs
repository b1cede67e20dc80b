//! The metrics that Prometheus's client libraries give of any process.

use std::fs;

use rustix::process::{Resource, getrlimit};
use rustix::time::ClockId;

use super::page::Page;
use crate::clock::cpu_time;

/// Linux's `USER_HZ`.
const TICKS_PER_SECOND: f64 = 100.0;

/// Blocks. What only `/proc` tells is left out where there is none.
pub(super) fn write(page: &mut Page) {
    let version = env!("CARGO_PKG_VERSION");
    page.family("ottla_build_info", "Always 1").add([("version", &version)], true);

    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let status = read("/proc/self/status");
    let bytes = |key| number_after(&status, key).map(|kibibytes| kibibytes * 1024.0);
    let cpu = cpu_time(ClockId::ProcessCPUTime);
    let files = fs::read_dir("/proc/self/fd").ok().map(Iterator::count);
    let files_max = getrlimit(Resource::Nofile).current;
    let started = start_time(&read("/proc/stat"), &read("/proc/self/stat"));
    for (name, help, value) in [
        ("process_cpu_seconds_total", "User and system time", Some(cpu.as_secs_f64())),
        ("process_resident_memory_bytes", "Resident memory", bytes("VmRSS:")),
        ("process_virtual_memory_bytes", "Address space", bytes("VmSize:")),
        ("process_threads", "Threads", number_after(&status, "Threads:")),
        ("process_open_fds", "Open file descriptors", files.map(|it| it as f64)),
        ("process_max_fds", "The limit on file descriptors", files_max.map(|it| it as f64)),
        ("process_start_time_seconds", "When the process started, in Unix time", started),
    ] {
        value.inspect(|&value| page.family(name, help).set(value));
    }
}

/// `None` on a system without `/proc`, and while descriptors are short.
pub(crate) fn resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    number_after(&status, "VmRSS:").map(|kibibytes| (kibibytes as usize) << 10)
}

fn number_after(lines: &str, key: &str) -> Option<f64> {
    lines.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

fn start_time(system: &str, process: &str) -> Option<f64> {
    // The 22nd field. The second is the program's name in brackets, and may hold anything.
    let ticks: f64 = process.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    Some(number_after(system, "btime")? + ticks / TICKS_PER_SECOND)
}
