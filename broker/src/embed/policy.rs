//! A policy as the embedding program gives it, and as it is told how one fares.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use ottla_policy_sdk::{Compression, Hotset, Placement, Retention};

use super::{Error, ErrorKind};
use crate::policy::{
    Body, ChangeError, Given, Listing, Mode, Native, NativeValue, NotLoaded, Parameters, Scope,
    State, Wishes,
};

/// A policy to be loaded: a WebAssembly module, or a native value of one of the [SDK](crate::sdk)'s
/// traits.
///
/// The broker checks the answers of both alike. A native policy has no sandbox: a panic is caught
/// and counts as a failure, but nothing limits its time or memory. It runs on the broker's threads,
/// so it must not wait for that broker, and [`Pending::wait`](crate::Pending::wait) refuses to.
///
/// A policy stays in the data directory until it is [unloaded](crate::Broker::unload_policy). Of a
/// native one only the name and the topics can, so give it to every start. While a native retention
/// policy is missing, nothing is deleted from its topics. For the other decisions the default
/// stands in.
#[derive(Clone)]
#[must_use]
pub struct Policy {
    name: String,
    body: Body,
    topics: Option<String>,
    parameters: Parameters,
}

impl Policy {
    /// A module, as `ottla policy build` makes it. It decides whatever it exports.
    pub fn module(name: impl Into<String>, wasm: impl AsRef<[u8]>) -> Self {
        Self::new(name.into(), Body::Module(wasm.as_ref().into()))
    }

    /// Decides which segments are uploaded, and which leave the local disk.
    pub fn hotset<P: Hotset + Send + Sync + 'static>(name: impl Into<String>, policy: P) -> Self {
        Self::native::<P>(name.into(), NativeValue::Hotset(Arc::new(policy)))
    }

    /// Decides what is deleted.
    pub fn retention<P>(name: impl Into<String>, policy: P) -> Self
    where
        P: Retention + Send + Sync + 'static,
    {
        Self::native::<P>(name.into(), NativeValue::Retention(Arc::new(policy)))
    }

    /// Decides on codecs. It is asked about a batch on a network thread, so it must be quick.
    pub fn compression<P>(name: impl Into<String>, policy: P) -> Self
    where
        P: Compression + Send + Sync + 'static,
    {
        Self::native::<P>(name.into(), NativeValue::Compression(Arc::new(policy)))
    }

    /// Decides which volumes hold a partition's replicas.
    pub fn placement<P>(name: impl Into<String>, policy: P) -> Self
    where
        P: Placement + Send + Sync + 'static,
    {
        Self::native::<P>(name.into(), NativeValue::Placement(Arc::new(policy)))
    }

    /// Limits it to the topics whose whole name matches a regular expression, and those that name
    /// it in their configs. Otherwise it decides for all.
    pub fn topics(self, pattern: impl Into<String>) -> Self {
        Self { topics: Some(pattern.into()), ..self }
    }

    /// Gives a module a parameter. A native policy takes none, since it has its fields.
    pub fn parameter(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.insert(name.into(), value.to_string());
        self
    }

    fn new(name: String, body: Body) -> Self {
        Self { name, body, topics: None, parameters: Parameters::new() }
    }

    fn native<P>(name: String, value: NativeValue) -> Self {
        let native = Native::new(&name, type_name::<P>(), value);
        Self::new(name, Body::Native(native))
    }

    /// It takes neither topics nor parameters from the version before.
    pub(super) fn into_given(self) -> Result<Given, Error> {
        let Self { name, body, topics, parameters } = self;
        let topics = match topics.map(Scope::try_from).transpose() {
            Ok(topics) => Some(topics.unwrap_or_default()),
            Err(cause) => {
                return Err(Error::of(NotLoaded { name, cause: ChangeError::Refused(cause) }));
            }
        };
        let wishes = Wishes { topics, parameters: Some(parameters), ..Wishes::default() };
        Ok(Given { name, body, wishes })
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Policy")
            .field("name", &self.name)
            .field("is_native", &matches!(self.body, Body::Native(_)))
            .field("topics", &self.topics)
            .field("parameters", &self.parameters)
            .finish_non_exhaustive()
    }
}

/// How a policy has fared since it was loaded, or since the broker started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PolicyStatus {
    /// `false` if it cannot be loaded, or is left out for a while because it keeps failing.
    pub is_running: bool,
    /// How often it has been asked.
    pub calls: u64,
    /// How often it has panicked, run into a limit or given an answer that was refused.
    pub failures: u64,
    /// Why it cannot be loaded, or else why it failed last.
    pub problem: Option<String>,
}

impl PolicyStatus {
    pub(super) fn find(name: &str, listings: Vec<Listing>) -> Result<Self, Error> {
        let listing = listings.into_iter().find(|it| it.name == name && it.mode == Mode::Active);
        let unknown = || Error::new(ErrorKind::Invalid, format!("there is no policy `{name}`"));
        let Listing { state, calls, failures, problem, latest_failure, .. } =
            listing.ok_or_else(unknown)?;
        let is_running = state == State::Running;
        Ok(Self { is_running, calls, failures, problem: problem.or(latest_failure) })
    }
}
