//! Policies as modules and as native values.

use ottla::sdk::{
    self, Codec, Compression, CompressionAnswer, Hotset, HotsetAnswer, LogFacts, Placement,
    PlacementAnswer, PlacementFacts, Retention, RetentionAnswer, UploadFacts,
};

use super::*;
use crate::harness::{Setup, field, http_request};
use crate::restore::{restore, url};

const PUPPET: &[u8] = include_bytes!("../../policies/puppet/puppet.wasm");

struct DeleteBelow(i64);

impl Retention for DeleteBelow {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        assert!(self.0 >= 0, "no offset is {}", self.0);
        let mut answer = RetentionAnswer::default();
        facts.partitions.iter().for_each(|it| answer.delete_below(it, self.0, "as told"));
        answer
    }
}

fn delete_below(offset: i64) -> Policy {
    Policy::retention("rules", DeleteBelow(offset))
}

/// Three segments of one record each.
fn start_with_segments() -> (Broker, Client) {
    let (broker, mut client) = start_with(&[("segment.ms", "3600000")]);
    for value in ["a", "b", "c"] {
        client.append(TOPIC, &Batch::of([value]));
        broker.advance_clock(HOUR * 2).wait().unwrap();
    }
    (broker, client)
}

fn apply(broker: &Broker, policy: Policy) {
    broker.load_policy(policy).wait().unwrap();
    broker.run_policies().wait().unwrap();
}

#[track_caller]
fn assert_has_failed(broker: &Broker, policy: &str, words: &str) {
    let status = broker.policy_status(policy).wait().unwrap();
    assert!(status.failures > 0 && status.problem.as_ref().unwrap().contains(words), "{status:?}");
}

#[test]
fn values_and_modules_replace_each_other_and_outlive_a_restart() {
    let (broker, mut client) = start_with_segments();
    apply(&broker, delete_below(3).topics("other"));
    apply(&broker, delete_below(0));
    assert_eq!(client.values(TOPIC), ["a", "b", "c"]);
    apply(&broker, delete_below(1));
    assert_eq!(client.values(TOPIC), ["b", "c"]);
    apply(&broker, Policy::module("rules", PUPPET).parameter("delete_below", 2));
    assert_eq!(client.values(TOPIC), ["c"]);

    apply(&broker, delete_below(0));
    broker.restart().wait().unwrap();
    broker.advance_clock(DAY * 8).wait().unwrap();
    assert_eq!(super::client(&broker).values(TOPIC), ["c"]);
    let status = broker.policy_status("rules").wait().unwrap();
    assert!(status.is_running && status.calls > 0 && status.problem.is_none(), "{status:?}");

    broker.unload_policy("rules").wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_eq!(super::client(&broker).offset(TOPIC, EARLIEST), 3);
    assert_fails(broker.policy_status("rules").wait(), ErrorKind::Invalid, "no policy");
    assert_fails(broker.unload_policy("rules").wait(), ErrorKind::Invalid, "no such policy");
}

#[test]
fn a_policy_that_does_not_load_leaves_the_one_before() {
    let (broker, _) = start_with_segments();
    broker.load_policy(delete_below(1)).wait().unwrap();
    for (policy, words) in [
        (Policy::module("rules", b"text"), "not a module"),
        (delete_below(3).topics("("), "no regular expression"),
        (delete_below(3).parameter("offset", 3), "takes none"),
        (Policy::retention("default", DeleteBelow(3)), "not `default`"),
    ] {
        assert_fails(broker.load_policy(policy.clone()).wait(), ErrorKind::Invalid, words);
        assert_fails(Broker::temporary().policy(policy).start().wait(), ErrorKind::Invalid, words);
    }
    broker.restart().wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).values(TOPIC), ["b", "c"]);
}

#[test]
fn a_panic_a_trap_or_a_wrong_answer_is_a_failure_and_deletes_nothing() {
    let (broker, mut client) = start_with_segments();
    let puppet = |fault| Policy::module("rules", PUPPET).parameter("fault", fault);
    for (policy, words) in [
        (delete_below(-1), "it panicked: no offset is -1"),
        (delete_below(4), "past the last stable offset"),
        // Without signal handlers, these must not end the process.
        (puppet("panic"), "the strings are cut"),
        (puppet("deep-recursion"), "overflowed its stack"),
    ] {
        broker.load_policy(policy).wait().unwrap();
        broker.advance_clock(DAY * 8).wait().unwrap();
        assert_has_failed(&broker, "rules", words);
        assert_eq!(client.values(TOPIC), ["a", "b", "c"]);
    }
}

#[test]
fn nothing_is_deleted_where_a_native_policy_is_missing() {
    let setup = Setup::new().brisk();
    let builder = Broker::builder(setup.data_dir()).set("log.retention.check.interval.ms", 1);
    let topics = builder.clone().set("log.retention.ms", 1).topic(TOPIC).topic("other");
    let broker = topics.policy(delete_below(0).topics(TOPIC)).start().wait().unwrap();
    client(&broker).append(TOPIC, &Batch::of(["kept"]));
    drop(broker);

    let binary = setup.set("log.retention.ms", 1).start();
    binary.client().append("other", &Batch::of(["deleted"]));
    eventually("retention runs", || binary.client().offset("other", EARLIEST) == 1);
    assert_eq!(binary.client().values(TOPIC), ["kept"]);
    assert!(binary.log().contains("native code"), "{}", binary.log());
    let _setup = binary.stop();

    let broker = builder.set("log.retention.ms", 1).start().wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert!(!broker.policy_status("rules").wait().unwrap().is_running);
    assert_eq!(client(&broker).values(TOPIC), ["kept"]);
    broker.unload_policy("rules").wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).offset(TOPIC, EARLIEST), 1);
}

#[test]
fn a_rollback_gives_no_value_the_topics_of_the_one_it_replaced() {
    let broker = Broker::temporary().http("127.0.0.1:0").topic(TOPIC).start().wait().unwrap();
    client(&broker).append(TOPIC, &Batch::of(["kept"]));
    apply(&broker, delete_below(0).topics(TOPIC));
    apply(&broker, delete_below(1).topics("other"));

    let head = "POST /api/v1/policies/rules/rollback HTTP/1.0\r\n";
    assert_eq!(http_request(broker.http_address().unwrap(), head, b"").0, 200);
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).values(TOPIC), ["kept"]);
    assert_fails(broker.policy_status("rules").wait(), ErrorKind::Invalid, "no policy");
}

/// The binary cannot put one into the fixtures of `tests/upgrade`. Stored data has these bytes.
#[test]
fn a_native_policy_is_stored_as_specified_and_still_holds_after_a_restore() {
    const STAND_IN: &str =
        "ottla native policy\nrules\nretention\nprotocol::embedding::policies::DeleteBelow\n";
    const SHA256: &str = "c35602272e71ed13fbcaa3c671e86b353e6089b57ad9ce842eb19d8322038e81";
    let read = |path: &std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    let setup = Setup::new().tiered();
    let builder = Broker::builder(setup.data_dir()).tier(url(&setup.tier_dir())).topic(TOPIC);
    let broker = builder.policy(delete_below(0).topics(TOPIC)).start().wait().unwrap();
    client(&broker).append(TOPIC, &Batch::of(["kept"]));
    broker.shutdown().wait().unwrap();

    let volume = setup.data_dir().join("volume-1");
    assert_eq!(read(&volume.join(format!("policy-modules/{SHA256}.wasm"))), STAND_IN);
    assert_eq!(Vec::from_iter(files(&setup.tier_dir(), "wasm").iter().map(read)), [STAND_IN]);

    let state = read(&volume.join("policies.state"));
    let (loaded, _) = state.split_once(r#""loaded":"#).unwrap().1.split_once('}').unwrap();
    let fields = [
        &format!(r#""active":{{"module":"{SHA256}","decisions":["retention"],"topics":"orders","#),
        r#""parameters":{},"limits":{"fuel":200000000,"batch_fuel":100000,"memory":67108864},"#,
        &format!(r#""from_file":false,"loaded":{}}},"#, loaded.parse::<i64>().unwrap()),
        r#""shadow":null,"earlier":[],"files":null,"overruled":null"#,
    ];
    let fields = fields.concat();
    assert!(state.contains(&format!(" [{{\"name\":\"rules\",{fields}}}]\n")), "{state}");

    let manifest = std::fs::read(files(&setup.tier_dir(), "manifest").pop().unwrap()).unwrap();
    let manifest = String::from_utf8(zstd::decode_all(&manifest[16..]).unwrap()).unwrap();
    let saved =
        format!(r#""policies":{{"loaded":{{"rules":{{{fields}}}}},"modules":{{"{SHA256}":"#);
    assert!(manifest.contains(&saved), "{manifest}");

    let restored = setup.root().join("restored");
    restore(&setup.tier_dir(), &restored, &[]).unwrap();
    let builder = Broker::builder(restored).tier(url(&setup.tier_dir()));
    let broker = builder.set("log.retention.ms", 1).start().wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).values(TOPIC), ["kept"]);
    broker.unload_policy("rules").wait().unwrap();
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).offset(TOPIC, EARLIEST), 1);
}

struct Encode(Codec);

impl Compression for Encode {
    fn on_append(&self, _: &sdk::Topic, _: &sdk::Batch) -> CompressionAnswer {
        CompressionAnswer::encode(self.0, "as told")
    }

    fn on_upload(&self, _: &UploadFacts) -> CompressionAnswer {
        CompressionAnswer::encode(self.0.at_level(99), "as told")
    }
}

#[test]
fn a_native_codec_is_used_only_where_the_topic_allows_it() {
    let configs = [("compression.type", "gzip"), ("remote.storage.enable", "true")];
    let (broker, mut client) = start_with(&configs);
    for (wanted, stored) in [(Codec::None, Codec::None), (Codec::Zstd, Codec::Gzip)] {
        broker.load_policy(Policy::compression("codec", Encode(wanted))).wait().unwrap();
        let offset = client.append(TOPIC, &Batch::of(["a".repeat(1000)]));
        let batch = client.fetch(TOPIC, 0, offset).records.unwrap();
        assert_eq!(batch[field::ATTRIBUTES + 1] & 7, stored.id());
    }
    assert_has_failed(&broker, "codec", "nor one that the topic allows");
    broker.advance_clock(DAY * 8).wait().unwrap();
    assert_has_failed(&broker, "codec", "no level 99");
}

struct EvictAt(fn(&sdk::Partition) -> i64);

impl Hotset for EvictAt {
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
        let mut answer = HotsetAnswer::default();
        for partition in &facts.partitions {
            let action = answer.act_on(partition, "the disk is small");
            (action.roll, action.upload_below) = (true, Some(partition.last_stable_offset));
            action.evict_below = Some(self.0(partition));
        }
        answer
    }
}

#[test]
fn a_native_hotset_evicts_only_what_is_uploaded() {
    let (broker, mut client) = start_with(&[("remote.storage.enable", "true")]);
    client.append(TOPIC, &Batch::of(["a"]));
    apply(&broker, Policy::hotset("eager", EvictAt(|it| it.end_offset)));
    assert_has_failed(&broker, "eager", "but the tier ends at 0");
    assert_eq!(client.offset(TOPIC, EARLIEST_LOCAL), 0);

    apply(&broker, Policy::hotset("eager", EvictAt(sdk::Partition::uploaded_below)));
    assert_eq!(client.offset(TOPIC, EARLIEST_LOCAL), 1);
    assert_eq!(client.values(TOPIC), ["a"]);
}

struct PlaceOn(i32);

impl Placement for PlaceOn {
    fn placement(&self, facts: &PlacementFacts) -> PlacementAnswer {
        let mut answer = PlacementAnswer::new("a favourite volume");
        facts.requests.iter().for_each(|request| answer.place(request, [self.0]));
        answer
    }
}

#[test]
fn a_native_placement_is_checked_and_shows_wherever_a_module_would() {
    let builder = Broker::temporary().volumes(2).http("127.0.0.1:0");
    let builder = builder.topic(NewTopic::new(TOPIC).partitions(2));
    let broker = builder.policy(Policy::placement("favourite", PlaceOn(2))).start().wait().unwrap();
    assert_eq!([0, 1].map(|index| client(&broker).placement(TOPIC, index).leader), [2, 2]);

    let get = |path| crate::harness::http_get(broker.http_address().unwrap(), path);
    assert!(get("/api/v1/policies").contains(r#""name":"favourite""#));
    eventually("it is in the log", || get("/api/v1/decisions").contains("a favourite volume"));
    assert!(get("/metrics").contains(r#"policy="favourite""#));

    broker.load_policy(Policy::placement("favourite", PlaceOn(3))).wait().unwrap();
    broker.create_topic("by-the-default").wait().unwrap();
    assert_has_failed(&broker, "favourite", "volume 3, which is unknown");
}
