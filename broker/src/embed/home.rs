//! What stays the same while a broker stops and starts: its directory, settings, ports, clock and
//! native policies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;

use super::clock::JumpingClock;
use super::run::{Addresses, Launch, Run};
use super::{Error, ErrorKind, NewTopic};
use crate::broker::{Descriptors, Surroundings};
use crate::config::{Settings, Sources};
use crate::disk::{self, UnsyncedDisk};
use crate::policy::{Embedder, Given, Natives};

/// Tests run many brokers at once, and give each little to do.
const TEMPORARY_THREADS: usize = 2;

pub(super) struct Home {
    /// Dropped before the directory is removed.
    pub run: Option<Run>,
    settings: Settings,
    cache_dir: Option<PathBuf>,
    pub clock: Arc<JumpingClock>,
    natives: Natives,
    /// While the broker is stopped.
    held_ports: Vec<TcpSocket>,
    cut_short: CancellationToken,
    temporary_dir: Option<TempDir>,
}

impl Home {
    /// Without a `data_dir` it is temporary.
    pub fn new(
        data_dir: Option<PathBuf>,
        sources: Sources,
        cache_dir: Option<PathBuf>,
        cut_short: CancellationToken,
    ) -> Result<Self, Error> {
        let (data_dir, temporary_dir) = match data_dir {
            // The program may change its working directory while the broker runs.
            Some(dir) => (std::path::absolute(&dir).unwrap_or(dir), None),
            None => make_temporary_dir().map(|dir| (dir.path().to_owned(), Some(dir)))?,
        };
        let settings = Settings::embedded(sources, &data_dir).map_err(Error::of)?;
        if temporary_dir.is_some() {
            settings.check_temporary().map_err(Error::of)?;
        }
        let (run, clock, natives, held_ports) = Default::default();
        Ok(Self { run, settings, cache_dir, clock, natives, held_ports, cut_short, temporary_dir })
    }

    pub fn data_dir(&self) -> &Path {
        &self.settings.data_dir
    }

    /// The broker must be stopped.
    pub fn start(&mut self, topics: Vec<NewTopic>, given: Vec<Given>) -> Result<Addresses, Error> {
        // Its clients in this process need a descriptor for each connection too.
        let descriptors = Descriptors::of_process().half();
        let (natives, cache_dir) = (self.natives.clone(), self.cache_dir.clone());
        let mut surroundings = Surroundings {
            clock: self.clock.clone(),
            embedder: Embedder { natives, given, cache_dir },
            ..Surroundings::real(descriptors.for_segments())
        };
        let mut threads = disk::cores();
        if self.temporary_dir.is_some() {
            (surroundings.disk, threads) = (Arc::new(UnsyncedDisk), TEMPORARY_THREADS);
        }
        // Only Linux lets the broker bind a port that is still held.
        if !cfg!(target_os = "linux") {
            self.held_ports.clear();
        }
        let settings = self.settings.clone();
        let launch = Launch { settings, surroundings, descriptors, threads, topics };
        let run = self.run.insert(Run::start(launch, &self.cut_short)?);

        let addresses = run.addresses();
        self.held_ports.clear();
        self.settings.picked_ports = run.picked_ports();
        self.settings.http.port = addresses.http.map_or(0, |address| address.port());
        Ok(addresses)
    }

    /// Does nothing to a broker that is stopped.
    pub fn stop(&mut self) -> Result<(), Error> {
        let Some(run) = self.run.take() else { return Ok(()) };
        // Volumes may have been added.
        self.settings.picked_ports = run.picked_ports();
        let outcome;
        (outcome, self.held_ports) = run.stop();
        outcome
    }

    /// Does what dropping it would, and reports what goes wrong.
    pub fn close(&mut self) -> Result<(), Error> {
        let stopped = self.stop();
        let removed = self.temporary_dir.take().map_or(Ok(()), TempDir::close);
        stopped.and(removed.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, format!("cannot remove a directory: {cause}"))
        }))
    }
}

fn make_temporary_dir() -> Result<TempDir, Error> {
    tempfile::Builder::new().prefix("ottla-").tempdir().map_err(|cause| {
        let message = format!("cannot make a temporary directory: {cause}; check TMPDIR");
        Error::new(ErrorKind::Unavailable, message)
    })
}
