//! What operators see of policies: metrics, and log lines that no module can flood or forge.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};
use tracing::Level;

use super::{Decision, Mode};
use crate::text::is_active;
use crate::throttle::Throttle;

const TEXT_BYTES_MAX: usize = 512;

/// Text from a module, cut short and made safe for a log or a terminal.
pub(super) fn printable(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(TEXT_BYTES_MAX)];
    let ellipsis = if kept.len() < text.len() { "..." } else { "" };
    kept.replace(is_active, " ") + ellipsis
}

type Seconds = Counter<f64>;
type Labels<const N: usize> = [(&'static str, String); N];

fn labels(decision: Decision, policy: &str, mode: Mode) -> Labels<3> {
    let mode = if mode == Mode::Shadow { "shadow" } else { "active" };
    [("decision", decision.name().into()), ("mode", mode.into()), ("policy", policy.into())]
}

/// What a policy is called in log lines. No name has an `@`.
fn label(policy: &str, mode: Mode) -> String {
    match mode {
        Mode::Active => policy.into(),
        Mode::Shadow => format!("{policy}@shadow"),
    }
}

#[derive(Clone, Default)]
pub(super) struct Metrics {
    calls: Family<Labels<3>, Counter>,
    failures: Family<Labels<3>, Counter>,
    fuel: Family<Labels<3>, Counter>,
    time: Family<Labels<3>, Seconds>,
    disagreements: Family<Labels<3>, Counter>,
    failing: Family<Labels<3>, Gauge>,
    rejected: Family<Labels<1>, Gauge>,
    /// Those for which that is 1, since a family cannot be read.
    pub rejected_names: Arc<Mutex<BTreeSet<String>>>,
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("ottla_policy");
        let Self { calls, failures, fuel, time, disagreements, failing, rejected, .. } =
            self.clone();
        registry.register("calls", "Questions put to a policy", calls);
        registry.register("failures", "Failed calls and invalid answers", failures);
        registry.register("fuel", "Fuel burnt, roughly in instructions", fuel);
        registry.register_with_unit("call", "Time spent in calls", Unit::Seconds, time);
        registry.register("disagreements", "Where a shadow would act otherwise", disagreements);
        registry.register("failing", "1 while it keeps failing, and is backed off", failing);
        registry.register("rejected", "1 while its files do not load, or are gone", rejected);
    }

    /// `None` for a policy that is no more.
    pub fn set_rejected(&self, policy: &str, rejected: Option<bool>) {
        let labels = [("policy", policy.into())];
        match rejected {
            Some(true) => self.rejected_names.lock().insert(policy.into()),
            _ => self.rejected_names.lock().remove(policy),
        };
        match rejected {
            Some(rejected) => _ = self.rejected.get_or_create(&labels).set(rejected.into()),
            None => _ = self.rejected.remove(&labels),
        }
    }

    /// Ends a version's series, so that the next version's start from nothing.
    pub fn forget(&self, policy: &str, mode: Mode) {
        for labels in Decision::ALL.map(|decision| labels(decision, policy, mode)) {
            self.failing.remove(&labels);
            self.time.remove(&labels);
            for family in [&self.calls, &self.failures, &self.fuel, &self.disagreements] {
                family.remove(&labels);
            }
        }
    }
}

/// One version's figures for one decision, so that a call need not look them up by label.
#[derive(Default)]
pub(super) struct Meters {
    pub calls: Counter,
    pub failures: Counter,
    pub fuel: Counter,
    pub time: Seconds,
    pub disagreements: Counter,
    pub failing: Gauge,
}

/// Speaks for one module.
pub(super) struct Reporter {
    pub label: String,
    policy: String,
    mode: Mode,
    /// By [`Decision`].
    meters: [OnceLock<Meters>; 4],
    /// Likewise, so that one that fails on every batch does not drown out the others.
    failures: [Throttle; 4],
    lines: Throttle,
}

impl Reporter {
    pub fn new(policy: &str, mode: Mode) -> Self {
        Self {
            label: label(policy, mode),
            policy: policy.into(),
            mode,
            meters: Default::default(),
            failures: Decision::ALL.map(|_| Throttle::per_minute(10)),
            lines: Throttle::per_minute(100),
        }
    }

    /// Shows a decision's meters among the metrics. Call it before they count anything.
    pub fn publish(&self, decision: Decision, metrics: &Metrics) {
        let labels = labels(decision, &self.policy, self.mode);
        self.meters[decision as usize].get_or_init(|| Meters {
            calls: metrics.calls.get_or_create_owned(&labels),
            failures: metrics.failures.get_or_create_owned(&labels),
            fuel: metrics.fuel.get_or_create_owned(&labels),
            time: metrics.time.get_or_create_owned(&labels),
            disagreements: metrics.disagreements.get_or_create_owned(&labels),
            failing: metrics.failing.get_or_create_owned(&labels),
        });
    }

    pub fn meters(&self, decision: Decision) -> &Meters {
        self.meters[decision as usize].get_or_init(Meters::default)
    }

    pub fn failed(&self, decision: Decision, cause: &dyn std::fmt::Display, consequence: &str) {
        self.meters(decision).failures.inc();
        if self.failures[decision as usize].allows() {
            let (policy, decision) = (&self.label, decision.name());
            tracing::error!("{decision} policy `{policy}` failed, so {consequence}: {cause}");
        }
    }

    /// Passes on a line that the module logged.
    pub fn relay(&self, level: Level, line: &str) {
        let policy = &self.label;
        match level {
            Level::DEBUG if !tracing::enabled!(Level::DEBUG) => {}
            _ if !self.lines.allows() => {}
            Level::DEBUG => tracing::debug!("policy `{policy}` says: {}", printable(line)),
            Level::INFO => tracing::info!("policy `{policy}` says: {}", printable(line)),
            _ => tracing::warn!("policy `{policy}` says: {}", printable(line)),
        }
    }
}
