//! The modules in force at one moment, and which of them decide for a topic.

use std::sync::Arc;

use ottla_policy_sdk::Topic;

use super::module::{Module, Role};
use super::{Decision, Scope};
use crate::throttle::Throttle;

const FORMER_SCOPES_MAX: usize = 256;

pub(super) struct Roster {
    /// Differs from that of every earlier roster, and from 0.
    pub generation: u32,
    /// The custom ones by name, then the defaults by [`Decision`].
    pub modules: Vec<Arc<Module>>,
    pub shadows: Vec<Arc<Module>>,
    pub pauses: Vec<Pause>,
    /// For saying that a module is still missing.
    pub reminders: Throttle,
}

/// Stands in for a module that cannot run, and may have been meant to keep data.
#[derive(Clone)]
pub(super) struct Pause {
    pub policy: String,
    pub topics: Scope,
}

impl Roster {
    pub fn default_for(&self, decision: Decision) -> &Arc<Module> {
        &self.modules[self.position_of_default(decision)]
    }

    fn position_of_default(&self, decision: Decision) -> usize {
        self.modules.len() - Decision::ALL.len() + decision as usize
    }

    /// The positions of the modules that decide for a topic.
    ///
    /// That is the one that the topic names, or else the first whose pattern matches, or else the
    /// default. Retention takes all that are named or match, and none if one of them is out.
    pub fn deciders(&self, decision: Decision, topic: &Topic) -> Vec<usize> {
        if !decision.concerns(topic) {
            return Vec::new();
        }
        let applies = |&position: &usize| self.modules[position].applies_to(decision, topic);
        let mut deciders = Vec::from_iter((0..self.modules.len()).filter(applies));
        if decision == Decision::Retention {
            if let Some(policy) = self.pauses_for(topic) {
                self.remind(topic, policy, "deletion is paused");
                return Vec::new();
            }
        } else {
            if let Some(name) = decision.named_by(topic) {
                deciders.retain(|&position| self.modules[position].name == name);
                if deciders.is_empty() {
                    self.remind(topic, name, &format!("the default decides {}", decision.name()));
                }
            }
            deciders.truncate(1);
        }
        if deciders.is_empty() { vec![self.position_of_default(decision)] } else { deciders }
    }

    /// Whether a policy has a hand in a topic now, by its module or by a pause in its place.
    pub fn involves(&self, policy: &str, decision: Decision, topic: &Topic) -> bool {
        self.modules.iter().any(|it| it.name == policy && it.applies_to(decision, topic))
            || decision == Decision::Retention && self.pauses_for(topic) == Some(policy)
    }

    /// The modules other than the default that decide on retention.
    pub fn custom_retention(&self) -> impl Iterator<Item = &Arc<Module>> {
        let custom = self.modules.iter().filter(|module| module.role != Role::Default);
        custom.filter(|module| module.decisions().contains(&Decision::Retention))
    }

    /// The roster as it would be if a policy were unloaded.
    pub fn without(&self, policy: &str) -> Self {
        Self {
            generation: 0,
            modules: self.modules.iter().filter(|it| it.name != policy).cloned().collect(),
            shadows: Vec::new(),
            pauses: self.pauses.iter().filter(|it| it.policy != policy).cloned().collect(),
            reminders: Throttle::per_minute(0),
        }
    }

    /// The policy for want of which nothing is deleted from a topic.
    pub fn pauses_for<'a>(&'a self, topic: &'a Topic) -> Option<&'a str> {
        Decision::Retention.concerns(topic).then_some(())?;
        let by_pattern = self.pauses.iter().find(|pause| pause.topics.contains(&topic.name));
        by_pattern.map(|pause| &*pause.policy).or_else(|| self.lacks(Decision::Retention, topic))
    }

    /// The policy that a topic names, if there is none of that name for the decision.
    pub fn lacks<'a>(&self, decision: Decision, topic: &'a Topic) -> Option<&'a str> {
        let name = decision.named_by(topic)?;
        let is_it = |it: &Arc<Module>| it.name == name && it.decisions().contains(&decision);
        (!self.modules.iter().any(is_it)).then_some(name)
    }

    fn remind(&self, topic: &Topic, policy: &str, consequence: &str) {
        if self.reminders.allows() {
            tracing::error!(
                topic = topic.name,
                "{consequence} while policy `{policy}` is missing or broken; see `ottla policy list`"
            );
        }
    }
}

/// The topics that custom retention policies and their pauses had, by pattern, in past rosters.
#[derive(Default)]
pub(crate) struct FormerScopes(Vec<Scope>);

impl FormerScopes {
    pub(super) fn add(&mut self, roster: &Roster) {
        let paused = roster.pauses.iter().map(|pause| &pause.topics);
        for scope in roster.custom_retention().map(|module| &module.settings.topics).chain(paused) {
            if !self.0.contains(scope) {
                self.0.push(scope.clone());
            }
        }
        if self.0.len() > FORMER_SCOPES_MAX {
            // Too many topics is the side that loses no data.
            self.0 = vec![Scope::default()];
        }
    }

    pub fn contain(&self, topic: &Topic) -> bool {
        self.0.iter().any(|scope| scope.contains(&topic.name))
    }
}
