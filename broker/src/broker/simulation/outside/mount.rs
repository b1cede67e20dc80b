//! A process's way to its machine's disks. Every call passes here, to be traced and made to fail.

use std::io::{ErrorKind, IoSlice};
use std::path::Path;
use std::sync::Arc;

use super::{Ailment, Effect, Life, Machine};
use crate::broker::simulation::notes::{Event, count, trace};
use crate::crc;
use crate::disk::{Disk, File, FileSystem, Lock, MemoryDisk, Result, Space, StorageError};

/// The broker keeps a twentieth of this free.
const TOTAL_BYTES: u64 = 200 << 20;
/// A write that fails half-way has filled whole ones.
const PAGE_BYTES: u64 = 512;

#[derive(Clone)]
pub(super) struct Mount {
    pub machine: Arc<Machine>,
    pub life: Life,
}

/// A path, and the disk that it was on when it was looked up.
struct Place {
    mount: Mount,
    /// From the data directory on.
    name: String,
    volume: i32,
    mounting: u32,
    contents: MemoryDisk,
}

struct Opened {
    place: Place,
    file: Arc<dyn File>,
}

impl Mount {
    fn place(&self, path: &Path) -> Place {
        let name = path.to_str().unwrap().strip_prefix(self.machine.data_dir.to_str().unwrap());
        let name = name.unwrap_or_default().trim_start_matches(['/', '.']);
        let volume = name.strip_prefix("volume-").map_or(0, |it| it[..1].parse().unwrap());
        let device = self.machine.device(volume);
        let (mounting, contents) = (device.mounting, device.contents.clone());
        Place { mount: self.clone(), name: name.into(), volume, mounting, contents }
    }

    fn look(&self, path: &Path) -> Result<Place> {
        let place = self.place(path);
        if self.machine.device(place.volume).ailment == Some(Ailment::Unplugged) {
            return Err(place.error("find", ErrorKind::NotFound));
        }
        place.check("find").map(|()| place)
    }

    fn change(&self, action: &'static str, path: &Path) -> Result<Place> {
        let place = self.place(path);
        place.change(action, 0, || {}).map(|()| place)
    }
}

impl Place {
    fn error(&self, action: &'static str, kind: ErrorKind) -> StorageError {
        StorageError::io(action, self.name.as_ref(), kind)
    }

    fn check(&self, action: &'static str) -> Result<()> {
        let device = self.mount.machine.device(self.volume);
        let is_there =
            device.mounting == self.mounting && device.ailment != Some(Ailment::Unplugged);
        match is_there && !self.mount.life.is_cancelled() {
            true => Ok(()),
            false => Err(self.error(action, ErrorKind::Other)),
        }
    }

    /// Lets through a change that takes `growth` more bytes, or else does it by `halves` and fails.
    fn change(&self, action: &'static str, growth: u64, halves: impl FnOnce()) -> Result<()> {
        self.check(action)?;
        trace!("disk: {action} {} +{growth}", self.name);
        let effect = self.mount.machine.spring(&self.name);
        if effect == Some(Effect::Crash) {
            trace!("disk: the process ends here");
            self.mount.life.cancel();
            // A sync that never returned has not made the kernel drop anything.
            Some(halves).filter(|_| action != "sync").into_iter().for_each(|halves| halves());
            return Err(self.error(action, ErrorKind::Interrupted));
        }
        let mut device = self.mount.machine.device(self.volume);
        if effect == Some(Effect::FailsForGood) {
            device.ailment = Some(Ailment::Fails);
        }
        let failure = if action == "sync" { Event::FailedSync } else { Event::FailedWrite };
        let (event, kind) = match &mut device.ailment {
            Some(Ailment::Fails) => (failure, ErrorKind::Other),
            _ if effect.is_some() => (failure, ErrorKind::Other),
            Some(Ailment::Crowded(free)) if growth > *free => {
                (Event::WriteToFullDisk, ErrorKind::StorageFull)
            }
            Some(Ailment::Crowded(free)) => {
                *free -= growth;
                return Ok(());
            }
            _ => return Ok(()),
        };
        device.has_erred = true;
        count(event);
        halves();
        Err(self.error(action, kind))
    }

    /// Lets a sync through, or else has it fail, which drops the dirty pages.
    fn sync(&self, sync: impl Fn() -> Result<()>) -> Result<()> {
        let drop_pages = || {
            self.contents.fail_after(0);
            _ = sync();
            self.contents.heal();
        };
        self.change("sync", 0, drop_pages).and_then(|()| sync())
    }
}

impl Disk for Mount {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        let place = self.look(path)?;
        Ok(Arc::new(Opened { file: place.contents.open(path)?, place }))
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        let place = self.change("create", path)?;
        Ok(Arc::new(Opened { file: place.contents.open_or_create(path)?, place }))
    }

    fn create_dir_all(&self, path: &Path) -> Result<()> {
        self.change("create", path)?.contents.create_dir_all(path)
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        let mut names = self.look(dir)?.contents.list(dir)?;
        fastrand::shuffle(&mut names);
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.change("rename", from)?.contents.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        self.change("remove", path)?.contents.remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        self.change("remove", path)?.contents.remove_dir_all(path)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        let place = self.change("sync", dir)?;
        // A mount point needs no sync of the directory that holds it.
        let volumes = if dir == self.machine.data_dir { self.machine.volumes() } else { 1..1 };
        for device in volumes.map(|volume| self.machine.device(volume)) {
            device.contents.sync_dir(dir)?;
        }
        place.contents.sync_dir(dir)
    }

    fn space(&self, path: &Path) -> Result<Space> {
        let volume = self.look(path)?.volume;
        let free_bytes = match self.machine.device(volume).ailment {
            Some(Ailment::Crowded(free)) => free,
            _ => TOTAL_BYTES,
        };
        Ok(Space { total_bytes: TOTAL_BYTES, free_bytes, device: volume as u64 })
    }

    fn file_system(&self, dir: &Path) -> Result<Option<FileSystem>> {
        let (place, dir) = (self.look(dir)?, dir.to_owned());
        let sync = move || place.sync(|| place.contents.sync_within(&dir));
        // Only some can be synced as a whole.
        Ok(fastrand::bool().then(|| FileSystem(Box::new(sync))))
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        self.look(path)?.contents.try_lock(path)
    }
}

impl File for Opened {
    fn path(&self) -> &Path {
        self.file.path()
    }

    fn len(&self) -> Result<u64> {
        self.place.check("measure").and_then(|()| self.file.len())
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.place.change("resize", 0, || {}).and_then(|()| self.file.set_len(len))
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        // As if a page were not cached.
        if fastrand::u8(..8) == 0 {
            crate::disk::may_wait()?;
        }
        self.place.check("read").and_then(|()| self.file.read_at(position, buffer))
    }

    fn write_vectored_at(&self, position: u64, parts: &mut [IoSlice<'_>]) -> Result<()> {
        let bytes = Vec::from_iter(parts.iter().map(|part| &**part)).concat();
        let growth = (position + bytes.len() as u64).saturating_sub(self.file.len()?);
        let some = || {
            let cut = (position + fastrand::u64(..=bytes.len() as u64)) / PAGE_BYTES * PAGE_BYTES;
            _ = self.file.write_at(position, &bytes[..cut.saturating_sub(position) as usize]);
        };
        self.place.change("write", growth, some)?;
        trace!("disk: {} bytes at {position}, CRC {:08x}", bytes.len(), crc::of(&bytes));
        self.file.write_at(position, &bytes)
    }

    fn sync(&self) -> Result<()> {
        self.place.sync(|| self.file.sync())
    }

    fn settle(&self, from: u64) -> Result<()> {
        self.place.sync(|| self.file.settle(from))
    }
}
