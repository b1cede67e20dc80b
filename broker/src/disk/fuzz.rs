//! The framing of state files, and what the targets for their records share.

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::{Disk, MemoryDisk, Position, State, StateFile};
use crate::crc;
use crate::fuzz::{Target, within};

/// A whole file. It is tried as it is, and with the CRCs of its lines put right.
pub static STATE_FILE: Target = Target::new(file_samples, file);

const PATH: &str = "/state";

/// A disk with these files, and the directories that lead to them.
pub(crate) fn disk_with(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Arc<dyn Disk> {
    let disk = MemoryDisk::default();
    for (path, contents) in files {
        disk.create_dir_all(super::parent(path.as_ref())).unwrap();
        disk.open_or_create(path.as_ref()).unwrap().write_at(0, contents.as_ref()).unwrap();
    }
    Arc::new(disk)
}

/// One commit for each record, as the input of a target.
pub(crate) fn commits(records: &[impl Serialize]) -> Vec<u8> {
    let lines = records.iter().map(|record| serde_json::to_vec(&[record]).unwrap());
    Vec::from_iter(lines).join(&b'\n')
}

/// The file that has these commits, one on each line, and none of them synced.
pub(crate) fn file_of<S: State>(commits: &[u8]) -> Vec<u8> {
    let lines = commits.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    let header = format!("ottla-{} {}\n", S::NAME, S::VERSION).into_bytes();
    let sealed = [&[b'0'; 20][..]].into_iter().chain(lines).map(seal);
    Vec::from_iter([header].into_iter().chain(sealed)).concat()
}

/// The state that these commits add up to, and the same again by way of its snapshot.
pub(crate) fn replay<S: State>(text: &[u8]) -> Option<[S; 2]> {
    let read = |text: &[u8]| {
        let disk = disk_with(&[(PATH, file_of::<S>(text))]);
        within((1 << 20) + 1000 * text.len(), || StateFile::<S>::read(&*disk, PATH.as_ref()))
    };
    let (state, _) = read(text).ok()?;
    let (rebuilt, _) = read(&commits(&state.snapshot())).expect("a snapshot can be read");
    Some([state, rebuilt])
}

fn seal(contents: &[u8]) -> Vec<u8> {
    [format!("{:08x} ", crc::of(contents)).as_bytes(), contents, b"\n"].concat()
}

#[derive(Debug, Default, PartialEq)]
struct Numbers(Vec<i64>);

impl State for Numbers {
    type Record = i64;
    const NAME: &'static str = "numbers";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: i64) {
        self.0.push(record);
    }

    fn snapshot(&self) -> Vec<i64> {
        self.0.clone()
    }
}

fn file_samples() -> Vec<Vec<u8>> {
    let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
    let (mut file, ..) = StateFile::<Numbers>::open(&disk, PATH.as_ref()).unwrap();
    file.commit(&[1, 2]).unwrap();
    let position = Position { lost: [(2, Default::default())].into(), ..Position::default() };
    let unsynced = [&serde_json::to_vec(&position).unwrap()[..], b"[3]"].map(seal).concat();
    vec![[disk.read(PATH.as_ref()).unwrap(), unsynced].concat()]
}

fn file(input: &[u8]) -> Option<()> {
    open(input);
    let mut lines = input.split_inclusive(|&byte| byte == b'\n');
    let header = lines.next()?.to_vec();
    let lines = lines.map(|line| line.get(9..line.len() - 1).map_or(line.to_vec(), seal));
    open(&Vec::from_iter([header].into_iter().chain(lines)).concat())
}

fn open(text: &[u8]) -> Option<()> {
    let (disk, path) = (disk_with(&[(PATH, text)]), Path::new(PATH));
    let Ok((mut file, mut state, _)) = StateFile::<Numbers>::open(&disk, path) else {
        assert_eq!(disk.read(path).unwrap(), text, "a file that is refused stays as it is");
        return None;
    };
    file.commit(&[7]).unwrap();
    state.apply(7);
    assert_eq!(StateFile::<Numbers>::read(&*disk, path).unwrap().0, state);
    Some(())
}
