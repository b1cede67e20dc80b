//! `ottla policy`, and the admin API beneath it.

use serde_json::json;

use super::*;

const KEEP: &str = "tests/policies/keep-newest/keep-newest.wasm";
const PUPPET_FILE: &str = "tests/policies/puppet/puppet.wasm";

#[test]
fn a_policy_is_planned_shadowed_promoted_explained_rolled_back_and_undone() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    let [values, others] = ["clicks", "other"].map(|topic| {
        client.create_topic(topic, 1, &[SMALL_SEGMENTS]);
        client.fill(topic, 8)
    });
    broker.policy(&format!("load {KEEP} --topics clicks --param records=100"));

    let plan = &broker.policy_json(&format!("plan {KEEP} --param records=3"))["comparisons"][0];
    let segment_bytes = fs::metadata(&broker.setup.segments("clicks")[0]).unwrap().len();
    let deleted =
        json!({ "topics": 1, "partitions": 1, "segments": 2, "bytes": 2 * segment_bytes });
    assert_eq!((&plan["active"], &plan["candidate"]["delete"]), (&json!({}), &deleted));
    assert_mentions(
        &broker.policy(&format!("plan {KEEP} --param records=3")),
        "delete offsets 0 to 3",
    );

    broker.policy(&format!("load {KEEP} --param records=3 --shadow"));
    await_a_whole_pass(&broker, "retention", "keep-newest@shadow");
    assert_eq!(client.values("clicks"), values);
    let shadow = &broker.policy_json("list")[1];
    assert!(shadow["mode"] == "shadow" && shadow["disagreements"].as_u64() > Some(0), "{shadow}");

    broker.policy("promote keep-newest");
    eventually("it deletes", || client.offset("clicks", EARLIEST) == 4);
    assert_mentions(&broker.policy("undelete clicks"), "keep-newest will delete from clicks again");
    eventually("it deletes again", || client.offset("clicks", EARLIEST) == 4);

    let broker = broker.kill().start();
    let why = broker.policy("decisions --topic clicks --offset 3");
    assert_mentions(&why, "records=3\n  clicks-0: delete offsets 0 to 3 (2 segments, ");
    assert_mentions(&why, "3 newer records\n");
    assert_mentions(&broker.policy("decisions --topic other --kind retention"), "no such entry");

    assert_mentions(&broker.policy("rollback keep-newest"), "records=100");
    assert_mentions(&broker.policy("undelete clicks"), "clicks-0: offsets 0 to 3 are back");
    assert_mentions(&broker.policy("undelete clicks"), "Nothing of clicks");
    let broker = broker.kill().start();
    await_a_whole_pass(&broker, "retention", "keep-newest");
    assert_eq!(
        (broker.client().values("clicks"), broker.client().values("other")),
        (values, others)
    );
    assert_eq!(broker.policy("unload keep-newest"), "keep-newest is unloaded\n");
}

#[test]
fn recorded_facts_can_be_replayed_and_printed() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[SMALL_SEGMENTS]);
    client.fill("t", 8);
    broker.policy(&format!("load {KEEP} --param records=3"));
    eventually("it deletes", || client.offset("t", EARLIEST) == 4);

    let id =
        &broker.policy_json("decisions --kind retention --policy keep-newest --offset 0")[0]["id"];
    let broker = broker.stop().start();
    let facts = broker.policy(&format!("decisions --facts {id}"));
    let facts: ottla_policy_sdk::LogFacts = serde_json::from_str(&facts).unwrap();
    assert_eq!((facts.partitions[0].log_start_offset, facts.partitions[0].segments.len()), (0, 4));

    let differences = |arguments: &str| {
        let replay = broker.policy_json(&format!("replay {arguments}"));
        let all = replay["comparisons"][0]["differences"].as_array().unwrap().iter();
        Vec::from_iter(all.filter(|it| it["entry"] == *id).map(|it| it["candidate"].clone()))
    };
    assert!(differences(KEEP).is_empty());
    assert_eq!(differences("policies/hold.wasm"), [Value::Null]);
    assert_eq!(differences(&format!("{KEEP} --param records=1"))[0]["end_offset"], 6);
    assert_mentions(&broker.policy("replay policies/hold.wasm"), "candidate do nothing");
}

#[test]
fn a_plan_covers_every_decision_and_changes_nothing() {
    let broker = Setup::new().tiered().start();
    let mut client = broker.client();
    client.create_topic("t", 2, &[("compression.allowed.types", "lz4")]);
    client.fill("t", 1);
    let plan =
        format!("plan {PUPPET_FILE} --param roll=true --param append_codec=3 --param refuse=true");
    eventually("a batch is sampled", || broker.policy(&plan).contains("compression on append"));

    let plan = broker.policy_json(&plan);
    let found = plan["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["question"].as_str().unwrap(), it["disagreements"].as_u64().unwrap()));
    assert_eq!(
        Vec::from_iter(found),
        [("hotset", 1), ("retention", 0), ("append", 1), ("upload", 1), ("placement", 3)]
    );
    assert_eq!(broker.policy_json("list").as_array().unwrap().len(), 4, "only the defaults");
}

#[test]
fn a_command_that_cannot_be_carried_out_fails_and_says_why() {
    let broker = Broker::start();
    broker.client().create_topic("t", 1, &[]);
    for (arguments, cause) in [
        ("load nowhere.wasm", "nowhere.wasm: No such file"),
        ("load README.md", "README.md: it is not a module built for wasm32"),
        (
            "load tests/policies/nosy/nosy.wasm",
            "imports `sched_yield` from `wasi_snapshot_preview1`",
        ),
        (&format!("load {KEEP}"), "parameter `records` is missing"),
        (&format!("load {KEEP} --param records"), "as KEY=VALUE"),
        (&format!("load {KEEP} --param records=1 --topics ("), "no regular expression"),
        (&format!("load {KEEP} --param records=1 --name a/b"), "it needs a name of up to"),
        (&format!("plan {PUPPET_FILE} --param fault=panic"), "the strings are cut"),
        ("promote nobody", "cannot promote `nobody`: there is no such policy"),
        ("rollback default", "there is no such policy"),
        ("unload nobody", "there is no such policy"),
        ("undelete nothing", "there is no topic `nothing`"),
        ("decisions --facts 999", "no facts for entry 999"),
    ] {
        assert_mentions(&broker.try_policy(arguments).unwrap_err(), cause);
    }
    assert_eq!(broker.policy_json("list").as_array().unwrap().len(), 4, "only the defaults");

    let to_kafka = offline(&format!("list --admin {}", broker.kafka));
    assert_mentions(&to_kafka.unwrap_err(), "name it with --admin");
}

#[test]
fn the_admin_api_takes_no_orders_from_web_pages_and_no_misspelt_ones() {
    let broker = Broker::start();
    let put = |query, headers, body| {
        broker.request(&format!("PUT /api/v1/policies/p{query} HTTP/1.0\r\n{headers}"), body).0
    };
    assert_eq!(put("", "Host: localhost\r\nOrigin: http://site.example\r\n", b""), 403);
    assert_eq!(put("", "Host: site.example\r\n", b""), 403);
    assert_eq!(put("?shaddow=true", "", PUPPET), 400);
    assert!(!broker.get("/api/v1/policies").contains(r#""name":"p""#));
    assert_eq!(put("?shadow=true&topics=a%2Bb&param=roll=true", "", PUPPET), 200);
    assert_mentions(&broker.policy("list"), "\"a+b\", 0 topics now\n  parameters  roll=true");
}

#[test]
fn a_topic_chooses_its_policy_and_parameters_by_its_configs() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic(
        "t",
        1,
        &[SMALL_SEGMENTS, ("retention.ms", "1"), ("policy.retention", "keep-newest")],
    );
    let values = client.fill("t", 8);
    eventually("a pass finds it missing", || broker.log().contains("deletion is paused"));
    assert_eq!(broker.metric("ottla_policy_paused_topics", &[]), 1.0);
    assert_mentions(&broker.policy("list"), "keep-newest  MISSING");

    broker.policy(&format!("load {KEEP} --topics= --param records=100"));
    await_a_whole_pass(&broker, "retention", "keep-newest");
    assert_eq!(client.values("t"), values);
    client.set_topic_config("t", "policy.param.records", "2");
    eventually("the topic's own parameter counts", || client.offset("t", EARLIEST) == 6);
    assert_mentions(&broker.policy("unload keep-newest"), "remove the topic's policy.retention");
}

#[test]
fn check_needs_no_broker_and_names_a_panic() {
    let report = offline(&format!("check {KEEP} --param records=5")).unwrap();
    for expected in
        ["exports     retention", "parameters  records", "loads       yes", "5 newer records"]
    {
        assert_mentions(&report, expected);
    }
    assert_mentions(&offline(&format!("check {KEEP}")).unwrap_err(), "`records` is missing");
    let failure = offline(&format!("check {PUPPET_FILE} --param fault=panic --json")).unwrap_err();
    assert_mentions(&failure, "panicked at tests/policies/puppet/src/lib.rs:");
}

#[test]
fn settings_beside_a_module_are_used() {
    let directory = tempfile::tempdir().unwrap();
    let module = directory.path().join("mine.wasm");
    fs::write(&module, KEEP_NEWEST).unwrap();
    fs::write(module.with_extension("toml"), "parameters.records = 7").unwrap();
    assert_mentions(&offline(&format!("check {}", module.display())).unwrap(), "7 newer records");

    let broker = Broker::start();
    broker.policy(&format!("load {KEEP} --name mine --topics clicks --param records=1"));
    let loaded = &broker.policy_json(&format!("load {}", module.display()))[0]["version"];
    assert_eq!(
        (&loaded["topics"], &loaded["parameters"]),
        (&json!("clicks"), &json!({ "records": "7" }))
    );
}

#[test]
fn bench_gives_time_and_fuel_beside_the_defaults() {
    let costs: Value =
        serde_json::from_str(&offline("bench policies/adaptive.wasm --json").unwrap()).unwrap();
    assert_eq!(
        [&costs[0]["question"], &costs[1]["question"], &costs[2]],
        [&json!("append"), &json!("upload"), &Value::Null]
    );
    for figure in ["nanoseconds", "fuel", "default_nanoseconds", "default_fuel"] {
        assert!(costs[0][figure].as_u64() > Some(0), "{costs}");
    }
    assert!(costs[0]["fuel"].as_u64() < costs[1]["fuel"].as_u64(), "a batch reuses its instance");
}
