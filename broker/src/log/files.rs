//! Opens segment files on demand and closes those not used lately, so that the number of
//! segments is not limited by the number of descriptors.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::disk::{Disk, File, Result, if_present, may_wait};

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    open_max: usize,
    /// A file used since its last turn at the front gets a second chance.
    open: Mutex<VecDeque<Weak<Mutex<Slot>>>>,
}

#[derive(Default)]
struct Slot {
    file: Option<Arc<dyn File>>,
    used: bool,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>, open_max: usize) -> Arc<Self> {
        Arc::new(Self { disk, open_max, open: Mutex::default() })
    }

    pub(super) fn lazy(self: &Arc<Self>, path: PathBuf) -> LazyFile {
        LazyFile { files: self.clone(), path: path.as_path().into(), slot: Arc::default() }
    }

    fn admit(&self, slot: &Arc<Mutex<Slot>>) {
        // Closing can block, so it happens after the queue is unlocked.
        let mut closed = Vec::new();
        let mut open = self.open.lock();
        let mut second_chances = open.len();
        while open.len() >= self.open_max
            && let Some(oldest) = open.pop_front()
        {
            let Some(candidate) = oldest.upgrade() else { continue };
            let mut candidate = candidate.lock();
            if std::mem::take(&mut candidate.used) && second_chances > 0 {
                second_chances -= 1;
                open.push_back(oldest);
            } else {
                closed.push(candidate.file.take());
            }
        }
        open.push_back(Arc::downgrade(slot));
    }
}

pub(super) struct LazyFile {
    files: Arc<Files>,
    path: Box<Path>,
    slot: Arc<Mutex<Slot>>,
}

impl LazyFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self) -> Result<Arc<dyn File>> {
        self.get(|disk| disk.open(&self.path))
    }

    pub fn open_or_create(&self) -> Result<Arc<dyn File>> {
        self.get(|disk| disk.open_or_create(&self.path))
    }

    pub fn remove(&self) -> Result<()> {
        if_present(self.files.disk.remove_file(&self.path))?;
        let _closed = self.slot.lock().file.take();
        Ok(())
    }

    fn get(&self, open: impl FnOnce(&dyn Disk) -> Result<Arc<dyn File>>) -> Result<Arc<dyn File>> {
        let mut slot = self.slot.lock();
        slot.used = true;
        if let Some(file) = &slot.file {
            return Ok(file.clone());
        }
        drop(slot);
        may_wait()?;
        let file = open(&*self.files.disk)?;
        let raced = self.slot.lock().file.replace(file.clone());
        if raced.is_none() {
            self.files.admit(&self.slot);
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::MemoryDisk;

    #[test]
    fn no_more_files_stay_open_than_allowed() {
        let files = Files::new(Arc::new(MemoryDisk::default()), 3);
        let lazy: Vec<_> = (0..10).map(|name| files.lazy(format!("/{name}").into())).collect();
        for (byte, file) in (0..).zip(&lazy) {
            file.open_or_create().unwrap().write_at(0, &[byte]).unwrap();
        }
        for (byte, file) in (0..).zip(&lazy) {
            assert_eq!(file.open().unwrap().read_vec(0, 1).unwrap(), [byte]);
        }
        assert_eq!(lazy.iter().filter(|file| file.slot.lock().file.is_some()).count(), 3);
    }
}
