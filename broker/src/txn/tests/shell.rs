//! What the shell adds to the rules: producer ids, and turns that outlast their callers.

use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;

use super::*;
use crate::catalog::{self, Catalog};
use crate::clock::ManualClock;
use crate::disk::{Ailment, MemoryDisk, Quorum};
use crate::txn::Transactions;

impl Transactions {
    /// Spares a test the 32,766 bumps.
    pub async fn skip_to_last_epoch(&self, id: &str) -> Producer {
        let mut status = self.describe(id).unwrap().status;
        status.producer.epoch = i16::MAX - 1;
        self.log.commit(vec![Record::Status { id: id.into(), status }]).await.unwrap();
        status.producer
    }
}

/// With [`ID`] at `epoch`, and partition 0 in its transaction. Nothing writes markers.
async fn open_ongoing(disk: &MemoryDisk, epoch: i16) -> (Transactions, Producer) {
    let (Bench { stored, limits, now, .. }, producer) = Bench::ongoing_at(epoch);
    let quorum = Quorum::alone(disk, "/");
    let catalog = Arc::new(Catalog::open(&quorum, catalog::FILE_NAME).unwrap());
    catalog.commit(vec![catalog::Record::ProducerIds { next: 1000 }]).await.unwrap();
    let (clock, mark_group) = (ManualClock::at(now), Box::new(|_, _| async { Ok(()) }.boxed()));
    let transactions =
        Transactions::open(&quorum, limits.settings, catalog, clock, mark_group).unwrap();
    transactions.log.commit(stored.snapshot()).await.unwrap();
    (transactions, producer)
}

#[tokio::test]
async fn a_producer_whose_epochs_are_used_up_gets_an_id_that_nobody_has_had() {
    let (transactions, me) = open_ongoing(&MemoryDisk::default(), i16::MAX - 1).await;
    assert_eq!(transactions.new_producer().await, Ok(producer(1000, 0)));
    assert_eq!(transactions.end(ID, me, true, Flow::Version2).await, Ok(producer(1001, 0)));
}

#[tokio::test]
async fn a_decision_whose_client_has_gone_still_shuts_out_writes() {
    let disk = MemoryDisk::default();
    let (transactions, me) = open_ongoing(&disk, 0).await;
    disk.afflict(Path::new("/"), Some(Ailment::Hangs));
    let ended = transactions.end(ID, me, false, Flow::Classic).now_or_never();
    let target = partition(0);
    let mut write = transactions.admit(ID, me, &target).map(|turn| turn.map(drop)).boxed();
    let admitted = (&mut write).now_or_never();
    disk.afflict(Path::new("/"), None);
    assert_eq!((ended, admitted), (None, None));
    assert_eq!(write.await, Err(ErrorCode::TRANSACTION_ABORTABLE));
}

#[tokio::test]
async fn nothing_is_decided_while_a_write_is_under_way() {
    let (transactions, me) = open_ongoing(&MemoryDisk::default(), 0).await;
    let turn = transactions.admit(ID, me, &partition(0)).await.unwrap();
    let mut end = transactions.end(ID, me, true, Flow::Classic).boxed();
    assert_eq!((&mut end).now_or_never(), None);
    transactions.flush().await;
    assert_eq!(transactions.describe(ID).unwrap().status.phase, Phase::Ongoing);
    drop(turn);
    assert_eq!(end.await, Ok(me));
}
