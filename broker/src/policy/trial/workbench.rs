//! Runs a module with no broker around it, by the same code and checks: to inspect it, or time it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ottla_policy_sdk::{Batch, ByteSize, PlacementFacts, Proposal, Topic};
use serde::Serialize;
use serde_json::{Value, json};

use super::examples;
use crate::policy::ask::{Action, Question, QuestionKind, Verdict};
use crate::policy::comparison::Totals;
use crate::policy::module::{Module, Role};
use crate::policy::wasm::{Cache, Code, Failure};
use crate::policy::{BatchTopic, Decision, Digest, Settings, Wishes};

/// For each example.
const TIMING: Duration = Duration::from_millis(500);
const ROUNDS_MIN: usize = 5;
/// A batch takes too little time to read the clock for each.
const BATCHES_PER_ROUND: u32 = 1000;

/// A module that has started.
pub struct Workbench(Arc<Module>);

/// What `ottla policy check` reports.
#[derive(Serialize)]
pub(crate) struct Inspection {
    pub module: Digest,
    pub bytes: ByteSize,
    pub decisions: Vec<Decision>,
    /// Why it does not load with these settings.
    pub refusal: Option<String>,
    pub parameter_names: Vec<String>,
    pub examples: Vec<Trial>,
}

#[derive(Serialize)]
pub(crate) struct Trial {
    pub question: QuestionKind,
    pub facts: &'static str,
    pub fuel: u64,
    pub totals: Totals,
    pub first_verdict: Option<Verdict>,
    pub failure: Option<String>,
}

/// What `ottla policy bench` reports of one example. Times are medians.
#[derive(Serialize)]
pub(crate) struct Cost {
    pub question: QuestionKind,
    pub facts: &'static str,
    pub nanoseconds: u64,
    pub fuel: u64,
    pub default_nanoseconds: u64,
    pub default_fuel: u64,
}

impl Inspection {
    /// Fails only if it is no policy at all.
    pub fn of(name: &str, wasm: &[u8], wishes: Wishes) -> Result<Self, Failure> {
        let code = Code::compile(wasm, &Cache::default())?;
        let mut inspection = Self {
            module: code.digest.clone(),
            bytes: ByteSize::new(wasm.len() as u64),
            decisions: code.decisions.clone(),
            refusal: None,
            parameter_names: Vec::new(),
            examples: Vec::new(),
        };
        match Workbench::start(name, code, wishes) {
            Ok(bench) => {
                inspection.parameter_names = bench.0.parameter_names.clone();
                inspection.examples = bench.try_examples();
            }
            Err(failure) => inspection.refusal = Some(failure.to_string()),
        }
        Ok(inspection)
    }
}

impl Workbench {
    pub(crate) fn new(name: &str, wasm: &[u8], wishes: Wishes) -> Result<Self, Failure> {
        Self::start(name, Code::compile(wasm, &Cache::default())?, wishes)
    }

    fn start(name: &str, code: Code, wishes: Wishes) -> Result<Self, Failure> {
        Ok(Self(
            Module::custom(name, Role::Candidate, code.into(), wishes.over(Settings::default()))?
                .into(),
        ))
    }

    fn takes(&self, question: &Question) -> bool {
        self.0.decisions().contains(&question.decision())
    }

    fn try_examples(&self) -> Vec<Trial> {
        let mut trials = Vec::new();
        for (facts, question) in examples::for_checking().filter(|it| self.takes(&it.1)) {
            for call in self.0.consult(&Arc::new(question)) {
                let mut totals = Totals::default();
                totals.add(call.answer.verdicts.iter());
                trials.push(Trial {
                    question: call.question.kind(),
                    facts,
                    fuel: call.fuel,
                    totals,
                    first_verdict: call.answer.verdicts.into_iter().next(),
                    failure: call.answer.failure.map(|failure| failure.to_string()),
                });
            }
        }
        trials
    }

    /// Times each decision that the module exports, and the default's beside it.
    pub(crate) fn costs(&self) -> Result<Vec<Cost>, Failure> {
        let examples = examples::for_timing().filter(|it| self.takes(&it.1));
        let costs = examples.map(|(facts, question)| {
            let default = Module::default_for(question.decision(), &Arc::default());
            let question = Arc::new(question);
            let (nanoseconds, fuel) = self.time(&question)?;
            let (default_nanoseconds, default_fuel) = Self(default.into()).time(&question)?;
            let question = question.kind();
            Ok(Cost { question, facts, nanoseconds, fuel, default_nanoseconds, default_fuel })
        });
        costs.collect()
    }

    /// The median nanoseconds of a call, and its fuel.
    fn time(&self, question: &Arc<Question>) -> Result<(u64, u64), Failure> {
        // This shows why it fails, if it does, and warms it up.
        self.ask(question)?;
        let mut round: Box<dyn FnMut() -> Result<u32, Failure>> = match &**question {
            Question::Append(facts) => {
                let mut ask = self.batches(facts.topic.clone(), facts.batch.clone());
                Box::new(move || {
                    let answered = (0..BATCHES_PER_ROUND).all(|_| ask());
                    let failure = || Failure::Trap("it failed on a later batch".into());
                    answered.then_some(BATCHES_PER_ROUND).ok_or_else(failure)
                })
            }
            _ => Box::new(|| self.ask(question).map(|_| 1)),
        };
        round()?;
        let fuel = &self.0.meters(question.decision()).fuel;
        let (started, fuel_before, mut calls, mut times) =
            (Instant::now(), fuel.get(), 0, Vec::new());
        while times.len() < ROUNDS_MIN || started.elapsed() < TIMING {
            let start = Instant::now();
            let made = round()?;
            times.push(start.elapsed() / made);
            calls += u64::from(made);
        }
        times.sort_unstable();
        Ok((times[times.len() / 2].as_nanos() as u64, (fuel.get() - fuel_before) / calls))
    }

    /// Counts the verdicts.
    fn ask(&self, question: &Arc<Question>) -> Result<usize, Failure> {
        let answers = self.0.consult(question).into_iter().map(|call| call.answer);
        answers.map(|answer| answer.failure.map_or(Ok(answer.verdicts.len()), Err)).sum()
    }

    /// Each call asks about the batch, whether or not the answer is standing, and says if it got one.
    fn batches(&self, topic: Arc<Topic>, batch: Batch) -> impl FnMut() -> bool {
        let topic = BatchTopic::new(topic);
        move || self.0.ask_about_batch(&topic, &batch, &mut Vec::new()).is_some()
    }
}

/// For the criterion benchmarks. These are no part of the library's interface.
impl Workbench {
    /// Takes settings as `NAME.toml` has them.
    pub fn load(wasm: &[u8], settings: &str) -> Result<Self, String> {
        let wishes = Wishes::from_file(settings.as_bytes())?;
        Self::new("bench", wasm, wishes).map_err(|failure| failure.to_string())
    }

    /// A call that asks about these facts. It gives a checked proposal for each request that was not
    /// refused, and the fuel that was burnt.
    pub fn placement(
        &self,
        facts: PlacementFacts,
    ) -> impl Fn() -> Result<(Vec<Proposal>, u64), String> {
        let question = Arc::new(Question::Placement(facts));
        move || {
            let (mut proposals, mut fuel) = (Vec::new(), 0);
            for call in self.0.consult(&question) {
                if let Some(failure) = call.answer.failure {
                    return Err(failure.to_string());
                }
                fuel += call.fuel;
                proposals.extend(call.answer.verdicts.into_iter().filter_map(|verdict| {
                    let Action::Place { replicas } = verdict.action else { return None };
                    Some(Proposal::new(verdict.topic, verdict.partition?, replicas))
                }));
            }
            Ok((proposals, fuel))
        }
    }

    /// Shows each example for its decisions: a name, the question as JSON, and a call that asks it
    /// and says whether that went well.
    pub fn visit_examples(&self, mut visit: impl FnMut(&str, Value, &mut dyn FnMut() -> bool)) {
        for (facts, question) in examples::for_timing().filter(|it| self.takes(&it.1)) {
            let (name, json) = (format!("{}, {facts}", question.kind()), json!(question));
            if let Question::Append(facts) = question {
                visit(&name, json, &mut self.batches(facts.topic, facts.batch));
            } else {
                let question = Arc::new(question);
                visit(&name, json, &mut || self.ask(&question).is_ok());
            }
        }
    }
}
