//! The numbered manifests under a prefix. Whoever has written the highest owns the prefix.

use bytes::Bytes;
use futures_util::future::join_all;

use super::Manifest;
use crate::disk;
use crate::tier::{Store, TierError};

const FOLDER: &str = "manifests";
/// So many stay, so that the one that a reader has just seen listed is still there.
pub(super) const KEPT: usize = 4;
const DELETIONS_MAX: usize = 32;
const READ_ATTEMPTS: usize = 5;
const WRITE_ATTEMPTS: usize = 3;

/// A manifest's number and ETag. The number alone comes again in a bucket that was rolled back.
pub(super) type Label = (u64, Option<String>);

/// It needs no cluster id, and only its `append` and `prune` write.
#[derive(Clone, Copy)]
pub(crate) struct Shelf<'a>(pub &'a Store);

impl Shelf<'_> {
    /// Below the prefix.
    pub fn key(number: u64) -> String {
        format!("{FOLDER}/{number:020}.manifest")
    }

    /// The lowest first.
    pub async fn numbers(self) -> Result<Vec<u64>, TierError> {
        Ok(self.labels().await?.into_iter().map(|(number, _)| number).collect())
    }

    /// In the same order.
    pub(super) async fn labels(self) -> Result<Vec<Label>, TierError> {
        let label = |(name, tag): (String, _)| {
            let number = name.strip_suffix(".manifest")?.parse().ok()?;
            (Self::key(number) == format!("{FOLDER}/{name}")).then_some((number, tag))
        };
        let names = self.0.names_in(FOLDER).await?;
        let mut labels = Vec::from_iter(names.into_iter().filter_map(label));
        labels.sort_unstable();
        Ok(labels)
    }

    /// `None` if the prefix has none.
    pub async fn newest(self) -> Result<Option<Manifest>, TierError> {
        let mut failure = TierError::Timeout;
        for _ in 0..READ_ATTEMPTS {
            let Some(number) = self.numbers().await?.pop() else {
                return Ok(None);
            };
            match self.read(number).await {
                Ok(None) => {}
                // It may have been damaged on the way, and a verdict stops a broker.
                Err(error @ (TierError::Damaged { .. } | TierError::UnknownFormat { .. })) => {
                    failure = error;
                }
                outcome => return outcome,
            }
        }
        Err(failure)
    }

    pub async fn read(self, number: u64) -> Result<Option<Manifest>, TierError> {
        let key = Self::key(number);
        let Some(bytes) = self.0.read(&key, Manifest::BYTES_MAX).await? else { return Ok(None) };
        disk::run(move || match Manifest::parse(&key, &bytes)? {
            manifest if manifest.edition.number == number => Ok(Some(manifest)),
            _ => Err(TierError::damaged(key, "it holds a manifest with another number")),
        })
        .await
    }

    /// Stores an encoded manifest unless its number is taken, and tells whether it is now the
    /// newest. After an error it may be stored or not, and the same call can be repeated.
    pub async fn append(self, number: u64, bytes: Bytes) -> Result<bool, TierError> {
        let key = Self::key(number);
        if !self.create(&key, &bytes).await? {
            // An earlier attempt may have got through, even one within this call.
            match self.0.read(&key, Manifest::BYTES_MAX).await? {
                Some(stored) if stored == bytes => {}
                Some(_) => return Ok(false),
                // S3 also answers "conflict" for a write that is under way, and may yet fail.
                None if self.numbers().await?.pop() < Some(number) => {
                    return Err(TierError::Timeout);
                }
                None => return Ok(false),
            }
        }
        // A number is also free again once a successor has pruned it.
        Ok(self.numbers().await?.pop() <= Some(number))
    }

    /// The store's client does not repeat a conditional put whose connection broke, and MinIO
    /// closes one after each conflict.
    async fn create(self, key: &str, bytes: &Bytes) -> Result<bool, TierError> {
        for _ in 1..WRITE_ATTEMPTS {
            match self.0.create(key, bytes.clone()).await {
                Err(error) if self.0.remedy(&error).is_none() => {}
                outcome => return outcome,
            }
        }
        self.0.create(key, bytes.clone()).await
    }

    /// Deletes the oldest of those up to `newest`, and leaves `kept` of them.
    pub(super) async fn prune(self, newest: u64, kept: usize) -> Result<(), TierError> {
        let mut numbers = self.numbers().await?;
        numbers.retain(|&number| number <= newest);
        numbers.truncate(numbers.len().saturating_sub(kept).min(DELETIONS_MAX));
        let keys = Vec::from_iter(numbers.into_iter().map(Self::key));
        join_all(keys.iter().map(|key| self.0.remove(key))).await.into_iter().collect()
    }
}
