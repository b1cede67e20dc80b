//! `ottla inspect --records` on one of a volume's files.

use std::fs;

use super::text::Page;
use crate::audit::inspect::{Inspection, Item, Wishes};
use crate::config::TierLocation;
use crate::disk::ReadOnlyDisk;
use crate::fuzz::{Target, join, parts};
use crate::log::fuzz::{reseal_journal, sample_files};
use crate::record::Offset;
use crate::record::fuzz::reseal;

/// Two parts: a file's name, and its contents. The CRCs of batches and of a journal are put right.
pub static INSPECT: Target = Target::new(samples, check);

fn samples() -> Vec<Vec<u8>> {
    sample_files().into_iter().map(|(name, contents)| join(&[name.into(), contents])).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let [name, contents] = Vec::from_iter(parts(input))[..] else { return None };
    let name = str::from_utf8(name).ok().filter(|name| !name.contains('/'))?;
    let mut contents = contents.to_vec();
    reseal(&mut contents);
    reseal_journal(&mut contents);
    let dir = std::env::temp_dir().join(format!("ottla-fuzz-{}/logs/id/t-0", std::process::id()));
    fs::create_dir_all(&dir).unwrap();
    let path = dir.join(name);
    let shown = fs::write(&path, contents).ok().and_then(|()| show(TierLocation::Directory(path)));
    fs::remove_dir_all(dir.ancestors().nth(3).unwrap()).unwrap();
    shown
}

fn show(location: TierLocation) -> Option<()> {
    let mut page = Page::default();
    let mut print = |item: &Item| {
        let text = page.add(item);
        assert!(
            text.chars().all(|it| it == '\n' || !it.is_control()),
            "{text:?} is for a terminal"
        );
        serde_json::to_string(item).unwrap();
        Ok(())
    };
    let wishes = Wishes { offsets: 0..Offset::MAX, records: true, codecs: false };
    let mut inspection = Inspection::new(&ReadOnlyDisk, wishes, &mut print);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(inspection.look_at(&location)).ok()
}
