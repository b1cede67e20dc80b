//! The broker's settings as typed values, checked against each other.
//!
//! Every duration can be added to an `Instant`, and no interval is zero.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::node::{CLUSTER_ID, check_cluster_id};
use super::notices::Notices;
use super::sasl::{Passwords, given_users};
use super::values::{Given, Values};
use super::{
    Address, ConfigError, GroupSettings, HostPort, HttpToken, Listener, LostOffsets, PickedPorts,
    Sources, TierLocation, TierSettings, TlsSettings, TopicDefaults, VolumeSettings, lost, token,
};
use crate::security::acl::AclSettings;

/// What "never", which Kafka's users write as the largest number, comes to.
pub(super) const LONGEST: Duration = Duration::from_secs(500 * 365 * 24 * 60 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub data_dir: PathBuf,
    /// For a data directory that has none yet.
    pub cluster_id: Option<String>,
    pub http: HostPort,
    /// An embedded broker does not, unless it asks to.
    pub serves_http: bool,
    pub http_token: Option<HttpToken>,
    pub http_tls: Option<TlsSettings>,
    pub policy_dir: PathBuf,
    /// At least one.
    pub listeners: Vec<Listener>,
    /// Those of `sasl.users`.
    pub users: Passwords,
    pub picked_ports: PickedPorts,
    /// At least one. The catalog may know of more.
    pub volumes: Vec<VolumeSettings>,
    pub replication: ReplicationSettings,
    /// Start even where that may lose what was acknowledged. Only the command line sets it.
    pub accepts_data_loss: bool,
    pub lost_offsets: LostOffsets,
    /// Serve another broker's tier, with no data directory.
    pub read_only: bool,
    pub volume_reserve_bytes: Option<u64>,
    pub tier: TierSettings,
    pub groups: GroupSettings,
    pub acls: AclSettings,
    pub transactions: TransactionSettings,
    pub num_partitions: i32,
    pub default_replication_factor: i16,
    pub auto_create_topics: bool,
    pub delete_topic_enable: bool,
    pub request_max_bytes: usize,
    pub memory_budget: usize,
    pub fetch_max_bytes: usize,
    pub fetch_sessions_max: usize,
    pub max_connections: usize,
    pub connection_max_idle: Duration,
    pub retention_check_interval: Duration,
    pub retention_grace: Duration,
    pub decision_log_bytes: u64,
    pub metrics_names_max: usize,
    pub tier_task_interval: Duration,
    pub topic_delete_check_interval: Duration,
    pub checkpoint_interval: Duration,
    pub(super) topic_defaults: TopicDefaults,
    pub(super) given: Arc<Values>,
    pub(super) options: Values,
    pub(super) notices: Notices,
}

#[derive(Clone, Debug)]
pub(crate) struct ReplicationSettings {
    pub lag_time_max: Duration,
    pub catch_up_bytes_per_second: u64,
    pub leader_rebalance_interval: Option<Duration>,
    pub scrub_interval: Duration,
    pub scrub_bytes_per_second: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TransactionSettings {
    pub max_timeout: Duration,
    pub id_expiration: Duration,
}

impl Settings {
    pub fn new(mut sources: Sources) -> Result<Self, ConfigError> {
        let data_dir = sources.place_node()?;
        let Sources { options, settings, volumes, notices, .. } = sources;
        let given = Arc::new(settings);
        let location = TierLocation::given(options.get("tier"), &given)?;
        let (listeners, addresses) = Listener::all(&options, &given)?;
        Ok(Self {
            cluster_id: read(given.setting(CLUSTER_ID), check_cluster_id)?,
            http: read(options.get("http"), str::parse)?.unwrap_or_else(|| loopback(9021)),
            serves_http: true,
            http_token: read(given.setting(token::NAME), str::parse)?,
            http_tls: TlsSettings::of_http(&given)?,
            policy_dir: read(options.get("policy-dir"), path)?
                .unwrap_or_else(|| data_dir.join("policies")),
            users: given_users(&given, &listeners)?,
            listeners,
            picked_ports: PickedPorts::new(),
            volumes: VolumeSettings::all(&options, &volumes, &addresses, &data_dir)?,
            replication: ReplicationSettings::new(&given),
            accepts_data_loss: false,
            read_only: options.get("read-only").is_some_and(|it| it.value == "true"),
            lost_offsets: read(given.setting(lost::NAME), str::parse)?.unwrap_or_default(),
            volume_reserve_bytes: given
                .get("volume.reserve.bytes")
                .and_then(|it| it.value.parse().ok()),
            topic_defaults: TopicDefaults::new(Arc::clone(&given), location.is_some())?,
            tier: TierSettings {
                is_default: location.is_none(),
                location: location.unwrap_or_else(|| TierLocation::inside(&data_dir)),
                cache_bytes: size(&given, "tier.cache.bytes"),
                upload_concurrency: size(&given, "remote.log.manager.copier.thread.pool.size"),
                upload_lag: millis(&given, "tier.upload.lag.ms"),
                stop_timeout: millis(&given, "tier.stop.timeout.ms"),
                accept_missing_objects: given.typed("tier.accept.missing.objects"),
            },
            groups: GroupSettings::new(&given)?,
            acls: AclSettings::new(&given)?,
            transactions: TransactionSettings {
                max_timeout: millis(&given, "transaction.max.timeout.ms"),
                id_expiration: millis(&given, "transactional.id.expiration.ms"),
            },
            num_partitions: given.typed("num.partitions"),
            default_replication_factor: given.typed("default.replication.factor"),
            auto_create_topics: given.typed("auto.create.topics.enable"),
            delete_topic_enable: given.typed("delete.topic.enable"),
            request_max_bytes: size(&given, "socket.request.max.bytes"),
            memory_budget: size(&given, "queued.max.request.bytes"),
            fetch_max_bytes: size(&given, "fetch.max.bytes"),
            fetch_sessions_max: size(&given, "max.incremental.fetch.session.cache.slots"),
            max_connections: size(&given, "max.connections"),
            connection_max_idle: millis(&given, "connections.max.idle.ms"),
            retention_check_interval: millis(&given, "log.retention.check.interval.ms"),
            retention_grace: millis(&given, "policy.retention.grace.ms"),
            decision_log_bytes: given.typed("policy.decision.log.bytes"),
            metrics_names_max: given.typed("metrics.names.max"),
            tier_task_interval: millis(&given, "remote.log.manager.task.interval.ms"),
            topic_delete_check_interval: millis(
                &given,
                "confluent.tier.topic.delete.check.interval.ms",
            ),
            checkpoint_interval: millis(&given, "log.flush.offset.checkpoint.interval.ms"),
            data_dir,
            given,
            options,
            notices,
        })
    }

    /// Free ports on loopback, and each of `assignments` as `--set` takes it, or `volumes=N`.
    #[cfg(test)]
    pub fn for_test(data_dir: &std::path::Path, assignments: &[&str]) -> Self {
        let mut sources = Sources::default();
        sources.flag("data-dir", data_dir.to_str().unwrap()).unwrap();
        sources.flag("listen", "127.0.0.1:0").unwrap();
        sources.flag("http", "127.0.0.1:0").unwrap();
        for assignment in assignments {
            match assignment.strip_prefix("volumes=") {
                Some(count) => sources.flag("volumes", count).unwrap(),
                None => sources.set(assignment).unwrap(),
            }
        }
        Self::new(sources).unwrap()
    }

    /// A start finds this out when it binds them.
    pub fn check_http_port(&self) -> Result<(), ConfigError> {
        let mut addresses = self.volumes.iter().flat_map(|volume| &volume.addresses);
        match addresses.find(|it| it.listen.overlaps(&self.http)) {
            Some(Address { listener, listen, .. }) => Err(ConfigError(format!(
                "the HTTP port and listener {listener} both have port {}; choose another with --http",
                listen.port
            ))),
            None => Ok(()),
        }
    }

    /// Checks what depends on the number of volumes, which only the catalog knows.
    pub fn check_volume_count(&self, volumes: usize) -> Result<(), ConfigError> {
        let replicas = self.default_replication_factor;
        match self.given.setting("default.replication.factor") {
            Some(given) if replicas as usize > volumes => Err(given.origin.error(format!(
                "default.replication.factor is {replicas}, but each replica needs a volume of its \
                 own; start with --volumes {replicas}, or set it to {volumes}"
            ))),
            _ => Ok(()),
        }
    }
}

impl ReplicationSettings {
    fn new(given: &Values) -> Self {
        let rebalance = Duration::from_secs(given.typed("leader.imbalance.check.interval.seconds"));
        Self {
            lag_time_max: millis(given, "replica.lag.time.max.ms"),
            catch_up_bytes_per_second: given.typed("replica.catch.up.bytes.per.second"),
            leader_rebalance_interval: Some(rebalance.min(LONGEST))
                .filter(|_| given.typed("auto.leader.rebalance.enable")),
            scrub_interval: millis(given, "log.scrub.interval.ms"),
            scrub_bytes_per_second: given.typed("log.scrub.bytes.per.second"),
        }
    }
}

pub(super) fn read<T>(
    given: Option<&Given>,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, ConfigError> {
    given.map(|given| given.read(read)).transpose()
}

pub(super) fn path(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() {
        Err("the path is empty; name a directory".to_owned())
    } else if let Some(sign @ ('~' | '$' | '%')) = text.chars().next() {
        Err(format!("only a shell expands the {sign} in {text:?}; write the path in full"))
    } else if matches!(text.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic()) {
        Err(format!("{text:?} is a path of Windows; name one on this machine"))
    } else if text.contains(char::is_control) {
        Err(format!(
            "the path {text:?} holds a control character; in TOML, put it in 'single quotes'"
        ))
    } else {
        Ok(text.into())
    }
}

pub(super) fn loopback(port: u16) -> HostPort {
    HostPort { host: "127.0.0.1".to_owned(), port }
}

pub(super) fn millis(given: &Values, name: &str) -> Duration {
    Duration::from_millis(given.typed(name)).min(LONGEST)
}

pub(super) fn size(given: &Values, name: &str) -> usize {
    given.typed::<u64>(name).try_into().unwrap_or(usize::MAX)
}
