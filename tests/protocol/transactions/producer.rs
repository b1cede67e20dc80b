//! A transactional producer that sends one request at a time, and shows each error.

use std::collections::HashMap;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Classic,
    Version2,
}

impl Flow {
    pub const BOTH: [Self; 2] = [Self::Classic, Self::Version2];

    fn pick(self, classic: i16, version_2: i16) -> i16 {
        if self == Self::Classic { classic } else { version_2 }
    }
}

/// A clone is a zombie: it goes on with what the producer knew.
#[derive(Clone)]
pub struct Producer {
    pub name: String,
    pub id: i64,
    pub epoch: i16,
    flow: Flow,
    sequences: HashMap<(String, i32), i32>,
}

pub fn init_request(name: &str, timeout_ms: i32) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(text(name)))
        .with_transaction_timeout_ms(timeout_ms)
}

impl Producer {
    /// Its transactions outlast any test.
    #[track_caller]
    pub fn new(client: &mut Client, name: &str, flow: Flow) -> Self {
        Self::with_timeout(client, name, flow, 900_000)
    }

    #[track_caller]
    pub fn with_timeout(client: &mut Client, name: &str, flow: Flow, timeout_ms: i32) -> Self {
        let (name, sequences) = (name.to_owned(), HashMap::new());
        let mut producer = Self { name, id: -1, epoch: -1, flow, sequences };
        producer.init(client, 5, timeout_ms).unwrap();
        producer
    }

    /// Asks for a bump of the epoch that it has.
    pub fn init(&mut self, client: &mut Client, version: i16, timeout_ms: i32) -> Outcome {
        let request = init_request(&self.name, timeout_ms)
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch);
        let response = retrying(|| {
            let response = client.call(version, &request);
            outcome(response.error_code).map(|()| response)
        })?;
        self.go_on_as(response.producer_id, response.producer_epoch);
        Ok(())
    }

    pub fn add_request(&self, topic: &str, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text(topic))
            .with_partitions(partitions.into());
        AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.name))
            .with_v3_and_below_producer_id(self.id.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic])
    }

    pub fn add(&self, client: &mut Client, version: i16, topic: &str, partition: i32) -> Outcome {
        let response = client.call(version, &self.add_request(topic, &[partition]));
        outcome(
            response.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code,
        )
    }

    /// Takes the batch's one record to be the next in its partition.
    pub fn produce_request(&self, topic: &str, partition: i32, batch: Batch) -> ProduceRequest {
        let sequence = self.sequences.get(&(topic.into(), partition)).copied().unwrap_or(0);
        let batch = batch.producer(self.id, self.epoch, sequence).transactional();
        produce_request(topic, partition, batch.encode())
            .with_transactional_id(Some(text(&self.name)))
    }

    /// Only a Produce request, for a batch of one record. Returns its offset.
    pub fn produce(
        &mut self,
        client: &mut Client,
        version: i16,
        (topic, partition): (&str, i32),
        batch: Batch,
    ) -> Outcome<i64> {
        let response = client.call(version, &self.produce_request(topic, partition, batch));
        let answer = &response.responses[0].partition_responses[0];
        outcome(answer.error_code).inspect_err(|_| assert_eq!(answer.base_offset, -1))?;
        *self.sequences.entry((topic.into(), partition)).or_default() += 1;
        Ok(answer.base_offset)
    }

    /// With all the requests that its flow takes.
    pub fn try_send(&mut self, client: &mut Client, to: (&str, i32), batch: Batch) -> Outcome<i64> {
        if self.flow == Flow::Classic {
            retrying(|| self.add(client, 3, to.0, to.1))?;
        }
        retrying(|| self.produce(client, self.flow.pick(11, 12), to, batch.clone()))
    }

    /// To [`TOPIC`].
    #[track_caller]
    pub fn send(&mut self, client: &mut Client, partition: i32, value: impl AsRef<[u8]>) -> i64 {
        self.try_send(client, (TOPIC, partition), Batch::of([value])).unwrap()
    }

    pub fn add_group(&self, client: &mut Client, version: i16, group: &str) -> Outcome {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group));
        outcome(client.call(version, &request).error_code)
    }

    /// For partition 0 of [`TOPIC`], from outside the group.
    pub fn offset_request(&self, group: &str, offset: i64) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text(TOPIC))
            .with_partitions(vec![partition]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group))
            .with_topics(vec![topic])
    }

    /// With all the requests that its flow takes.
    pub fn send_offset(&self, client: &mut Client, group: &str, offset: i64) -> Outcome {
        if self.flow == Flow::Classic {
            retrying(|| self.add_group(client, 4, group))?;
        }
        let request = self.offset_request(group, offset);
        retrying(|| commit_offset(client, self.flow.pick(4, 5), &request))
    }

    pub fn end_request(&self, commit: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(self.id.into())
            .with_producer_epoch(self.epoch)
            .with_committed(commit)
    }

    pub fn end_with(&mut self, client: &mut Client, version: i16, commit: bool) -> Outcome {
        let response = client.call(version, &self.end_request(commit));
        outcome(response.error_code)?;
        if version >= 5 {
            self.go_on_as(response.producer_id, response.producer_epoch);
        }
        Ok(())
    }

    pub fn end(&mut self, client: &mut Client, commit: bool) -> Outcome {
        self.end_with(client, self.flow.pick(4, 5), commit)
    }

    /// Returns once the transaction is complete.
    #[track_caller]
    pub fn commit(&mut self, client: &mut Client) {
        self.end(client, true).unwrap();
        await_state(client, &self.name, "CompleteCommit");
    }

    #[track_caller]
    pub fn abort(&mut self, client: &mut Client) {
        self.end(client, false).unwrap();
        await_state(client, &self.name, "CompleteAbort");
    }

    fn go_on_as(&mut self, id: ProducerId, epoch: i16) {
        (self.id, self.epoch) = (id.0, epoch);
        self.sequences.clear();
    }
}

pub fn commit_offset(
    client: &mut Client,
    version: i16,
    request: &TxnOffsetCommitRequest,
) -> Outcome {
    outcome(client.call(version, request).topics[0].partitions[0].error_code)
}
