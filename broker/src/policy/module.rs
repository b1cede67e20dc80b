//! One version of one policy: its code and settings, and the instances that it keeps for batches.

use std::sync::{Arc, LazyLock};

use wasmtime::Store;

use super::bindings::{
    Column, Decision, Facts, Interface, compression, hotset, placement, retention,
};
use super::compression::Pool;
use super::report::{Metrics, Reporter, printable};
use super::sandbox::{Code, Failure, Sandbox, State};
use super::settings::Settings;

/// What the built-in modules are called in logs and metrics.
pub(super) const DEFAULT_NAME: &str = "default";

/// By [`Decision`]. `scripts/build-policies` makes them from `policies/`.
static DEFAULTS: [LazyLock<Result<Code, Failure>>; 4] = [
    LazyLock::new(|| Code::compile(include_bytes!("defaults/default-hotset.wasm"))),
    LazyLock::new(|| Code::compile(include_bytes!("defaults/default-retention.wasm"))),
    LazyLock::new(|| Code::compile(include_bytes!("defaults/default-compression.wasm"))),
    LazyLock::new(|| Code::compile(include_bytes!("defaults/default-placement.wasm"))),
];

enum Source {
    Default(Decision),
    Custom(Code),
}

pub(super) struct Module {
    source: Source,
    settings: Settings,
    reporter: Arc<Reporter>,
    pub pool: Pool,
}

impl Module {
    pub fn default_for(decision: Decision, metrics: &Metrics) -> Self {
        Self::new(DEFAULT_NAME, Source::Default(decision), Settings::default(), metrics)
    }

    pub fn custom(name: &str, code: Code, settings: Settings, metrics: &Metrics) -> Self {
        Self::new(name, Source::Custom(code), settings, metrics)
    }

    fn new(name: &str, source: Source, settings: Settings, metrics: &Metrics) -> Self {
        let reporter = Arc::new(Reporter::new(name, metrics));
        Self { source, settings, reporter, pool: Pool::new() }
    }

    pub fn name(&self) -> &str {
        &self.reporter.policy
    }

    fn code(&self) -> Result<&Code, Failure> {
        match &self.source {
            Source::Default(decision) => {
                DEFAULTS[*decision as usize].as_ref().map_err(Clone::clone)
            }
            Source::Custom(code) => Ok(code),
        }
    }

    pub fn decisions(&self) -> &[Decision] {
        match &self.source {
            Source::Default(decision) => std::slice::from_ref(decision),
            Source::Custom(code) => &code.decisions,
        }
    }

    pub fn governs(&self, decision: Decision, topic: &str) -> bool {
        self.decisions().contains(&decision) && self.settings.topics.contains(topic)
    }

    /// Starts it once for each decision. Only that shows that its types and parameters are right.
    pub fn validate(&self) -> Result<(), Failure> {
        self.decisions().iter().try_for_each(|decision| match decision {
            Decision::Hotset => self.start::<hotset::Guest>().map(drop),
            Decision::Retention => self.start::<retention::Guest>().map(drop),
            Decision::Compression => self.start::<compression::Guest>().map(drop),
            Decision::Placement => self.start::<placement::Guest>().map(drop),
        })
    }

    pub fn start<I: Interface>(&self) -> Result<Sandbox<I>, Failure> {
        Sandbox::new(self.code()?, &self.settings, Arc::clone(&self.reporter))
    }

    /// Puts one question to a fresh instance.
    pub fn ask<I: Interface, A>(
        &self,
        facts: &Facts,
        question: impl FnOnce(&I, &mut Store<State>, &Vec<Column>) -> wasmtime::Result<A>,
    ) -> Result<A, Failure> {
        self.count_call(I::DECISION);
        self.start()?.call(facts, |interface, store| question(interface, store, &facts.columns))
    }

    pub fn count_call(&self, decision: Decision) {
        self.reporter.meters(decision).calls.inc();
    }

    pub fn report(&self, decision: Decision, failure: &Failure, consequence: &str) {
        self.reporter.failed(decision, failure, consequence);
    }

    /// A reason that the module gave, as callers get it: printable, and saying whose it is.
    pub fn attribute(&self, reason: &str) -> String {
        format!("{} (policy `{}`)", printable(reason), self.name())
    }
}

/// An answer may hold more than this broker knows of, and ignoring that might not be safe.
pub(super) fn refuse_extensions(extensions: &[Column]) -> Result<(), Failure> {
    let Some(unknown) = extensions.first() else { return Ok(()) };
    Err(Failure::Answer(format!("`{}` needs a newer broker", printable(&unknown.name))))
}
