//! Reads that the page cache can answer, which therefore need no blocking thread.
//!
//! Handing a read to a thread and back costs more than the read. So a network thread first tries it
//! [`from_cache`], where whatever would wait for the disk fails at once.

use std::cell::Cell;
use std::fs;

use super::{Result, StorageError};

/// The most that [`holds`] answers for.
pub(crate) const CACHED_BYTES_MAX: usize = 2 << 20;

thread_local!(static MAY_WAIT: Cell<bool> = const { Cell::new(true) });

/// Runs `reading`, in which a read that would wait fails with [`StorageError::Uncached`].
pub(crate) fn from_cache<T>(reading: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            MAY_WAIT.set(self.0);
        }
    }
    let _restore = Restore(MAY_WAIT.replace(false));
    reading()
}

/// Comes before any step of a read that may take long, such as opening a file.
pub(crate) fn may_wait() -> Result<()> {
    if MAY_WAIT.get() { Ok(()) } else { Err(StorageError::Uncached) }
}

/// Whether it filled `buffer` without waiting. Not every file system can promise that.
#[cfg(target_os = "linux")]
pub(super) fn read(file: &fs::File, position: u64, buffer: &mut [u8]) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};
    let (len, parts) = (buffer.len(), &mut [std::io::IoSliceMut::new(buffer)]);
    preadv2(file, parts, position, ReadWriteFlags::NOWAIT) == Ok(len)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read(_: &fs::File, _: u64, _: &mut [u8]) -> bool {
    false
}

/// Whether `sendfile`, which cannot be told not to wait, would find these bytes.
#[cfg(target_os = "linux")]
pub(super) fn holds(file: &fs::File, position: u64, len: usize) -> bool {
    // The read rules out file systems such as NFS, which may ask their server all the same.
    read(file, position, &mut [0]) && are_resident(file, position, len)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn holds(_: &fs::File, _: u64, _: usize) -> bool {
    false
}

/// `cachestat` would be cheaper, but it counts pages that are still on their way from the disk.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "neither std nor rustix wraps mincore")]
fn are_resident(file: &fs::File, position: u64, len: usize) -> bool {
    use std::os::fd::AsRawFd;
    const PAGE_BYTES_MIN: usize = 4 << 10;

    // SAFETY: the call takes no pointer.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let lead = (position % page_bytes as u64) as usize;
    let (start, len) = (position - lead as u64, lead + len);
    let mut pages = [0; CACHED_BYTES_MAX / PAGE_BYTES_MIN + 1];
    let (Some(pages), Ok(start)) = (pages.get_mut(..len.div_ceil(page_bytes)), start.try_into())
    else {
        return false;
    };
    // Linux tells those who may not write to a file that all of it is resident. They cannot map it so.
    let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: the mapping is new, is never touched, and is gone at the end of the block. `pages` has
    // a byte for each of its pages.
    let is_known = unsafe {
        let at = libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, descriptor, start);
        at != libc::MAP_FAILED && {
            let status = libc::mincore(at, len, pages.as_mut_ptr());
            libc::munmap(at, len);
            status == 0
        }
    };
    is_known && pages.iter().all(|page| page & 1 == 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{Disk, OsDisk};

    #[test]
    fn a_read_that_cannot_be_whole_is_left_to_a_thread_that_may_wait() {
        let dir = tempfile::tempdir().unwrap();
        let file = OsDisk.open_or_create(&dir.path().join("log")).unwrap();
        file.write_at(0, b"abc").unwrap();
        assert!(matches!(from_cache(|| file.read_vec(1, 3)), Err(StorageError::Uncached)));
        assert!(matches!(file.read_vec(1, 3), Err(StorageError::Io { .. })));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_read_changes_nothing_that_the_file_system_would_have_to_write() {
        let (named, long_ago) = (tempfile::NamedTempFile::new().unwrap(), std::time::UNIX_EPOCH);
        let file = OsDisk.open(named.path()).unwrap();
        file.write_at(0, b"abc").unwrap();
        named.as_file().set_times(fs::FileTimes::new().set_accessed(long_ago)).unwrap();
        assert_eq!(file.read_vec(0, 3).unwrap(), b"abc");
        assert_eq!(named.as_file().metadata().unwrap().accessed().unwrap(), long_ago);
    }

    /// A hole that was never read is in no cache, on any file system.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_range_is_resident_only_if_each_of_its_pages_is() {
        use std::os::unix::fs::FileExt;
        const MIB: usize = 1 << 20;
        let named = tempfile::NamedTempFile::new().unwrap();
        let (file, at) = (named.as_file(), |mib| (mib * MIB) as u64);
        file.write_all_at(&vec![1; 4 * MIB], 0).unwrap();
        file.write_all_at(&vec![1; 2 * MIB], at(8)).unwrap();

        assert!(are_resident(file, 7, CACHED_BYTES_MAX));
        assert!(are_resident(file, at(4) - 100, 100));
        assert!(!are_resident(file, at(4) - 100, 101));
        assert!(are_resident(file, at(8), MIB));
        assert!(!are_resident(file, at(8) - 1, MIB));
        assert!(!are_resident(file, 0, 4 * MIB), "more than it can tell");
        assert!(!are_resident(&fs::File::open(named.path()).unwrap(), 0, 1), "not writable");
    }
}
