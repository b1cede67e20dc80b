//! The config files, the environment, and values as `--set`, topics and clients give them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::key::Key;
use super::properties;
use super::providers::Providers;
use super::tables::broker_configs;
use super::topic_keys::{TOPIC_KEYS, topic_key};
use super::{Altered, HostPort, Overrides, Settings, Sources, TierLocation, TopicConfig};
use crate::fuzz::{Target, within};

/// A TOML file.
pub static CONFIG_FILE: Target = Target::new(file_samples, file);
/// A `server.properties`.
pub static CONFIG_PROPERTIES: Target = Target::new(properties_samples, properties_file);
/// The environment, as lines of `NAME=VALUE`.
pub static CONFIG_VARIABLES: Target = Target::new(variable_samples, variables);
/// Lines of `NAME=VALUE`.
pub static CONFIG_VALUES: Target = Target::new(value_samples, values);

/// An unknown name takes long, since the nearest known one is looked for.
const LINES_MAX: usize = 5;
const SECRET: &str = "hunter2hunter2";

fn file_samples() -> Vec<Vec<u8>> {
    let tier = format!(
        "tier = 's3://bucket/a/b'\n[settings]\ntier.s3.access.key.id = 'id'\n\
         tier.s3.secret.access.key = '{SECRET}'\n'tier.s3.endpoint' = 'http://127.0.0.1:9000'"
    );
    let samples = [
        "data-dir = 'data'\nlisten = '[::1]:9092'\nadvertise = 'kafka:9092'\nvolumes = 3",
        "tier = 'file:///tier'\nhttp = 'localhost:0'\n[settings]\nnum.partitions = 0x10\n\
         auto.create.topics.enable = False\nlog.cleanup.policy = ['delete']\n\
         log.cleaner.min.cleanable.ratio = 0.25\nlog.retention.hours = 1_000",
        "[[volume]]\nid = 4\npath = '/a'\nrack = 'r'\ncapacity = 1000\n\
         [[volume]]\nlisten = '127.0.0.1:1'\nadvertise = 'b'",
        "[settings]\nlog.segment.bytes = 100MB # each\nlog.retention.ms = '10m'\nnode.id = 0",
        &tier,
    ];
    samples.map(Vec::from).into()
}

fn file(input: &[u8]) -> Option<()> {
    let mut sources = Sources::default();
    let read = || sources.file_contents(Path::new("ottla.toml"), input);
    within((1 << 20) + 2000 * input.len(), read).ok()?;
    check(sources, input)
}

fn properties_samples() -> Vec<Vec<u8>> {
    let secret = format!("tier.s3.secret.access.key : \\\n  {SECRET}\nconfig.providers=env,file");
    let samples = [
        "\u{feff}# C:\\users\r\nprocess.roles=broker\r\nnode.id 0\r\nlog.dirs=/a,\\\n /b\nvolumes=2",
        "listeners=PLAINTEXT\\://:9092\nlog.roll.hours=\"2d\"\nbroker.rack=\\u00e4\\ud83e\\udda6",
        "num.partitions=${env:N}\nbroker.rack=${file:/f:rack}-${dir:/d:f}\nnum.partitions=2",
        &secret,
    ];
    let utf16 = "\u{feff}log.segment.bytes=2MiB\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    samples.map(Vec::from).into_iter().chain([utf16.collect()]).collect()
}

/// Whose references lead to no real file or variable.
fn sealed_sources() -> Sources {
    let providers = Providers { variable: |_| Some("3".into()), file: |_| Ok(b"rack=a".into()) };
    Sources { providers, ..Sources::default() }
}

fn properties_file(input: &[u8]) -> Option<()> {
    let read = within((1 << 20) + 2000 * input.len(), || properties::parse(input)).ok()?;
    let escaped =
        |text: &str| String::from_iter(text.encode_utf16().map(|it| format!("\\u{it:04x}")));
    let lines = read.iter().map(|it| format!("{}={}\n", escaped(&it.name), escaped(&it.value)));
    let again = properties::parse(String::from_iter(lines).as_bytes()).unwrap();
    assert!(
        read.iter()
            .map(|it| (&it.name, &it.value))
            .eq(again.iter().map(|it| (&it.name, &it.value)))
    );

    let mut sources = sealed_sources();
    sources.file_contents(Path::new("server.properties"), input).ok()?;
    check(sources, input)
}

fn variable_samples() -> Vec<Vec<u8>> {
    let secret = format!("AWS_SECRET_ACCESS_KEY={SECRET}\nKAFKA_PORT=tcp://10.0.0.1:9092");
    let samples = [
        "KAFKA_NODE_ID=2\nKAFKA_CFG_LOG_DIRS='/a'\nCLUSTER_ID=abc\nOTTLA_VOLUMES=2",
        "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://a:1\nKAFKA_LISTENER_NAME_PLAINTEXT_NUM_IO_THREADS=1",
        "KAFKA_LOG_RETENTION_MS=${env:N}d\nKAFKA_ZOOKEEPER_CONNECT=z\nKAFKA_OPTS=-Xmx1g -Da=b",
        &secret,
    ];
    samples.map(Vec::from).into()
}

fn variables(input: &[u8]) -> Option<()> {
    let pairs = input.split(|&byte| byte == b'\n').take(LINES_MAX).filter_map(|line| {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    });
    let mut sources = sealed_sources();
    sources.environment(pairs).ok()?;
    check(sources, input)
}

fn check(sources: Sources, input: &[u8]) -> Option<()> {
    let settings = Settings::new(sources).ok()?;
    let addresses = settings.volumes.iter().flat_map(|it| &it.addresses);
    for address in addresses.map(|it| &it.listen).chain([&settings.http]) {
        assert_eq!(address.to_string().parse::<HostPort>().as_ref(), Ok(address));
    }
    if let TierLocation::S3(s3) = &settings.tier.location {
        assert!(s3.prefix.split('/').all(|folder| folder != ".."));
        assert!(s3.endpoint.iter().all(|it| url::Url::parse(it).is_ok_and(|it| it.has_host())));
    }
    let effective = serde_json::to_string(&settings.effective()).unwrap();
    let secret = settings.given.setting("tier.s3.secret.access.key");
    if secret.is_some_and(|it| it.value == SECRET)
        && String::from_utf8_lossy(input).matches(SECRET).count() == 1
    {
        let described = settings.describe(&Altered::default(), Some(1)).into_iter();
        let values = Vec::from_iter(described.map(|it| (it.value, it.synonyms)));
        assert!(!format!("{settings:?} {values:?} {effective}").contains(SECRET));
    }
    Some(())
}

/// Every name that has a default, a few at a time.
fn value_samples() -> Vec<Vec<u8>> {
    let line = |key: &Key, name: &str| Some(format!("{name}={}", key.default?));
    let wide = broker_configs().flat_map(|key| key.names.iter().map(move |it| line(key, it)));
    let own = TOPIC_KEYS.iter().flat_map(|key| key.topic_names.iter().map(move |it| line(key, it)));
    let others = [
        "policy.param.a=1",
        "retention.ms=10m",
        "segment.bytes=100MB",
        "log.accept.lost.offsets=a-1-2:10-19,b-0:7",
        "leader.replication.throttled.replicas=0:1,2:1",
    ];
    let lines = Vec::from_iter(wide.chain(own).flatten().chain(others.map(String::from)));
    lines.chunks(LINES_MAX).map(|lines| lines.join("\n").into()).collect()
}

fn values(input: &[u8]) -> Option<()> {
    let (mut sources, mut altered) = (Sources::default(), Altered::default());
    let mut overrides = Overrides::new();
    let mut is_any_taken = false;
    for line in str::from_utf8(input).ok()?.lines().take(LINES_MAX) {
        is_any_taken |= sources.set(line).is_ok();
        let Some((name, value)) = line.split_once('=') else { continue };
        let mut configs = altered.of(Some(1));
        configs.insert(name.into(), value.into());
        altered = altered.with(Some(1), configs).unwrap_or(altered);
        if let Ok(key) = topic_key(name)
            && let Ok(normal) = key.check(name, value)
        {
            assert_eq!(key.check(name, &normal).as_ref(), Ok(&normal));
            overrides.insert(name.into(), value.into());
        }
    }
    let settings = Settings::new(sources).or_else(|_| Settings::new(Sources::default())).unwrap();
    let defaults = settings.live(&altered).topic_defaults;
    let stored = defaults.resolve(&overrides, true);
    assert!(stored.segment_bytes > 0 && stored.segment_ms > 0 && stored.min_in_sync > 0);
    if let Ok(config) = defaults.validate(&overrides, true, Some(&stored)) {
        assert_described_as_it_is(&config);
    }
    (is_any_taken || !overrides.is_empty() || altered != Altered::default()).then_some(())
}

/// A client may give back whatever it is shown.
fn assert_described_as_it_is(config: &TopicConfig) {
    for (name, value) in config.entries() {
        assert_eq!(topic_key(name).unwrap().check(name, &value).as_ref(), Ok(&value));
    }
}
