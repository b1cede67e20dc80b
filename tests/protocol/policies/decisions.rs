//! A module in the policy directory changes what the broker stores, and a bad one loses nothing.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::CreateTopicsRequest;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::records::Compression;

use super::*;

/// Writes the policy `mine`.
fn install(setup: &Setup, module: &[u8], settings: &str) {
    let directory = setup.data_dir().join("policies");
    fs::create_dir_all(&directory).unwrap();
    for (file, contents) in [("mine.toml", settings.as_bytes()), ("mine.wasm", module)] {
        fs::write(directory.join(".new"), contents).unwrap();
        fs::rename(directory.join(".new"), directory.join(file)).unwrap();
    }
}

fn start_with(setup: Setup, module: &[u8], settings: &str) -> Broker {
    install(&setup, module, settings);
    setup.brisk().start()
}

fn uninstall(setup: &Setup) {
    fs::remove_file(setup.data_dir().join("policies/mine.wasm")).unwrap();
}

#[test]
fn swapping_the_retention_module_deletes_different_data() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("limited", 1, &[SMALL_SEGMENTS, ("retention.bytes", "1500000")]);
    client.create_topic("unlimited", 1, &[SMALL_SEGMENTS]);
    let mut limited = client.fill("limited", 8);
    let unlimited = client.fill("unlimited", 12);
    eventually("the default deletes by size", || client.offset("limited", EARLIEST) == 4);
    assert_eq!(client.values("unlimited"), unlimited);

    install(&broker.setup, KEEP_NEWEST, "parameters.records = 8");
    eventually("the module deletes by count", || client.offset("unlimited", EARLIEST) == 4);
    assert_eq!(client.values("unlimited"), unlimited[4..]);
    limited.extend(client.fill("limited", 4));
    await_a_whole_pass(&broker, "retention", "mine");
    assert_eq!(client.values("limited"), limited[4..]);

    uninstall(&broker.setup);
    eventually("a pass finds it gone", || broker.log().contains("deletion is paused"));
    assert_eq!(broker.metric("ottla_policy_paused_topics", &[]), 2.0);
    assert_eq!(client.values("limited"), limited[4..]);
    broker.policy("unload mine");
    eventually("the default is back", || client.offset("limited", EARLIEST) == 8);
}

#[test]
fn what_a_module_deletes_is_out_of_sight_while_its_objects_stay() {
    let broker = start_with(Setup::new().tiered(), PUPPET, "parameters.upload_below = 4");
    let mut client = broker.client();
    client.create_topic("t", 1, &[SMALL_SEGMENTS]);
    let values = client.fill("t", 8);
    eventually("two segments are uploaded", || client.offset("t", LATEST_TIERED) == 3);

    install(&broker.setup, PUPPET, "parameters.delete_below = 6");
    eventually("they are in grace", || broker.metric("ottla_retention_grace_bytes", &[]) > 0.0);
    let offsets = [EARLIEST, EARLIEST_LOCAL, LATEST_TIERED, 0].map(|at| client.offset("t", at));
    assert_eq!(offsets, [6, 6, -1, 6]);
    assert_eq!(client.values("t"), values[6..]);
    assert_eq!(broker.setup.objects().len(), 2);
}

#[test]
fn a_retention_module_that_fails_deletes_nothing() {
    for (parameters, cause) in [
        ("{ delete_below = 2, fault = 'panic' }", "the strings are cut"),
        ("{ delete_below = 2, fault = 'deep-recursion' }", "overflowed its stack"),
        ("{ delete_below = 1000 }", "past the last stable offset"),
    ] {
        let broker = start_with(Setup::new(), PUPPET, &format!("parameters = {parameters}"));
        let mut client = broker.client();
        client.create_topic("t", 1, &[SMALL_SEGMENTS, ("retention.ms", "1")]);
        let values = client.fill("t", 6);
        await_a_whole_pass(&broker, "retention", "mine");
        assert_eq!(client.values("t"), values);
        assert!(counted(&broker, "failures", "retention", "mine") > 0.0);
        assert!(broker.log().contains(cause));
        broker.await_verdict("/readyz", 200, &["degraded", "policy_failing"]);
        broker.policy("unload mine");
        broker.await_verdict("/readyz", 200, &["ok"]);
    }
}

#[test]
fn a_pause_is_reported_from_its_start_to_its_end_though_no_pass_comes() {
    let broker = Broker::start();
    broker.client().create_topic("t", 1, &[]);
    // No policy can have this name.
    let file = broker.setup.data_dir().join("policies/mine \"2\".wasm");
    fs::write(&file, "").unwrap();
    broker.await_verdict("/readyz", 200, &["degraded", "policy_rejected", "retention_paused"]);
    assert_eq!(broker.metric("ottla_policy_rejected", &[r#"policy="mine \"2\"""#]), 1.0);
    fs::remove_file(&file).unwrap();
    broker.await_verdict("/readyz", 200, &["ok"]);
}

#[test]
fn a_module_that_is_damaged_at_the_start_pauses_deletion_until_it_is_removed() {
    let broker = start_with(Setup::new(), &KEEP_NEWEST[..1000], "topics = 'held'");
    let mut client = broker.client();
    let [held, _] = ["held", "other"].map(|topic| {
        client.create_topic(topic, 1, &[SMALL_SEGMENTS, ("retention.ms", "1")]);
        client.fill(topic, 4)
    });
    eventually("the other topic expires", || client.offset("other", EARLIEST) == 4);
    await_a_whole_pass(&broker, "retention", "default");
    assert_eq!(client.values("held"), held);
    assert!(broker.log().contains("deletion is paused while policy `mine` is missing or broken"));

    uninstall(&broker.setup);
    eventually("the held topic expires", || client.offset("held", EARLIEST) == 4);
}

#[test]
fn the_hotset_module_decides_what_is_uploaded_and_evicted() {
    let broker = start_with(Setup::new().tiered(), PUPPET, "parameters.upload_below = 4");
    let mut client = broker.client();
    // The default would upload all of this, and evict it at once.
    client.create_topic("t", 1, &[SMALL_SEGMENTS, ("local.retention.ms", "1")]);
    let values = client.fill("t", 8);
    eventually("two segments are uploaded", || client.offset("t", LATEST_TIERED) == 3);
    await_a_whole_pass(&broker, "hotset", "mine");
    assert_eq!((client.offset("t", LATEST_TIERED), client.offset("t", EARLIEST_LOCAL)), (3, 0));

    install(&broker.setup, PUPPET, "parameters.evict_below = 2");
    eventually("one segment is evicted", || client.offset("t", EARLIEST_LOCAL) == 2);
    assert_eq!(client.values("t"), values);

    broker.policy("unload mine");
    eventually("the default rolls and evicts the rest", || client.offset("t", EARLIEST_LOCAL) == 8);
    assert_eq!(client.values("t"), values);
}

#[test]
fn the_compression_module_decides_how_batches_are_stored() {
    let settings = "topics = 'mine-.*'\nparameters.append_codec = 3";
    let broker = start_with(Setup::new(), PUPPET, settings);
    let mut client = broker.client();
    for (topic, sent, stored) in [
        ("default", Codec::Lz4, Compression::Zstd),
        ("mine-allowed", Codec::Lz4, Compression::Lz4),
        // Neither the producer nor the topic chose LZ4, so the default decides.
        ("mine-refused", Codec::Gzip, Compression::Zstd),
    ] {
        client.create_topic(topic, 1, &[("compression.type", "zstd")]);
        client.append(topic, &Batch::of(["one", "two"]).codec(sent));
        assert_eq!(batches(&client.fetch(topic, 0, 0).records)[0].compression, stored, "{topic}");
        assert_eq!(client.values(topic), ["one", "two"]);
    }
    assert_eq!(counted(&broker, "failures", "compression", "mine"), 1.0);
}

#[test]
fn the_compression_module_decides_how_segments_are_uploaded() {
    let value = vec![b'x'; FILLER_BYTES];
    let [raw, gzipped] = [0, 1].map(|codec| {
        let settings = format!("parameters = {{ upload_below = 2, upload_codec = {codec} }}");
        let broker = start_with(Setup::new().tiered(), PUPPET, &settings);
        let mut client = broker.client();
        client.create_topic("t", 1, &[SMALL_SEGMENTS]);
        for _ in 0..3 {
            client.append("t", &Batch::of([&value]));
        }
        eventually("a segment is uploaded", || client.offset("t", LATEST_TIERED) == 1);
        fs::metadata(&broker.setup.objects()[0]).unwrap().len() as usize
    });
    assert!(raw > 2 * FILLER_BYTES && gzipped < raw / 10, "{raw} and {gzipped} bytes");
}

#[test]
fn the_placement_module_can_refuse_a_topic_but_not_misplace_one() {
    let settings = "topics = 'temp-.*'\nparameters.refuse = true";
    let broker = start_with(Setup::new(), PUPPET, settings);
    let mut client = broker.client();
    let topic = CreatableTopic::default()
        .with_name(text("temp-1"))
        .with_num_partitions(1)
        .with_replication_factor(1);
    let response = client.call(7, &CreateTopicsRequest::default().with_topics(vec![topic]));
    assert_eq!(error(response.topics[0].error_code), Some(ResponseError::PolicyViolation));
    assert!(response.topics[0].error_message.as_ref().unwrap().contains("as told"));
    client.create_topic("lasting", 1, &[]);

    let broker = start_with(broker.stop(), PUPPET, "parameters.replicas = [9]");
    let mut client = broker.client();
    client.create_topic("temp-1", 1, &[]);
    assert_eq!(client.describe("temp-1").partitions[0].replica_nodes, [1]);
    assert_eq!(counted(&broker, "failures", "placement", "mine"), 1.0);
}

#[test]
fn placement_is_told_what_partitions_hold_and_receive() {
    let broker = Setup::new().start();
    let mut client = broker.client();
    client.create_topic("old", 2, &[]);
    client.fill("old", 3);
    client.create_topic("new", 1, &[]);

    let entries = || broker.policy_json("decisions --kind placement --topic new");
    eventually("it is recorded", || !entries()[0].is_null());
    let facts = broker.policy(&format!("decisions --facts {}", entries()[0]["id"]));
    let facts: ottla_policy_sdk::PlacementFacts = serde_json::from_str(&facts).unwrap();
    let [busy, idle] = &facts.assignments[..] else { panic!("{facts:?}") };
    assert_eq!((busy.leader, busy.out_of_sync.len()), (Some(1), 0));
    assert!(busy.local_bytes.unwrap().as_u64() > 3 * FILLER_BYTES as u64);
    assert!(busy.written_per_second > idle.written_per_second);
    assert_eq!([idle.local_bytes, idle.written_per_second], [Some(Default::default()); 2]);
}
