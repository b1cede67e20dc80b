//! The layer as a whole: what a user writes goes in, and typed values or a message come out.

mod habits;
mod manual;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use super::tables::all_settings;
use super::topic_keys::TOPIC_KEYS;
use super::*;

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "the-id"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

/// `flags` holds `--name=value`, or what follows a `--set`.
pub(super) fn load(
    flags: &[&'static str],
    variables: &[(&str, &str)],
    file: &str,
) -> Result<Settings, String> {
    let load = || {
        let mut sources = Sources::default();
        for flag in flags {
            match flag.strip_prefix("--").and_then(|flag| flag.split_once('=')) {
                Some((name, value)) => sources.flag(name, value)?,
                None => sources.set(flag)?,
            }
        }
        sources.environment(variables.iter().map(|(name, value)| (name.into(), value.into())))?;
        sources.file_contents(Path::new("ottla.toml"), file.as_bytes())?;
        Settings::new(sources)
    };
    load().map_err(|error| error.to_string())
}

fn broker(flags: &[&'static str]) -> Settings {
    load(flags, &KEYS, "").unwrap()
}

fn overrides(configs: &[&str]) -> Overrides {
    let pairs = configs.iter().map(|config| config.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn topic(flags: &[&'static str], configs: &[&str]) -> Result<TopicConfig, String> {
    let defaults = broker(flags).topic_defaults;
    defaults.validate(&overrides(configs), defaults.tiers_new_topics(), None)
}

fn entry(config: &TopicConfig, name: &str) -> String {
    config.entries().find(|entry| entry.0 == name).unwrap().1
}

fn s3(settings: Settings) -> S3Settings {
    match settings.tier.location {
        TierLocation::S3(s3) => s3,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, expected: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    assert!(!message.contains("hunter2"), "{message:?} shows a secret");
}

#[test]
fn names_are_unique_and_defaults_are_valid() {
    let settings: Vec<_> = all_settings().flat_map(|key| key.names).collect();
    let configs: Vec<_> = TOPIC_KEYS.iter().flat_map(|key| key.topic_names).collect();
    for names in [settings, configs] {
        assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), names.len());
    }
    for key in all_settings().chain(TOPIC_KEYS) {
        let normalised = key.default.and_then(|default| key.kind.normalise(default));
        assert_eq!(normalised.as_deref(), key.default, "{key:?}");
    }
    assert!(TOPIC_KEYS.iter().all(|key| key.default.is_some()));
    // Kafka's 37, and our own.
    assert_eq!(TopicConfig::for_test(&[]).entries().count(), 43);
}

#[test]
fn the_extremes_of_every_number_are_safe() {
    for key in all_settings() {
        let (min, max) = match key.kind {
            Kind::Int(min, max) => (min.into(), max.into()),
            Kind::Long(min, max) => (min, max),
            _ => continue,
        };
        for (name, value) in key.names.iter().flat_map(|name| [(name, min), (name, max)]) {
            let Ok(settings) = load(&[], &[], &format!("[settings]\n{name} = {value}")) else {
                continue;
            };
            for interval in [
                settings.connection_max_idle,
                settings.live(&Altered::default()).producer_id_expiration,
                settings.retention_check_interval,
                settings.tier_task_interval,
                settings.topic_delete_check_interval,
                settings.checkpoint_interval,
                settings.groups.offsets_retention,
            ] {
                assert!(!interval.is_zero(), "{name}={value}");
                assert!(Instant::now().checked_add(interval * 10_000).is_some(), "{name}={value}");
            }
        }
    }
}

#[test]
fn no_configuration_gives_a_local_broker() {
    let settings = load(&[], &[], "").unwrap();
    assert_eq!(settings.http.to_string(), "127.0.0.1:9021");
    assert_eq!(settings.policy_dir, Path::new("ottla-data/policies"));
    assert_eq!(settings.volumes[0].addresses[0].listen.to_string(), "127.0.0.1:9092");
    assert_eq!(settings.volumes[0].path, Path::new("ottla-data/volume-1"));
    assert_eq!(settings.tier.location, TierLocation::Directory("ottla-data/tier".into()));
    assert_eq!(settings.groups.offsets_retention, Duration::from_hours(7 * 24));
    assert!(!settings.topic_defaults.tiers_new_topics());
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let (file, variables) = ("data-dir = 'file'", [("OTTLA_DATA_DIR", "variable")]);
    let data_dir = |flags, variables| load(flags, variables, file).unwrap().data_dir;
    assert_eq!(data_dir(&["--data-dir=flag"], &variables), Path::new("flag"));
    assert_eq!(data_dir(&[], &variables), Path::new("variable"));
    assert_eq!(data_dir(&[], &[("OTTLA_DATA_DIR", "")]), Path::new("file"));
    assert_eq!(broker(&["num.partitions=2", " num.partitions = 3"]).num_partitions, 3);
}

#[test]
fn read_only_can_come_from_any_source() {
    let is_read_only = |flags, variables, file| load(flags, variables, file).unwrap().read_only;
    assert!(!is_read_only(&[], &[], ""));
    assert!(is_read_only(&[], &[], "read-only = true"));
    assert!(is_read_only(&[], &[("OTTLA_READ_ONLY", "True")], ""));
    assert!(!is_read_only(&[], &[("OTTLA_READ_ONLY", "false")], "read-only = true"));
    assert!(is_read_only(&["--read-only=true"], &[("OTTLA_READ_ONLY", "false")], ""));
}

#[test]
fn the_finer_unit_wins_unless_its_source_is_weaker() {
    let retention = |flags, file| {
        let defaults = load(flags, &[], file).unwrap().topic_defaults;
        entry(&defaults.resolve(&Overrides::new(), false), "retention.ms")
    };
    assert_eq!(retention(&["log.retention.minutes=2", "log.retention.hours=1"], ""), "120000");
    assert_eq!(retention(&["log.retention.hours=1"], "settings.log.retention.ms = 5"), "3600000");
    assert_eq!(retention(&["log.retention.hours=-1"], ""), "-1");
}

#[test]
fn a_file_as_people_save_it_is_understood() {
    let file = "\u{feff}  http = ' 0.0.0.0:1 '  \r\n\r\n[settings]\r\n\
        \"num.partitions\" = 1_0\r\ndelete.topic.enable = False\r\nauto.create.topics.enable = FALSE\r\n\
        log.cleanup.policy = ['compact', 'delete']\r\n\
        [[volume]]\r\nid = 7\r\npath = 'True'\r\nrack = 'a'\r\ncapacity = 5\r\nlisten = 'h:2'\r\n";
    let settings = load(&["--advertise=kafka"], &[], file).unwrap();
    assert_eq!((settings.http.port, settings.num_partitions), (1, 10));
    assert!(!settings.delete_topic_enable && !settings.auto_create_topics);
    let config = settings.topic_defaults.resolve(&Overrides::new(), false);
    assert_eq!(entry(&config, "cleanup.policy"), "compact,delete");
    let volume = VolumeSettings {
        id: 7,
        path: "True".into(),
        rack: "a".into(),
        capacity: Some(5),
        addresses: vec![Address {
            listener: "PLAINTEXT".into(),
            listen: "h:2".parse().unwrap(),
            advertise: Some("kafka".parse().unwrap()),
        }],
    };
    assert_eq!(settings.volumes, [volume]);
    assert_eq!(load(&["--listen=h:3"], &[], file).unwrap().volumes[0].addresses[0].listen.port, 3);
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line() {
    for (file, expected) in [
        (
            "\ndata_dir = 'x'",
            "ottla.toml, line 2: unknown key \"data_dir\"; did you mean data-dir?",
        ),
        ("[setings]\nnum.partitions = 1", "did you mean settings?"),
        ("num.partitions = 3", "line 1: num.partitions belongs under [settings]"),
        ("[settings]\nlisten = 'h:1'", "line 2: listen belongs above [settings]"),
        ("[settings]\n\nnum.partitions = 0", "line 3: num.partitions cannot be \"0\": it must be"),
        ("[settings]\nnum.partitions = 1\n'num.partitions' = 2", "set twice"),
        ("[settings]\ntier.s3.secret.access.key = hunter2", "line 2: "),
        ("[[volume]]\nrak = 'a'", "line 2: unknown key \"rak\"; did you mean rack?"),
        ("[[volume]]\n[[volume]]\nid = 1", "two volumes have the id 1"),
        ("[[volume]]\npath = 'a'\n[[volume]]\npath = './a/'", "volumes 1 and 2 both have the path"),
        ("[[volume]]\n[[volume]]\nlisten = '127.0.0.1:9092'", "both have the address"),
        ("volumes = 1\n[[volume]]\n[[volume]]", "line 1: it is 1, but the config file lists 2"),
        ("listen = 'h:65535'\nvolumes = 2", "no port follows for volume 2"),
        ("\n\nlisten = 9092", "line 3: \"9092\" is not an address"),
        ("\ndata-dir\u{a0}= 'x'", "no-break space"),
        ("data-dir = “x”", "curly quotes"),
        ("data-dir = '~/data'", "write the path in full"),
    ] {
        assert_refused(load(&[], &[], file), expected);
    }
}

#[test]
fn a_wrong_flag_is_named_with_its_remedy() {
    for (flag, expected) in [
        (
            "num.partition=3",
            "--set: unknown setting \"num.partition\"; did you mean num.partitions?",
        ),
        ("LOG_SEGMENT_BYTES=1", "did you mean log.segment.bytes?"),
        ("nothing.like.it=z", "docs/configuration.md lists the known ones"),
        ("retention.ms=1", "for all topics, use log.retention.ms"),
        ("tier.s3.secret.access.key:hunter2=", "write tier.s3.secret.access.key=VALUE"),
        ("log.segment.bytes=1000", "from 1048576 to 2147483647"),
        ("log.retention.check.interval.ms=0", "at least 1"),
        ("group.max.session.timeout.ms=5", "group.min.session.timeout.ms (6000) is above"),
        ("group.consumer.session.timeout.ms=5000", "heartbeat.interval.ms (5000) is not below"),
        ("group.consumer.assignors=", "name uniform, range or both"),
        ("listener.name.a.num.partitions=1", "cannot be set for one listener"),
        ("--volumes=65", "from 1 to 64"),
    ] {
        assert_refused(load(&[flag], &[], ""), expected);
    }
}

#[test]
fn the_tier_is_given_by_url_or_by_confluents_settings() {
    let variables =
        [KEYS[0], KEYS[1], ("AWS_REGION", "r1"), ("AWS_ENDPOINT_URL", "http://[::1]:9/")];
    let by_url = s3(load(&["--tier=s3://bucket/a/b/"], &variables, "").unwrap());
    assert_eq!((&*by_url.bucket, &*by_url.prefix, &*by_url.region), ("bucket", "a/b", "r1"));
    assert_eq!(by_url.endpoint.as_deref(), Some("http://[::1]:9"));

    let file = "[settings.confluent.tier]\nbackend = 'S3'\ns3.bucket = 'bucket'\ns3.prefix = 'a/b'\n\
        s3.region = 'r1'\ns3.aws.endpoint.override = 'http://[::1]:9'";
    assert_eq!(s3(load(&[], &KEYS, file).unwrap()), by_url);

    let directory = load(&["--tier=file:///my%20tier"], &[], file).unwrap();
    assert_eq!(directory.tier.location, TierLocation::Directory("/my tier".into()));
    assert_refused(load(&["--tier=s3://a", "confluent.tier.s3.bucket=b"], &KEYS, ""), "keep one");
}

#[test]
fn instance_credentials_are_never_a_fallback() {
    assert_refused(load(&["--tier=s3://b"], &[], ""), "AWS_ACCESS_KEY_ID is not set");
    assert_refused(load(&["--tier=s3://b"], &KEYS[..1], ""), "AWS_SECRET_ACCESS_KEY is not set");
    let asked = load(&["--tier=s3://b", "tier.s3.credentials=instance"], &[], "").unwrap();
    assert_eq!(s3(asked).credentials, Credentials::Instance);
}

#[test]
fn a_token_is_not_paired_with_a_key_from_a_stronger_source() {
    let variables = [KEYS[0], KEYS[1], ("AWS_SESSION_TOKEN", "token")];
    let has_token = |flags| {
        let credentials = s3(load(flags, &variables, "").unwrap()).credentials;
        matches!(credentials, Credentials::Keys { session_token: Some(_), .. })
    };
    assert!(has_token(&["--tier=s3://b"]));
    assert!(!has_token(&["--tier=s3://b", "tier.s3.access.key.id=other"]));
}

#[test]
fn what_cannot_go_into_a_request_is_refused() {
    for (flag, expected) in [
        ("--tier=gs://b", "must be s3://BUCKET/PREFIX"),
        ("--tier=file://relative/path", "must be s3://BUCKET/PREFIX"),
        ("--tier=s3://", "the bucket's name"),
        ("--tier=s3://id:hunter2@b", "the bucket's name"),
        ("--tier=s3://b/a//c", "the prefix"),
        ("--tier=s3://b/../c", "the prefix"),
        ("tier.s3.region=eu west", "the region"),
        ("tier.s3.endpoint=localhost:9000", "the endpoint"),
        ("tier.s3.endpoint=http://id:hunter2@localhost", "the endpoint"),
        ("tier.s3.endpoint=http://local{host}", "the endpoint"),
        ("tier.s3.access.key.id=hunter2\nx", "printable ASCII"),
        ("tier.s3.secret.access.key=", "printable ASCII"),
        ("confluent.tier.backend=GCS", "it must be S3"),
    ] {
        assert_refused(load(&[flag], &KEYS, "tier = 's3://b'"), expected);
    }
    assert_refused(load(&["confluent.tier.backend=S3"], &KEYS, ""), "no bucket is given");
    // Variables that are meant for other programs do not stop a broker that has no use for them.
    load(&[], &[("AWS_ENDPOINT_URL", "nonsense")], "").unwrap();
}

#[test]
fn secrets_are_never_shown() {
    let settings = broker(&["--tier=s3://b", "confluent.tier.s3.aws.secret.access.key=hunter2"]);
    let shown = format!("{settings:?} {:?}", settings.describe(&Altered::default(), Some(1)));
    assert!(shown.contains("confluent.tier.s3.aws.secret.access.key"));
    assert!(!shown.contains("hunter2") && !shown.contains("the-id"));
}

#[test]
fn new_topics_are_tiered_when_a_tier_is_given() {
    const TIER: &str = "--tier=file:///tier";
    let tiered = |flags, configs| topic(flags, configs).unwrap().tiered;
    assert!(tiered(&[TIER], &[]));
    assert!(tiered(&["confluent.tier.enable=true"], &[]));
    assert!(tiered(&[], &["confluent.tier.enable=true"]));
    assert!(!tiered(&[TIER, "confluent.tier.enable=false"], &[]));
    assert!(!tiered(&[TIER, "confluent.tier.feature=false"], &[]));
    assert!(!tiered(&[TIER], &["remote.storage.enable=false", "confluent.tier.enable=true"]));
    assert!(!tiered(&[TIER], &["cleanup.policy=compact"]));
}

#[test]
fn local_limits_follow_the_order_of_names_and_are_clamped() {
    let local = |flags, configs| entry(&topic(flags, configs).unwrap(), "local.retention.ms");
    let flags = [
        "confluent.tier.enable=true",
        "confluent.tier.local.hotset.ms=4",
        "log.local.retention.ms=3",
    ];
    let configs = ["confluent.tier.local.hotset.ms=2", "local.retention.ms=1"];
    assert_eq!(local(&flags, &configs), "1");
    assert_eq!(local(&flags, &configs[..1]), "2");
    assert_eq!(local(&flags, &[]), "3");
    assert_eq!(local(&flags[..2], &[]), "4");
    assert_eq!(local(&flags[..1], &[]), "86400000");
    assert_eq!(local(&[], &["confluent.tier.enable=true"]), "86400000");
    assert_eq!(local(&[], &["remote.storage.enable=true"]), "-2");
    assert_eq!(local(&["--tier=file:///tier"], &[]), "-2");

    assert_eq!(local(&flags[..1], &["retention.ms=9"]), "9");
    assert_eq!(local(&flags[..1], &["retention.ms=9", "confluent.tier.local.hotset.ms=-1"]), "9");
    assert_eq!(local(&flags, &["retention.ms=2"]), "2");
}

#[test]
fn topic_configs_are_checked_as_kafka_checks_them() {
    const TIERED: &str = "remote.storage.enable=true";
    let refusals: &[(&[&str], &str)] = &[
        (&["min.insync.replica=2"], "did you mean min.insync.replicas?"),
        (&["log.retention.hours=2"], "on a topic, use retention.ms"),
        (&["compression.type=none"], "one of producer, uncompressed"),
        (&["min.compaction.lag.ms=2", "max.compaction.lag.ms=1"], "is above max.compaction"),
        (&[TIERED, "cleanup.policy=compact,delete"], "cannot be tiered"),
        (&[TIERED, "retention.ms=5", "local.retention.ms=6"], "more than retention.ms (5)"),
        (&[TIERED, "retention.bytes=5", "local.retention.bytes=-1"], "more than retention.bytes"),
        (&[TIERED, "local.retention.ms=5", "remote.copy.lag.ms=6"], "above the local limit (5)"),
        (&[TIERED, "local.retention.ms=5", "remote.log.copy.disable=true"], "only retention.ms"),
    ];
    for (configs, expected) in refusals {
        assert_refused(topic(&[], configs), expected);
    }
    assert_refused(topic(&["confluent.tier.feature=false"], &[TIERED]), "tiering is off");
    assert_refused(topic(&["log.local.retention.ms=6"], &[TIERED, "retention.ms=5"]), "(6) would");
    topic(&[], &["retention.ms=5", "local.retention.ms=6"]).unwrap();
    topic(&[], &[TIERED, "retention.ms=-1", "local.retention.ms=-1", "remote.copy.lag.ms=6"])
        .unwrap();
}

#[test]
fn tiering_stops_only_with_consent_to_delete() {
    let defaults = TopicDefaults::default();
    let before = defaults.resolve(&Overrides::new(), true);
    let change = |configs| defaults.validate(&overrides(configs), true, Some(&before));
    assert_refused(change(&["remote.storage.enable=false"]), "remote.log.delete.on.disable=true");
    let after =
        change(&["confluent.tier.enable=false", "remote.log.delete.on.disable=true"]).unwrap();
    assert!(!after.tiered && after.delete_on_disable);
    let compacted = ["cleanup.policy=compact,delete", "remote.log.delete.on.disable=true"];
    let passed_over = change(&compacted).unwrap();
    assert!(!passed_over.tiered && !passed_over.delete_on_disable);
    assert!(
        passed_over.check_compaction(false).is_ok() && passed_over.check_compaction(true).is_err()
    );
}

#[test]
fn a_stored_topic_opens_whatever_has_changed() {
    let defaults = broker(&["confluent.tier.feature=false", "log.retention.ms=5"]).topic_defaults;
    let stored = overrides(&["local.retention.ms=6", "segment.bytes=14", "from.the.future=1"]);
    let config = defaults.resolve(&stored, true);
    assert!(config.tiered);
    assert_eq!((config.segment_bytes, &*entry(&config, "local.retention.ms")), (1 << 30, "5"));
}

#[test]
fn a_flush_limit_makes_a_relaxed_topic_durable() {
    let durable = |configs| topic(&["durability=relaxed"], configs).unwrap().durable;
    assert!(!durable(&[]));
    assert!(durable(&["durability=durable"]));
    assert!(durable(&["flush.messages=1"]));
    assert!(durable(&["flush.ms=1000"]));
    assert!(topic(&[], &[]).unwrap().durable);
}

#[test]
fn only_overrides_are_described_as_the_topics_own() {
    let configs = ["confluent.tier.local.hotset.ms=-1", "segment.ms=5"];
    let descriptions = topic(&["log.retention.hours=1"], &configs).unwrap().describe();
    let from = |source| -> BTreeSet<_> {
        let found = descriptions.iter().filter(|description| description.source == source);
        found.map(|found| format!("{}={}", found.name, found.value.as_ref().unwrap())).collect()
    };
    assert_eq!(from(Source::Topic), configs.map(String::from).into());
    assert_eq!(from(Source::Broker), ["retention.ms=3600000".to_owned()].into());
    assert!(from(Source::Default).contains("local.retention.ms=3600000"));
}

#[test]
fn further_volumes_take_the_following_ids_and_ports() {
    let file =
        "listen = 'h:10'\nadvertise = 'a:20'\n[[volume]]\nid = 5\n[[volume]]\nlisten = 'i:7'";
    let settings = load(&["--volumes=3"], &[], file).unwrap();
    let added = VolumeWishes { path: "/disk".into(), ..VolumeWishes::default() };
    let all = settings.volumes.iter().cloned().chain(settings.further_volume(9, &added));
    let brief = all
        .map(|it| (it.id, it.addresses[0].clone()))
        .map(|(id, it)| (id, it.listen.to_string(), it.advertise.unwrap().port));
    let expected =
        [(5, "h:10", Some(20)), (6, "i:7", None), (7, "h:12", Some(22)), (9, "h:14", Some(24))];
    assert_eq!(Vec::from_iter(brief), expected.map(|(id, listen, port)| (id, listen.into(), port)));
}
