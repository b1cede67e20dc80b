//! What an operator brings from Kafka: a `server.properties`, the images' variables, and units.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::config::providers::Providers;
use crate::config::tables::all_settings;
use crate::config::variables::kafka_variable;
use crate::config::*;

const SECRET: &str = "hunter2";

const PROVIDERS: Providers = Providers {
    variable: |name| (name == "SECRET").then(|| SECRET.into()),
    file: |path| match path.to_str() {
        Some("/run/sizes") => Ok(b"# Ours\npartitions = 4\npartitions = 5\n".into()),
        Some("/run/rack") => Ok(b"attic\n".into()),
        _ => Err(ErrorKind::NotFound.into()),
    },
};

/// Each of `words` is a `--flag=value`, a `VARIABLE=value`, or what follows a `--set`.
fn load_file(name: &str, file: &[u8], words: &[&'static str]) -> Result<Settings, String> {
    let load = || {
        let mut sources = Sources { providers: PROVIDERS, ..Sources::default() };
        sources.file_contents(Path::new(name), file)?;
        let mut variables = Vec::new();
        for word in words {
            let (name, value) = word.split_once('=').unwrap();
            match name.strip_prefix("--") {
                Some(flag) => sources.flag(flag, value)?,
                None if name.starts_with(char::is_uppercase) => {
                    variables.push((name.into(), value.into()))
                }
                None => sources.set(word)?,
            }
        }
        sources.environment(variables)?;
        Settings::new(sources)
    };
    load().map_err(|error| error.to_string())
}

fn load(properties: &str, words: &[&'static str]) -> Result<Settings, String> {
    load_file("server.properties", properties.as_bytes(), words)
}

fn entry(settings: &Settings, name: &str) -> Entry {
    settings.effective().settings.into_iter().find(|it| it.name == name).unwrap()
}

#[track_caller]
fn value(properties: &str, words: &[&'static str], name: &str) -> String {
    entry(&load(properties, words).unwrap(), name).value.unwrap()
}

#[track_caller]
fn assert_refused(result: Result<Settings, String>, expected: &str) {
    let message = result.map(drop).unwrap_err();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    assert!(!message.contains(SECRET), "{message:?} shows a secret");
}

#[test]
fn every_setting_has_a_variable() {
    for key in all_settings().filter(|key| key.default.is_some_and(|it| !it.is_empty())) {
        for &name in key.names {
            let (mut sources, variable) = (Sources::default(), kafka_variable(name));
            sources.environment([(variable.into(), key.default.unwrap().into())]).unwrap();
            assert_eq!(sources.settings.get(name).map(|it| &*it.value), key.default, "{name}");
        }
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let words = ["KAFKA_CFG_NUM_PARTITIONS=3", "num.partitions=4"];
    assert_eq!(value("num.partitions=2", &[], "num.partitions"), "2");
    assert_eq!(value("num.partitions=2", &["KAFKA_NUM_PARTITIONS="], "num.partitions"), "2");
    assert_eq!(value("num.partitions=2", &words[..1], "num.partitions"), "3");
    let Entry { given, overridden, .. } =
        entry(&load("\nnum.partitions=2", &words).unwrap(), "num.partitions");
    let mentions = given
        .into_iter()
        .chain(overridden)
        .map(|it| format!("{} {}", it.value.unwrap(), it.source));
    assert_eq!(
        Vec::from_iter(mentions),
        ["4 --set", "3 KAFKA_CFG_NUM_PARTITIONS", "2 server.properties, line 2"]
    );
    let regions = ["AWS_REGION=machine", "KAFKA_CONFLUENT_TIER_S3_REGION=broker"];
    assert_eq!(value("", &regions, "tier.s3.region"), "broker");
    // In Kafka an empty list keeps everything, and the default deletes.
    assert_eq!(value("", &["KAFKA_LOG_CLEANUP_POLICY="], "log.cleanup.policy"), "");
}

#[test]
fn sizes_and_times_take_units() {
    for (line, name, expected) in [
        ("log.segment.bytes=100MB", "log.segment.bytes", "100000000"),
        ("log.segment.bytes=100 MiB", "log.segment.bytes", "104857600"),
        ("log.cleaner.dedupe.buffer.size=1GiB", "log.cleaner.dedupe.buffer.size", "1073741824"),
        ("log.scrub.bytes.per.second=5kB", "log.scrub.bytes.per.second", "5000"),
        ("log.retention.ms=10m", "log.retention.ms", "600000"),
        ("log.retention.hours=2d", "log.retention.ms", "172800000"),
        ("offsets.retention.minutes=1h", "offsets.retention.minutes", "60"),
        (
            "leader.imbalance.check.interval.seconds=2m",
            "leader.imbalance.check.interval.seconds",
            "120",
        ),
        (
            "confluent.tier.topic.delete.check.interval=5m",
            "confluent.tier.topic.delete.check.interval.ms",
            "300000",
        ),
        ("queued.max.request.bytes=-1", "queued.max.request.bytes", "268435456"),
    ] {
        assert_eq!(value(line, &[], name), expected, "{line}");
    }
    for (line, expected) in [
        (
            "log.segment.bytes=1MB",
            "\"1MB\", which is 1000000: it must be a whole number from 1048576",
        ),
        ("log.segment.bytes=2GiB", "which is 2147483648"),
        ("log.segment.bytes=100M", "it may end in kB, MB"),
        ("log.segment.bytes=10m", "it may end in kB, MB"),
        ("log.retention.ms=10MB", "it may end in ms, s, m, h or d"),
        ("log.retention.ms=1.5h", "a whole number"),
        ("log.retention.ms=99999999999999d", "it must be"),
        ("log.retention.hours=90m", "if that makes a whole number"),
        ("num.partitions=1kB", "from 1 to 10000"),
    ] {
        assert_refused(load(line, &[]), expected);
    }
}

#[test]
fn a_topics_sizes_and_times_are_described_as_numbers() {
    let config = TopicConfig::for_test(&[("retention.ms", "10m"), ("segment.bytes", "2MiB")]);
    let own = config.describe().into_iter().filter(|it| it.source == Source::Topic);
    assert_eq!(Vec::from_iter(own.map(|it| it.value.unwrap())), ["600000", "2097152"]);
    assert_eq!(config.segment_bytes, 2 << 20);
}

#[test]
fn either_file_is_understood_as_people_save_it() {
    let properties = "# Zoë's\n num.partitions = \"3\" \nlog.dirs='/data/é'\ndelete.topic.enable=FALSE\nlog.roll.ms:1 h";
    let toml = "# Zoë's\ndata-dir = '/data/é'\n[settings]\nnum.partitions = 3\n\
                delete.topic.enable = False\nlog.roll.ms = 1h # or so\n[[volume]]\ncapacity = 5 GB";
    for (name, text) in [("server.properties", properties), ("ottla.toml", toml)] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let in_latin_1 = [b"# Zo\xeb's", &text.as_bytes()[text.find('\n').unwrap()..]].concat();
        let files = [
            Vec::from(text.replace('\n', "\r")),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into(),
            in_latin_1,
        ];
        for file in files {
            let settings = load_file(name, &file, &[]).unwrap();
            assert_eq!((settings.num_partitions, settings.delete_topic_enable), (3, false));
            assert_eq!(settings.data_dir, Path::new("/data/é"));
            assert_eq!(entry(&settings, "log.roll.ms").value.unwrap(), "3600000");
        }
        assert_refused(load_file(name, b"\nbroker.rack='\xe9'", &[]), "line 2: not UTF-8");
        assert_refused(load_file(name, b"#\0\n\0", &[]), "line 1: not UTF-8");
    }
    assert_refused(load_file("kafka.conf", b"log.dirs=/data", &[]), "ends in .properties");
}

#[test]
fn a_fault_in_the_properties_is_named_with_its_line() {
    for (file, expected) in [
        (
            "\nnum.partition=3",
            "server.properties, line 2: unknown setting \"num.partition\"; did you mean num.partitions?",
        ),
        (
            "num.partitions=0\n#\nlog.dirz=/a",
            "from 1 to 10000\nserver.properties, line 3: unknown setting",
        ),
        ("zookeper.connect=z", "unknown setting \"zookeper.connect\""),
        ("process.role=broker", "did you mean process.roles?"),
        ("confluent.tier.s3.buket=b", "did you mean confluent.tier.s3.bucket?"),
        ("log.dirs=/data # the big disk", "a line of its own"),
        ("log.dirs=“/data”", "curly quotes"),
        ("log.dirs=", "the path is empty"),
        ("log.dirs=${DATA}", "write ${env:DATA}"),
        ("log.dirs=$HOME/data", "only a shell expands the $"),
        (r"log.dirs=C:\kafka\data", "a path of Windows"),
        ("log.dirs=d:/data", "a path of Windows"),
        ("sasl.jaas.config=hunter2;\\\nauthorizer.class.name=a", "line 1: the value has another"),
        ("zookeeper.connect=z\\\nlisteners=SSL://:1", "line 1: the value has another"),
        ("tier.s3.secret.access.key=\nhunter2", "line 2: not a setting"),
        ("tier.s3.secret.access.key=\nhunter2.Hunter2==", "line 2: not a setting"),
        ("num.partitions=3\\\ntier.s3.session.token = hunter2", "line 1: the value has another"),
        ("cluster.id=a/b", "letters, digits"),
    ] {
        assert_refused(load(file, &[]), expected);
    }
    let twice = load("num.partitions=2\nnum.partitions=3\nnum.partitions=3", &[]).unwrap();
    assert_eq!(twice.num_partitions, 3);
    assert_eq!(
        twice.warnings(),
        ["server.properties, line 2: num.partitions replaces the value on line 1"]
    );
}

#[test]
fn what_would_be_unsafe_to_pass_over_is_refused() {
    for word in [
        "create.topic.policy.class.name=hunter2",
        "listener.name.plaintext.plain.sasl.server.callback.handler.class=hunter2",
        "sasl.oauthbearer.client.credentials.client.secret=hunter2",
        "KAFKA_PRINCIPAL_BUILDER_CLASS=hunter2",
        "KAFKA_MAX_CONNECTIONS_PER_IP=10",
        "KAFKA_PROCESS_ROLES=\"controller\"",
        "KAFKA_TLS_EXTERNAL_CLIENT_AUTH=required",
        "KAFKA_ADVERTISED_HOST_NAME=kafka",
        "remote.log.storage.manager.class.name=a.B",
    ] {
        assert_refused(load("", &[word]), "cannot be honoured: ");
    }
    let harmless = "create.topic.policy.class.name=\nmax.connections.per.ip=2147483647\n\
        process.roles=broker,controller\nzookeeper.ssl.keystore.password=hunter2\n\
        controller.quorum.voters=1@a:1,2@b:1";
    let effective = load(harmless, &[]).unwrap().effective();
    assert_eq!(effective.passed_over.len(), 5);
    assert!(effective.warnings[0].contains("line 5: controller.quorum.voters lists several nodes"));
    assert!(!serde_json::to_string(&effective).unwrap().contains(SECRET));
}

#[test]
fn other_programs_variables_stop_nothing_and_are_not_shown() {
    let settings = load(
        "",
        &[
            "KAFKA_OPTS=-Dpassword=hunter2",
            "KAFKA_HEAP_OPTS=hunter2",
            "KAFKA_HOME=hunter2",
            "KAFKA_JMX_HOSTNAME=hunter2",
            "KAFKA_TOOLS_LOG4J_LOGLEVEL=hunter2",
            "KAFKA_PORT=tcp://hunter2:9092",
            "KAFKA_PORT_9092_TCP_ADDR=hunter2",
            "KAFKA_UI_SERVICE_HOST=hunter2",
            "OTTLA_SERVICE_PORT_HTTP=hunter2",
            "KAFKA_UI_PORT=tcp://hunter2:8080",
            "KAFKA_HOSTNAME=hunter2",
            "KAFKA_SASL_USER=hunter2",
            "KAFKA_FETCH_MIN_BYTES=hunter2",
            "OTTLA_TIER_URL=hunter2",
            "KAFKA_BROKER_IP=hunter2",
            "KAFKA_BOOTSTRAP_SERVERS=hunter2",
            "KAFKA_SASL_PASSWORD=hunter2",
            "KAFKA_TOPIC=${hunter2}",
            "CLUSTER_ID=arn:hunter2",
            "KAFKA_DATA_DIR=hunter2",
            "OTTLA_NUM_PARTITIONS=hunter2",
        ],
    )
    .unwrap();
    let warnings = settings.warnings().join("\n");
    for expected in [
        "KAFKA_DATA_DIR is no setting; did you mean OTTLA_DATA_DIR?",
        "OTTLA_NUM_PARTITIONS is no setting; did you mean KAFKA_NUM_PARTITIONS?",
        "CLUSTER_ID",
        "KAFKA_SASL_PASSWORD",
        "KAFKA_TOPIC",
        "OTTLA_TIER_URL",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert!(!warnings.contains("PORT") && !warnings.contains("OPTS"), "{warnings}");
    let effective = serde_json::to_string(&settings.effective()).unwrap();
    assert!(!format!("{settings:?}{effective}").contains(SECRET));

    let garbled = |name: &str| {
        Sources::default().environment([(name.into(), OsString::from_vec(vec![0xff]))])
    };
    assert!(garbled("KAFKA_TOPIC").is_ok() && garbled("KAFKA_LOG_DIRS").is_err());
}

#[test]
fn a_slip_in_a_variable_that_matters_stops_the_start() {
    for (word, expected) in [
        (
            "KAFKA_LOG_RETENTION_HOUR=hunter2",
            "KAFKA_LOG_RETENTION_HOUR: unknown setting; did you mean KAFKA_LOG_RETENTION_HOURS?",
        ),
        ("KAFKA_CFG_LOG_DRIS=/data", "did you mean KAFKA_LOG_DIRS?"),
        ("KAFKA_LOG__DIRS=/data", "did you mean KAFKA_LOG_DIRS?"),
        ("KAFKA_CONFLUENT_TIER_S3_BUKET=b", "did you mean KAFKA_CONFLUENT_TIER_S3_BUCKET?"),
        ("KAFKA_LISTENER_NAME_A_SSL_CLIENT_AUTHENTICATION=hunter2", "unknown setting"),
        ("OTTLA_DATADIR=/data", "did you mean OTTLA_DATA_DIR?"),
        ("OTTLA_AUTHORIZER_CLASS_NAME=a.B", "did you mean KAFKA_AUTHORIZER_CLASS_NAME?"),
        ("OTTLA_SSL_CLIENT_AUTH=required", "did you mean KAFKA_SSL_CLIENT_AUTH?"),
        ("OTTLA_LISTENERS=SASL_SSL://:9093", "did you mean KAFKA_LISTENERS?"),
        ("OTTLA_HTTP_TOKN=hunter2", "did you mean KAFKA_HTTP_TOKEN?"),
        ("KAFKA_LOG_DIRS=/data # the big disk", "a line of its own"),
        ("OTTLA_DATA_DIR=/data # the big disk", "a line of its own"),
        ("KAFKA_LOG_DIRS=“/data”", "curly quotes"),
        ("KAFKA_NUM_PARTITIONS=3 KAFKA_SASL_USERS=a:hunter2", "the value has another"),
        ("KAFKA_ZOOKEEPER_CONNECT=z KAFKA_SSL_CLIENT_AUTH=required", "the value has another"),
        ("num.partitions=3,sasl.users=a:hunter2", "the value has another"),
    ] {
        assert_refused(load("", &[word]), expected);
    }
}

#[test]
fn two_variables_for_one_setting_must_agree() {
    for words in [
        ["KAFKA_CFG_LOG_DIRS=/a", "KAFKA_LOG_DIRS=/b"],
        ["KAFKA_CFG_SSL_CLIENT_AUTH=required", "KAFKA_TLS_CLIENT_AUTH=none"],
        [
            "KAFKA_LISTENER_NAME_A_B_SSL_KEYSTORE_KEY=hunter2",
            "KAFKA_LISTENER_NAME_A__B_SSL_KEYSTORE_KEY=other",
        ],
    ] {
        assert_refused(load("", &words), "gives another value for");
    }
    let same = ["KAFKA_CFG_NUM_PARTITIONS=2", "KAFKA_NUM_PARTITIONS=02"];
    assert_eq!(value("num.partitions=3", &same, "num.partitions"), "2");
    assert_eq!(value("", &["CLUSTER_ID=a", "KAFKA_CLUSTER_ID=b"], "cluster.id"), "b");
}

#[test]
fn a_variable_beats_the_files_listeners_unless_it_is_an_images_default() {
    let file = "listeners=PLAINTEXT://:1\nadvertised.listeners=PLAINTEXT://a:1";
    let first = |words| {
        let settings = load(file, words).unwrap();
        let Address { listen, advertise, .. } = &settings.volumes[0].addresses[0];
        let sources = ["listen", "advertise"].map(|it| entry(&settings, it).given.unwrap().name);
        format!("{listen} {} by {}", advertise.as_ref().unwrap().host, sources.join(" "))
    };
    let moved = first(&["OTTLA_LISTEN=127.0.0.1:2", "OTTLA_ADVERTISE=b"]);
    assert_eq!(moved, "127.0.0.1:2 b by listen advertise");
    let kept = first(&[
        "OTTLA_LISTEN=0.0.0.0:9092",
        "OTTLA_ADVERTISE=b",
        "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://c:1",
    ]);
    assert_eq!(kept, "0.0.0.0:1 c by listeners advertised.listeners");
}

#[test]
fn what_kafka_would_take_otherwise_gets_a_warning() {
    let warnings = |file, words| load(file, words).unwrap().warnings().join("\n");
    let hours = ["KAFKA_LOG_RETENTION_HOURS=1"];
    let cases: [(_, &[_], _); 4] = [
        ("log.retention.ms=-1", &hours, "though Kafka would go by log.retention.ms=-1"),
        ("advertised.listeners=PLAINTEXT://a:1", &[], "set listeners=PLAINTEXT://:1"),
        ("log.dirs=/tmp/kafka-logs", &[], "is a temporary place"),
        ("confluent.tier.s3.prefix=a", &["--tier=file:///b"], "counts only with"),
    ];
    for (file, words, expected) in cases {
        assert!(warnings(file, words).contains(expected), "{file}");
    }
    assert_eq!(warnings("log.retention.ms=1h\nlog.roll.hours=1\nlog.roll.ms=1", &hours), "");
    assert_eq!(warnings("advertised.listeners=PLAINTEXT://localhost:1", &[]), "");
    assert_eq!(warnings("advertised.listeners=PLAINTEXT://a:1\nlisten=[::1]:1", &[]), "");
}

#[test]
fn providers_fill_in_values() {
    let file = "config.providers=env,file\nconfig.providers.env.class=org.Env\n\
        num.partitions=${file:/run/sizes:partitions}\nbroker.rack=${dir:/run:rack}\n\
        tier.s3.secret.access.key=a${env:SECRET}${b}\ntier=s3://bucket";
    let settings = load(file, &["KAFKA_TIER_S3_ACCESS_KEY_ID=${env:SECRET}"]).unwrap();
    assert_eq!((settings.num_partitions, &*settings.volumes[0].rack), (5, "attic"));
    let secret = |name| &*settings.given.setting(name).unwrap().value;
    assert_eq!(
        [secret("tier.s3.access.key.id"), secret("tier.s3.secret.access.key")],
        [SECRET, "ahunter2${b}"]
    );
    assert!(!serde_json::to_string(&settings.effective()).unwrap().contains(SECRET));
    for (file, expected) in [
        ("broker.rack=${env:OTHER}", "line 1: the variable OTHER is not set"),
        ("broker.rack=${file:/run/sizes:rack}", "/run/sizes has no key rack"),
        ("broker.rack=${file:/gone:rack}", "cannot read /gone"),
        ("tier.s3.session.token=${hunter2:a:b}", "a config provider that Ottla lacks"),
    ] {
        assert_refused(load(file, &[]), expected);
    }
}

#[test]
fn data_goes_where_the_operator_said() {
    let data_dir = |file, words| load(file, words).unwrap().data_dir;
    assert_eq!(data_dir("log.dir=/a", &[]), Path::new("/a"));
    assert_eq!(data_dir("log.dirs=/a\nlog.dir=/b", &[]), Path::new("/a"));
    assert_eq!(data_dir("data-dir=/a", &["KAFKA_LOG_DIRS=/b"]), Path::new("/b"));
    assert_eq!(data_dir("", &["OTTLA_DATA_DIR=\"/a/\"", "KAFKA_LOG_DIRS=/a"]), Path::new("/a"));
    assert_refused(load("", &["OTTLA_DATA_DIR=/a", "KAFKA_LOG_DIRS=/b"]), "keep one");
    for file in ["log.dirs=/a", "data-dir=/a"] {
        assert_refused(load(file, &["KAFKA_LOG_DIR=/var/log"]), "if it is meant for text logs");
        assert_eq!(data_dir(file, &["KAFKA_LOG_DIR=/a"]), Path::new("/a"));
    }
    let beaten = load("log.dirs=/a,/b", &["--data-dir=/c"]).unwrap();
    assert_eq!((&*beaten.data_dir, beaten.volumes.len()), (Path::new("/c"), 1));
    assert!(beaten.warnings()[0].contains("log.dirs does not count, since --data-dir"));

    assert_refused(load("log.dirs=/a,/b", &[]), "add --volumes 2");
    let settings = load("log.dirs=/a, /b\nbroker.id=0\nbroker.rack=r", &["--volumes=2"]).unwrap();
    let volumes = settings.volumes.iter().map(|it| (it.id, it.path.to_str().unwrap(), &*it.rack));
    assert_eq!(Vec::from_iter(volumes), [(0, "/a/volume-0", "r"), (1, "/b", "volume-1")]);
    let has_rack = |id| {
        settings.describe(&Altered::default(), Some(id)).iter().any(|it| it.name == "broker.rack")
    };
    assert!(has_rack(0) && !has_rack(1));
    assert_eq!(settings.given_openly(), Overrides::new());
    assert_eq!(load("broker.id=-1", &[]).unwrap().volumes[0].id, 1);
}

#[test]
fn a_listeners_variables_are_found_however_its_name_is_spelt() {
    let words = [
        "KAFKA_LISTENER_NAME_SASL__SSL_PLAIN_SASL_JAAS_CONFIG",
        "KAFKA_LISTENER_NAME_SASL_SSL_SCRAM_SHA_256_SASL_JAAS_CONFIG",
        "KAFKA_CFG_LISTENER_NAME_A___B_SCRAM___SHA___512_SASL_JAAS_CONFIG",
        "KAFKA_LISTENER_NAME_SSL_SSL_KEYSTORE_LOCATION",
    ];
    let mut sources = Sources::default();
    sources.environment(words.map(|name| (name.into(), "a".into()))).unwrap();
    let names = Vec::from_iter(sources.settings.of_listeners().map(|(_, it)| it.full_name()));
    let expected = [
        "listener.name.a-b.scram-sha-512.sasl.jaas.config",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config",
        "listener.name.sasl_ssl.plain.sasl.jaas.config",
        "listener.name.ssl.ssl.keystore.location",
    ];
    assert_eq!(names, expected);
}

#[test]
fn the_images_variables_give_settings_under_other_names() {
    let providers = Providers { file: |path| Ok(path.to_str().unwrap().into()), ..PROVIDERS };
    let mut sources = Sources { providers, ..Sources::default() };
    let variables = [
        ("KAFKA_OPTS", "-Xmx1g -Djava.security.auth.login.config=/jaas.conf -Da=b"),
        ("KAFKA_SSL_KEYSTORE_FILENAME", "broker.pem"),
        ("KAFKA_SSL_KEY_CREDENTIALS", "key_creds"),
        ("KAFKA_TLS_CLIENT_AUTH", "required"),
    ];
    sources.environment(variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
    for (name, expected) in [
        ("java.security.auth.login.config", "/jaas.conf"),
        ("ssl.keystore.location", "/etc/kafka/secrets/broker.pem"),
        ("ssl.key.password", "/etc/kafka/secrets/key_creds"),
        ("ssl.client.auth", "required"),
    ] {
        assert_eq!(sources.settings.get(name).unwrap().value, expected);
    }
}
