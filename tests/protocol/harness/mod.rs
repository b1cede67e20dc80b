//! What the stories are told with: a broker process, a blocking client, and record batches.
//!
//! ```text
//! let broker = Setup::new().set("durability", "relaxed").start();
//! broker.client().create_topic("orders", 1, &[]);
//! broker.client().append("orders", &Batch::of(["a", "b"]));
//! let broker = broker.kill().start();
//! assert_eq!(broker.client().values("orders"), ["a", "b"]);
//! ```

mod batch;
mod broker;
mod client;
mod requests;
mod volumes;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

pub use batch::{Batch, Codec, batches, field, noise, records};
pub use broker::{Broker, Setup, http_get, http_request};
pub use client::Client;
use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
pub use requests::*;
pub use volumes::{Placement, broker_ids, ids};

/// How long anything may take. Only a failing test waits this long, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds. `what` completes "timed out waiting until".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An error code by name, or `None` for success.
pub fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

/// A string in whichever of its wrappers `kafka-protocol` wants: `TopicName`, `GroupId`, ...
pub fn text<T: From<StrBytes>>(string: &str) -> T {
    StrBytes::from_string(string.to_owned()).into()
}

#[expect(clippy::disallowed_methods, reason = "the broker under test runs on the real clock")]
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as i64
}

/// The files with this extension anywhere under `dir`, sorted. They may come and go meanwhile.
pub fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|actual| actual == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}
