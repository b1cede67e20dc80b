//! The policies in `policies/`, loaded as the manual says.

use kafka_protocol::messages::OffsetCommitRequest;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::records::Compression;

use super::*;

fn commit(client: &mut Client, group: &str, topic: &str, offset: i64) {
    let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic =
        OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    let request =
        OffsetCommitRequest::default().with_group_id(text(group)).with_topics(vec![topic]);
    assert_eq!(client.call(7, &request).topics[0].partitions[0].error_code, 0);
}

#[test]
fn every_command_in_their_manual_works() {
    let broker = Broker::start();
    let manual = fs::read_to_string(repository().join("docs/shipped-policies.md")).unwrap();
    for line in manual.lines().filter_map(|line| line.strip_prefix("ottla policy load ")) {
        let arguments = line.replace('\'', "");
        offline(&format!("check {arguments}")).unwrap();
        broker.policy(&format!("load {arguments}"));
    }
    assert_eq!(broker.policy_json("list").as_array().unwrap().len(), 5 + 4);
}

#[test]
fn consumed_waits_for_every_group_unless_a_ceiling_is_reached() {
    let broker = Setup::new().brisk().start();
    broker.policy("load policies/consumed.wasm --param groups=billing,audit");
    let mut client = broker.client();
    client.create_topic("jobs", 1, &[SMALL_SEGMENTS, ("retention.ms", "1")]);
    let values = client.fill("jobs", 12);
    commit(&mut client, "billing", "jobs", 12);
    commit(&mut client, "bystander", "jobs", 12);
    await_a_whole_pass(&broker, "retention", "consumed");
    assert_eq!(client.values("jobs"), values);

    commit(&mut client, "audit", "jobs", 5);
    eventually("what both have read goes", || client.offset("jobs", EARLIEST) == 4);
    await_a_whole_pass(&broker, "retention", "consumed");
    assert_eq!(client.values("jobs"), values[4..]);
    assert_mentions(&broker.policy("decisions --topic jobs --offset 0"), "audit");

    client.set_topic_config("jobs", "policy.param.max_bytes", &(3 * FILLER_BYTES).to_string());
    eventually("the ceiling is kept", || client.offset("jobs", EARLIEST) == 8);
}

#[test]
fn disk_budget_takes_from_the_lowest_priority_first() {
    let broker = Setup::new().brisk().set("policy.retention.grace.ms", 0).start();
    let mut client = broker.client();
    let topics = [("orders", "9"), ("clicks", "5"), ("debug", "1")];
    for (topic, priority) in topics {
        client.create_topic(topic, 1, &[SMALL_SEGMENTS, ("policy.param.priority", priority)]);
        client.fill(topic, 6);
    }
    broker.policy(&format!("load policies/disk-budget.wasm --param budget={}", 11 * FILLER_BYTES));
    await_a_whole_pass(&broker, "retention", "disk-budget");
    assert_eq!(topics.map(|(topic, _)| client.offset(topic, EARLIEST)), [0, 2, 6]);
    let files = topics.iter().flat_map(|(topic, _)| broker.setup.segments(topic));
    assert!(
        files.map(|file| fs::metadata(file).unwrap().len()).sum::<u64>()
            <= 11 * FILLER_BYTES as u64
    );
}

#[test]
fn hold_overrules_the_default_and_other_policies_until_it_is_unloaded() {
    let broker = Setup::new().brisk().start();
    broker.policy("load policies/hold.wasm --topics held-.*");
    broker.policy("load policies/disk-budget.wasm --topics .*-2 --param budget=1");
    let broker = broker.kill().start();
    let mut client = broker.client();
    let topics = ["held-1", "held-2", "free-1", "free-2"];
    for topic in topics {
        client.create_topic(topic, 1, &[SMALL_SEGMENTS, ("retention.ms", "1")]);
        client.fill(topic, 4);
    }
    await_a_whole_pass(&broker, "retention", "hold");
    assert_eq!(topics.map(|topic| client.offset(topic, EARLIEST)), [0, 0, 4, 4]);
    broker.policy("unload hold");
    eventually("the rest goes", || topics.map(|topic| client.offset(topic, EARLIEST)) == [4; 4]);

    // That may have been a slip, so for once the default's deletions can be undone.
    broker.policy("load policies/hold.wasm");
    for (topic, start) in [("held-1", 0), ("free-1", 4)] {
        broker.policy(&format!("undelete {topic}"));
        assert_eq!(client.offset(topic, EARLIEST), start);
    }
}

#[test]
fn follow_readers_keeps_what_a_lagging_reader_needs() {
    let broker = Setup::new().brisk().tiered().start();
    let (mut client, mut reader) = (broker.client(), broker.client());
    client.create_topic("t", 1, &[SMALL_SEGMENTS]);
    let values = client.fill("t", 10);
    reader.fetch("t", 0, 5);
    // However full this machine's disk is.
    broker.policy("load policies/follow-readers.wasm --param idle=0s --param max_usage=100%");
    eventually("all is uploaded", || client.offset("t", LATEST_TIERED) >= 7);
    eventually("what is behind the reader goes", || client.offset("t", EARLIEST_LOCAL) == 4);
    await_a_whole_pass(&broker, "hotset", "follow-readers");
    assert_eq!(client.offset("t", EARLIEST_LOCAL), 4);

    drop(reader);
    eventually("the rest goes with the reader", || client.offset("t", EARLIEST_LOCAL) == 10);
    assert_eq!(client.values("t"), values);
}

#[test]
fn follow_readers_evicts_the_coldest_first_under_disk_pressure() {
    let setup = Setup::new().brisk().tiered();
    let config = setup.root().join("ottla.toml");
    fs::write(&config, format!("[[volume]]\ncapacity = {}", 20 * FILLER_BYTES)).unwrap();
    let broker = setup.flag("--config", config).start();
    let mut client = broker.client();
    for topic in ["warm", "cold"] {
        client.create_topic(topic, 1, &[SMALL_SEGMENTS]);
        client.fill(topic, 7);
        eventually("it is uploaded", || client.offset(topic, LATEST_TIERED) == 5);
    }
    // The older topic is the one that was used last.
    client.values("warm");
    broker.policy("load policies/follow-readers.wasm --param max_usage=55%");
    eventually("room is made", || client.offset("cold", EARLIEST_LOCAL) == 4);
    await_a_whole_pass(&broker, "hotset", "follow-readers");
    assert_eq!(["warm", "cold"].map(|topic| client.offset(topic, EARLIEST_LOCAL)), [0, 4]);
}

#[test]
fn adaptive_compresses_only_what_shrinks_and_only_as_the_topic_allows() {
    let broker = Broker::start();
    broker.policy("load policies/adaptive.wasm --param min_speed=1");
    let mut client = broker.client();
    let lines = Vec::from_iter(
        (0..500).map(|n| format!(r#"{{"level":"info","request":{n}}}"#).into_bytes()),
    );
    for (topic, allowed, values, expected) in [
        ("text", "lz4", lines.clone(), Compression::Lz4),
        ("cautious", "", lines, Compression::None),
        ("noise", "lz4,zstd", vec![noise(1, 16 << 10)], Compression::None),
    ] {
        client.create_topic(topic, 1, &[("compression.allowed.types", allowed)]);
        let batch = Batch::of(&values);
        eventually("it is sampled", || {
            client.append(topic, &batch);
            broker
                .policy(&format!("plan policies/adaptive.wasm --topics {topic}"))
                .contains("on append")
        });
        let offset = client.append(topic, &batch);
        assert_eq!(
            batches(&client.fetch(topic, 0, offset).records)[0].compression,
            expected,
            "{topic}"
        );
        assert_eq!(client.values(topic)[offset as usize..], values);
    }
}
