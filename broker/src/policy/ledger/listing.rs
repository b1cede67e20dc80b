//! The loaded policies as an operator sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_policy_sdk::{Timestamp, Topic};
use serde::{Deserialize, Serialize};

use super::files::Fault;
use super::{Ledger, Version};
use crate::policy::comparison::Difference;
use crate::policy::module::Module;
use crate::policy::report::{Meters, printable};
use crate::policy::roster::Roster;
use crate::policy::{Decision, Mode};

/// A policy's active version or its shadow, or a name under which nothing runs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub name: String,
    pub mode: Mode,
    pub state: State,
    pub version: Option<Version>,
    /// What is wrong with it or with its files, and what to do.
    pub problem: Option<String>,
    /// How many topics it decides for, or would.
    pub topics: usize,
    /// How many it keeps from being deleted by not running.
    pub paused_topics: usize,
    // Since this version was loaded, or the broker started.
    pub calls: u64,
    pub failures: u64,
    pub fuel: u64,
    pub micros: u64,
    pub disagreements: u64,
    pub latest_failure: Option<String>,
    pub latest_disagreement: Option<Difference>,
    /// What a rollback returns to, the newest first.
    pub earlier: Vec<Version>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Running,
    /// It keeps failing, and is backed off.
    Failing,
    /// It has no version that loads.
    Broken,
    /// Its file is gone, or topics name it and it is not loaded.
    #[default]
    Missing,
    /// Its files are there, and are ignored until they change.
    Unloaded,
}

impl Ledger {
    pub fn list(&self, roster: &Roster, topics: &[Arc<Topic>]) -> Vec<Listing> {
        let mut listings = Vec::new();
        for name in self.names() {
            let policy = self.policy(name);
            if policy.active.is_some() || policy.shadow.is_none() || self.faults.contains_key(name)
            {
                let mut active = self.listing(name, Mode::Active, policy.active);
                active.earlier = policy.earlier.into_iter().rev().collect();
                self.add_fault(&mut active);
                listings.push(active);
            }
            listings.extend(policy.shadow.map(|it| self.listing(name, Mode::Shadow, Some(it))));
        }
        listings.extend(named_but_absent(roster, topics).into_iter().filter(|absent| {
            self.policy(&absent.name).active.is_none() && !self.faults.contains_key(&absent.name)
        }));
        count_topics(&mut listings, roster, topics);

        listings.extend(self.defaults.iter().map(|module| {
            let (decisions, settings) = (module.decisions().into(), module.settings.clone());
            let (module_hash, loaded) = (module.digest().clone(), Timestamp::EPOCH);
            let version =
                Version { module: module_hash, decisions, settings, from_file: false, loaded };
            let topics = topics.iter().filter(|topic| decides(roster, module, topic)).count();
            Listing { version: Some(version), topics, ..Listing::of(module) }
        }));
        listings
    }

    fn listing(&self, name: &str, mode: Mode, version: Option<Version>) -> Listing {
        let (state, problem) = match self.running.get(&(name.into(), mode)) {
            Some(Ok(module)) => return Listing { mode, version, ..Listing::of(module) },
            Some(Err(failure)) => (State::Broken, format!("{failure}; load it again")),
            None => (State::Unloaded, "its files are ignored until they change".into()),
        };
        Listing {
            name: name.into(),
            mode,
            state,
            version,
            problem: Some(problem),
            ..Listing::default()
        }
    }

    fn add_fault(&self, listing: &mut Listing) {
        let problem = match self.faults.get(&listing.name) {
            None => return,
            Some(Fault::Gone) => {
                listing.state = State::Missing;
                "its file is gone; put it back, or unload the policy".into()
            }
            Some(Fault::Rejected { cause, .. }) => {
                if listing.version.is_none() {
                    listing.state = State::Broken;
                }
                format!("its files do not load: {cause}")
            }
        };
        listing.problem = Some(problem);
    }
}

impl Listing {
    fn of(module: &Module) -> Self {
        let sum = |figure: fn(&Meters) -> u64| {
            Decision::ALL.into_iter().map(|decision| figure(module.meters(decision))).sum()
        };
        Self {
            name: module.name.clone(),
            state: if module.is_failing() { State::Failing } else { State::Running },
            calls: sum(|it| it.calls.get()),
            failures: sum(|it| it.failures.get()),
            fuel: sum(|it| it.fuel.get()),
            micros: sum(|it| (it.time.get() * 1e6) as u64),
            disagreements: sum(|it| it.disagreements.get()),
            latest_failure: module.latest_failure.lock().as_ref().map(ToString::to_string),
            latest_disagreement: module.latest_disagreement.lock().clone(),
            ..Self::default()
        }
    }
}

fn named_but_absent(roster: &Roster, topics: &[Arc<Topic>]) -> Vec<Listing> {
    let mut absent = BTreeMap::new();
    for (topic, decision) in topics.iter().flat_map(|topic| Decision::ALL.map(|it| (topic, it))) {
        let Some(name) = roster.lacks(decision, topic) else { continue };
        absent.entry(name).or_insert_with(|| {
            let (config, topic) = (decision.topic_config(), &topic.name);
            let problem =
                format!("topic {topic} names it; load it, or remove the topic's {config}");
            Listing { name: name.into(), problem: Some(problem), ..Listing::default() }
        });
    }
    absent.into_values().collect()
}

fn count_topics(listings: &mut [Listing], roster: &Roster, topics: &[Arc<Topic>]) {
    for listing in listings {
        let count = |counts: &dyn Fn(&Topic) -> bool| topics.iter().filter(|it| counts(it)).count();
        let has_name = |module: &&Arc<Module>| module.name == listing.name;
        if listing.mode == Mode::Shadow {
            listing.topics = roster.shadows.iter().find(has_name).map_or(0, |shadow| {
                count(&|topic| Decision::ALL.iter().any(|&it| shadow.applies_to(it, topic)))
            });
        } else {
            let module = roster.modules.iter().find(has_name);
            listing.topics = module.map_or(0, |it| count(&|topic| decides(roster, it, topic)));
            listing.paused_topics = count(&|topic| roster.pauses_for(topic) == Some(&listing.name));
        }
        // That of a file which did not load can be anything.
        listing.name = printable(&listing.name);
    }
}

fn decides(roster: &Roster, module: &Arc<Module>, topic: &Topic) -> bool {
    let mut deciders = module.decisions().iter().flat_map(|&it| roster.deciders(it, topic));
    deciders.any(|position| Arc::ptr_eq(&roster.modules[position], module))
}
