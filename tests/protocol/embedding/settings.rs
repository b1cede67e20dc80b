//! Where an embedded broker's settings come from.

use std::process::Command;

use super::*;

fn partitions_of_a_new_topic(builder: ottla::Builder) -> usize {
    let broker = builder.topic(TOPIC).start().wait().unwrap();
    assert_eq!(broker.http_address(), None);
    client(&broker).describe(TOPIC).partitions.len()
}

/// Variables cannot be set safely in a process with threads, so the test runs itself again.
#[test]
fn the_environment_counts_only_when_asked_for() {
    let root = tempfile::tempdir().unwrap();
    if std::env::var_os("KAFKA_NUM_PARTITIONS").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]).env_clear();
        again.env("KAFKA_NUM_PARTITIONS", "3").env("OTTLA_DATA_DIR", root.path().join("elsewhere"));
        let output = again.env("TMPDIR", root.path()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("1 passed"), "{printed}");
        assert_eq!(root.path().read_dir().unwrap().count(), 0, "something was left");
        return;
    }
    let file = root.path().join("server.properties");
    std::fs::write(&file, "num.partitions=2\n").unwrap();
    let with_file = Broker::temporary().config_file(file);
    assert_eq!(partitions_of_a_new_topic(Broker::temporary()), 1);
    assert_eq!(partitions_of_a_new_topic(with_file.clone()), 2);
    assert_eq!(partitions_of_a_new_topic(with_file.clone().environment()), 3);
    assert_eq!(partitions_of_a_new_topic(with_file.set("num.partitions", 4).environment()), 4);
    // Like the others, a start that fails must leave nothing in TMPDIR.
    assert!(Broker::temporary().topic("no spaces").start().wait().is_err());
}

#[test]
fn mistakes_are_named() {
    let root = tempfile::tempdir().unwrap();
    let file = root.path().join("ottla.toml");
    std::fs::write(&file, format!("[[volume]]\npath = '{}'\n", root.path().display())).unwrap();
    for (builder, words) in [
        (Broker::temporary().set("num.partition", 3), "num.partitions"),
        (Broker::temporary().set("num.partitions", "many"), "many"),
        (Broker::temporary().set("log.dirs", root.path().display()), "Broker::builder"),
        (Broker::temporary().listen("9092"), "HOST:PORT"),
        (Broker::temporary().volumes(0), "volumes"),
        (Broker::temporary().config_file(file), "a temporary broker cannot have a volume"),
        (Broker::temporary().topic(NewTopic::new(TOPIC).partitions(u32::MAX)), "at most"),
        (Broker::temporary().topic(NewTopic::new(TOPIC).replication_factor(2)), "factor 2"),
        (Broker::builder(""), "the path is empty"),
    ] {
        assert_fails(builder.start().wait(), ErrorKind::Invalid, words);
    }
}

#[test]
fn each_listener_has_its_bootstrap_servers() {
    let builder = Broker::temporary()
        .set("listeners", "INSIDE://127.0.0.1:0,OUTSIDE://127.0.0.1:0")
        .set("advertised.listeners", "OUTSIDE://kafka.invalid:9092")
        .set("listener.security.protocol.map", "INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT");
    let broker = builder.start().wait().unwrap();
    assert_eq!(broker.bootstrap_servers(), broker.addresses()[0].to_string());
    assert_eq!(broker.bootstrap_servers_of("outside"), Some("kafka.invalid:9092"));
    assert_eq!(broker.bootstrap_servers_of("other"), None);
}

#[test]
fn a_read_only_broker_serves_another_s_tier_and_refuses_changes() {
    let tier = tempfile::tempdir().unwrap();
    let builder = Broker::temporary().tier(format!("file://{}", tier.path().display()));
    let writer = builder.clone().topic(TOPIC).start().wait().unwrap();
    client(&writer).append(TOPIC, &Batch::of(["a"]));
    writer.shutdown().wait().unwrap();

    assert_fails(builder.clone().start().wait(), ErrorKind::Data, "belongs to another broker");
    let reader = builder.set("read-only", true).start().wait().unwrap();
    assert_eq!(client(&reader).values(TOPIC), ["a"]);
    assert_fails(reader.advance_clock(DAY * 8).wait(), ErrorKind::Invalid, "read-only");
}
