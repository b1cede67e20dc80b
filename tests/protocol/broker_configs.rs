//! Broker configs that are altered at run time, and what becomes of topics under them.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::ListConfigResourcesRequest;

use crate::admin::*;
use crate::harness::*;

const ALL: &str = "";

fn set(client: &mut Client, broker: &str, name: &str, value: &str) -> Outcome {
    send_edits(client, &edits(BROKER, broker, &[(SET, name, Some(value))]))
}

fn unset(client: &mut Client, broker: &str, name: &str) -> Outcome {
    send_edits(client, &edits(BROKER, broker, &[(DELETE, name, None)]))
}

/// A config's value and source.
#[track_caller]
fn in_force(client: &mut Client, kind: i8, resource: &str, name: &str) -> (String, i8) {
    let configs = describe(client, kind, resource).configs;
    let config = configs.iter().find(|config| &*config.name == name).unwrap();
    (config.value.as_deref().unwrap().to_owned(), config.config_source)
}

#[test]
fn each_source_beats_the_next_for_topics_and_every_broker_and_survives_a_crash() {
    let broker = Setup::new().volumes(2).set("log.retention.hours", 1).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[("retention.ms", "1")]);
    set(&mut client, "2", "log.retention.ms", " 2").unwrap();
    set(&mut client, ALL, "log.retention.ms", "3").unwrap();

    let broker = broker.kill().start();
    assert!(broker.log().contains("log.retention.hours does not count"));
    let mut client = broker.client();
    let configs = describe(&mut client, TOPIC, "t").configs;
    let synonyms = &configs.iter().find(|it| &*it.name == "retention.ms").unwrap().synonyms;
    assert_eq!(
        Vec::from_iter(synonyms.iter().map(|it| (&*it.name, it.value.as_deref(), it.source))),
        [
            ("retention.ms", Some("1"), FROM_TOPIC),
            ("log.retention.ms", Some("2"), FROM_THIS_BROKER),
            ("log.retention.ms", Some("3"), FROM_ALL_BROKERS),
            ("log.retention.hours", Some("1"), FROM_BROKER),
            ("log.retention.ms", Some("604800000"), FROM_DEFAULT),
        ]
    );
    assert_eq!(describe(&mut client, BROKER, ALL).configs.len(), 1);
    assert_eq!(in_force(&mut client, BROKER, ALL, "log.retention.ms").0, "3");

    edit(&mut client, "t", &[(DELETE, "retention.ms", None)]).unwrap();
    for (value, source, holder) in
        [("2", FROM_THIS_BROKER, "1"), ("3", FROM_ALL_BROKERS, ALL), ("3600000", FROM_BROKER, ALL)]
    {
        let expected = (value.to_owned(), source);
        assert_eq!(in_force(&mut client, TOPIC, "t", "retention.ms"), expected);
        for id in ["1", "2"] {
            assert_eq!(in_force(&mut client, BROKER, id, "log.retention.ms"), expected);
        }
        unset(&mut client, holder, "log.retention.ms").unwrap();
    }
}

#[test]
fn a_default_takes_effect_at_once_in_the_core_and_in_policies() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("plain", 1, &[]);
    client.create_topic("own", 1, &[("max.message.bytes", "5000"), ("retention.ms", "-1")]);
    let large = Batch::of([noise(1, 2000)]);
    set(&mut client, "1", "message.max.bytes", "1000").unwrap();
    client.create_topic("later", 1, &[]);
    for (topic, expected) in
        [("plain", Some(MessageTooLarge)), ("later", Some(MessageTooLarge)), ("own", None)]
    {
        assert_eq!(error(client.produce(topic, 0, &large).error_code), expected);
    }

    set(&mut client, ALL, "compression.type", "gzip").unwrap();
    client.append("plain", &Batch::of([[b'a'; 500]]));
    let stored = client.fetch("plain", 0, 0).records.unwrap();
    assert_eq!(stored[field::ATTRIBUTES + 1] & 7, 1);

    set(&mut client, ALL, "log.retention.ms", "0").unwrap();
    eventually("retention follows", || client.offset("plain", EARLIEST) == 1);
    assert_eq!(client.offset("own", EARLIEST), 0);
}

#[test]
fn defaults_for_replicas_take_effect_at_once() {
    let broker = Setup::new().volumes(3).start();
    let mut client = broker.client_of(3);
    client.create_topic_on("t", &[&[1, 2]]);
    broker.volume("offline 2");
    set(&mut client, ALL, "min.insync.replicas", "2").unwrap();
    let refused = broker.client_of(1).produce("t", 0, &Batch::of(["a"]));
    assert_eq!(error(refused.error_code), Some(NotEnoughReplicas));
    unset(&mut client, ALL, "min.insync.replicas").unwrap();
    broker.client_of(1).append("t", &Batch::of(["a"]));

    broker.volume("offline 1 --accept-data-loss");
    broker.volume("online 2");
    assert_eq!(client.placement("t", 0).leader, -1);
    set(&mut client, ALL, "unclean.leader.election.enable", "true").unwrap();
    eventually("it is elected", || client.placement("t", 0).leader == 2);
}

#[test]
fn a_producers_expiry_can_be_altered() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let batch = Batch::of(["a"]).producer(client.new_producer(), 0, 0);
    assert_eq!([(); 2].map(|()| client.append("t", &batch)), [0, 0]);
    set(&mut client, ALL, "producer.id.expiration.ms", "1").unwrap();
    eventually("the producer is forgotten", || client.append("t", &batch) == 1);
}

#[test]
fn exactly_what_is_not_read_only_can_be_altered() {
    let broker = Setup::new().set("log.roll.hours", 5).start();
    let mut client = broker.client();
    let configs = describe(&mut client, BROKER, "1").configs;
    assert!(configs.iter().filter(|config| !config.read_only).count() > 40);
    for config in configs {
        let value = config.value.as_deref().unwrap_or("true");
        let outcome = set(&mut client, "1", &config.name, value);
        if config.read_only {
            assert_refused(outcome, InvalidRequest, "cannot be altered while Ottla runs");
        } else {
            outcome.unwrap();
            let expected = (value.to_owned(), FROM_THIS_BROKER);
            assert_eq!(in_force(&mut client, BROKER, "1", &config.name), expected);
        }
    }
}

#[test]
fn a_change_that_is_wrong_for_the_broker_or_for_any_topic_is_refused_whole() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("lagging", 1, &[("min.compaction.lag.ms", "10")]);
    client.create_topic(
        "tiered",
        1,
        &[("remote.storage.enable", "true"), ("local.retention.ms", "9")],
    );
    let fine = (SET, "log.cleaner.min.compaction.lag.ms", Some("5"));
    for (name, value, words) in [
        ("log.retention.ms", "soon", "a whole number"),
        ("log.retention.hours", "1", "but log.retention.ms can"),
        ("retention.ms", "1", "for all topics, use log.retention.ms"),
        ("log.retention.msec", "1", "did you mean log.retention.ms?"),
        ("log.cleaner.max.compaction.lag.ms", "4", "in the defaults for topics, min.compaction"),
        ("log.cleaner.max.compaction.lag.ms", "9", "in topic lagging, min.compaction"),
        ("log.retention.ms", "8", "in topic tiered, local.retention.ms (9)"),
        ("log.cleanup.policy", "compact", "in topic tiered, a compacted topic cannot be tiered"),
    ] {
        for is_rehearsal in [true, false] {
            let request = edits(BROKER, ALL, &[fine, (SET, name, Some(value))]);
            let outcome = send_edits(&mut client, &request.with_validate_only(is_rehearsal));
            assert_refused(outcome, InvalidRequest, words);
        }
    }
    assert!(describe(&mut client, BROKER, ALL).configs.is_empty());

    // A topic that a restart has made invalid does not stand in the way.
    let broker = broker.stop().set("log.retention.ms", 8).start();
    send_edits(&mut broker.client(), &edits(BROKER, ALL, &[fine])).unwrap();
}

#[test]
fn a_list_is_edited_starting_from_what_is_in_force() {
    let broker = Setup::new().set("compression.allowed.types", "lz4").start();
    let mut client = broker.client();
    let name = "compression.allowed.types";
    for (id, operation, items, expected) in
        [(ALL, APPEND, "gzip", "lz4,gzip"), ("1", SUBTRACT, "lz4", "gzip")]
    {
        send_edits(&mut client, &edits(BROKER, id, &[(operation, name, Some(items))])).unwrap();
        assert_eq!(in_force(&mut client, BROKER, id, name).0, expected);
    }
}

#[test]
fn no_route_makes_a_compacted_topic_of_one_with_data_in_the_tier() {
    const HAS_DATA: &str = "data in the tier cannot be compacted";
    let broker = Setup::new().tiered().brisk().set("log.segment.bytes", 1 << 20).start();
    let mut client = broker.client();
    let compact = (SET, "cleanup.policy", Some("compact"));
    client.create_topic("empty", 1, &[]);
    edit(&mut client, "empty", &[compact]).unwrap();
    assert_eq!(in_force(&mut client, TOPIC, "empty", "remote.storage.enable").0, "false");
    let tiered = (SET, "remote.storage.enable", Some("true"));
    assert_refused(edit(&mut client, "empty", &[tiered]), InvalidConfig, "cannot be tiered");

    client.create_topic("t", 1, &[("local.retention.bytes", "1")]);
    let values = client.fill("t", 3);
    eventually("a segment is evicted", || client.offset("t", EARLIEST_LOCAL) == 2);
    let untier = [
        (SET, "remote.storage.enable", Some("false")),
        (SET, "remote.log.delete.on.disable", Some("true")),
    ];
    for changes in [&[compact][..], &[compact, untier[0], untier[1]]] {
        assert_refused(edit(&mut client, "t", changes), InvalidConfig, HAS_DATA);
    }
    for id in [ALL, "1"] {
        let outcome = set(&mut client, id, "log.cleanup.policy", "delete,compact");
        assert_refused(outcome, InvalidRequest, HAS_DATA);
    }
    let setup = broker.stop().set("log.cleanup.policy", "compact");
    assert!(setup.fail_to_start().contains("would compact topic t, which is tiered"));

    // Nor does taking away a value that has stood in the way of that setting.
    let broker = setup.set("log.cleanup.policy", "delete").start();
    set(&mut broker.client(), ALL, "log.cleanup.policy", "delete").unwrap();
    let broker = broker.stop().set("log.cleanup.policy", "compact").start();
    let mut client = broker.client();
    assert_refused(unset(&mut client, ALL, "log.cleanup.policy"), InvalidRequest, HAS_DATA);
    assert_eq!(client.values("t"), values);

    edit(&mut client, "t", &untier).unwrap();
    eventually("it may be compacted", || edit(&mut client, "t", &[compact]).is_ok());
    eventually("its objects are gone", || broker.setup.objects().is_empty());
}

#[test]
fn topics_and_brokers_are_listed_as_having_configs() {
    const GROUP: i8 = 32;
    let broker = Setup::new().volumes(2).start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let all = [(BROKER, "1"), (BROKER, "2"), (TOPIC, "t")];
    for (version, types, refusal, expected) in [
        (1, vec![], None, &all[..]),
        (1, vec![TOPIC, GROUP], None, &all[2..]),
        (1, vec![TOPIC, 3], Some(UnsupportedVersion), &[]),
        (0, vec![], None, &[]),
    ] {
        let request = ListConfigResourcesRequest::default().with_resource_types(types);
        let response = client.call(version, &request);
        let listed = response.config_resources.iter();
        assert_eq!(
            Vec::from_iter(listed.map(|it| (it.resource_type, &*it.resource_name))),
            expected
        );
        assert_eq!(error(response.error_code), refusal);
    }
    let request = edits(GROUP, "g", &[(SET, "consumer.session.timeout.ms", Some("50000"))]);
    assert_refused(send_edits(&mut client, &request), InvalidRequest, "group.* settings");
}

#[test]
fn replacing_one_brokers_configs_leaves_what_was_set_for_another() {
    use kafka_protocol::messages::AlterConfigsRequest;
    use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
    let broker = Setup::new().volumes(2).start();
    let mut client = broker.client();
    set(&mut client, "1", "log.retention.ms", "-1").unwrap();
    for (id, expected) in [("2", "-1"), ("2", "-1"), ("1", "604800000")] {
        let nothing =
            AlterConfigsResource::default().with_resource_type(BROKER).with_resource_name(text(id));
        let response =
            client.call(2, &AlterConfigsRequest::default().with_resources(vec![nothing]));
        assert_eq!(error(response.responses[0].error_code), None);
        assert_eq!(in_force(&mut client, BROKER, "1", "log.retention.ms").0, expected);
    }
}
