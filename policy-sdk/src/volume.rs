//! A volume: a directory, normally a disk of its own, that clients see as a broker.

use serde::{Deserialize, Serialize};

use crate::ByteSize;

/// A place for replicas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Volume {
    /// The broker id that clients see.
    pub id: i32,
    /// The failure domain.
    pub rack: String,
    /// Whether it can be read and written.
    pub online: bool,
    /// Whether its replicas are to be moved elsewhere.
    pub draining: bool,
    /// How much it can hold.
    pub capacity: ByteSize,
    /// How much of that is taken.
    pub used: ByteSize,
    /// What producers have written to it each second, over about the last ten.
    pub written_per_second: ByteSize,
    /// What consumers have read from it each second, likewise.
    pub read_per_second: ByteSize,
}

impl Volume {
    /// A volume that is online, with no capacity given.
    pub fn new(id: i32, rack: impl Into<String>) -> Self {
        Self {
            id,
            rack: rack.into(),
            online: true,
            draining: false,
            capacity: ByteSize::ZERO,
            used: ByteSize::ZERO,
            written_per_second: ByteSize::ZERO,
            read_per_second: ByteSize::ZERO,
        }
    }

    /// Sets `used` and `capacity`.
    #[must_use]
    pub fn with_usage(self, used: ByteSize, capacity: ByteSize) -> Self {
        Self { used, capacity, ..self }
    }

    /// Sets `written_per_second` and `read_per_second`.
    #[must_use]
    pub fn with_traffic(self, written_per_second: ByteSize, read_per_second: ByteSize) -> Self {
        Self { written_per_second, read_per_second, ..self }
    }

    /// Sets `online`.
    #[must_use]
    pub fn with_online(self, online: bool) -> Self {
        Self { online, ..self }
    }

    /// Sets `draining`.
    #[must_use]
    pub fn with_draining(self, draining: bool) -> Self {
        Self { draining, ..self }
    }

    /// Whether a placement may use it.
    pub fn accepts_replicas(&self) -> bool {
        self.online && !self.draining
    }
}
