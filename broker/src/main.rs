//! The `ottla` binary.

/// glibc gives each large request's buffer back to the kernel, and faulting the next one in took
/// a fifth of the broker's time under large batches.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ottla::run_command_line(mimalloc::collect)
}
