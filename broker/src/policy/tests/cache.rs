//! The cache of compiled code is used, and cannot be fed.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::super::wasm::{Cache, Code};
use super::super::{Decision, Digest};
use super::*;

fn cached(host: &Host, wasm: &[u8]) -> PathBuf {
    let mut files =
        fs::read_dir(host.root.path().join("compiled")).unwrap().map(|it| it.unwrap().path());
    files.find(|path| path.to_str().unwrap().contains(Digest::of(wasm).as_str())).unwrap()
}

fn keeping() -> Host {
    Host::start(&[("keep.wasm", KEEP_NEWEST), ("keep.toml", b"parameters.records = 20")])
}

#[test]
fn a_restart_does_not_compile_again() {
    let host = keeping();
    let file = fs::File::options().write(true).open(cached(&host, KEEP_NEWEST)).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let host = host.restart();
    assert_eq!(host.deleted(["a"]), [Some(20)]);
    assert_eq!(fs::metadata(cached(&host, KEEP_NEWEST)).unwrap().mtime(), 0);
}

#[test]
fn code_that_is_damaged_or_another_modules_is_not_run() {
    let mut host = keeping();
    host.policies.candidate("puppet", PUPPET, wishes("")).unwrap();
    let path = cached(&host, KEEP_NEWEST);
    let (good, other) = (fs::read(&path).unwrap(), fs::read(cached(&host, PUPPET)).unwrap());
    let mut flipped = good.clone();
    flipped[good.len() / 3] ^= 1;
    for bad in [&flipped, &other, &good[..1000], &[]] {
        fs::write(&path, bad).unwrap();
        host = host.restart();
        assert_eq!(host.deleted(["a"]), [Some(20)]);
        assert_eq!(fs::read(&path).unwrap(), good);
    }
}

#[test]
fn compiled_code_in_the_policy_directory_is_refused() {
    let host = keeping();
    let native = fs::read(cached(&host, KEEP_NEWEST)).unwrap();
    for contents in [&native[..], &native[..native.len() - 4]] {
        assert_mentions(
            &logged(|| host.write("native.wasm", contents)),
            "not a module built for wasm32",
        );
    }
}

#[test]
fn there_is_no_cache_where_others_could_write_to_it() {
    let root = TempDir::new().unwrap();
    let [policies, linked, open] = ["policies", "link", "open"].map(|name| root.path().join(name));
    fs::create_dir_all(policies.join("inside")).unwrap();
    std::os::unix::fs::symlink(policies.join("inside"), &linked).unwrap();
    fs::create_dir(&open).unwrap();
    fs::set_permissions(&open, fs::Permissions::from_mode(0o777)).unwrap();
    for (path, cause) in
        [(policies.join("new"), "overlaps"), (linked, "overlaps"), (open, "other users")]
    {
        assert_mentions(
            &logged(|| _ = Code::compile(KEEP_NEWEST, &Cache::open(&path, &policies)).unwrap()),
            cause,
        );
        assert_eq!(fs::read_dir(path).unwrap().count(), 0);
    }
}

#[test]
fn it_is_bounded() {
    let host = Host::start(&[]);
    // The start may still be compiling this one.
    host.policies.roster.load().default_for(Decision::Placement).code().unwrap();
    let directory = host.root.path().join("compiled");
    (0..100).for_each(|number| fs::write(directory.join(number.to_string()), "old").unwrap());
    host.load("puppet", PUPPET, "");
    assert_eq!(fs::read_dir(directory).unwrap().count(), 64);
}
