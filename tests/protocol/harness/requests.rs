//! The requests that most stories need. Unless they say otherwise, they address partition 0.

use std::ops::RangeInclusive;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Request};
use kafka_protocol::records::Record;

use super::{Batch, Client, PATIENCE, error, noise, records, text};

/// The newest versions that address topics by name.
pub const PRODUCE_VERSION: i16 = 12;
pub const FETCH_VERSION: i16 = 12;

/// The timestamps that have a special meaning to ListOffsets.
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;
pub const EARLIEST_LOCAL: i64 = -4;
pub const LATEST_TIERED: i64 = -5;
pub const EARLIEST_PENDING_UPLOAD: i64 = -6;

/// Two records of this size fit in a segment of 1 MiB, the smallest there is, and three do not.
pub const FILLER_BYTES: usize = 400_000;

/// With `acks=all`.
pub fn produce_request(topic: &str, partition: i32, records: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default().with_index(partition).with_records(Some(records));
    let topic = TopicProduceData::default().with_name(text(topic)).with_partition_data(vec![data]);
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(PATIENCE.as_millis() as i32)
        .with_topic_data(vec![topic])
}

/// For pairs of partition and offset, up to 1 MiB of each, without waiting for more to arrive.
pub fn fetch_request(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    let partitions = positions.iter().map(|&(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20)
    });
    let topic = FetchTopic::default().with_topic(text(topic)).with_partitions(partitions.collect());
    FetchRequest::default().with_min_bytes(1).with_topics(vec![topic])
}

/// A fetch that would wait longer than any test does.
pub fn long_poll(topic: &str, positions: &[(i32, i64)]) -> FetchRequest {
    fetch_request(topic, positions).with_max_wait_ms(i32::MAX)
}

pub fn list_offsets_request(topic: &str, timestamp: i64) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition::default().with_timestamp(timestamp)];
    let topic = ListOffsetsTopic::default().with_name(text(topic)).with_partitions(partitions);
    ListOffsetsRequest::default()
        .with_replica_id(BrokerId(-1))
        .with_timeout_ms(PATIENCE.as_millis() as i32)
        .with_topics(vec![topic])
}

pub fn metadata_request(topics: &[&str]) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
    MetadataRequest::default().with_topics(Some(topics.iter().map(topic).collect()))
}

impl Client {
    /// The versions that the broker advertises for an API.
    pub fn versions<R: Request>(&mut self) -> RangeInclusive<i16> {
        let apis = self.call(0, &ApiVersionsRequest::default()).api_keys;
        let api = apis.iter().find(|api| api.api_key == R::KEY).expect("it is advertised");
        api.min_version..=api.max_version
    }

    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) {
        let configs = configs.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(partitions)
            .with_replication_factor(-1)
            .with_configs(configs.collect());
        let response = self.call(7, &CreateTopicsRequest::default().with_topics(vec![topic]));
        assert_eq!(error(response.topics[0].error_code), None, "{response:?}");
    }

    #[track_caller]
    pub fn delete_topic(&mut self, name: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(name)]);
        let response = self.call(5, &request.with_timeout_ms(PATIENCE.as_millis() as i32));
        assert_eq!(error(response.responses[0].error_code), None, "{response:?}");
    }

    #[track_caller]
    pub fn set_topic_config(&mut self, topic: &str, name: &str, value: &str) {
        const TOPIC: i8 = 2;
        let config = AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(text(topic))
            .with_configs(vec![config]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let response = self.call(1, &request);
        assert_eq!(error(response.responses[0].error_code), None, "{response:?}");
    }

    /// A topic's metadata, without creating it.
    pub fn describe(&mut self, topic: &str) -> MetadataResponseTopic {
        let request = metadata_request(&[topic]).with_allow_auto_topic_creation(false);
        self.call(12, &request).topics.remove(0)
    }

    /// A new producer id, whose epoch is 0.
    #[track_caller]
    pub fn new_producer(&mut self) -> i64 {
        let response = self.call(4, &InitProducerIdRequest::default().with_transactional_id(None));
        assert_eq!((error(response.error_code), response.producer_epoch), (None, 0));
        response.producer_id.0
    }

    pub fn produce(&mut self, topic: &str, index: i32, batch: &Batch) -> PartitionProduceResponse {
        let mut response =
            self.call(PRODUCE_VERSION, &produce_request(topic, index, batch.encode()));
        response.responses.remove(0).partition_responses.remove(0)
    }

    /// Produces, expects success, and returns the base offset.
    #[track_caller]
    pub fn append(&mut self, topic: &str, batch: &Batch) -> i64 {
        let response = self.produce(topic, 0, batch);
        assert_eq!(error(response.error_code), None, "{response:?}");
        response.base_offset
    }

    /// Appends batches of one record of [`FILLER_BYTES`], and returns the values, which all differ.
    #[track_caller]
    pub fn fill(&mut self, topic: &str, count: usize) -> Vec<Bytes> {
        let values: Vec<_> = (0..count).map(|_| noise(fastrand::u64(..), FILLER_BYTES)).collect();
        for value in &values {
            self.append(topic, &Batch::of([value]));
        }
        values.into_iter().map(Bytes::from).collect()
    }

    /// One fetch, which returns as soon as there is a record or an error.
    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        let request = fetch_request(topic, &[(partition, offset)]).with_max_wait_ms(100);
        self.call(FETCH_VERSION, &request).responses.remove(0).partitions.remove(0)
    }

    /// Every record from `offset` to the high watermark. Fails on an error or a gap in offsets.
    #[track_caller]
    pub fn consume(&mut self, topic: &str, partition: i32, mut offset: i64) -> Vec<Record> {
        let mut consumed = Vec::new();
        let start = Instant::now();
        loop {
            let response = self.fetch(topic, partition, offset);
            assert_eq!(error(response.error_code), None, "at offset {offset}");
            let first = offset;
            for record in records(&response.records).into_iter().skip_while(|r| r.offset < first) {
                assert_eq!(record.offset, offset, "offsets have a gap");
                offset += 1;
                consumed.push(record);
            }
            if offset >= response.high_watermark {
                return consumed;
            }
            assert!(start.elapsed() < PATIENCE, "the consumer is stuck at offset {offset}");
        }
    }

    /// The values of all the records that the log still has.
    #[track_caller]
    pub fn values(&mut self, topic: &str) -> Vec<Bytes> {
        let start = self.offset(topic, EARLIEST);
        self.consume(topic, 0, start).into_iter().map(|record| record.value.unwrap()).collect()
    }

    pub fn list_offset(&mut self, topic: &str, timestamp: i64) -> ListOffsetsPartitionResponse {
        // Version 11 is too new for `kafka-protocol`, but is laid out as 10 is.
        let mut body = Vec::new();
        list_offsets_request(topic, timestamp).encode(&mut body, 10).unwrap();
        let mut reply = self.call_raw::<ListOffsetsRequest>(11, &body);
        ListOffsetsResponse::decode(&mut reply, 10).unwrap().topics.remove(0).partitions.remove(0)
    }

    /// Lists an offset and expects success.
    #[track_caller]
    pub fn offset(&mut self, topic: &str, timestamp: i64) -> i64 {
        let response = self.list_offset(topic, timestamp);
        assert_eq!(error(response.error_code), None);
        response.offset
    }
}
