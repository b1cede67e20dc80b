//! What operators see of policies: metrics, and log lines that no module can flood or forge.

use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::bindings::{Decision, Level};

const TEXT_BYTES_MAX: usize = 512;

/// Text from a module, cut short and made safe for a log or a terminal.
pub(super) fn printable(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(TEXT_BYTES_MAX)];
    let ellipsis = if kept.len() < text.len() { "..." } else { "" };
    kept.replace(char::is_control, " ") + ellipsis
}

type Labels<const N: usize> = [(&'static str, String); N];

fn labels(decision: Decision, policy: &str) -> Labels<2> {
    [("decision", decision.name().into()), ("policy", policy.into())]
}

#[derive(Clone, Default)]
pub(super) struct Metrics {
    calls: Family<Labels<2>, Counter>,
    failures: Family<Labels<2>, Counter>,
    fuel: Family<Labels<2>, Counter>,
    rejected: Family<Labels<1>, Gauge>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { calls, failures, fuel, rejected } = metrics.clone();
        registry.register("ottla_policy_calls", "Questions put to a policy", calls);
        registry.register("ottla_policy_failures", "Failed calls and invalid answers", failures);
        registry.register("ottla_policy_fuel", "Fuel burnt, roughly in instructions", fuel);
        registry.register("ottla_policy_rejected", "1 while its files do not load", rejected);
        metrics
    }

    pub fn set_rejected(&self, policy: &str, rejected: bool) {
        self.rejected.get_or_create(&[("policy", policy.into())]).set(rejected.into());
    }

    pub fn forget(&self, policy: &str) {
        self.rejected.remove(&[("policy", policy.into())]);
        for family in [&self.calls, &self.failures, &self.fuel] {
            for decision in Decision::ALL {
                family.remove(&labels(decision, policy));
            }
        }
    }
}

/// One policy's counters for one decision, so that a call need not look them up by label.
pub(super) struct Meters {
    pub calls: Counter,
    pub failures: Counter,
    pub fuel: Counter,
}

/// Speaks for one module.
pub(super) struct Reporter {
    pub policy: String,
    metrics: Metrics,
    /// By [`Decision`], so that one that fails on every batch does not drown out the others.
    decisions: [(OnceLock<Meters>, Throttle); 4],
    lines: Throttle,
}

impl Reporter {
    pub fn new(policy: &str, metrics: &Metrics) -> Self {
        Self {
            policy: policy.into(),
            metrics: metrics.clone(),
            decisions: Decision::ALL.map(|_| (OnceLock::new(), Throttle::per_minute(10))),
            lines: Throttle::per_minute(100),
        }
    }

    pub fn meters(&self, decision: Decision) -> &Meters {
        self.decisions[decision as usize].0.get_or_init(|| {
            let labels = labels(decision, &self.policy);
            Meters {
                calls: self.metrics.calls.get_or_create_owned(&labels),
                failures: self.metrics.failures.get_or_create_owned(&labels),
                fuel: self.metrics.fuel.get_or_create_owned(&labels),
            }
        })
    }

    pub fn failed(&self, decision: Decision, cause: &dyn std::fmt::Display, consequence: &str) {
        self.meters(decision).failures.inc();
        if self.decisions[decision as usize].1.allows() {
            let (policy, decision) = (&self.policy, decision.name());
            tracing::error!("{decision} policy `{policy}` failed, so {consequence}: {cause}");
        }
    }

    /// Passes on a line that the module logged.
    pub fn relay(&self, level: Level, line: &str) {
        let policy = &self.policy;
        match level {
            Level::Debug if !tracing::enabled!(tracing::Level::DEBUG) => {}
            _ if !self.lines.allows() => {}
            Level::Debug => tracing::debug!("policy `{policy}` says: {}", printable(line)),
            Level::Info => tracing::info!("policy `{policy}` says: {}", printable(line)),
            Level::Warn | Level::Panic => {
                tracing::warn!("policy `{policy}` says: {}", printable(line));
            }
        }
    }
}

/// Lets a number of log lines through each minute.
pub(super) struct Throttle {
    lines_max: u32,
    /// When the current minute began, and its lines so far.
    minute: Mutex<(Instant, u32)>,
}

impl Throttle {
    pub fn per_minute(lines_max: u32) -> Self {
        Self { lines_max, minute: Mutex::new((Instant::now(), 0)) }
    }

    pub fn allows(&self) -> bool {
        let (start, lines) = &mut *self.minute.lock();
        if start.elapsed() >= Duration::from_secs(60) {
            (*start, *lines) = (Instant::now(), 0);
        }
        *lines = lines.saturating_add(1);
        *lines <= self.lines_max
    }
}
