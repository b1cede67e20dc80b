//! A transactional producer, in either flow. After any failure it begins again with a new epoch.

use super::Producer;
use super::offsets::{self, group_name};
use crate::broker::simulation::chance::{one_in, wait};
use crate::broker::simulation::model::{GroupId, LogId, TransactionId};
use crate::broker::simulation::notes::{Event, add};
use crate::broker::simulation::world::World;
use crate::wire::{
    ErrorCode, add_offsets_to_txn, add_partitions_to_txn, end_txn, txn_offset_commit,
};

struct Transactor<'a> {
    world: &'a World,
    producer: Producer<'a>,
    id: &'a str,
    group: GroupId,
    is_version_2: bool,
}

pub(super) async fn run(world: &World, id: &str, is_version_2: bool) {
    let group = world.model().new_group();
    loop {
        world.pause().await;
        let Some(mut producer) = Producer::init(world, Some(id)).await else { continue };
        producer.version += i16::from(is_version_2);
        let mut transactor = Transactor { world, producer, id, group, is_version_2 };
        while transactor.transact().await.is_some() {
            world.pause().await;
        }
    }
}

impl Transactor<'_> {
    async fn transact(&mut self) -> Option<()> {
        let transaction = self.world.model().begin();
        for _ in 0..fastrand::u8(1..=3) {
            let log = self.world.any_log()?;
            self.add_partition(log).await?;
            self.producer.deliver(log, Some(transaction)).await.then_some(())?;
        }
        if one_in(3) {
            self.commit_offset(transaction).await?;
        }
        // Some span segments, and some time out.
        wait(0..=if one_in(8) { 4000 } else { 50 }).await;
        self.end(transaction, !one_in(4)).await?;
        if one_in(3) {
            offsets::check_offset(self.world, self.group).await;
        }
        Some(())
    }

    async fn add_partition(&self, log: LogId) -> Option<()> {
        use add_partitions_to_txn::{Request, RequestTopic, Response};
        if self.is_version_2 {
            return Some(());
        }
        let (name, partition) = self.world.name_of(log);
        let request = Request {
            v3_and_below_transactional_id: self.id.into(),
            v3_and_below_producer_id: self.producer.identity.0,
            v3_and_below_producer_epoch: self.producer.identity.1,
            v3_and_below_topics: vec![RequestTopic { name, partitions: vec![partition] }],
            ..Request::default()
        };
        let code = |it: &Response| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        };
        self.world.persist((request, 3), code).await.map(drop)
    }

    async fn commit_offset(&self, transaction: TransactionId) -> Option<()> {
        use txn_offset_commit::{Request, RequestPartition, RequestTopic};
        let (producer_id, producer_epoch) = self.producer.identity;
        let (transactional_id, group_id) = (self.id.to_owned(), group_name(self.group));
        if !self.is_version_2 {
            let (transactional_id, group_id) = (transactional_id.clone(), group_id.clone());
            let request = add_offsets_to_txn::Request {
                transactional_id,
                producer_id,
                producer_epoch,
                group_id,
            };
            self.world.persist((request, 3), |it| it.error_code).await?;
        }
        let committed_offset = self.world.model().next_commit(self.group, Some(transaction));
        let committed_metadata = Some(committed_offset.to_string());
        let partitions =
            vec![RequestPartition { committed_offset, committed_metadata, ..Default::default() }];
        let topics =
            vec![RequestTopic { name: offsets::TOPIC.into(), partitions, ..Default::default() }];
        let request = Request {
            transactional_id,
            group_id,
            producer_id,
            producer_epoch,
            topics,
            ..Request::default()
        };
        let version = if self.is_version_2 { 5 } else { 3 };
        self.world
            .persist((request, version), |it| it.topics[0].partitions[0].error_code)
            .await
            .map(drop)
    }

    async fn end(&mut self, transaction: TransactionId, committed: bool) -> Option<()> {
        if committed {
            self.world.model().asks_to_commit(transaction);
        }
        let (transactional_id, (producer_id, producer_epoch)) =
            (self.id.into(), self.producer.identity);
        let request = end_txn::Request { transactional_id, producer_id, producer_epoch, committed };
        let code = |it: &end_txn::Response| {
            add(Event::AbortByBroker, (it.error_code == ErrorCode::PRODUCER_FENCED).into());
            it.error_code
        };
        let next =
            self.world.persist((request, if self.is_version_2 { 5 } else { 3 }), code).await?;
        self.world.model().ended(transaction, committed);
        if self.is_version_2 {
            self.producer.identity = (next.producer_id, next.producer_epoch);
            self.producer.sequences.clear();
        }
        Some(())
    }
}
