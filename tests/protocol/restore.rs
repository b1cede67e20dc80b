//! `ottla restore` from a tier in a directory: what it prints and refuses, and who writes afterwards.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kafka_protocol::ResponseError::PolicyViolation;
use serde_json::{Value, json};

use crate::groups::{TOPIC, commit_request, committed};
use crate::harness::*;

const KEEP_NEWEST: &[u8] = include_bytes!("../policies/keep-newest/keep-newest.wasm");

/// The output, or the errors if it fails.
pub fn restore(tier: &Path, data_dir: &Path, flags: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(["restore", "--tier", &url(tier), "--data-dir"]).arg(data_dir).args(flags);
    let output = command.env_clear().output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!errors.contains("panicked"), "{errors}");
    if output.status.success() { Ok(printed) } else { Err(errors) }
}

pub fn url(tier: &Path) -> String {
    format!("file://{}", tier.display())
}

/// Another machine with the same tier, and the compiled policies that make a start quick.
pub fn beside(other: &Setup) -> Setup {
    let setup = Setup::new().flag("--tier", url(&other.tier_dir()));
    fs::create_dir(setup.data_dir()).unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-a").arg(other.data_dir().join("compiled")).arg(setup.data_dir());
    assert!(copy.status().unwrap().success());
    setup
}

/// Every file and folder below `dir`, with its bytes.
fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let own = |path: PathBuf| (path.clone(), fs::read(path).unwrap_or_default());
    paths.flat_map(|path| contents(&path).into_iter().chain([own(path)])).collect()
}

#[track_caller]
fn assert_says(text: &str, expected: &[&str]) {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    for part in expected {
        assert!(words.contains(part), "expected `{part}` in:\n{text}");
    }
}

#[test]
fn a_broker_that_stopped_cleanly_comes_back_whole_on_other_disks() {
    let broker = Setup::new().tiered().volumes(3).set("log.retention.ms", -1).start();
    let policies = broker.setup.data_dir().join("policies");
    fs::write(policies.join("newest.toml"), "parameters = { records = 100 }").unwrap();
    fs::write(policies.join("newest.wasm"), KEEP_NEWEST).unwrap();
    eventually("the policy is loaded", || broker.log().contains("loaded policy `newest`"));
    let mut client = broker.client();
    client.create_topic_on(TOPIC, &[&[1, 2, 3]]);
    client.set_topic_config(TOPIC, "max.message.bytes", "4096");
    client.append(TOPIC, &Batch::of(["a", "b"]));
    client.create_topic("wide", 50, &[]);
    client.create_topic("scratch", 1, &[("remote.storage.enable", "false")]);
    broker.client_of_leader("scratch", 0).append("scratch", &Batch::of(["gone"]));
    let (topic_id, producer) = (client.describe(TOPIC).topic_id, client.new_producer());
    let old = broker.stop();

    let new = beside(&old);
    let config = new.root().join("ottla.toml");
    let disks = ["a", "b"].map(|it| format!("[[volume]]\npath = {:?}\n", new.root().join(it)));
    fs::write(&config, disks.concat()).unwrap();
    let tier = contents(&old.tier_dir());
    let flags = ["--config", config.to_str().unwrap()];
    assert_says(
        &restore(&old.tier_dir(), &new.data_dir(), &flags).unwrap(),
        &[
            "fewer replicas scratch 0 1 1 - opted out wide 0..49 0 0",
            "3 topics with 52 partitions, on 2 volumes",
            "Policies: newest",
            "had stopped cleanly, with everything uploaded",
            "--set log.retention.ms=-1",
        ],
    );
    assert!(contents(&old.tier_dir()) == tier);

    let broker = new.flag("--config", config).start();
    let mut client = broker.client();
    assert_eq!(client.describe(TOPIC).topic_id, topic_id);
    assert_eq!(client.placement(TOPIC, 0).in_sync, [1, 2]);
    assert!(client.new_producer() > producer + 1_000_000);
    assert!(error(client.produce(TOPIC, 0, &Batch::of([[0; 5000]])).error_code).is_some());
    assert_eq!(client.append(TOPIC, &Batch::of(["c"])), 2);
    assert_eq!(client.values(TOPIC), ["a", "b", "c"]);
    assert_eq!(broker.client_of_leader("scratch", 0).append("scratch", &Batch::of(["new"])), 1);
    assert_says(&old.fail_to_start(), &["has been taken over"]);
}

#[test]
fn topics_from_before_the_tier_was_given_are_named_until_they_opt_in() {
    let broker = Setup::new().start();
    broker.client().create_topic(TOPIC, 1, &[]);
    broker.client().append(TOPIC, &Batch::of(["a", "b"]));
    let broker = broker.stop().tiered().start();
    eventually("the topic is named", || broker.log().contains("are not backed up"));
    assert_says(&broker.log(), &["remote.storage.enable=true", "among_them=\"orders\""]);

    broker.client().set_topic_config(TOPIC, "remote.storage.enable", "true");
    let old = broker.stop();
    let new = beside(&old);
    assert_says(&restore(&old.tier_dir(), &new.data_dir(), &[]).unwrap(), &["orders 0 0 2"]);
}

#[test]
fn a_drill_leaves_a_live_broker_alone_until_it_takes_over() {
    let live = Setup::new().tiered().start();
    live.client().create_topic(TOPIC, 1, &[]);
    live.client().append(TOPIC, &Batch::of(["a", "b"]));
    live.client().call(8, &commit_request("billing", &[(TOPIC, 0, 7, "")]));
    let live = live.stop().start();
    // Its start has written a manifest, and nothing is left to write another for.
    let (tier, mut drill) = (live.setup.tier_dir(), beside(&live.setup));
    let before = contents(&tier);

    let text = restore(&tier, &drill.data_dir(), &[]).unwrap();
    assert_says(&text, &["THIS IS A DRILL", "billing on orders-0 from 7 to 2"]);
    drill = drill.brisk().set("log.retention.ms", 1).set("tier.upload.lag.ms", 1);
    for _ in 0..2 {
        let broker = drill.start();
        let mut client = broker.client();
        assert_eq!(client.values(TOPIC), ["a", "b"]);
        assert_eq!(committed(&mut client, "billing"), 2);
        broker.await_verdict("/readyz", 200, &["degraded", "drill"]);
        let refusal = client.produce(TOPIC, 0, &Batch::of(["x"]));
        assert_eq!(error(refusal.error_code), Some(PolicyViolation));
        assert_says(&refusal.error_message.unwrap(), &["--take-over"]);
        let refusal = restore(&tier, &broker.setup.data_dir(), &["--take-over"]).unwrap_err();
        assert_says(&refusal, &["locked by another running broker"]);
        drill = broker.stop();
    }
    assert!(contents(&tier) == before);
    live.client().append(TOPIC, &Batch::of(["lost"]));

    let report = restore(&tier, &drill.data_dir(), &["--take-over", "--json"]).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!([&report["role"], &report["writer"]], [&json!("take_over"), &json!("running")]);
    assert_eq!(report["topics"][0]["partitions"][0]["end_offset"], 2);
    let kept = fs::read(drill.data_dir().join("restore-report.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&kept).unwrap(), report);
    eventually("the old broker is fenced", || {
        error(live.client().produce(TOPIC, 0, &Batch::of(["late"])).error_code).is_some()
    });
    let broker = drill.set("log.retention.ms", -1).start();
    broker.client().append(TOPIC, &Batch::of(["c"]));
    assert_eq!(broker.client().values(TOPIC), ["a", "b", "c"]);
}

#[test]
fn what_is_refused_is_left_untouched_and_unfenced() {
    let broker = Setup::new().tiered().start();
    broker.client().create_topic(TOPIC, 1, &[]);
    let old = broker.stop();
    let (tier, fresh) = (old.tier_dir(), old.root().join("fresh"));
    let refuse = |tier: &Path, data_dir: &Path, expected: &[&str]| {
        let before = contents(old.root());
        assert_says(&restore(tier, data_dir, &["--take-over"]).unwrap_err(), expected);
        assert!(contents(old.root()) == before);
    };
    refuse(&tier, &old.data_dir(), &["volume-1 holds a broker's data", "another --data-dir"]);
    refuse(&old.root().join("nowhere"), &fresh, &["nowhere", "give the --tier"]);
    refuse(old.root(), &fresh, &["holds no backup", "give the --tier"]);

    let newest = files(&tier, "manifest").pop().unwrap();
    let manifest = fs::read(&newest).unwrap();
    for (position, expected) in [(11, "has format version 3"), (20, "is damaged")] {
        let mut changed = manifest.clone();
        changed[position] ^= 2;
        fs::write(&newest, changed).unwrap();
        refuse(&tier, &fresh, &[expected]);
    }
    fs::write(&newest, manifest).unwrap();

    // What the refusal of a new broker recommends must work in the directory that it leaves.
    let new = beside(&old);
    assert_says(&new.fail_to_start(), &["ottla restore"]);
    assert_says(&restore(&tier, &new.data_dir(), &["--drill"]).unwrap(), &["THIS IS A DRILL"]);
}
