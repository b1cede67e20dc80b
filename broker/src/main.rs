//! The `ottla` binary.

fn main() -> std::process::ExitCode {
    ottla::run_command_line()
}
