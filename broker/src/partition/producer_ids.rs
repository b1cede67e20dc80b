//! Hands out producer ids, none of them twice.

use std::ops::Range;

use tokio::sync::Mutex;

use crate::catalog::{Catalog, Record};
use crate::disk::Result;

/// One sync reserves this many. A restart skips what is left of them.
const BLOCK: i64 = 1000;

#[derive(Default)]
pub(crate) struct ProducerIds(Mutex<Range<i64>>);

impl ProducerIds {
    pub async fn next(&self, catalog: &Catalog) -> Result<i64> {
        let mut reserved = self.0.lock().await;
        loop {
            if let Some(id) = reserved.next() {
                return Ok(id);
            }
            let first = catalog.read().next_producer_id;
            catalog.commit(vec![Record::ProducerIds { next: first + BLOCK }]).await?;
            *reserved = first..first + BLOCK;
        }
    }
}
