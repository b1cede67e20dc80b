//! A volume: a directory, normally a disk of its own, that clients see as a broker.

use crate::ByteSize;

/// A place for replicas.
#[derive(Clone, Debug, PartialEq)]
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
}

impl Volume {
    /// A volume that is online, with no capacity given.
    pub fn new(id: i32, rack: impl Into<String>) -> Self {
        let (capacity, used) = (ByteSize::ZERO, ByteSize::ZERO);
        Self { id, rack: rack.into(), online: true, draining: false, capacity, used }
    }

    /// Sets `used` and `capacity`.
    #[must_use]
    pub fn with_usage(self, used: ByteSize, capacity: ByteSize) -> Self {
        Self { used, capacity, ..self }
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
