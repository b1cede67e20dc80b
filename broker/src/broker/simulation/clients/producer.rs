//! Producers: a few batches in flight at once, and if they are idempotent, retries.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::batches;
use super::connection::is_retriable;
use crate::broker::simulation::chance::{one_in, wait};
use crate::broker::simulation::model::{LogId, Record, TransactionId, WriteId};
use crate::broker::simulation::notes::{Event, add};
use crate::broker::simulation::world::World;
use crate::clock::Clock;
use crate::wire::produce::{Request, RequestPartition, RequestTopic};
use crate::wire::{ErrorCode, init_producer_id};

const KEYS: u8 = 12;
const ATTEMPTS: usize = 30;
const TRANSACTION_TIMEOUT_MS: i32 = 2500;

pub struct Producer<'a> {
    world: &'a World,
    /// Its id and epoch, which are -1 unless it is idempotent.
    pub identity: (i64, i16),
    transactional_id: Option<String>,
    /// Of Produce. From 12 on, that adds partitions to a transaction.
    pub version: i16,
    acks: i16,
    writer: u64,
    pub sequences: BTreeMap<LogId, i32>,
}

struct Pending {
    writes: Vec<WriteId>,
    batch: Bytes,
}

/// With `acks` it is a plain producer, and otherwise an idempotent one.
pub(super) async fn run(world: &World, acks: Option<i16>) {
    loop {
        world.pause().await;
        let producer = match acks {
            Some(acks) => Some(Producer { acks, ..Producer::plain(world) }),
            None => Producer::init(world, None).await,
        };
        let Some(mut producer) = producer else { continue };
        while let Some(log) = world.any_log()
            && (producer.deliver(log, None).await || acks.is_some())
        {
            world.pause().await;
        }
    }
}

impl<'a> Producer<'a> {
    pub fn plain(world: &'a World) -> Self {
        Self {
            world,
            identity: (-1, -1),
            transactional_id: None,
            version: 11,
            acks: -1,
            writer: fastrand::u64(..),
            sequences: BTreeMap::new(),
        }
    }

    pub async fn init(world: &'a World, id: Option<&str>) -> Option<Self> {
        let request = init_producer_id::Request {
            transactional_id: id.map(Into::into),
            transaction_timeout_ms: TRANSACTION_TIMEOUT_MS,
            ..Default::default()
        };
        let given = world.persist((request, 4), |it| it.error_code).await?;
        world.model().producer_given(id, given.producer_id, given.producer_epoch);
        let identity = (given.producer_id, given.producer_epoch);
        Some(Self { identity, transactional_id: id.map(Into::into), ..Self::plain(world) })
    }

    /// Sends some batches, and says whether all were acknowledged. If not, its sequence is in doubt.
    pub async fn deliver(&mut self, log: LogId, transaction: Option<TransactionId>) -> bool {
        let is_known = self.sequences.contains_key(&log);
        let mut pending =
            Vec::from_iter((0..fastrand::u8(1..=3)).map(|_| self.batch(log, transaction)));
        let writes = Vec::from_iter(pending.iter().flat_map(|it| it.writes.clone()));
        for _ in 0..if self.identity.0 < 0 { 1 } else { ATTEMPTS } {
            let code = self.attempt(log, &mut pending).await;
            if code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER && is_known {
                self.world.model().sequence_refused(log, self.identity.0);
            }
            if !is_retriable(code) {
                break;
            }
            wait(10..=300).await;
        }
        self.world.model().stop_trying(&writes);
        pending.is_empty()
    }

    fn batch(&mut self, log: LogId, transaction: Option<TransactionId>) -> Pending {
        let mut model = self.world.model();
        let writes = Vec::from_iter((0..fastrand::u8(1..=3)).map(|_| {
            let (key, time) = (fastrand::u8(..KEYS), self.world.clock.now());
            let writer = self.writer;
            model.write(Record { log, writer, transaction, key, is_tombstone: one_in(6), time })
        }));
        let next = self.sequences.entry(log).or_default();
        let sequence = if self.identity.0 < 0 { -1 } else { *next };
        *next += writes.len() as i32;
        Pending { batch: batches::encode(&model, &writes, self.identity, sequence), writes }
    }

    /// Leaves in `pending` what was not acknowledged, and returns the error of the first of those.
    async fn attempt(&self, log: LogId, pending: &mut Vec<Pending>) -> ErrorCode {
        let Some(connection) = self.world.connect(Some(log)) else {
            return ErrorCode::NOT_LEADER_OR_FOLLOWER;
        };
        let (end_before, mut replies) = (connection.high_watermark(self.world, log), Vec::new());
        for Pending { batch, .. } in &*pending {
            let Some(reply) = connection.send(&self.request(log, batch), self.version).await else {
                break;
            };
            replies.push(reply);
        }
        let (mut replies, mut first_error) = (replies.into_iter(), None);
        for sent in std::mem::take(pending) {
            let response = match replies.next() {
                Some(reply) => reply.await,
                None => None,
            };
            let answer = response.map(|mut it| it.responses[0].partition_responses.remove(0));
            match answer
                .map_or((ErrorCode::REQUEST_TIMED_OUT, 0), |it| (it.error_code, it.base_offset))
            {
                (ErrorCode::NONE, base_offset) => {
                    add(Event::DeduplicatedRetry, (base_offset < end_before).into());
                    self.world.model().acknowledged(&sent.writes, base_offset, self.acks);
                }
                (code, _) => {
                    first_error.get_or_insert(code);
                    pending.push(sent);
                }
            }
        }
        first_error.unwrap_or(ErrorCode::NONE)
    }

    fn request(&self, log: LogId, batch: &Bytes) -> Request {
        let (name, index) = self.world.name_of(log);
        let partition_data = vec![RequestPartition { index, records: Some(batch.clone()) }];
        Request {
            transactional_id: self.transactional_id.clone(),
            acks: self.acks,
            timeout_ms: 2000,
            topic_data: vec![RequestTopic { name, partition_data, ..Default::default() }],
        }
    }
}
