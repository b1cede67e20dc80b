//! The question about each produced batch. Everything here is quick enough for a network thread.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ottla_policy_sdk::{Batch, ByteSize, Codecs, Encoding, Topic};
use tokio::time::Instant;

use super::ask::compression::{self, Brief};
use super::ask::{Answer, AppendFacts, Question};
use super::comparison::Difference;
use super::module::{Call, Duty, Module};
use super::native::Native;
use super::pool::{Instance, Slot};
use super::roster::Roster;
use super::sampler::Sampled;
use super::standing::Standing;
use super::wasm::Failure;
use super::{Decision, Policies};
use crate::record;

/// An instance is replaced once it has been told this much, since it never hears that a topic has
/// changed or gone. That is enough for over 10,000 topics.
const INTRODUCED_BYTES_MAX: usize = 32 << 20;
/// Besides a topic's first few batches, one in so many goes to the decision log.
const BATCHES_PER_ENTRY: u64 = 1024;
/// Reading the clock would be a good part of each call, so one call stands for so many.
const BATCHES_PER_TIMING: u64 = 64;

/// One version of a topic's configs, prepared for [`Policies::batch_codec`]. Make a new one when
/// they change.
pub(crate) struct BatchTopic {
    id: u64,
    topic: Arc<Topic>,
    allowed: Codecs,
    has_parameters: bool,
    /// Saves matching patterns for each batch: a [`Route`], with the generation of its roster.
    route: AtomicU64,
    standing: Standing,
    sampled: Arc<Sampled>,
}

#[derive(Clone, Copy)]
struct Route {
    /// Of the topic's module, in the roster.
    position: usize,
    has_shadow: bool,
}

impl BatchTopic {
    pub fn new(topic: Arc<Topic>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let has_parameters = topic.configs.iter().any(|it| it.0.starts_with("policy.param."));
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            allowed: Codecs::of_topic(&topic),
            has_parameters,
            topic,
            route: 0.into(),
            standing: Standing::default(),
            sampled: Arc::default(),
        }
    }

    /// The question about the batch that was sampled last.
    pub fn latest_question(&self) -> Option<Question> {
        let batch = self.sampled.latest()?;
        Some(Question::Append(AppendFacts { topic: self.topic.clone(), batch }))
    }

    fn route(&self, roster: &Roster) -> Route {
        let mut route = self.route.load(Relaxed);
        if route >> 32 != u64::from(roster.generation) {
            let position = roster.deciders(Decision::Compression, &self.topic)[0];
            let has_shadow = self.shadows(roster).next().is_some();
            route = u64::from(roster.generation) << 32 | (position as u64) << 1 | has_shadow as u64;
            self.route.store(route, Relaxed);
        }
        Route { position: route as u32 as usize >> 1, has_shadow: route & 1 == 1 }
    }

    fn shadows<'a>(&self, roster: &'a Roster) -> impl Iterator<Item = &'a Arc<Module>> {
        roster.shadows.iter().filter(|shadow| shadow.applies_to(Decision::Compression, &self.topic))
    }
}

impl Policies {
    /// How to recompress a produced batch, or `None` to store it as it is. The codec may be the
    /// batch's own, and a level is one that the codec has.
    #[inline(never)] // So that `benches/policy_costs.py` can count it.
    pub fn batch_codec(
        &self,
        topic: &BatchTopic,
        batch: &record::Batch,
        codec: record::Codec,
    ) -> Option<Encoding> {
        // New samples end a standing answer too.
        let epoch = self.epoch.load(Acquire).wrapping_add(topic.sampled.count());
        topic.standing.get(codec.into(), epoch).unwrap_or_else(|| {
            let (bytes, records) = (batch.header.size as u64, batch.header.record_count as u32);
            let mut facts = Batch::new(codec.into(), ByteSize::new(bytes), records);
            facts.allowed = topic.allowed.and(facts.codec);
            (facts.load, facts.samples) = (self.load.get(), topic.sampled.samples());
            self.sampler.offer(&topic.sampled, &facts, codec, &batch.records);
            let brief = self.decide_on_batch(topic, &facts);
            if brief.standing {
                topic.standing.set(facts.codec, epoch, brief.encoding);
            }
            brief.encoding
        })
    }

    pub(super) fn decide_on_batch(&self, topic: &BatchTopic, batch: &Batch) -> Brief {
        let roster = self.roster.load();
        let route = topic.route(&roster);
        let (module, default) =
            (&roster.modules[route.position], roster.default_for(Decision::Compression));
        let mut calls = Vec::new();
        let mut brief = module.ask_about_batch(topic, batch, &mut calls).unwrap_or_else(|| {
            let fallback = (!Arc::ptr_eq(module, default))
                .then(|| default.ask_about_batch(topic, batch, &mut calls));
            let encoding = fallback.flatten().and_then(|brief| brief.encoding);
            Brief { encoding, standing: false }
        });
        calls.iter_mut().flat_map(|it| &mut it.answer.verdicts).for_each(|it| it.applied = true);
        if route.has_shadow {
            brief.standing = false;
            for shadow in topic.shadows(&roster) {
                shadow.shadow_batch(topic, batch, brief.encoding, &mut calls);
            }
        }
        if !calls.is_empty() {
            self.history.record(calls);
        }
        brief
    }
}

impl Module {
    /// `None` if it fails or rests. Now and then the call is added to `recorded`.
    pub(super) fn ask_about_batch(
        self: &Arc<Self>,
        topic: &BatchTopic,
        batch: &Batch,
        recorded: &mut Vec<Call>,
    ) -> Option<Brief> {
        let duty =
            Duty { decision: Decision::Compression, has_topic_parameters: topic.has_parameters };
        if self.is_resting(duty) {
            return None;
        }
        if let Some(native) = self.native() {
            return self.ask_natively(native, duty, topic, batch, recorded);
        }
        let mut seat = self.pool.seat();
        let (mut full, entries) = (None, &self.conduct(Decision::Compression).sampled_entries);
        let brief = self.seated(&mut seat).and_then(|instance| {
            let (number, batches) = instance.slot(self, topic)?;
            let started = (batches % BATCHES_PER_TIMING == 0).then(Instant::now);
            let brief = compression::ask_briefly(&mut instance.session, number, batch)?;
            if let Some(started) = started {
                let time = started.elapsed().as_secs_f64() * BATCHES_PER_TIMING as f64;
                self.meters(Decision::Compression).time.inc_by(time);
            }
            if is_entry_due(batches) && entries.allows() {
                full = Some(compression::explain(&mut instance.session, &topic.topic, brief)?);
            }
            Ok(brief)
        });
        let fuel = seat.as_mut().map_or(0, |instance| instance.session.take_fuel());
        if let Err(failure) = &brief {
            seat.take_if(|_| !matches!(failure, Failure::Parameters(_)));
            full = entries.allows().then(|| failure.clone().into());
        }
        drop(seat);
        let failure = brief.as_ref().err().map(|failure| (failure, Some(&*topic.topic.name)));
        self.count(duty, fuel, failure);
        recorded.extend(full.map(|answer| self.call_about(topic, batch, answer, fuel)));
        brief.ok()
    }

    #[inline(never)]
    fn ask_natively(
        self: &Arc<Self>,
        native: &Native,
        duty: Duty,
        topic: &BatchTopic,
        batch: &Batch,
        recorded: &mut Vec<Call>,
    ) -> Option<Brief> {
        let outcome = native.on_append(&topic.topic, batch);
        self.count(duty, 0, outcome.as_ref().err().map(|it| (it, Some(&*topic.topic.name))));
        let is_due = outcome.is_err() || is_entry_due(self.meters(duty.decision).calls.get());
        if is_due && self.conduct(duty.decision).sampled_entries.allows() {
            let answer = match &outcome {
                Ok((brief, reason)) => {
                    vec![compression::verdict(&topic.topic, brief.encoding, reason)].into()
                }
                Err(failure) => failure.clone().into(),
            };
            recorded.push(self.call_about(topic, batch, answer, 0));
        }
        outcome.ok().map(|(brief, _)| brief)
    }

    fn seated<'a>(&self, seat: &'a mut Option<Box<Instance>>) -> Result<&'a mut Instance, Failure> {
        seat.take_if(|instance| instance.session.fact_bytes >= INTRODUCED_BYTES_MAX);
        match seat {
            Some(instance) => Ok(instance),
            None => {
                let session = self.start(&self.settings.parameters)?;
                Ok(seat.insert(Box::new(Instance {
                    session,
                    topics: BTreeMap::new(),
                    slots_used: 0,
                })))
            }
        }
    }

    fn shadow_batch(
        self: &Arc<Self>,
        topic: &BatchTopic,
        batch: &Batch,
        active: Option<Encoding>,
        recorded: &mut Vec<Call>,
    ) {
        let Some(own) = self.ask_about_batch(topic, batch, recorded) else { return };
        if own.encoding != active {
            self.meters(Decision::Compression).disagreements.inc();
            let [active, candidate] =
                [active, own.encoding].map(|it| Some(compression::verdict(&topic.topic, it, "")));
            let topic = topic.topic.name.clone();
            *self.latest_disagreement.lock() =
                Some(Difference { topic, partition: None, active, candidate });
        }
    }

    #[cold]
    fn call_about(
        self: &Arc<Self>,
        topic: &BatchTopic,
        batch: &Batch,
        answer: Answer,
        fuel: u64,
    ) -> Call {
        let (topic, batch) = (topic.topic.clone(), batch.clone());
        let parameters =
            self.parameters_for(&topic).unwrap_or_else(|| self.settings.parameters.clone());
        let question = Arc::new(Question::Append(AppendFacts { topic, batch }));
        Call { module: self.clone(), parameters, question, answer, fuel }
    }
}

fn is_entry_due(batches: u64) -> bool {
    batches.is_power_of_two() || batches.is_multiple_of(BATCHES_PER_ENTRY)
}

impl Instance {
    /// The topic's slot, and how many of its batches have come here with this one.
    fn slot(&mut self, module: &Module, topic: &BatchTopic) -> Result<(u32, u64), Failure> {
        let slot = match self.topics.entry(topic.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let (number, parameters) = (self.slots_used, module.parameters_for(&topic.topic));
                let taken =
                    compression::introduce(&mut self.session, number, &topic.topic, parameters);
                self.slots_used += u32::from(taken.is_ok());
                unknown.insert(taken.map(|()| Slot { number, batches: 0 }))
            }
        };
        let slot = slot.as_mut().map_err(|failure| failure.clone())?;
        slot.batches += 1;
        Ok((slot.number, slot.batches))
    }
}
