//! The broker's settings as typed values, checked against each other.
//!
//! Every duration can be added to an `Instant`, and no interval is zero.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::values::{Given, Origin, Values};
use super::{
    Advertised, ConfigError, HostPort, Sources, TierLocation, TierSettings, TopicDefaults,
};

/// What "never", which Kafka's users write as the largest number, comes to.
const LONGEST: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub data_dir: PathBuf,
    pub http: HostPort,
    pub policy_dir: PathBuf,
    pub volumes: Vec<VolumeSettings>,
    pub volume_reserve_bytes: Option<u64>,
    pub tier: TierSettings,
    pub groups: GroupSettings,
    pub topic_defaults: TopicDefaults,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub request_max_bytes: usize,
    pub memory_budget: usize,
    pub fetch_max_bytes: usize,
    pub max_connections: usize,
    pub connection_max_idle: Duration,
    pub producer_id_expiration: Duration,
    pub retention_check_interval: Duration,
    pub retention_grace: Duration,
    pub decision_log_bytes: u64,
    pub tier_task_interval: Duration,
    pub topic_delete_check_interval: Duration,
    pub checkpoint_interval: Duration,
    pub(super) given: Arc<Values>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VolumeSettings {
    pub id: i32,
    pub path: PathBuf,
    pub rack: String,
    pub capacity: Option<u64>,
    pub listen: HostPort,
    pub advertise: Option<Advertised>,
}

#[derive(Clone, Debug)]
pub(crate) struct GroupSettings {
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention: Duration,
}

impl Settings {
    pub fn new(sources: Sources) -> Result<Self, ConfigError> {
        let Sources { options, settings, volumes } = sources;
        let given = Arc::new(settings);
        let data_dir = read(options.get("data-dir"), path)?.unwrap_or_else(|| "ottla-data".into());
        let location = TierLocation::given(options.get("tier"), &given)?;
        let settings = Self {
            http: read(options.get("http"), str::parse)?.unwrap_or_else(|| loopback(9021)),
            policy_dir: read(options.get("policy-dir"), path)?
                .unwrap_or_else(|| data_dir.join("policies")),
            volumes: vec![VolumeSettings::only(&options, &volumes, &data_dir)?],
            volume_reserve_bytes: given
                .get("volume.reserve.bytes")
                .and_then(|it| it.value.parse().ok()),
            topic_defaults: TopicDefaults::new(Arc::clone(&given), location.is_some())?,
            tier: TierSettings {
                location: location.unwrap_or_else(|| TierLocation::inside(&data_dir)),
                cache_bytes: size(&given, "tier.cache.bytes"),
                fetch_max_wait: millis(&given, "remote.fetch.max.wait.ms"),
                upload_concurrency: size(&given, "remote.log.manager.copier.thread.pool.size"),
                accept_missing_objects: given.typed("tier.accept.missing.objects"),
            },
            groups: GroupSettings::new(&given),
            num_partitions: given.typed("num.partitions"),
            default_replication_factor: given.typed("default.replication.factor"),
            auto_create_topics: given.typed("auto.create.topics.enable"),
            delete_topic_enable: given.typed("delete.topic.enable"),
            request_max_bytes: size(&given, "socket.request.max.bytes"),
            memory_budget: size(&given, "queued.max.request.bytes"),
            fetch_max_bytes: size(&given, "fetch.max.bytes"),
            max_connections: size(&given, "max.connections"),
            connection_max_idle: millis(&given, "connections.max.idle.ms"),
            producer_id_expiration: millis(&given, "producer.id.expiration.ms"),
            retention_check_interval: millis(&given, "log.retention.check.interval.ms"),
            retention_grace: millis(&given, "policy.retention.grace.ms"),
            decision_log_bytes: given.typed("policy.decision.log.bytes"),
            tier_task_interval: millis(&given, "remote.log.manager.task.interval.ms"),
            topic_delete_check_interval: millis(
                &given,
                "confluent.tier.topic.delete.check.interval.ms",
            ),
            checkpoint_interval: millis(&given, "log.flush.offset.checkpoint.interval.ms"),
            data_dir,
            given,
        };
        settings.check()?;
        Ok(settings)
    }

    /// Free ports on loopback, and each of `assignments` as `--set` takes it.
    #[cfg(test)]
    pub fn for_test(data_dir: &Path, assignments: &[&str]) -> Self {
        let mut sources = Sources::default();
        sources.flag("data-dir", data_dir.to_str().unwrap()).unwrap();
        sources.flag("listen", "127.0.0.1:0").unwrap();
        sources.flag("http", "127.0.0.1:0").unwrap();
        assignments.iter().for_each(|assignment| sources.set(assignment).unwrap());
        Self::new(sources).unwrap()
    }

    fn check(&self) -> Result<(), ConfigError> {
        let (lesser, greater) = ("group.min.session.timeout.ms", "group.max.session.timeout.ms");
        let (low, high): (u64, u64) = (self.given.typed(lesser), self.given.typed(greater));
        if low > high {
            return Err(ConfigError(format!(
                "{lesser} ({low}) is above {greater} ({high}); lower the one or raise the other"
            )));
        }
        let (replicas, volumes) = (self.default_replication_factor, self.volumes.len());
        match self.given.setting("default.replication.factor") {
            Some(given) if replicas as usize > volumes => Err(given.origin.error(format!(
                "default.replication.factor is {replicas}, but each replica needs a volume of its \
                 own; set it to {volumes}"
            ))),
            _ => Ok(()),
        }
    }
}

impl GroupSettings {
    fn new(given: &Values) -> Self {
        Self {
            initial_rebalance_delay: millis(given, "group.initial.rebalance.delay.ms"),
            min_session_timeout: millis(given, "group.min.session.timeout.ms"),
            max_session_timeout: millis(given, "group.max.session.timeout.ms"),
            max_size: size(given, "group.max.size"),
            offset_metadata_max_bytes: size(given, "offset.metadata.max.bytes"),
            offsets_retention: Duration::from_mins(given.typed("offsets.retention.minutes"))
                .min(LONGEST),
        }
    }
}

#[cfg(test)]
impl Default for GroupSettings {
    fn default() -> Self {
        Self::new(&Values::default())
    }
}

impl VolumeSettings {
    /// The one volume, from the options and the file's `[[volume]]` tables.
    fn only(options: &Values, tables: &[Values], data_dir: &Path) -> Result<Self, ConfigError> {
        const REASON: &str = "this release has no replication and runs on one volume";
        if let Some(count) = options.get("volumes").filter(|count| count.value != "1") {
            return Err(count.origin.error(format!("{REASON}; ask for 1, not {}", count.value)));
        }
        if tables.len() > 1 {
            return Err(ConfigError(format!("{REASON}; keep one [[volume]] in the config file")));
        }
        let own = |name| tables.first()?.get(name);
        // A volume's own address beats the top of the file, but not a flag or a variable.
        let address = |name| match options.get(name) {
            Some(Given { origin: Origin::File { .. }, .. }) | None => {
                own(name).or(options.get(name))
            }
            stronger => stronger,
        };
        let id = own("id").and_then(|id| id.value.parse().ok()).unwrap_or(1);
        let name = format!("volume-{id}");
        Ok(Self {
            id,
            path: read(own("path"), path)?.unwrap_or_else(|| data_dir.join(&name)),
            rack: read(own("rack"), rack)?.unwrap_or(name),
            capacity: own("capacity").and_then(|capacity| capacity.value.parse().ok()),
            listen: read(address("listen"), str::parse)?.unwrap_or_else(|| loopback(9092)),
            advertise: read(address("advertise"), str::parse)?,
        })
    }
}

fn read<T>(
    given: Option<&Given>,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    given.map(|given| given.read(read)).transpose()
}

fn path(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() {
        Err("the path is empty; name a directory".to_owned())
    } else if text.starts_with('~') {
        Err(format!("only a shell expands the ~ in {text:?}; write the path in full"))
    } else if text.contains(char::is_control) {
        Err(format!(
            "the path {text:?} holds a control character; in TOML, put it in 'single quotes'"
        ))
    } else {
        Ok(text.into())
    }
}

fn rack(text: &str) -> Result<String, String> {
    match text.len() {
        1..=255 => Ok(text.to_owned()),
        _ => Err("a rack's name must have from 1 to 255 bytes".to_owned()),
    }
}

fn loopback(port: u16) -> HostPort {
    HostPort { host: "127.0.0.1".to_owned(), port }
}

fn millis(given: &Values, name: &str) -> Duration {
    Duration::from_millis(given.typed(name)).min(LONGEST)
}

fn size(given: &Values, name: &str) -> usize {
    given.typed::<u64>(name).try_into().unwrap_or(usize::MAX)
}
