//! What the embedding program holds of a broker.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::clock::JumpingClock;
use super::keeper::Keeper;
use super::run::Addresses;
use super::{Builder, Error, ErrorKind, NewTopic, Pending, Policy, PolicyStatus};
use crate::broker::Controls;
use crate::clock::Clock;
use crate::disk;
use crate::policy::{Policies, Step};

/// A broker that runs in this process, on threads of its own.
///
/// Dropping it is a [`shutdown`](Self::shutdown) that blocks the thread, for a minute at most, and
/// logs an error where that would return one. It can be dropped inside any runtime.
#[must_use = "the broker stops when this is dropped"]
pub struct Broker {
    pub(super) keeper: Keeper,
    pub(super) addresses: Addresses,
    pub(super) data_dir: PathBuf,
    pub(super) clock: Arc<JumpingClock>,
    pub(super) is_temporary: bool,
}

/// # Starting and stopping
impl Broker {
    /// Describes a broker that keeps its data in `data_dir`, which is made if need be. It is as
    /// durable as `ottla serve`, and either can open what the other has written.
    pub fn builder(data_dir: impl Into<PathBuf>) -> Builder {
        Builder::new(Some(data_dir.into()))
    }

    /// Describes a broker for a test, in a temporary directory that goes when the broker does.
    ///
    /// It does not wait for the disk, and a consumer group does not wait for further members.
    pub fn temporary() -> Builder {
        Builder::new(None)
    }

    /// Stops it cleanly, and keeps its data and ports for a [`restart`](Self::restart). Clients'
    /// connections are closed, and new ones are refused.
    pub fn stop(&self) -> Pending<()> {
        let orders = self.keeper.orders.clone();
        Pending::new(async move { orders.carry_out(|home| home.stop()).await })
    }

    /// [Stops](Self::stop) it if it runs, and starts it on the same ports, with its data, its clock
    /// and the policies that it had last.
    pub fn restart(&self) -> Pending<()> {
        let orders = self.keeper.orders.clone();
        Pending::new(async move {
            let restarting = orders.carry_out(|home| {
                home.stop()?;
                home.start(Vec::new(), Vec::new()).map(drop)
            });
            restarting.await
        })
    }

    /// Stops it cleanly and for good: it uploads what its tier lacks, and syncs everything. When
    /// this ends, its threads, ports, lock and temporary directory are gone.
    pub fn shutdown(self) -> Pending<()> {
        Pending::new(async move {
            let outcome = self.keeper.orders.carry_out(|home| home.close()).await;
            drop(self);
            outcome
        })
    }
}

/// # Finding it
///
/// These stay as they were at the start, while it is stopped too.
impl Broker {
    /// What a Kafka client's `bootstrap.servers` wants: `HOST:PORT` for each volume, with commas
    /// between them. Of several listeners, it is the first.
    pub fn bootstrap_servers(&self) -> &str {
        self.addresses.bootstrap.first().map_or("", |(_, servers)| servers)
    }

    /// The same for the listener of this name in the setting `listeners`, if there is one.
    pub fn bootstrap_servers_of(&self, listener: &str) -> Option<&str> {
        let mut all = self.addresses.bootstrap.iter();
        all.find(|(name, _)| name.eq_ignore_ascii_case(listener)).map(|(_, it)| it.as_str())
    }

    /// Where the first listener is bound, for each volume that was online, in the order of their ids.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses.kafka
    }

    /// Where its [HTTP port](Builder::http) is bound, if it has one.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.addresses.http
    }

    /// Its data directory, as an absolute path.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }
}

/// # Steering it
///
/// These fail with [`ErrorKind::Stopped`] while it is stopped.
impl Broker {
    /// Creates a topic, which must not exist.
    pub fn create_topic(&self, topic: impl Into<NewTopic>) -> Pending<()> {
        let topic = topic.into();
        self.ask(|it| async move { topic.create(&it.node).await })
    }

    /// Takes a volume down, which clients see as the loss of a broker. It ends once other replicas
    /// lead in its place. The last volume that is online cannot go: [`stop`](Self::stop) the broker.
    pub fn take_volume_offline(&self, id: i32) -> Pending<()> {
        self.change(move |it| async move {
            it.node.cluster.take_offline(id, false).await.map(drop).map_err(Error::of)
        })
    }

    /// Brings a volume back on its ports. It ends once the volume's replicas have caught up with
    /// their leaders.
    pub fn bring_volume_online(&self, id: i32) -> Pending<()> {
        self.change(move |it| async move { it.bring_online(id).await.map_err(Error::of) })
    }

    /// Loads a policy, in the place of any that has its name. If it does not load, that one stays.
    pub fn load_policy(&self, policy: Policy) -> Pending<()> {
        self.change(|it| async move {
            let given = policy.into_given()?;
            it.change_policy(|policies| policies.install_given(given)).await.map_err(Error::of)
        })
    }

    /// Unloads a policy, or lets go of one that is missing. The default decides in its place.
    pub fn unload_policy(&self, name: impl Into<String>) -> Pending<()> {
        let name = name.into();
        let unload = move |policies: &Policies| {
            let unloaded = policies.take(&name, &Step::Unload { only_shadow: false });
            unloaded.map_err(|it| Error::of(it).during(format_args!("unload policy `{name}`")))
        };
        self.change(|it| async move { it.change_policy(unload).await })
    }

    /// How the policy of this name fares.
    pub fn policy_status(&self, name: impl Into<String>) -> Pending<PolicyStatus> {
        let name = name.into();
        self.ask(|it| disk::run(move || PolicyStatus::find(&name, it.node.policy_listings())))
    }

    /// Asks the hotset and retention policies now, and compacts the logs that are due. When it
    /// ends, segments are closed, uploaded, evicted and deleted as the policies said.
    ///
    /// A policy that fails is no error here: see [`policy_status`](Self::policy_status). A tier that
    /// fails is one.
    pub fn run_policies(&self) -> Pending<()> {
        self.change(|it| async move { it.pass_at_once().await.map_err(Error::of) })
    }

    /// Puts the broker's wall clock forward, does all that falls due by it, and
    /// [runs the policies](Self::run_policies). From there the clock goes on at its usual pace.
    ///
    /// Segments and records age, for retention, the hotset, `segment.ms`, compaction and grace
    /// periods. Transactions time out. Producers, transactional ids, empty groups and their offsets
    /// expire. Group members' sessions and the timeouts of requests stay on real time, as clients do.
    ///
    /// A record that a client on real time sends afterwards is new: it ages only by later jumps, and
    /// `message.timestamp.before.max.ms` allows for the difference.
    ///
    /// The clock has moved even if the tier then fails.
    ///
    /// Only a [temporary](Self::temporary) broker does this. Any other would lose records that are
    /// not due, and leave times in its directory that lie in the next process's future.
    pub fn advance_clock(&self, by: Duration) -> Pending<()> {
        let (clock, is_temporary) = (self.clock.clone(), self.is_temporary);
        self.change(move |it| async move {
            if !is_temporary {
                let message = "the clock of a broker that keeps its data cannot be advanced, since \
                               records would be deleted early; use Broker::temporary()";
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            if !clock.advance(by) {
                let message = "the clock cannot be more than a thousand years ahead";
                return Err(Error::new(ErrorKind::Invalid, message));
            }
            it.expire_at_once().await;
            it.pass_at_once().await.map_err(Error::of)
        })
    }

    /// The time on the broker's wall clock.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.clock.now().unsigned_abs())
    }

    fn ask<T, Work>(&self, work: impl FnOnce(Controls) -> Work + Send + 'static) -> Pending<T>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let orders = self.keeper.orders.clone();
        Pending::new(async move {
            let asking = orders.give(|home, reply| {
                if let Some(run) = &home.run {
                    run.spawn(work, reply);
                }
            });
            asking.await
        })
    }

    /// For what a broker that only serves reads refuses.
    fn change<Work>(&self, work: impl FnOnce(Controls) -> Work + Send + 'static) -> Pending<()>
    where
        Work: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.ask(|it| async move {
            it.node.gate.check().map_err(Error::refusal)?;
            work(it).await
        })
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Broker")
            .field("bootstrap_servers", &self.bootstrap_servers())
            .field("http_address", &self.http_address())
            .field("data_dir", &self.data_dir)
            .finish_non_exhaustive()
    }
}
