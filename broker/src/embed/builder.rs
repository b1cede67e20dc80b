//! Gathers what a broker is to start with. Nothing is checked, read or made before the start.

use std::fmt;
use std::path::PathBuf;

use super::home::Home;
use super::keeper::Keeper;
use super::{Broker, Error, NewTopic, Pending, Policy};
use crate::config::{ConfigError, Sources};

/// Describes a broker, and starts it. It comes from [`Broker::temporary`] or [`Broker::builder`].
///
/// Mistakes are reported by [`start`](Self::start). What is said here beats the
/// [environment](Self::environment), which beats a [file](Self::config_file), whatever the order of
/// the calls.
#[derive(Clone)]
#[must_use = "nothing happens until you call `.start()`"]
pub struct Builder {
    /// `None` for a temporary broker.
    data_dir: Option<PathBuf>,
    settings: Vec<(String, String)>,
    config_file: Option<PathBuf>,
    reads_environment: bool,
    cache_dir: Option<PathBuf>,
    topics: Vec<NewTopic>,
    policies: Vec<Policy>,
}

impl Builder {
    pub(super) fn new(data_dir: Option<PathBuf>) -> Self {
        let (settings, config_file, cache_dir, topics, policies) = Default::default();
        let reads_environment = false;
        Self { data_dir, settings, config_file, reads_environment, cache_dir, topics, policies }
    }

    /// Sets a broker setting by Kafka's name, such as `num.partitions`, `listeners` or
    /// `ssl.keystore.location`. It also takes the flags `advertise`, `policy-dir` and `read-only` of
    /// `ottla serve`. Of two values for one name, the later counts.
    pub fn set(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Listens for Kafka clients at `HOST:PORT`, and for each further volume on the next port. The
    /// default is `127.0.0.1:0`, which picks free ports.
    pub fn listen(self, address: impl ToString) -> Self {
        self.set("listen", address)
    }

    /// Serves the dashboard, the metrics and the admin API at `HOST:PORT`. Port 0 picks a free one.
    /// By default there is no HTTP port. It needs the feature `http`.
    pub fn http(self, address: impl ToString) -> Self {
        self.set("http", address)
    }

    /// Has so many volumes, with the ids from 1 on. Clients see each as a broker of a cluster, with
    /// a port of its own. The default is one.
    pub fn volumes(self, count: usize) -> Self {
        self.set("volumes", count)
    }

    /// Tiers new topics to `file:///PATH` or, with the feature `s3`, to `s3://BUCKET/PREFIX`.
    /// Without this, a topic with `remote.storage.enable=true` is tiered inside the data directory.
    pub fn tier(self, url: impl ToString) -> Self {
        self.set("tier", url)
    }

    /// Reads settings from a TOML file or a `server.properties`. They cannot move the data directory.
    pub fn config_file(self, path: impl Into<PathBuf>) -> Self {
        Self { config_file: Some(path.into()), ..self }
    }

    /// Reads settings from the `OTTLA_*`, `KAFKA_*` and `AWS_*` variables, which are otherwise
    /// ignored. They cannot move the data directory, or name a file of settings.
    pub fn environment(self) -> Self {
        Self { reads_environment: true, ..self }
    }

    /// Keeps compiled policies in the folder `ottla-compiled` of `dir`, where other processes find
    /// them, and not in the data directory. In an integration test,
    /// `env!("CARGO_TARGET_TMPDIR")` is a good place.
    ///
    /// They are native code, so only this user may be able to write to `dir` and its parents.
    pub fn cache_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(dir.into().join("ottla-compiled")), ..self }
    }

    /// Creates a topic at the start. One of that name that exists is left as it is.
    pub fn topic(mut self, topic: impl Into<NewTopic>) -> Self {
        self.topics.push(topic.into());
        self
    }

    /// Loads a policy at the start, before anything is decided.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policies.push(policy);
        self
    }

    /// Starts the broker. It ends once the topics exist and clients are served.
    ///
    /// If it fails or is dropped half-way, it leaves no thread, port, lock or temporary directory.
    pub fn start(self) -> Pending<Broker> {
        Pending::new(async move {
            crate::policy::forgo_signals();
            let sources = self.sources().map_err(Error::of)?;
            let Self { data_dir, cache_dir, topics, policies, .. } = self;
            let given = policies.into_iter().map(Policy::into_given).collect::<Result<_, _>>()?;

            let is_temporary = data_dir.is_none();
            let make_home = move |cut_short| Home::new(data_dir, sources, cache_dir, cut_short);
            let keeper = Keeper::start(make_home).await?;
            let starting = keeper.orders.carry_out(move |home| {
                let addresses = home.start(topics, given)?;
                Ok((addresses, home.data_dir().to_owned(), home.clock.clone()))
            });
            let (addresses, data_dir, clock) = starting.await?;
            Ok(Broker { keeper, addresses, data_dir, clock, is_temporary })
        })
    }

    fn sources(&self) -> Result<Sources, ConfigError> {
        let mut sources = Sources::embedded(self.data_dir.is_none())?;
        if let Some(path) = &self.config_file {
            sources.file(path)?;
        }
        if self.reads_environment {
            sources.environment(std::env::vars_os())?;
        }
        self.settings.iter().try_for_each(|(name, value)| sources.built(name, value))?;
        Ok(sources)
    }
}

/// Leaves out the values of the settings, since they may be secrets.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Builder")
            .field("data_dir", &self.data_dir)
            .field("settings", &Vec::from_iter(self.settings.iter().map(|(name, _)| name)))
            .field("config_file", &self.config_file)
            .field("topics", &self.topics)
            .field("policies", &self.policies)
            .finish_non_exhaustive()
    }
}
