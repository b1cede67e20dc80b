//! The host against real modules: the defaults, and the fixtures in `tests/policies`.

mod arbitrary;
mod cache;
mod checks;
mod directory;
mod faults;
mod history;
mod interface;
mod placement;
mod routing;
mod shadows;
mod versions;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ottla_policy_sdk::{
    ByteSize, Codec, Encoding, LogFacts, Partition, PlacementFacts, Segment, TierState, Timestamp,
    Topic, UploadFacts, Volume,
};
use prometheus_client::registry::Registry;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{
    BatchTopic, ChangeError, Cut, Listing, Mode, PlacementError, Places, Policies, Search, State,
    Step, Wishes,
};
use crate::clock::ManualClock;
use crate::disk::{Disk, MemoryDisk};
use crate::record::{self, Builder};

const KEEP_NEWEST: &[u8] =
    include_bytes!("../../../../tests/policies/keep-newest/keep-newest.wasm");
const NOSY: &[u8] = include_bytes!("../../../../tests/policies/nosy/nosy.wasm");
const PUPPET: &[u8] = include_bytes!("../../../../tests/policies/puppet/puppet.wasm");

const NOW: Timestamp = Timestamp::from_millis(10_000);

const VOLUME: &str = "/volume";
const DECISION_LOG_BYTES: u64 = 64 << 10;

thread_local! {
    /// The test's own, whose time moves only by [`wait`].
    static RUNTIME: &'static Runtime = {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime: &Runtime = Box::leak(runtime.unwrap().into());
        std::mem::forget(runtime.enter());
        runtime
    };
}

fn wait(seconds: u64) {
    RUNTIME.with(|runtime| runtime.block_on(tokio::time::advance(Duration::from_secs(seconds))));
}

struct Host {
    root: Arc<TempDir>,
    disk: MemoryDisk,
    registry: Registry,
    policies: Policies,
}

impl Host {
    fn start(files: &[(&str, &[u8])]) -> Self {
        let root = TempDir::new().unwrap();
        fs::create_dir(root.path().join("policies")).unwrap();
        for (name, contents) in files {
            fs::write(root.path().join("policies").join(name), contents).unwrap();
        }
        Self::open(root.into(), MemoryDisk::default())
    }

    fn open(root: Arc<TempDir>, disk: MemoryDisk) -> Self {
        wait(0);
        disk.create_dir_durably(Path::new(VOLUME)).unwrap();
        let places = Places {
            policy_dir: Some(&root.path().join("policies")),
            cache_dir: &root.path().join("compiled"),
            quorum: &crate::disk::Quorum::alone(&disk, VOLUME),
            decision_log_dir: &Path::new(VOLUME).join("decisions"),
            decision_log_bytes: DECISION_LOG_BYTES,
        };
        let mut registry = Registry::default();
        let policies =
            Policies::open(places, Default::default(), ManualClock::at(NOW.as_millis())).unwrap();
        policies.register(&mut registry);
        Self { root, disk, registry, policies }
    }

    /// After a power cut.
    fn restart(self) -> Self {
        Self::open(self.root, self.disk.cut_power(0))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("policies").join(name)
    }

    /// A change is followed once two scans have seen it.
    fn refresh(&self) {
        self.policies.refresh();
        self.policies.refresh();
    }

    /// As the admin API does, with settings as a file would have them.
    fn load(&self, name: &str, wasm: &[u8], settings: &str) {
        self.policies.install(name, wasm, wishes(settings)).unwrap();
    }

    fn take(&self, name: &str, step: Step) {
        self.policies.take(name, &step).unwrap();
    }

    /// With topics `a` and `b` in the broker.
    fn listing(&self, name: &str, mode: Mode) -> Option<Listing> {
        let listings = self.policies.list(&[topic("a").into(), topic("b").into()]);
        listings.into_iter().find(|it| it.name == name && it.mode == mode)
    }

    fn state(&self, name: &str) -> Option<State> {
        self.listing(name, Mode::Active).map(|listing| listing.state)
    }

    /// Recorded, as if they were carried out.
    fn cuts(&self, facts: LogFacts) -> Vec<Cut> {
        let ruling = self.policies.retention(facts);
        let cuts = ruling.cuts().collect();
        self.policies.record(ruling);
        cuts
    }

    fn with_puppet(parameters: &str) -> Self {
        let settings = format!("[parameters]\n{parameters}");
        Self::start(&[("puppet.wasm", PUPPET), ("puppet.toml", settings.as_bytes())])
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
        self.refresh();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
        self.refresh();
    }

    fn metric(&self, series: &str) -> Option<u64> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
    }

    fn counter(&self, name: &str, decision: &str, policy: &str) -> u64 {
        let (policy, mode) = policy.split_once('@').unwrap_or((policy, "active"));
        let labels = format!(r#"decision="{decision}",mode="{mode}",policy="{policy}""#);
        self.metric(&format!("ottla_policy_{name}_total{{{labels}}}")).unwrap_or(0)
    }

    /// The offset below which each topic's [`log`] is deleted.
    fn deleted<const N: usize>(&self, topics: [&str; N]) -> [Option<i64>; N] {
        self.deleted_from(topics.map(topic))
    }

    fn deleted_from<const N: usize>(&self, topics: [Topic; N]) -> [Option<i64>; N] {
        let cuts =
            self.cuts(LogFacts::new(NOW).with_partitions(topics.clone().map(|it| log(it, 0))));
        topics.map(|topic| cuts.iter().find(|cut| cut.topic == topic.name).map(|cut| cut.below))
    }

    /// For a [`log`]: upload below, evict below, roll.
    fn hotset(&self) -> (Option<i64>, Option<i64>, bool) {
        let facts = LogFacts::new(NOW).with_partitions([log(topic("t"), 0)]);
        let actions = self.policies.hotset(facts);
        actions.first().map(|a| (a.upload_below, a.evict_below, a.roll)).unwrap_or_default()
    }

    /// For a batch that was sent with LZ4.
    fn on_append(&self, topic: Topic) -> Option<Encoding> {
        self.on_next_append(&BatchTopic::new(topic.into()))
    }

    /// Its records cannot be decoded, so that no sample of it changes the facts.
    fn on_next_append(&self, topic: &BatchTopic) -> Option<Encoding> {
        self.policies.batch_codec(topic, &Builder::values(&[b"value"]).build(), record::Codec::Lz4)
    }

    fn on_upload(&self) -> Encoding {
        let segment = Segment::new(0..10, ByteSize::mib(1));
        self.policies.upload_codec(UploadFacts::new(NOW, topic("t"), 0, segment))
    }

    /// For a new partition, among volumes 1 to 3 and an offline volume 4.
    fn place(&self, factor: u16) -> Result<Vec<i32>, PlacementError> {
        let volumes = (1..=4).map(|id| Volume::new(id, id.to_string()).with_online(id != 4));
        let facts = PlacementFacts::new(NOW, volumes).with_requests(topic("t"), [0], factor);
        Ok(self.policies.placement(facts)?.proposals.remove(0).replicas)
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

fn wishes(settings: &str) -> Wishes {
    if settings.is_empty() {
        Wishes::default()
    } else {
        Wishes::from_file(settings.as_bytes()).unwrap().completed()
    }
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
