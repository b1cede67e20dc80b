//! A `server.properties` and the images' variables, as `serve`, `config` and the tools take them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Batch, Broker, Setup, metadata_request};

const PROPERTIES: &str = "\
    # One node of the old cluster\r\n\
    process.roles=broker,controller\r\n\
    controller.quorum.voters=4@localhost:9093\r\n\
    node.id=4\r\n\
    broker.rack=attic\r\n\
    log.dirs=data\r\n\
    offsets.topic.replication.factor=3\r\n\
    num.io.threads=8\r\n\
    log.segment.bytes=100MB\r\n\
    log.retention.hours=24\r\n\
    tier.s3.secret.access.key=hunter2\r\n";

fn with_properties() -> Setup {
    let setup = Setup::new().without_flag("--data-dir").flag("--config", "server.properties");
    fs::write(setup.root().join("server.properties"), PROPERTIES).unwrap();
    setup
}

/// The output, or the errors if it fails.
fn ottla(setup: &Setup, line: &str, variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ottla"));
    command.args(line.split(' ')).current_dir(setup.root()).env_clear();
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let [printed, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!printed.contains("hunter2") && !errors.contains("hunter2"), "{printed}{errors}");
    if output.status.success() { Ok(printed) } else { Err(errors) }
}

fn identity(broker: &Broker) -> String {
    let metadata = broker.client().call(12, &metadata_request(&[]));
    let only = &metadata.brokers[0];
    format!("{} {} {}", metadata.cluster_id.unwrap(), only.node_id.0, only.rack.clone().unwrap())
}

fn names_in(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect()
}

/// Both `serve` and `config` must refuse, in the same words.
#[track_caller]
fn assert_refused(mut setup: Setup, variables: &[(&str, &str)], expected: &str) -> Setup {
    let checked = ottla(&setup, "config --config server.properties", variables).unwrap_err();
    assert!(checked.contains(expected), "{checked}");
    setup = variables.iter().fold(setup, |setup, (name, value)| setup.env(name, value));
    let started = setup.fail_to_start();
    assert!(started.contains(checked.trim_start_matches("error: ").trim_end()), "{started}");
    variables.iter().fold(setup, |setup, (name, _)| setup.env(name, ""))
}

#[test]
fn kafkas_file_and_variables_start_a_broker_that_stays_itself() {
    let broker = with_properties()
        .env("CLUSTER_ID", "MkU3OEVBNTcwNTJENDM2Qk")
        .env("KAFKA_ZOOKEEPER_CONNECT", "hunter2")
        .env("KAFKA_PORT", "tcp://hunter2:9092")
        .start();
    assert_eq!(identity(&broker), "MkU3OEVBNTcwNTJENDM2Qk 4 attic");
    broker.client().create_topic("t", 1, &[]);
    broker.client().append("t", &Batch::of(["kept"]));
    let log = broker.log();
    let notices = Vec::from_iter(
        log.lines().filter(|it| it.contains("passed over") || it.contains("no effect")),
    );
    assert_eq!(notices.len(), 2, "{log}");
    assert!(
        notices[0].contains("controller.quorum.voters, process.roles, zookeeper.connect"),
        "{log}"
    );
    assert!(notices[1].contains("num.io.threads, offsets.topic.replication.factor"), "{log}");
    assert!(!log.contains("hunter2"));

    let setup = broker.stop();
    assert!(
        setup.root().join("data/volume-4").is_dir() && !setup.root().join("ottla-data").exists()
    );
    let setup = assert_refused(
        setup,
        &[("KAFKA_BROKER_ID", "5")],
        "belongs to broker 4, not 5; set node.id=4",
    );
    let setup = assert_refused(setup, &[("KAFKA_DEFAULT_REPLICATION_FACTOR", "3")], "--volumes 3");
    let setup = assert_refused(
        setup,
        &[("KAFKA_LOG_DIRS", "data/volume-4")],
        "is a volume, not a data directory",
    );
    assert!(ottla(&setup, "config --data-dir data", &[]).unwrap_err().contains("set node.id=4"));

    let broker = setup.env("CLUSTER_ID", "another").start();
    assert_eq!(identity(&broker), "MkU3OEVBNTcwNTJENDM2Qk 4 attic");
    assert!(broker.log().contains("the cluster id another does not count"));
    assert_eq!(broker.client().values("t"), ["kept"]);
}

#[test]
fn a_directory_with_kafkas_data_is_refused_and_left_as_it_is() {
    let setup = with_properties();
    let kafkas = setup.root().join("kafka-logs");
    fs::create_dir(&kafkas).unwrap();
    fs::write(kafkas.join("meta.properties"), "version=1\nnode.id=4\n").unwrap();
    let expected = "kafka-logs holds Apache Kafka's data, and was left as it is";
    let setup = assert_refused(setup, &[("KAFKA_LOG_DIRS", "kafka-logs")], expected);
    let _kept = assert_refused(
        setup,
        &[("KAFKA_LOG_DIRS", "data,kafka-logs"), ("OTTLA_VOLUMES", "2")],
        expected,
    );
    assert_eq!(names_in(&kafkas), ["meta.properties"]);
}

#[test]
fn config_gives_each_value_with_its_source_and_writes_nothing() {
    let setup = with_properties();
    let line = "config --config server.properties --set log.retention.ms=10m";
    let variables = [("KAFKA_LOG_RETENTION_MINUTES", "5"), ("KAFKA_OPTS", "-Dpassword=hunter2")];
    let shown = ottla(&setup, &format!("{line} --json"), &variables).unwrap();
    let shown: Value = serde_json::from_str(&shown).unwrap();
    let entry =
        |name| shown["settings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    let retention = json!({
        "name": "log.retention.ms", "value": "600000", "secret": false, "no_effect": null,
        "given": {"name": "log.retention.ms", "value": "600000", "source": "--set"},
        "overridden": [
            {"name": "log.retention.minutes", "value": "5", "source": "KAFKA_LOG_RETENTION_MINUTES"},
            {"name": "log.retention.hours", "value": "24", "source": "server.properties, line 10"},
        ],
    });
    assert_eq!(entry("log.retention.ms"), &retention);
    assert_eq!(shown["passed_over"][0]["source"], "server.properties, line 2");

    let text = ottla(&setup, line, &variables).unwrap();
    let rows =
        Vec::from_iter(text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")));
    for row in [
        "log.segment.bytes 100000000 (100MB) server.properties, line 9",
        "tier.s3.secret.access.key (hidden) server.properties, line 11",
        "num.partitions 1 default",
    ] {
        assert!(rows.iter().any(|it| it == row), "{text}");
    }
    let clash = ottla(&setup, "config --http 0.0.0.0:9092", &[]).unwrap_err();
    assert!(clash.contains("the HTTP port and listener PLAINTEXT both have port 9092"), "{clash}");
    assert_eq!(names_in(setup.root()), ["server.properties"]);
}

#[test]
fn the_tools_find_what_serve_finds() {
    let setup = with_properties().tiered();
    let tier = format!("file://{}", setup.tier_dir().display());
    let broker = setup.start();
    broker.client().create_topic("t", 1, &[]);
    broker.client().append("t", &Batch::of(["kept"]));
    let setup = broker.stop();

    let by_file = [("OTTLA_CONFIG", "server.properties"), ("OTTLA_TIER", &tier)];
    let by_variables = [("KAFKA_CFG_LOG_DIRS", "data"), ("OTTLA_TIER", &tier)];
    for variables in [by_file, by_variables] {
        let report: Value =
            serde_json::from_str(&ottla(&setup, "verify --json", &variables).unwrap()).unwrap();
        assert_eq!(report["checked"]["partitions"], 1);
    }
    ottla(&setup, &format!("inspect {tier} --config server.properties"), &[]).unwrap();
    fs::remove_dir_all(setup.data_dir()).unwrap();
    ottla(&setup, "restore", &by_file).unwrap();
    assert!(setup.data_dir().join("volume-4").is_dir());
    assert_eq!(setup.start().client().values("t"), ["kept"]);
}

#[test]
fn the_commands_find_the_token_where_kafkas_settings_put_the_data() {
    let broker = with_properties().flag("--http", "0.0.0.0:0").start();
    let line = format!("volume list --admin 127.0.0.1:{}", broker.http.port());
    assert!(ottla(&broker.setup, &line, &[]).unwrap_err().contains("token"));
    for variable in [("KAFKA_LOG_DIRS", "data"), ("OTTLA_CONFIG", "server.properties")] {
        assert!(ottla(&broker.setup, &line, &[variable]).unwrap().contains("online"));
    }
}
