//! The compression decision. Consumers never get a codec that neither producer nor topic chose.
//!
//! A batch cannot wait for a fresh instance, so each module keeps a few. A topic is introduced to
//! an instance once, and after that a question is a handful of integers.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{Batch, Codec, Codecs, Encoding, Topic, UploadFacts};
use parking_lot::{Mutex, MutexGuard};

use super::Policies;
use super::bindings::{Decision, Facts, compression};
use super::module::{Module, refuse_extensions};
use super::report::printable;
use super::roster::Roster;
use super::sandbox::{Failure, Sandbox};

/// An instance is replaced once it has been told this much, since it never hears that a topic has
/// changed or gone. That is enough for over 10,000 topics.
const INTRODUCED_BYTES_MAX: usize = 32 << 20;

/// One version of a topic's configs, prepared for [`Policies::batch_codec`]. Make a new one when
/// they change.
pub(crate) struct BatchTopic {
    id: u64,
    topic: Arc<Topic>,
    codecs: Codecs,
    /// Saves matching patterns for each batch: a roster's generation in the upper half, and in the
    /// lower the position in it of this topic's module.
    route: AtomicU64,
}

impl BatchTopic {
    pub fn new(topic: Arc<Topic>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, codecs: Codecs::of_topic(&topic), topic, route: AtomicU64::new(0) }
    }

    fn module<'a>(&self, roster: &'a Roster) -> Option<&'a Module> {
        let mut route = self.route.load(Ordering::Relaxed);
        if route >> 32 != u64::from(roster.generation) {
            let position = roster.first_for(Decision::Compression, &self.topic.name);
            route = u64::from(roster.generation) << 32
                | position.unwrap_or(roster.modules.len()) as u64;
            self.route.store(route, Ordering::Relaxed);
        }
        roster.modules.get(route as u32 as usize).map(|module| &**module)
    }
}

impl Policies {
    /// How to recompress a produced batch, or `None` to store it as it is. It is quick enough for
    /// a runtime thread. The codec may be the batch's own, and a level is one that the codec has.
    pub fn batch_codec(&self, topic: &BatchTopic, batch: &Batch) -> Option<Encoding> {
        let roster = self.roster.load();
        let ask = |module: &Module| ask_about_batch(module, topic, batch);
        self.ask_with_fallback(Decision::Compression, topic.module(&roster), ask)?
            .filter(|encoding| (encoding.codec, batch.codec) != (Codec::None, Codec::None))
    }

    /// How to compress a segment's chunks in the tier. A level is one that the codec has. Blocks.
    pub fn upload_codec(&self, facts: &UploadFacts) -> Encoding {
        let roster = self.roster.load_full();
        let custom = roster.first_for(Decision::Compression, &facts.topic.name);
        let custom = custom.map(|position| &*roster.modules[position]);
        let facts = encode::upload(facts).into();
        let encoding = self.ask_with_fallback(Decision::Compression, custom, |module| {
            let answer = module.ask(&facts, |policy: &compression::Guest, store, facts| {
                policy.call_on_upload(store, facts)
            })?;
            refuse_extensions(&answer.extensions)?;
            let checked = answer.encoding.map(check).transpose();
            checked.map_err(|fault| invalid(&fault, &answer.reason))
        });
        encoding.flatten().unwrap_or(Codec::None.into())
    }
}

fn ask_about_batch(
    module: &Module,
    topic: &BatchTopic,
    batch: &Batch,
) -> Result<Option<Encoding>, Failure> {
    module.count_call(Decision::Compression);
    let mut seat = module.pool.seat();
    // The session is put back only after a good answer.
    let mut session = match seat.take() {
        Some(session) if session.sandbox.fact_bytes < INTRODUCED_BYTES_MAX => session,
        _ => Box::new(Session { sandbox: module.start()?, slots: HashMap::new() }),
    };
    let encoding = session.ask(topic, batch)?;
    *seat = Some(session);
    Ok(encoding)
}

/// An instance, and the topics that it knows.
struct Session {
    sandbox: Sandbox<compression::Guest>,
    /// By [`BatchTopic::id`].
    slots: HashMap<u64, u32>,
}

impl Session {
    fn ask(&mut self, topic: &BatchTopic, batch: &Batch) -> Result<Option<Encoding>, Failure> {
        let (slot, facts) =
            (self.slot(topic)?, encode::batch(&batch.clone().with_allowed(topic.codecs.iter())));
        let answer =
            self.sandbox.call_briefly(|policy, store| policy.call_on_append(store, slot, facts))?;
        let Some(answer) = answer.encoding else { return Ok(None) };

        let allowed = topic.codecs.and(batch.codec);
        let fault = match check(answer) {
            Ok(encoding) if allowed.contains(encoding.codec) => return Ok(Some(encoding)),
            Ok(Encoding { codec, .. }) => {
                format!("neither the producer nor topic {} chose {codec:?}", topic.topic.name)
            }
            Err(fault) => fault,
        };
        let full = self.sandbox.call_briefly(|policy, store| policy.call_explain(store))?;
        Err(invalid(&fault, &full.reason))
    }

    fn slot(&mut self, topic: &BatchTopic) -> Result<u32, Failure> {
        if let Some(&slot) = self.slots.get(&topic.id) {
            return Ok(slot);
        }
        let (slot, facts) = (self.slots.len() as u32, Facts::from(encode::topic(&topic.topic)));
        self.sandbox
            .call(&facts, |policy, store| policy.call_introduce(store, slot, None, &facts.columns))?
            .map_err(Failure::Parameters)?;
        self.slots.insert(topic.id, slot);
        Ok(slot)
    }
}

fn invalid(fault: &str, reason: &str) -> Failure {
    Failure::Answer(format!("{fault} (its reason: {})", printable(reason)))
}

fn check(
    compression::Encoding { codec, level }: compression::Encoding,
) -> Result<Encoding, String> {
    let codec = Codec::from_id(codec).ok_or_else(|| format!("there is no codec {codec}"))?;
    match (codec, level) {
        (_, None) | (Codec::Gzip, Some(-1)) => Ok(codec.into()),
        (Codec::Gzip, Some(1..=9))
        | (Codec::Lz4, Some(1..=17))
        | (Codec::Zstd, Some(-131_072..=22)) => Ok(codec.at_level(level)),
        (_, Some(level)) => Err(format!("{codec:?} has no level {level}")),
    }
}

/// A module's instances for batches: at most one for each core, started when first needed.
pub(super) struct Pool(Box<[Seat]>);

/// Aligned so that neighbours do not share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Seat(Mutex<Option<Box<Session>>>);

impl Pool {
    pub fn new() -> Self {
        static SEATS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        Self((0..*SEATS).map(|_| Seat::default()).collect())
    }

    /// The thread's usual seat, or else any that is free. It waits only if all are taken.
    fn seat(&self) -> MutexGuard<'_, Option<Box<Session>>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let (before, from_usual) = self.0.split_at(THREAD.with(|thread| thread % self.0.len()));
        let free = from_usual.iter().chain(before).find_map(|seat| seat.0.try_lock());
        free.unwrap_or_else(|| from_usual[0].0.lock())
    }
}
