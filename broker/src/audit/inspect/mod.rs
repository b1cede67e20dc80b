//! Tells what a path or a key holds, and hands over its contents one [`Item`] at a time.

mod batches;
mod codecs;
mod files;
mod item;
mod summaries;

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::Path;

pub(crate) use item::{
    BackupItem, BatchItem, CodecItem, Contents, Item, PartitionItem, RecordItem, Total, ratio,
};

use super::{AuditError, Result};
use crate::backup::{Manifest, Shelf};
use crate::config::{S3Settings, TierLocation};
use crate::disk::{Disk, StorageError, parent};
use crate::record::Offset;
use crate::tier::{Store, TierError};

pub(crate) struct Wishes {
    pub offsets: Range<Offset>,
    pub records: bool,
    pub codecs: bool,
}

/// Its methods block, even those that also wait for a store.
pub(crate) struct Inspection<'a> {
    disk: &'a dyn Disk,
    wishes: Wishes,
    sink: &'a mut dyn FnMut(&Item) -> io::Result<()>,
    /// Once there has been a segment.
    total: Option<Total>,
    trial: Option<codecs::Trial>,
    has_damage: bool,
}

impl<'a> Inspection<'a> {
    pub fn new(
        disk: &'a dyn Disk,
        wishes: Wishes,
        sink: &'a mut dyn FnMut(&Item) -> io::Result<()>,
    ) -> Self {
        let trial = wishes.codecs.then(Default::default);
        Self { disk, wishes, sink, total: None, trial, has_damage: false }
    }

    pub async fn look_at(&mut self, location: &TierLocation) -> Result {
        let outcome = match location {
            TierLocation::Directory(path) => self.path(path).await,
            TierLocation::S3(settings) => self.key(settings).await,
        };
        match outcome {
            Err(AuditError::Disk(error @ StorageError::Damaged { .. })) => self.damage(error, 0..0),
            Err(AuditError::Tier(error @ TierError::Damaged { .. })) => self.damage(error, 0..0),
            other => other,
        }
    }

    /// Shows what all of the segments add up to, and says whether anything was damaged.
    pub fn finish(mut self) -> Result<bool> {
        match self.total {
            Some(total) => self.show(Item::Total(total))?,
            None if self.has_damage || !self.wishes.records && !self.wishes.codecs => {}
            None => {
                let remedy =
                    "--records and --codecs need a segment, a partition's directory or an object";
                return Err(AuditError::Unsuitable(remedy.into()));
            }
        }
        for item in self.trial.take().map_or(Ok(Vec::new()), codecs::Trial::finish)? {
            self.show(Item::Codec(item))?;
        }
        Ok(self.has_damage)
    }

    async fn key(&mut self, settings: &S3Settings) -> Result {
        let (folder, name) = settings.prefix.rsplit_once('/').unwrap_or(("", &settings.prefix));
        if !name.ends_with(".segment") && !name.ends_with(".manifest") {
            return self.prefix(&TierLocation::S3(settings.clone())).await;
        }
        let folder = TierLocation::S3(S3Settings { prefix: folder.into(), ..settings.clone() });
        let url = format!("s3://{}/{}", settings.bucket, settings.prefix);
        self.stored(&folder, name, url).await
    }

    /// An object or a manifest that is a file.
    async fn stored_at(&mut self, path: &Path) -> Result {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let folder = TierLocation::Directory(parent(path).into());
        self.stored(&folder, &name, path.display().to_string()).await
    }

    async fn stored(&mut self, folder: &TierLocation, name: &str, url: String) -> Result {
        let store = Store::visit(folder)?;
        if !name.ends_with(".manifest") {
            return self.object(url, &store.open_key(name).await?).await;
        }
        let bytes = store.read(name, Manifest::BYTES_MAX).await?;
        let bytes = bytes.ok_or_else(|| AuditError::Unsuitable(format!("there is no {url}")))?;
        self.manifest(&Manifest::parse(&url, &bytes)?, "")
    }

    async fn prefix(&mut self, location: &TierLocation) -> Result {
        let store = Store::visit(location)?;
        let manifest = Shelf(&store).newest().await?.ok_or_else(|| {
            AuditError::Unsuitable(format!(
                "{} has no manifest; give what the broker has as --tier, or a key that ends with .segment",
                store.location
            ))
        })?;
        let url = match location {
            TierLocation::Directory(path) => path.display().to_string(),
            TierLocation::S3(it) => format!("s3://{}/{}", it.bucket, it.prefix),
        };
        self.manifest(&manifest, &format!("{}/", url.trim_end_matches('/')))
    }

    fn show(&mut self, item: Item) -> Result {
        Ok((self.sink)(&item)?)
    }

    /// No `offsets` means that they are not known.
    fn damage(&mut self, detail: impl Display, offsets: Range<Offset>) -> Result {
        self.has_damage = true;
        let (first_offset, last_offset) = (offsets.clone().next(), offsets.last());
        self.show(Item::Damage { detail: detail.to_string(), first_offset, last_offset })
    }
}
