//! Syncs a whole file system in one call, where that can be trusted as far as a sync of each file.

use std::fs;
use std::path::Path;

use super::os::attempt;
use super::{FileSystem, Result};

/// Others, FUSE above all, may return from `syncfs` before their data is safe.
const TRUSTED: [u32; 3] =
    [libc::EXT4_SUPER_MAGIC as _, libc::XFS_SUPER_MAGIC as _, libc::BTRFS_SUPER_MAGIC as _];
/// Before it, `syncfs` kept some errors to itself.
const LINUX_MIN: (u32, u32) = (5, 17);

pub(super) fn open(dir: &Path) -> Result<Option<FileSystem>> {
    // It stays open: a descriptor learns of each error since it was opened, whoever else has.
    let (handle, dir) = (attempt("open", dir, fs::File::open(dir))?, dir.to_owned());
    let is_trusted = rustix::fs::fstatfs(&handle)
        .is_ok_and(|it| TRUSTED.contains(&(it.f_type as _)))
        && version(&rustix::system::uname().release().to_string_lossy()) >= Some(LINUX_MIN);
    let sync = move || {
        attempt("sync", &dir, rustix::fs::syncfs(&handle).map_err(Into::into))?;
        // Without a journal, ext4 writes the last of its metadata after it has flushed the drive.
        attempt("sync", &dir, handle.sync_all())
    };
    Ok(is_trusted.then(|| FileSystem(Box::new(sync))))
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

#[test]
fn only_a_kernel_that_is_known_to_report_every_error_is_trusted() {
    let releases = ["5.17-rc1", "6.1.0-18-amd64", "5.4.0-216-generic", "5.14.0-427.el9", "6", ""];
    let trusted = releases.map(|it| version(it) >= Some(LINUX_MIN));
    assert_eq!(trusted, [true, true, false, false, false, false]);
}
