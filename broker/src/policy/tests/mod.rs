//! The host against real modules: the defaults, and the fixtures in `tests/policies`.

mod checks;
mod directory;
mod faults;
mod interface;

use std::fs;
use std::sync::Arc;

use ottla_policy_sdk::{
    Batch, ByteSize, Codec, Encoding, LogFacts, Partition, PlacementFacts, Segment, TierState,
    Timestamp, Topic, UploadFacts, Volume,
};
use prometheus_client::registry::Registry;
use tempfile::TempDir;

use super::{BatchTopic, PlacementError, Policies};

const KEEP_NEWEST: &[u8] =
    include_bytes!("../../../../tests/policies/keep-newest/keep-newest.wasm");
const NOSY: &[u8] = include_bytes!("../../../../tests/policies/nosy/nosy.wasm");
const PUPPET: &[u8] = include_bytes!("../../../../tests/policies/puppet/puppet.wasm");

const NOW: Timestamp = Timestamp::from_millis(10_000);

struct Host {
    directory: TempDir,
    registry: Registry,
    policies: Policies,
}

impl Host {
    fn start(files: &[(&str, &[u8])]) -> Self {
        let directory = TempDir::new().unwrap();
        for (name, contents) in files {
            fs::write(directory.path().join(name), contents).unwrap();
        }
        let mut registry = Registry::default();
        let policies = Policies::load(directory.path(), &mut registry).unwrap();
        Self { directory, registry, policies }
    }

    fn with_puppet(parameters: &str) -> Self {
        let settings = format!("[parameters]\n{parameters}");
        Self::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings.as_bytes())])
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(name), contents).unwrap();
        self.policies.refresh();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.directory.path().join(name)).unwrap();
        self.policies.refresh();
    }

    fn metric(&self, series: &str) -> Option<u64> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    fn counter(&self, name: &str, decision: &str, policy: &str) -> u64 {
        let labels = format!(r#"decision="{decision}",policy="{policy}""#);
        self.metric(&format!("ottla_policy_{name}_total{{{labels}}}")).unwrap_or(0)
    }

    /// The offset below which each topic's [`log`] is deleted.
    fn deleted<const N: usize>(&self, topics: [&str; N]) -> [Option<i64>; N] {
        let facts = LogFacts::new(NOW).with_partitions(topics.map(|name| log(topic(name), 0)));
        let deletions = self.policies.retention(&facts);
        topics.map(|name| deletions.iter().find(|d| d.topic == name).map(|d| d.below))
    }

    /// For a [`log`]: upload below, evict below, roll.
    fn hotset(&self) -> (Option<i64>, Option<i64>, bool) {
        let facts = LogFacts::new(NOW).with_partitions([log(topic("t"), 0)]);
        let actions = self.policies.hotset(&facts);
        actions.first().map(|a| (a.upload_below, a.evict_below, a.roll)).unwrap_or_default()
    }

    /// For a batch that was sent with LZ4.
    fn on_append(&self, topic: Topic) -> Option<Encoding> {
        self.policies.batch_codec(&BatchTopic::new(topic.into()), &lz4_batch())
    }

    fn on_upload(&self) -> Encoding {
        let segment = Segment::new(0..10, ByteSize::mib(1));
        self.policies.upload_codec(&UploadFacts::new(NOW, topic("t"), 0, segment))
    }

    /// For a new partition, among volumes 1 to 3 and an offline volume 4.
    fn place(&self, factor: u16) -> Result<Vec<i32>, PlacementError> {
        let volumes = (1..=4).map(|id| Volume::new(id, id.to_string()).with_online(id != 4));
        let facts = PlacementFacts::new(NOW, volumes).with_requests(topic("t"), [0], factor);
        Ok(self.policies.placement(&facts)?.proposals.remove(0).replicas)
    }

    fn assert_the_defaults_decide_all_but_retention(&self) {
        assert_eq!(self.hotset(), (Some(40), Some(30), false));
        assert_eq!(self.on_append(topic("t")), Some(Codec::Zstd.at_level(7)));
        assert_eq!(self.on_upload(), Codec::Zstd.at_level(1));
        assert_eq!(self.place(2), Ok(vec![1, 2]));
    }
}

fn topic(name: &str) -> Topic {
    Topic::new(name).with_configs([
        ("cleanup.policy", "delete"),
        ("compression.type", "zstd"),
        ("compression.zstd.level", "7"),
        ("local.retention.ms", "1000"),
        ("remote.copy.lag.ms", "0"),
        ("remote.storage.enable", "true"),
        ("retention.ms", "9500"),
    ])
}

/// Six segments of ten records, a second apart. The tier ends at 30 and stable records at 45.
/// The default retention deletes below 10.
fn log(topic: impl Into<Arc<Topic>>, index: i32) -> Partition {
    use TierState::{Both, Local, Remote};
    let segments = (0..).zip([Remote, Both, Both, Local, Local, Local]).map(|(n, tier)| {
        let time = Timestamp::from_millis(n * 1000);
        let segment = Segment::new(n * 10..n * 10 + 10, ByteSize::kib(1));
        segment.with_writes(time, time).with_tier(tier).with_active(n == 5)
    });
    Partition::new(topic, index).with_segments(segments).with_last_stable_offset(45)
}

fn lz4_batch() -> Batch {
    Batch::new(Codec::Lz4, ByteSize::kib(16), 100)
}

/// What `action` logs on this thread.
fn logged(action: impl FnOnce()) -> String {
    // Tracing remembers which lines nobody listens to, and while there is only one subscriber it
    // asks the thread that reaches a line first, which may belong to another test.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().finish());
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(file.reopen().unwrap());
    tracing::subscriber::with_default(subscriber.finish(), action);
    fs::read_to_string(file.path()).unwrap()
}

#[track_caller]
fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected `{expected}` in:\n{text}");
}

#[test]
fn the_defaults_make_every_decision_in_webassembly() {
    let host = Host::start(&[]);
    assert_eq!(host.deleted(["t"]), [Some(10)]);
    host.assert_the_defaults_decide_all_but_retention();
    for (decision, calls) in [("hotset", 1), ("retention", 1), ("compression", 2), ("placement", 1)]
    {
        assert_eq!(host.counter("calls", decision, "default"), calls);
        assert_eq!(host.counter("failures", decision, "default"), 0);
        assert!(host.counter("fuel", decision, "default") > 0);
    }
}
