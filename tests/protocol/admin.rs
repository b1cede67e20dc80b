//! Creating, growing, deleting and configuring topics, and describing the cluster.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::harness::{Batch, Broker, Client, Setup, error, metadata_request, noise, text};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

pub const FROM_TOPIC: i8 = 1;
pub const FROM_THIS_BROKER: i8 = 2;
pub const FROM_ALL_BROKERS: i8 = 3;
pub const FROM_BROKER: i8 = 4;
pub const FROM_DEFAULT: i8 = 5;

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

pub type Outcome = Result<(), (ResponseError, String)>;

fn outcome(code: i16, message: &Option<StrBytes>) -> Outcome {
    error(code).map_or(Ok(()), |error| Err((error, message.as_deref().unwrap().to_owned())))
}

#[track_caller]
pub fn assert_refused(outcome: Outcome, expected: ResponseError, words: &str) {
    let (error, message) = outcome.unwrap_err();
    assert!(error == expected && message.contains(words), "{error:?}: {message}");
}

fn topic(name: &str, partitions: i32, replicas: i16) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(replicas)
}

fn configured(name: &str, config: &str, value: Option<&str>) -> CreatableTopic {
    let config = CreatableTopicConfig::default().with_name(text(config));
    topic(name, 1, 1).with_configs(vec![config.with_value(value.map(text))])
}

fn assigned(name: &str, assignments: &[(i32, &[i32])]) -> CreatableTopic {
    let assignments = assignments.iter().map(|&(partition, brokers)| {
        CreatableReplicaAssignment::default()
            .with_partition_index(partition)
            .with_broker_ids(brokers.iter().copied().map(BrokerId).collect())
    });
    topic(name, -1, -1).with_assignments(assignments.collect())
}

fn create(client: &mut Client, topics: Vec<CreatableTopic>) -> Vec<CreatableTopicResult> {
    client.call(7, &CreateTopicsRequest::default().with_topics(topics)).topics
}

fn topic_names(client: &mut Client) -> Vec<String> {
    let topics = client.call(12, &metadata_request(&[]).with_topics(None)).topics;
    let mut names: Vec<_> = topics.iter().map(|t| t.name.as_ref().unwrap().to_string()).collect();
    names.sort();
    names
}

fn resource(kind: i8, name: &str, keys: Option<&[&str]>) -> DescribeConfigsResource {
    DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(keys.map(|keys| keys.iter().copied().map(text).collect()))
}

pub fn describe(client: &mut Client, kind: i8, name: &str) -> DescribeConfigsResult {
    let request = DescribeConfigsRequest::default()
        .with_resources(vec![resource(kind, name, None)])
        .with_include_synonyms(true)
        .with_include_documentation(true);
    client.call(4, &request).results.remove(0)
}

/// What `kafka-configs --describe` prints.
fn overrides(client: &mut Client, topic: &str) -> Vec<String> {
    let configs = describe(client, TOPIC, topic).configs;
    let own = configs.iter().filter(|config| config.config_source == FROM_TOPIC);
    let mut own: Vec<_> =
        own.map(|c| format!("{}={}", c.name, c.value.as_ref().unwrap())).collect();
    own.sort();
    own
}

pub fn edits(
    kind: i8,
    name: &str,
    edits: &[(i8, &str, Option<&str>)],
) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let configs = edits.iter().map(|&(operation, name, value)| {
        AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(name))
            .with_value(value.map(text))
    });
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(configs.collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

pub fn send_edits(client: &mut Client, request: &IncrementalAlterConfigsRequest) -> Outcome {
    let [response] = &client.call(1, request).responses[..] else { panic!("one answer") };
    outcome(response.error_code, &response.error_message)
}

pub fn edit(client: &mut Client, topic: &str, changes: &[(i8, &str, Option<&str>)]) -> Outcome {
    send_edits(client, &edits(TOPIC, topic, changes))
}

fn growth(topic: &str, count: i32, brokers: Option<&[i32]>) -> CreatePartitionsRequest {
    let assignment =
        |&id| CreatePartitionsAssignment::default().with_broker_ids(vec![BrokerId(id)]);
    let topic = CreatePartitionsTopic::default()
        .with_name(text(topic))
        .with_count(count)
        .with_assignments(brokers.map(|brokers| brokers.iter().map(assignment).collect()));
    CreatePartitionsRequest::default().with_topics(vec![topic])
}

#[test]
fn a_new_topic_takes_the_brokers_defaults_and_reports_them() {
    let broker = Setup::new().set("num.partitions", 3).set("log.retention.hours", 1).start();
    let mut client = broker.client();
    let new = configured("t", "segment.ms", Some("5")).with_num_partitions(-1);
    let created = create(&mut client, vec![new.with_replication_factor(-1)]).remove(0);
    assert_eq!((created.error_code, created.num_partitions, created.replication_factor), (0, 3, 1));

    let configs: BTreeMap<_, _> = (created.configs.iter().flatten())
        .map(|config| (&*config.name, (config.value.as_deref().unwrap(), config.config_source)))
        .collect();
    assert_eq!(configs["segment.ms"], ("5", FROM_TOPIC));
    assert_eq!(configs["retention.ms"], ("3600000", FROM_BROKER));
    assert_eq!(configs["cleanup.policy"], ("delete", FROM_DEFAULT));
    let described = client.describe("t");
    assert_eq!((described.topic_id, described.partitions.len()), (created.topic_id, 3));
}

#[test]
fn each_wrong_topic_gets_its_own_error_and_the_others_are_created() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("a.b", 1, &[]);
    let cases = [
        (topic("fine", 1, 1), None),
        (assigned("manual", &[(1, &[1]), (0, &[1])]), None),
        (topic("a.b", 1, 1), Some(TopicAlreadyExists)),
        (topic("a_b", 1, 1), Some(InvalidTopicException)),
        (topic("../up", 1, 1), Some(InvalidTopicException)),
        (topic("", 1, 1), Some(InvalidTopicException)),
        (topic("none", 0, 1), Some(InvalidPartitions)),
        (topic("negative", -2, 1), Some(InvalidPartitions)),
        (topic("no-replica", 1, 0), Some(InvalidReplicationFactor)),
        (topic("replicated", 1, 3), Some(InvalidReplicationFactor)),
        (assigned("gap", &[(0, &[1]), (2, &[1])]), Some(InvalidReplicaAssignment)),
        (assigned("again", &[(0, &[1]), (0, &[1])]), Some(InvalidReplicaAssignment)),
        (assigned("stranger", &[(0, &[9])]), Some(InvalidReplicaAssignment)),
        (assigned("empty", &[(0, &[])]), Some(InvalidReplicaAssignment)),
        (assigned("both", &[(0, &[1])]).with_num_partitions(1), Some(InvalidRequest)),
        (configured("typo", "min.insync.replica", Some("2")), Some(InvalidConfig)),
        (configured("range", "segment.bytes", Some("14")), Some(InvalidConfig)),
        (configured("null", "retention.ms", None), Some(InvalidConfig)),
        (topic("twice", 1, 1), Some(InvalidRequest)),
    ];
    let topics = cases.iter().map(|case| case.0.clone()).chain([topic("twice", 2, 1)]);
    let results = create(&mut client, topics.collect());
    assert_eq!(results.len(), cases.len());
    for (result, (topic, expected)) in results.iter().zip(cases) {
        assert_eq!((&result.name, error(result.error_code)), (&topic.name, expected));
        assert_eq!(result.error_message.is_some(), expected.is_some(), "{result:?}");
        assert_eq!(result.configs.as_ref().map(Vec::is_empty), Some(expected.is_some()));
    }
    assert_eq!(topic_names(&mut client), ["a.b", "fine", "manual"]);
    assert_eq!(client.describe("manual").partitions.len(), 2);
}

#[test]
fn a_request_for_too_many_partitions_creates_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    for counts in [[i32::MAX, i32::MAX], [5000, 5001]] {
        for result in create(&mut client, vec![topic("a", counts[0], 1), topic("b", counts[1], 1)])
        {
            assert_refused(
                outcome(result.error_code, &result.error_message),
                PolicyViolation,
                "10000",
            );
        }
    }
    assert_eq!(topic_names(&mut client), [""; 0]);
}

#[test]
fn validation_alone_changes_nothing() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("old", 1, &[]);

    let request = CreateTopicsRequest::default().with_validate_only(true);
    let topics =
        client.call(7, &request.with_topics(vec![topic("new", 2, 1), topic("old", 1, 1)])).topics;
    assert_eq!((topics[0].error_code, topics[0].num_partitions), (0, 2));
    assert!(!topics[0].topic_id.is_nil());
    assert_eq!(error(topics[1].error_code), Some(TopicAlreadyExists));
    let grown = client.call(3, &growth("old", 2, None).with_validate_only(true));
    assert_eq!(grown.results[0].error_code, 0);
    let request = edits(TOPIC, "old", &[(SET, "retention.ms", Some("1"))]).with_validate_only(true);
    send_edits(&mut client, &request).unwrap();

    assert_eq!(topic_names(&mut client), ["old"]);
    assert_eq!(client.describe("old").partitions.len(), 1);
    assert_eq!(overrides(&mut client, "old"), [""; 0]);
}

#[test]
fn partitions_are_only_ever_added() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 2, &[]);
    client.append("t", &Batch::of(["kept"]));
    for (request, expected) in [
        (growth("t", 2, None), Some(InvalidPartitions)),
        (growth("t", -1, None), Some(InvalidPartitions)),
        (growth("missing", 3, None), Some(UnknownTopicOrPartition)),
        (growth("t", 4, Some(&[1])), Some(InvalidReplicaAssignment)),
        (growth("t", 3, Some(&[9])), Some(InvalidReplicaAssignment)),
        (growth("t", i32::MAX, None), Some(PolicyViolation)),
        (growth("t", 3, None), None),
        (growth("t", 5, Some(&[1, 1])), None),
    ] {
        assert_eq!(error(client.call(3, &request).results[0].error_code), expected, "{request:?}");
    }
    assert_eq!(client.produce("t", 4, &Batch::of(["new"])).error_code, 0);

    let broker = broker.kill().start();
    assert_eq!(broker.client().describe("t").partitions.len(), 5);
    assert_eq!(broker.client().values("t"), ["kept"]);
}

#[test]
fn topics_are_deleted_by_name_or_by_id() {
    let broker = Broker::start();
    let mut client = broker.client();
    let [named, by_id, both, kept] = ["named", "by-id", "both", "kept"].map(|name| {
        client.create_topic(name, 1, &[]);
        client.describe(name).topic_id
    });
    let (nil, stranger) = (Uuid::nil(), Uuid::from_u128(7));
    let targets = [
        (Some("named"), nil),
        (None, by_id),
        (Some("missing"), nil),
        (None, stranger),
        (None, nil),
        (Some("kept"), kept),
        (Some("both"), nil),
        (None, both),
    ];
    let targets = targets
        .map(|(name, id)| DeleteTopicState::default().with_name(name.map(text)).with_topic_id(id));
    let response = client.call(6, &DeleteTopicsRequest::default().with_topics(targets.into()));
    let answers: Vec<_> = (response.responses.iter())
        .map(|answer| {
            (
                answer.name.as_ref().map(|name| name.as_str()),
                answer.topic_id,
                error(answer.error_code),
            )
        })
        .collect();
    assert_eq!(
        answers,
        [
            (Some("named"), named, None),
            (Some("by-id"), by_id, None),
            (Some("missing"), nil, Some(UnknownTopicOrPartition)),
            (None, stranger, Some(UnknownTopicId)),
            (None, nil, Some(InvalidRequest)),
            (Some("kept"), kept, Some(InvalidRequest)),
            (Some("both"), both, Some(InvalidRequest)),
        ]
    );
    assert_eq!(topic_names(&mut broker.kill().start().client()), ["both", "kept"]);
}

#[test]
fn a_topic_that_is_created_again_starts_afresh() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("retention.ms", "-1")]);
    client.append("t", &Batch::of(["old"]));
    let old_id = client.describe("t").topic_id;
    client.delete_topic("t");
    client.create_topic("t", 1, &[]);
    assert_ne!(client.describe("t").topic_id, old_id);
    assert_eq!(client.append("t", &Batch::of(["new"])), 0);
    assert_eq!(client.values("t"), ["new"]);
    assert_eq!(overrides(&mut client, "t"), [""; 0]);
}

#[test]
fn deletion_can_be_turned_off() {
    let broker = Setup::new().set("delete.topic.enable", false).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let request = DeleteTopicsRequest::default().with_topic_names(vec![text("t")]);
    assert_eq!(error(client.call(2, &request).responses[0].error_code), Some(InvalidRequest));
    assert_eq!(
        error(client.call(3, &request).responses[0].error_code),
        Some(TopicDeletionDisabled)
    );
    assert_eq!(topic_names(&mut client), ["t"]);
}

#[test]
fn a_config_is_described_with_its_synonyms_type_and_meaning() {
    let broker = Setup::new().set("log.retention.minutes", 2).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("retention.ms", "5")]);
    let configs = describe(&mut client, TOPIC, "t").configs;
    let retention = configs.iter().find(|config| &*config.name == "retention.ms").unwrap();
    let synonyms: Vec<_> = (retention.synonyms.iter())
        .map(|synonym| (&*synonym.name, synonym.value.as_deref().unwrap(), synonym.source))
        .collect();
    assert_eq!(
        synonyms,
        [
            ("retention.ms", "5", FROM_TOPIC),
            ("log.retention.minutes", "2", FROM_BROKER),
            ("log.retention.ms", "604800000", FROM_DEFAULT),
        ]
    );
    const LONG: i8 = 5;
    assert_eq!((retention.config_type, retention.read_only), (LONG, false));
    assert!(retention.documentation.as_ref().unwrap().contains("kept"));
    let missing = describe(&mut client, TOPIC, "missing");
    assert_eq!(error(missing.error_code), Some(UnknownTopicOrPartition));
}

#[test]
fn a_resource_that_is_named_many_times_is_described_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let mut resources = vec![resource(TOPIC, "t", Some(&["segment.ms", "unknown"])); 5000];
    resources.push(resource(TOPIC, "t", Some(&["retention.ms"])));
    let results =
        client.call(4, &DescribeConfigsRequest::default().with_resources(resources)).results;
    assert_eq!(results.len(), 1);
    let names: Vec<_> = results[0].configs.iter().map(|config| &*config.name).collect();
    assert_eq!(names, ["retention.ms", "segment.ms"]);
}

#[test]
fn the_brokers_settings_are_described_and_keep_their_secrets() {
    let broker =
        Setup::new().set("num.partitions", 4).env("AWS_SECRET_ACCESS_KEY", "hunter2").start();
    let mut client = broker.client();
    let described = describe(&mut client, BROKER, "1");
    assert!(!format!("{described:?}").contains("hunter2"));
    let setting = |name: &str| {
        let found = described.configs.iter().find(|config| &*config.name == name).unwrap();
        assert_eq!(found.read_only, !name.starts_with("log."));
        (found.value.as_deref(), found.config_source, found.is_sensitive)
    };
    assert_eq!(setting("num.partitions"), (Some("4"), FROM_BROKER, false));
    assert_eq!(setting("log.cleanup.policy"), (Some("delete"), FROM_DEFAULT, false));
    assert_eq!(setting("tier.s3.secret.access.key"), (None, FROM_BROKER, true));

    let cluster_wide = describe(&mut client, BROKER, "");
    assert_eq!((cluster_wide.error_code, cluster_wide.configs.len()), (0, 0));
    assert_eq!(error(describe(&mut client, BROKER, "2").error_code), Some(InvalidRequest));
    assert_eq!(error(describe(&mut client, 8, "1").error_code), Some(InvalidRequest));
    let request = edits(BROKER, "1", &[(SET, "num.partitions", Some("2"))]);
    assert_refused(send_edits(&mut client, &request), InvalidRequest, "--set");
}

#[test]
fn an_altered_config_takes_effect_at_once_and_survives_a_crash() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let large = Batch::of([noise(1, 2000)]);
    client.append("t", &large);
    client.set_topic_config("t", "max.message.bytes", "1000");
    assert_eq!(error(client.produce("t", 0, &large).error_code), Some(MessageTooLarge));

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(overrides(&mut client, "t"), ["max.message.bytes=1000"]);
    edit(&mut client, "t", &[(DELETE, "max.message.bytes", None)]).unwrap();
    assert_eq!(client.append("t", &large), 1);
}

#[test]
fn lists_are_edited_starting_from_their_default() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    for (operation, items, expected) in [
        (APPEND, "compact", "delete,compact"),
        (APPEND, "compact, delete", "delete,compact"),
        (SUBTRACT, "delete", "compact"),
        (SUBTRACT, "compact", ""),
    ] {
        edit(&mut client, "t", &[(operation, "cleanup.policy", Some(items))]).unwrap();
        assert_eq!(overrides(&mut client, "t"), [format!("cleanup.policy={expected}")]);
    }
}

#[test]
fn one_wrong_edit_keeps_the_others_from_being_made() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let fine = (SET, "segment.ms", Some("5"));
    for (wrong, expected, words) in [
        ((SET, "retention.msec", Some("1")), InvalidConfig, "did you mean retention.ms?"),
        ((SET, "retention.ms", Some("soon")), InvalidConfig, "a whole number"),
        ((APPEND, "retention.ms", Some("1")), InvalidConfig, "not a list"),
        ((APPEND, "cleanup.policy", Some("shred")), InvalidConfig, "a list of"),
        ((SET, "retention.ms", None), InvalidRequest, "no value"),
        ((9, "retention.ms", Some("1")), InvalidRequest, "unknown operation"),
        (fine, InvalidRequest, "twice"),
    ] {
        assert_refused(edit(&mut client, "t", &[fine, wrong]), expected, words);
    }
    let mut repeated = edits(TOPIC, "t", &[fine]);
    repeated.resources.extend(repeated.resources.clone());
    assert_refused(send_edits(&mut client, &repeated), InvalidRequest, "more than once");
    assert_refused(edit(&mut client, "missing", &[fine]), UnknownTopicOrPartition, "");
    assert_eq!(overrides(&mut client, "t"), [""; 0]);
}

#[test]
fn the_older_alteration_replaces_every_override() {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("retention.ms", "-1")]);
    for (version, value, expected) in
        [(0, Some("1"), None), (1, Some("2"), None), (2, None, Some(InvalidRequest))]
    {
        let config = AlterableConfig::default().with_name(text("segment.ms"));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(text("t"))
            .with_configs(vec![config.with_value(value.map(text))]);
        let response =
            client.call(version, &AlterConfigsRequest::default().with_resources(vec![resource]));
        assert_eq!(error(response.responses[0].error_code), expected);
    }
    assert_eq!(overrides(&mut client, "t"), ["segment.ms=2"]);
}

#[test]
fn a_topic_stays_tiered_when_the_brokers_default_changes() {
    let broker = Setup::new().tiered().start();
    broker.client().create_topic("before", 1, &[]);
    let broker = broker.stop().set("confluent.tier.enable", false).start();
    let mut client = broker.client();
    client.create_topic("after", 1, &[]);
    let mut tiered = |topic| {
        let configs = describe(&mut client, TOPIC, topic).configs;
        let config = configs.iter().find(|config| &*config.name == "remote.storage.enable");
        config.unwrap().value.as_deref() == Some("true")
    };
    assert!(tiered("before") && !tiered("after"));

    let stop = (SET, "remote.storage.enable", Some("false"));
    assert_refused(edit(&mut client, "before", &[stop]), InvalidConfig, "delete.on.disable");
    edit(&mut client, "before", &[stop, (SET, "remote.log.delete.on.disable", Some("true"))])
        .unwrap();
}

#[test]
fn the_cluster_is_described_as_metadata_describes_it() {
    let broker = Setup::new().flag("--advertise", "kafka.test:19092").start();
    let mut client = broker.client();
    let metadata = client.call(12, &metadata_request(&[]));
    for version in 0..=2 {
        let cluster = client.call(version, &DescribeClusterRequest::default());
        assert_eq!(Some(&cluster.cluster_id), metadata.cluster_id.as_ref());
        assert_eq!(cluster.controller_id, metadata.controller_id);
        let [only] = &cluster.brokers[..] else { panic!("{cluster:?}") };
        assert_eq!((only.broker_id.0, &*only.host, only.port), (1, "kafka.test", 19092));
    }
    for (endpoint_type, expected) in [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)] {
        let request = DescribeClusterRequest::default().with_endpoint_type(endpoint_type);
        assert_eq!(error(client.call(1, &request).error_code), Some(expected));
    }
}

#[test]
fn every_version_that_the_test_client_speaks_works() {
    let broker = Broker::start();
    let mut client = broker.client();
    for step in 0..=5 {
        let request = CreateTopicsRequest::default().with_topics(vec![topic("t", 1, 1)]);
        assert_eq!(client.call(2 + step, &request).topics[0].error_code, 0);
        assert_eq!(client.call(step.min(3), &growth("t", 2, None)).results[0].error_code, 0);
        let request = edits(TOPIC, "t", &[(SET, "segment.ms", Some("5"))]);
        assert_eq!(client.call(step.min(1), &request).responses[0].error_code, 0);
        let resources = vec![resource(TOPIC, "t", Some(&["segment.ms"]))];
        let request = DescribeConfigsRequest::default().with_resources(resources);
        let described = client.call(step.clamp(1, 4), &request);
        assert_eq!(described.results[0].configs[0].value.as_deref(), Some("5"));
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text("t")]);
        assert_eq!(client.call(step.max(1), &request).responses[0].error_code, 0);
    }
}
