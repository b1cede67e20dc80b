//! One version of one policy, running: it takes questions, keeps count, and backs off if it fails.

use std::sync::{Arc, OnceLock};

use ottla_policy_sdk::Topic;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::ask::{self, Answer, Question};
use super::comparison::Difference;
use super::health::Health;
use super::native::Native;
use super::pool::Pool;
use super::report::{Meters, Metrics, Reporter};
use super::wasm::bindings::{Interface, compression, hotset, placement, retention};
use super::wasm::{Cache, Code, Failure, Sandbox};
use super::{Decision, Digest, Mode, Parameters, Settings};
use crate::throttle::Throttle;

/// What the built-in modules are called.
pub(crate) const DEFAULT_NAME: &str = "default";

/// By [`Decision`]. `scripts/build-policies` makes them from `policies/`.
const DEFAULTS: [&[u8]; 4] = [
    include_bytes!("defaults/default-hotset.wasm"),
    include_bytes!("defaults/default-retention.wasm"),
    include_bytes!("defaults/default-compression.wasm"),
    include_bytes!("defaults/default-placement.wasm"),
];

enum Source {
    /// Compiled when first needed, once for all brokers in the process.
    Default(Decision, Arc<Cache>),
    Custom(Program),
}

/// What a custom policy runs as.
#[derive(Clone)]
pub(super) enum Program {
    Wasm(Code),
    Native(Native),
}

impl From<Code> for Program {
    fn from(code: Code) -> Self {
        Self::Wasm(code)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The last resort, which is never backed off.
    Default,
    Loaded(Mode),
    /// Being tried out by someone who sees its failures.
    Candidate,
}

pub(super) struct Module {
    pub name: String,
    pub role: Role,
    pub settings: Settings,
    source: Source,
    /// Those that a topic can replace.
    pub parameter_names: Vec<String>,
    reporter: Arc<Reporter>,
    /// By [`Decision`].
    conduct: [Conduct; 4],
    pub pool: Pool,
    pub latest_failure: Mutex<Option<Failure>>,
    pub latest_disagreement: Mutex<Option<Difference>>,
}

pub(super) struct Conduct {
    /// With the policy's own parameters, and with a topic's, which must not rest it for the others.
    health: [Health; 2],
    /// For the decision log: of calls that want nothing, and of others that need not all be there.
    pub idle_entries: Throttle,
    pub sampled_entries: Throttle,
}

/// What a module is backed off from as a whole.
#[derive(Clone, Copy)]
pub(super) struct Duty {
    pub decision: Decision,
    pub has_topic_parameters: bool,
}

/// One question to one module, and what came of it.
pub(super) struct Call {
    pub module: Arc<Module>,
    pub parameters: Parameters,
    pub question: Arc<Question>,
    pub answer: Answer,
    pub fuel: u64,
}

impl Module {
    pub fn default_for(decision: Decision, cache: &Arc<Cache>) -> Self {
        let source = Source::Default(decision, cache.clone());
        Self::new(DEFAULT_NAME, Role::Default, source, Settings::default())
    }

    /// Starts it once for each decision. Only that shows that its types and parameters are right.
    pub fn custom(
        name: &str,
        role: Role,
        program: Program,
        settings: Settings,
    ) -> Result<Self, Failure> {
        settings.check().map_err(Failure::Unusable)?;
        let mut module = Self::new(name, role, Source::Custom(program), settings);
        if module.native().is_some() {
            let refusal = Failure::Parameters("a native policy takes none; set its fields".into());
            return module.settings.parameters.is_empty().then_some(module).ok_or(refusal);
        }
        for decision in module.decisions().to_vec() {
            module.parameter_names.extend(module.try_out(decision)?);
        }
        module.parameter_names.sort_unstable();
        module.parameter_names.dedup();
        Ok(module)
    }

    fn new(name: &str, role: Role, source: Source, settings: Settings) -> Self {
        let mode = if role == Role::Loaded(Mode::Shadow) { Mode::Shadow } else { Mode::Active };
        Self {
            name: name.into(),
            role,
            settings,
            source,
            parameter_names: Vec::new(),
            reporter: Arc::new(Reporter::new(name, mode)),
            conduct: Decision::ALL.map(|_| Conduct {
                health: Default::default(),
                idle_entries: Throttle::per_minute(1),
                sampled_entries: Throttle::per_minute(10),
            }),
            pool: Pool::new(),
            latest_failure: Mutex::default(),
            latest_disagreement: Mutex::default(),
        }
    }

    /// Gives it its place among the metrics.
    pub fn published(self, metrics: &Metrics) -> Arc<Self> {
        // A shadow can disagree by leaving a decision to others.
        let is_shadow = self.role == Role::Loaded(Mode::Shadow);
        let decisions = if is_shadow { &Decision::ALL } else { self.decisions() };
        decisions.iter().for_each(|&decision| self.reporter.publish(decision, metrics));
        Arc::new(self)
    }

    /// Returns the names of the parameters that it takes.
    pub fn try_out(&self, decision: Decision) -> Result<Vec<String>, Failure> {
        let given = &self.settings.parameters;
        Ok(match decision {
            Decision::Hotset => self.start::<hotset::Guest>(given)?.parameter_names,
            Decision::Retention => self.start::<retention::Guest>(given)?.parameter_names,
            Decision::Compression => self.start::<compression::Guest>(given)?.parameter_names,
            Decision::Placement => self.start::<placement::Guest>(given)?.parameter_names,
        })
    }

    pub fn code(&self) -> Result<&Code, Failure> {
        static COMPILED: [OnceLock<Result<Code, Failure>>; 4] = [const { OnceLock::new() }; 4];
        match &self.source {
            Source::Default(decision, cache) => {
                let wasm = DEFAULTS[*decision as usize];
                let compile = || match decision {
                    // The first topic waits for this one, which is the largest and seldom runs.
                    Decision::Placement => Code::compile_quickly(wasm, cache),
                    _ => Code::compile(wasm, cache),
                };
                COMPILED[*decision as usize].get_or_init(compile).as_ref().map_err(Clone::clone)
            }
            Source::Custom(Program::Wasm(code)) => Ok(code),
            Source::Custom(Program::Native(_)) => Err(Failure::Unusable("it is native".into())),
        }
    }

    #[inline]
    pub fn native(&self) -> Option<&Native> {
        if let Source::Custom(Program::Native(native)) = &self.source { Some(native) } else { None }
    }

    pub fn digest(&self) -> &Digest {
        static OF_DEFAULTS: [OnceLock<Digest>; 4] = [const { OnceLock::new() }; 4];
        match self.source {
            Source::Default(decision, _) => OF_DEFAULTS[decision as usize]
                .get_or_init(|| Digest::of(DEFAULTS[decision as usize])),
            Source::Custom(Program::Wasm(ref code)) => &code.digest,
            Source::Custom(Program::Native(ref native)) => &native.digest,
        }
    }

    pub fn decisions(&self) -> &[Decision] {
        match &self.source {
            Source::Default(decision, _) => std::slice::from_ref(decision),
            Source::Custom(Program::Wasm(code)) => &code.decisions,
            Source::Custom(Program::Native(native)) => std::slice::from_ref(&native.decision),
        }
    }

    pub fn meters(&self, decision: Decision) -> &Meters {
        self.reporter.meters(decision)
    }

    pub fn conduct(&self, decision: Decision) -> &Conduct {
        &self.conduct[decision as usize]
    }

    /// Whether a topic is its to decide for, by name or by pattern, if no other module comes first.
    pub fn applies_to(&self, decision: Decision, topic: &Topic) -> bool {
        self.decisions().contains(&decision)
            && decision.concerns(topic)
            && (decision.named_by(topic) == Some(&self.name)
                || self.role != Role::Default && self.settings.topics.contains(&topic.name))
    }

    /// Its parameters for a topic, if the topic's `policy.param.*` configs change any.
    pub fn parameters_for(&self, topic: &Topic) -> Option<Parameters> {
        let mut changed = None;
        for name in &self.parameter_names {
            let own = topic.configs.get(&format!("policy.param.{name}"));
            let loaded = self.settings.parameters.get(name).map(String::as_str);
            if let Some(own) = own.filter(|_| own != loaded) {
                let changed = changed.get_or_insert_with(|| self.settings.parameters.clone());
                changed.insert(name.clone(), own.into());
            }
        }
        changed
    }

    pub fn start<I: Interface>(&self, parameters: &Parameters) -> Result<Sandbox<I>, Failure> {
        Sandbox::new(self.code()?, parameters, self.settings.limits, self.reporter.clone())
    }

    /// Makes one call, to a fresh instance, for each set of parameters that the topics have. Blocks.
    pub fn consult(self: &Arc<Self>, question: &Arc<Question>) -> Vec<Call> {
        let parts = question.divide(|topic| [self.parameters_for(topic)]).into_iter();
        let calls = parts.map(|(parameters, question)| {
            let duty =
                Duty { decision: question.decision(), has_topic_parameters: parameters.is_some() };
            let parameters = parameters.unwrap_or_else(|| self.settings.parameters.clone());
            let (answer, fuel) = self.answer(duty, &question, &parameters);
            Call { module: self.clone(), parameters, question, answer, fuel }
        });
        calls.collect()
    }

    fn answer(&self, duty: Duty, question: &Question, parameters: &Parameters) -> (Answer, u64) {
        if self.is_resting(duty) {
            return (Failure::Resting.into(), 0);
        }
        let started = Instant::now();
        let (answer, fuel) = match question {
            _ if let Some(native) = self.native() => {
                (native.answer(question).unwrap_or_else(Answer::from), 0)
            }
            Question::Hotset(facts) => self.once(parameters, |it| ask::hotset::ask(it, facts)),
            Question::Retention(facts) => {
                self.once(parameters, |it| ask::retention::ask(it, facts))
            }
            Question::Append(ask::AppendFacts { topic, batch }) => {
                self.once(parameters, |it| ask::compression::ask_on_append(it, topic, batch))
            }
            Question::Upload(facts) => {
                self.once(parameters, |it| ask::compression::ask_on_upload(it, facts))
            }
            Question::Placement(facts) => {
                self.once(parameters, |it| ask::placement::ask(it, facts))
            }
        };
        self.meters(duty.decision).time.inc_by(started.elapsed().as_secs_f64());
        let first_topic = || question.topics().next().map(|topic| topic.name.as_str());
        self.count(duty, fuel, answer.failure.as_ref().map(|failure| (failure, first_topic())));
        (answer, fuel)
    }

    pub fn once<I: Interface>(
        &self,
        parameters: &Parameters,
        ask: impl FnOnce(&mut Sandbox<I>) -> Result<Answer, Failure>,
    ) -> (Answer, u64) {
        match self.start(parameters) {
            Ok(mut sandbox) => {
                (ask(&mut sandbox).unwrap_or_else(Answer::from), sandbox.take_fuel())
            }
            Err(failure) => (failure.into(), 0),
        }
    }

    #[inline]
    pub fn is_resting(&self, duty: Duty) -> bool {
        self.health(duty).is_resting()
    }

    pub fn is_failing(&self) -> bool {
        Decision::ALL.into_iter().any(|decision| self.meters(decision).failing.get() > 0)
    }

    fn health(&self, duty: Duty) -> &Health {
        &self.conduct(duty.decision).health[usize::from(duty.has_topic_parameters)]
    }

    /// Takes note of a call. A failure comes with one of the topics that it was about.
    #[inline]
    pub fn count(&self, duty: Duty, fuel: u64, failure: Option<(&Failure, Option<&str>)>) {
        let (decision, meters) = (duty.decision, self.meters(duty.decision));
        meters.calls.inc();
        meters.fuel.inc_by(fuel);
        if let Some((failure, topic)) = failure {
            self.failed(duty, failure, topic.unwrap_or_default());
        } else if self.health(duty).succeeded() {
            meters.failing.set(self.conduct(decision).health.iter().any(Health::is_failing).into());
            tracing::info!("{} policy `{}` works again", decision.name(), self.reporter.label);
        }
    }

    #[cold]
    fn failed(&self, duty: Duty, failure: &Failure, topic: &str) {
        let decision = duty.decision;
        let consequence = match (self.role, decision) {
            (Role::Candidate, _) => return,
            (Role::Loaded(Mode::Shadow), _) => "it is not compared",
            (_, Decision::Retention) => "nothing that it failed on is deleted",
            (Role::Default, _) => "nothing changes",
            (Role::Loaded(Mode::Active), _) => "the default decides",
        };
        *self.latest_failure.lock() = Some(failure.clone());
        // It has accepted its own, so this is the topic's mistake, and costs no time.
        if let Failure::Parameters(_) = failure {
            let cause = format_args!("{failure}; correct policy.param.* of topic {topic}");
            return self.reporter.failed(decision, &cause, consequence);
        }
        self.reporter.failed(decision, failure, consequence);
        if self.role != Role::Default
            && let Some(rest) = self.health(duty).failed()
        {
            self.meters(decision).failing.set(1);
            let (decision, policy) = (decision.name(), &self.reporter.label);
            tracing::error!(
                "{decision} policy `{policy}` keeps failing and is not asked for {rest:?}, so \
                 {consequence}"
            );
        }
    }
}
