//! A machine's disks, one for the data directory and one for each volume, and the traps on them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Life;
use super::device::{Device, is_segment};
use super::mount::Mount;
use crate::disk::Disk;

pub struct Machine {
    pub data_dir: PathBuf,
    /// By volume, after the data directory's.
    devices: Mutex<Vec<Device>>,
    traps: Mutex<Vec<Trap>>,
}

/// Springs at a change that is still to come, and so in the middle of whatever the broker does.
#[derive(Debug)]
pub struct Trap {
    /// It counts only the changes to paths that have this in them.
    pub pattern: String,
    pub changes_before: u32,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Crash,
    FailsOnce,
    FailsForGood,
}

impl Machine {
    pub fn new(data_dir: &Path, volumes: usize) -> Arc<Self> {
        let dirs = (1..=volumes).map(|id| data_dir.join(format!("volume-{id}")));
        let devices = [data_dir.into()].into_iter().chain(dirs).map(|it| Device::new(it, data_dir));
        let (devices, traps) = (Mutex::new(devices.collect()), Mutex::default());
        Arc::new(Self { data_dir: data_dir.into(), devices, traps })
    }

    /// As one process sees it.
    pub fn mount(self: &Arc<Self>, life: &Life) -> Arc<dyn Disk> {
        Arc::new(Mount { machine: self.clone(), life: life.clone() })
    }

    pub fn device(&self, volume: i32) -> MappedMutexGuard<'_, Device> {
        MutexGuard::map(self.devices.lock(), |devices| &mut devices[volume as usize])
    }

    pub fn volumes(&self) -> Range<i32> {
        1..self.devices.lock().len() as i32
    }

    pub fn cut_power(&self) {
        self.devices.lock().iter_mut().for_each(Device::cut_power);
    }

    /// Puts in an empty disk.
    pub fn replace(&self, volume: i32) {
        let old = &mut *self.device(volume);
        let mounting = old.mounting + 1;
        *old = Device::new(old.dir.clone(), &self.data_dir);
        old.mounting = mounting;
    }

    pub fn set(&self, trap: Trap) {
        self.traps.lock().push(trap);
    }

    pub fn clear_traps(&self) {
        self.traps.lock().clear();
    }

    /// What becomes of a change to `path`, which is given from the data directory on.
    pub(super) fn spring(&self, path: &str) -> Option<Effect> {
        let mut traps = self.traps.lock();
        let mut sprung = traps.extract_if(.., |trap| {
            path.contains(&trap.pattern)
                && trap.changes_before.checked_sub(1).map(|it| trap.changes_before = it).is_none()
        });
        sprung.next().map(|trap| trap.effect)
    }

    /// A segment of which two volumes have different bytes.
    pub fn unequal_segment(&self) -> Option<PathBuf> {
        let mut seen = BTreeMap::new();
        self.devices.lock()[1..].iter().find_map(|device| {
            device.files().into_iter().filter(|path| is_segment(path)).find(|path| {
                let name = path.strip_prefix(&device.dir).unwrap().to_owned();
                let bytes = device.contents.read(path).unwrap();
                *seen.entry(name).or_insert_with(|| bytes.clone()) != bytes
            })
        })
    }
}
