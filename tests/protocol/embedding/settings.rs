//! Where an embedded broker's settings come from.

use rskafka::BackoffConfig;
use rskafka::client::{ClientBuilder, Credentials, SaslConfig};

use super::*;

fn partitions_of_a_new_topic(builder: ottla::Builder) -> usize {
    let broker = builder.topic(TOPIC).start().wait().unwrap();
    assert_eq!(broker.http_address(), None);
    client(&broker).describe(TOPIC).partitions.len()
}

#[test]
fn the_environment_counts_only_when_asked_for() {
    if !is_alone_with(&[("KAFKA_NUM_PARTITIONS", "3"), ("OTTLA_DATA_DIR", "elsewhere")]) {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    let file = root.path().join("server.properties");
    std::fs::write(&file, "num.partitions=2\n").unwrap();
    let with_file = Broker::temporary().config_file(file);
    assert_eq!(partitions_of_a_new_topic(Broker::temporary()), 1);
    assert_eq!(partitions_of_a_new_topic(with_file.clone()), 2);
    assert_eq!(partitions_of_a_new_topic(with_file.clone().environment()), 3);
    assert_eq!(partitions_of_a_new_topic(with_file.set("num.partitions", 4).environment()), 4);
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

#[test]
fn tls_and_sasl_need_only_settings() {
    let builder = Broker::temporary().set("listeners", "SASL_PLAINTEXT://127.0.0.1:0");
    let broker = builder.set("sasl.users", "alice:secret").topic(TOPIC).start().wait().unwrap();
    let topics = |password: &str| {
        let credentials = Credentials::new("alice".into(), password.into());
        let backoff = BackoffConfig { deadline: Some(Duration::ZERO), ..Default::default() };
        let client = ClientBuilder::new(vec![broker.bootstrap_servers().into()])
            .sasl_config(SaslConfig::Plain(credentials))
            .backoff_config(backoff);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { client.build().await?.list_topics().await })
    };
    assert_eq!(topics("secret").unwrap()[0].name, TOPIC);
    assert!(topics("guess").is_err());

    let without_a_key = Broker::temporary().set("listeners", "SSL://127.0.0.1:0");
    assert_fails(without_a_key.start().wait(), ErrorKind::Invalid, "ssl.keystore");
}

#[test]
fn compiled_policies_go_to_the_cache_dir() {
    let cache = tempfile::tempdir().unwrap();
    let policy = Policy::module("hold", include_bytes!("../../../policies/hold.wasm"));
    let broker = Broker::temporary().cache_dir(cache.path()).policy(policy).start().wait().unwrap();
    assert!(cache.path().join("ottla-compiled").read_dir().unwrap().count() > 0);
    assert!(!broker.data_dir().join("compiled").exists());
}
