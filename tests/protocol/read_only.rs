//! `ottla serve --read-only` beside a writer, on a tier that is a directory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::groups::{commit, commit_request, committed};
use crate::harness::*;
use crate::restore::{beside, restore, url};
use crate::transactions::{Flow, Producer, TOPIC, init_request, read_committed};

fn writer() -> Setup {
    Setup::new().tiered().brisk().set("tier.upload.lag.ms", 200)
}

fn reader_of(writer: &Setup) -> Setup {
    Setup::new().read_only().flag("--tier", url(&writer.tier_dir()))
}

#[track_caller]
fn await_end(reader: &mut Client, topic: &str, end: i64) {
    eventually(&format!("{topic} ends at {end}"), || {
        reader.list_offset(topic, LATEST).offset == end
    });
}

/// Every file and directory, with the time of its last change.
fn tree(dir: &Path) -> BTreeMap<PathBuf, (i64, i64)> {
    let stat = dir.metadata().unwrap();
    let mut all = BTreeMap::from([(dir.to_owned(), (stat.ctime(), stat.ctime_nsec()))]);
    for entry in dir.read_dir().into_iter().flatten() {
        all.extend(tree(&entry.unwrap().path()));
    }
    all
}

fn delete_records_request(topic: &str, offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition::default().with_offset(offset)];
    let topic = DeleteRecordsTopic::default().with_name(text(topic)).with_partitions(partitions);
    DeleteRecordsRequest::default().with_topics(vec![topic])
}

fn grow_request(topic: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default().with_name(text(topic)).with_count(count);
    CreatePartitionsRequest::default().with_topics(vec![topic.with_assignments(None)])
}

fn end_of_epoch(client: &mut Client, topic: &str, epoch: i32) -> (i32, i64) {
    let partitions = vec![OffsetForLeaderPartition::default().with_leader_epoch(epoch)];
    let topic = OffsetForLeaderTopic::default().with_topic(text(topic)).with_partitions(partitions);
    let response = client.call(4, &OffsetForLeaderEpochRequest::default().with_topics(vec![topic]));
    let answer = &response.topics[0].partitions[0];
    (answer.leader_epoch, answer.end_offset)
}

fn config(client: &mut Client, topic: &str, name: &str) -> String {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text(topic))
        .with_configuration_keys(Some(vec![text(name)]));
    let response =
        client.call(4, &DescribeConfigsRequest::default().with_resources(vec![resource]));
    response.results[0].configs[0].value.clone().unwrap().to_string()
}

fn newest_manifest(writer: &Setup) -> PathBuf {
    files(&writer.tier_dir(), "manifest").pop().unwrap()
}

#[test]
fn it_serves_what_a_stopped_writer_left_refuses_every_change_and_touches_no_file() {
    let writer = writer().volumes(2).set("log.retention.hours", 1000).start();
    let start = now_ms() - 10_000;
    writer.client().create_topic("private", 1, &[("remote.storage.enable", "false")]);
    writer.client().create_topic_on(TOPIC, &[&[2, 1]]);
    let mut client = writer.client_of_leader(TOPIC, 0);
    client.set_topic_config(TOPIC, "max.message.bytes", "5000");
    client.append(TOPIC, &Batch::of(["a", "b", "c"]).timestamps([start, start + 20, start + 10]));
    commit(&mut client, 9, &commit_request("group", &[(TOPIC, 0, 2, "")]));
    let known = client.call(12, &metadata_request(&[TOPIC]));
    let writer = writer.stop();

    let reader = reader_of(&writer);
    let before = [tree(writer.root()), tree(reader.root())];
    let reader = reader.start();
    let mut client = reader.client();
    let listed = client.call(12, &MetadataRequest::default().with_topics(None));
    assert_eq!(listed.cluster_id, known.cluster_id);
    assert_eq!(
        Vec::from_iter(listed.topics.iter().map(|it| it.topic_id)),
        [known.topics[0].topic_id]
    );
    assert_eq!(
        client.placement(TOPIC, 0),
        Placement { leader: 1, replicas: vec![1], in_sync: vec![1] }
    );
    assert_eq!(client.values(TOPIC), ["a", "b", "c"]);
    let times = [EARLIEST, LATEST, start + 5, start + 21, MAX_TIMESTAMP];
    assert_eq!(times.map(|time| client.offset(TOPIC, time)), [0, 3, 1, -1, 1]);
    let configs = ["max.message.bytes", "retention.ms"].map(|it| config(&mut client, TOPIC, it));
    assert_eq!(configs, ["5000", "3600000000"]);

    assert_eq!(committed(&mut client, "group"), -1);
    assert_eq!(commit(&mut client, 9, &commit_request("group", &[(TOPIC, 0, 1, "")])), [None]);
    assert_eq!(committed(&mut client, "group"), 1);

    let batch = Batch::of(["d"]).producer(client.new_producer(), 0, 0);
    let refusal = client.produce(TOPIC, 0, &batch);
    assert!(refusal.error_message.unwrap().contains("--read-only"));
    let new = CreatableTopic::default().with_name(text("new")).with_num_partitions(1);
    let create = CreateTopicsRequest::default().with_topics(vec![new.with_replication_factor(1)]);
    let delete = DeleteTopicsRequest::default().with_topic_names(vec![text(TOPIC)]);
    let resource = |kind, name| {
        AlterConfigsResource::default().with_resource_type(kind).with_resource_name(text(name))
    };
    let alter =
        AlterConfigsRequest::default().with_resources(vec![resource(2, TOPIC), resource(4, "")]);
    let altered = client.call(2, &alter).responses;
    let moved = ReassignableTopic::default().with_name(text(TOPIC)).with_partitions(vec![
        ReassignablePartition::default().with_replicas(Some(broker_ids(&[1]))),
    ]);
    let reassign = AlterPartitionReassignmentsRequest::default().with_topics(vec![moved]);
    let codes = [
        refusal.error_code,
        client.call(7, &create).topics[0].error_code,
        client.call(5, &delete).responses[0].error_code,
        client.call(3, &grow_request(TOPIC, 2)).results[0].error_code,
        client.call(2, &delete_records_request(TOPIC, 1)).topics[0].partitions[0].error_code,
        altered[0].error_code,
        altered[1].error_code,
        client.call(0, &reassign).responses[0].partitions[0].error_code,
    ];
    assert_eq!(codes.map(error), [Some(PolicyViolation); 8]);
    let init = client.call(4, &init_request("id", 60_000));
    assert_eq!(error(init.error_code), Some(TransactionalIdAuthorizationFailed));
    for topic in client.call(12, &metadata_request(&["new", "__consumer_offsets"])).topics {
        assert_eq!(error(topic.error_code), Some(UnknownTopicOrPartition));
    }
    for route in [
        "PUT /api/v1/policies/p",
        "POST /api/v1/topics/orders/undelete",
        "POST /api/v1/volumes",
        "POST /kafkacruisecontrol/rebalance?dryrun=false",
    ] {
        let (status, body) = reader.request(&format!("{route} HTTP/1.0\r\n"), b"");
        assert!(status == 403 && body.contains("--read-only"), "{route}: {status} {body}");
    }
    for page in ["healthz", "api/v1/volumes", "api/v1/policies", "kafkacruisecontrol/load"] {
        reader.get(&format!("/{page}"));
    }
    let dirs = client.call(4, &DescribeLogDirsRequest::default().with_topics(None)).results;
    assert_eq!(
        (error(dirs[0].error_code), dirs[0].topics[0].partitions[0].partition_size),
        (None, 0)
    );

    assert_eq!(client.values(TOPIC), ["a", "b", "c"]);
    let reader = reader.stop();
    assert_eq!([tree(writer.root()), tree(reader.root())], before);
}

#[test]
fn it_follows_records_topics_configs_and_retention() {
    let writer = writer().start();
    let reader = reader_of(&writer.setup).start();
    let (mut producer, mut client) = (writer.client(), reader.client());
    producer.create_topic(TOPIC, 1, &[]);
    await_end(&mut client, TOPIC, 0);
    for (offset, value) in (0..).zip(["a", "b"]) {
        let poll = client.send(FETCH_VERSION, &long_poll(TOPIC, &[(0, offset)]));
        client.assert_silent();
        producer.append(TOPIC, &Batch::of([value]));
        let arrived = records(&client.receive(poll).responses[0].partitions[0].records);
        assert_eq!(arrived[0].value.as_ref().unwrap(), value);
    }

    producer.call(3, &grow_request(TOPIC, 2));
    producer.produce(TOPIC, 1, &Batch::of(["c"]));
    producer.set_topic_config(TOPIC, "retention.ms", "86400000");
    producer.call(2, &delete_records_request(TOPIC, 1));
    eventually("the log's start follows", || client.offset(TOPIC, EARLIEST) == 1);
    assert_eq!(error(client.fetch(TOPIC, 0, 0).error_code), Some(OffsetOutOfRange));
    assert_eq!(client.values(TOPIC), ["b"]);
    assert_eq!(config(&mut client, TOPIC, "retention.ms"), "86400000");
    eventually("the new partition is served", || client.fetch(TOPIC, 1, 0).high_watermark == 1);
    assert_eq!(client.consume(TOPIC, 1, 0)[0].value.as_ref().unwrap(), "c");

    producer.set_topic_config(TOPIC, "retention.ms", "1");
    eventually("retention takes the rest", || client.offset(TOPIC, EARLIEST) == 2);
    assert_eq!(client.offset(TOPIC, LATEST), 2);

    commit(&mut client, 9, &commit_request("group", &[(TOPIC, 0, 2, "")]));
    let poll = client.send(FETCH_VERSION, &long_poll(TOPIC, &[(0, 2)]));
    client.assert_silent();
    producer.delete_topic(TOPIC);
    producer.create_topic(TOPIC, 1, &[]);
    producer.append(TOPIC, &Batch::of(["anew"]));
    let ended = client.receive(poll).responses[0].partitions[0].error_code;
    assert_eq!(error(ended), Some(UnknownTopicOrPartition));
    await_end(&mut client, TOPIC, 1);
    assert_eq!((client.values(TOPIC), committed(&mut client, "group")), (vec!["anew".into()], -1));
}

#[test]
fn read_committed_waits_at_an_open_transaction_and_skips_aborted_ones() {
    let writer = writer().start();
    let reader = reader_of(&writer.setup).start();
    let (producer, client) = (&mut writer.client(), &mut reader.client());
    producer.create_topic(TOPIC, 1, &[]);
    let [mut kind, mut fickle] =
        ["kind", "fickle"].map(|it| Producer::new(producer, it, Flow::Classic));
    kind.send(producer, 0, "first");
    kind.commit(producer);
    fickle.send(producer, 0, "uploaded while it was open");
    kind.send(producer, 0, "second");
    kind.commit(producer);
    await_end(client, TOPIC, 5);
    assert_eq!(client.fetch(TOPIC, 0, 0).last_stable_offset, 2);
    assert_eq!(read_committed(client, TOPIC, 0, 0), ["first"]);

    let poll = client.send(FETCH_VERSION, &long_poll(TOPIC, &[(0, 2)]).with_isolation_level(1));
    fickle.abort(producer);
    assert_eq!(client.receive(poll).responses[0].partitions[0].last_stable_offset, 6);
    assert_eq!(read_committed(client, TOPIC, 0, 0), ["first", "second"]);
}

#[test]
fn it_serves_the_copies_of_a_compacted_topic_as_compaction_replaces_them() {
    let writer = writer().set("log.cleaner.backoff.ms", 20).start();
    let reader = reader_of(&writer.setup).start();
    let (producer, client) = (&mut writer.client(), &mut reader.client());
    let compacted = [("cleanup.policy", "compact"), ("min.compaction.lag.ms", "3600000")];
    producer.create_topic(TOPIC, 1, &compacted);
    for value in ["a=1", "b=1", "a=2"] {
        producer.append(TOPIC, &Batch::of([value]).key(&value[..1]));
    }
    await_end(client, TOPIC, 3);
    assert_eq!(client.values(TOPIC), ["a=1", "b=1", "a=2"]);

    producer.set_topic_config(TOPIC, "min.compaction.lag.ms", "0");
    let first = |client: &mut Client| {
        records(&client.fetch(TOPIC, 0, 0).records).first().map(|it| it.offset)
    };
    eventually("the writer compacts", || first(producer) == Some(1));
    producer.append(TOPIC, &Batch::of(["c=1"]).key("c"));
    await_end(client, TOPIC, 4);
    eventually("the reader has the compacted copy", || first(client) == Some(1));
    let values = client.consume(TOPIC, 0, 1).into_iter().map(|it| it.value.unwrap());
    assert_eq!(Vec::from_iter(values), ["b=1", "a=2", "c=1"]);
}

#[test]
fn a_take_over_from_an_older_state_of_the_tier_shows_as_a_truncation() {
    let writer = writer().start();
    writer.client().create_topic(TOPIC, 1, &[]);
    writer.client().append(TOPIC, &Batch::of(["kept"]));
    let writer = writer.stop();
    let (tier, older) = (writer.tier_dir(), writer.root().join("older"));
    assert!(Command::new("cp").arg("-a").args([&tier, &older]).status().unwrap().success());
    let writer = writer.start();
    writer.client().append(TOPIC, &Batch::of(["lost", "lost too"]));
    let writer = writer.stop();
    let reader = reader_of(&writer).start();
    let mut client = reader.client();
    assert_eq!(client.values(TOPIC), ["kept", "lost", "lost too"]);
    let epoch = client.describe(TOPIC).partitions[0].leader_epoch;
    let poll = client.send(FETCH_VERSION, &long_poll(TOPIC, &[(0, 3)]));
    client.assert_silent();

    renameat_with(CWD, &tier, CWD, &older, RenameFlags::EXCHANGE).unwrap();
    let cut_off = client.receive(poll).responses[0].partitions[0].error_code;
    assert_eq!(error(cut_off), Some(NotLeaderOrFollower));
    let successor = beside(&writer).set("tier.upload.lag.ms", 200);
    restore(&tier, &successor.data_dir(), &["--take-over"]).unwrap();
    let successor = successor.start();
    successor.client().append(TOPIC, &Batch::of(["new"]));
    await_end(&mut client, TOPIC, 2);
    assert_eq!(client.values(TOPIC), ["kept", "new"]);
    assert!(client.describe(TOPIC).partitions[0].leader_epoch > epoch);
    assert_eq!(end_of_epoch(&mut client, TOPIC, epoch), (epoch, 1));
}

#[test]
fn it_keeps_its_last_view_while_the_tier_is_gone_too_new_or_another_clusters() {
    let writer = writer().start();
    writer.client().create_topic(TOPIC, 1, &[]);
    writer.client().append(TOPIC, &Batch::of(["a"]));
    let writer = writer.stop();
    let (tier, away) = (writer.tier_dir(), writer.root().join("away"));
    let reader = reader_of(&writer).start();
    let (mut client, age) = (reader.client(), || reader.metric("ottla_view_age_seconds", &[]));
    let written = reader.metric("ottla_view_timestamp_seconds", &[]) as i64;
    assert!((0..600).contains(&(now_ms() / 1000 - written)), "{written}");

    fs::rename(&tier, &away).unwrap();
    assert!(reader_of(&writer).fail_to_start().contains("cannot use the tier"));
    assert!(!tier.exists());
    eventually("its object is missed", || {
        error(client.fetch(TOPIC, 0, 0).error_code) == Some(KafkaStorageError)
    });
    eventually("it says so", || age() >= 2.0 && reader.log().contains("has no manifest"));
    let (status, verdict) = reader.request("GET /readyz HTTP/1.0\r\n", b"");
    assert!(status == 503 && verdict.starts_with("unready\nview_stale: "), "{verdict}");
    assert_eq!(reader.get("/healthz"), "ok\n");
    fs::create_dir(&tier).unwrap();
    assert!(reader_of(&writer).fail_to_start().contains("has no manifest"));

    beside(&writer).start().stop();
    eventually("it says so", || reader.log().contains("now belongs to cluster"));
    renameat_with(CWD, &tier, CWD, &away, RenameFlags::EXCHANGE).unwrap();
    eventually("it follows again", || reader.log().contains("following the tier again"));
    eventually("its view is fresh", || age() < 2.0);
    reader.get("/readyz");

    let mut bytes = fs::read(newest_manifest(&writer)).unwrap();
    bytes[11] = 2;
    fs::write(writer.root().join("next"), bytes).unwrap();
    // Under the number that it knows, as in a bucket that was rolled back and written again.
    fs::rename(writer.root().join("next"), newest_manifest(&writer)).unwrap();
    eventually("it says so", || reader.log().contains("has format version 2"));
    assert!(reader_of(&writer).fail_to_start().contains("has format version 2"));
    assert_eq!(client.values(TOPIC), ["a"]);

    assert!(Setup::new().read_only().fail_to_start().contains("give that one's --tier"));
}
