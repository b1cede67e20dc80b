//! Writes to the broker's log, or to standard error in a native test.
//!
//! Lines cost fuel. The broker shortens long ones, and drops some if there are too many.
//!
//! ```
//! ottla_policy_sdk::log::info(format!("{} partitions are over budget", 3));
//! ```

use crate::abi::host::{self, Level};

/// Logs a detail, which the broker shows only at its `debug` level.
pub fn debug(message: impl AsRef<str>) {
    write(Level::Debug, message.as_ref());
}

/// Logs something worth knowing.
pub fn info(message: impl AsRef<str>) {
    write(Level::Info, message.as_ref());
}

/// Logs something that needs an operator's attention.
pub fn warn(message: impl AsRef<str>) {
    write(Level::Warn, message.as_ref());
}

fn write(level: Level, message: &str) {
    if cfg!(target_arch = "wasm32") {
        host::log(level, message);
    } else {
        eprintln!("{message}");
    }
}
