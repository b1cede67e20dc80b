//! The custom modules in force at one moment, and which of them governs what.

use std::collections::HashMap;
use std::sync::Arc;

use ottla_policy_sdk::{Partition, Topic};

use super::bindings::Decision;
use super::module::Module;
use super::report::{Throttle, printable};
use super::sandbox::Failure;
use super::settings::Scope;

pub(super) struct Roster {
    /// Differs from that of every earlier roster, and from 0.
    pub generation: u32,
    /// Sorted by name.
    pub modules: Vec<Arc<Module>>,
    pub holds: Vec<Hold>,
    /// For saying that deletion is still paused.
    pub reminders: Throttle,
}

/// Stands in for a module that has never loaded, and may have been meant to keep data.
pub(super) struct Hold {
    pub policy: String,
    pub topics: Scope,
}

impl Roster {
    /// The position of the module that decides for a topic: the first by name.
    pub fn first_for(&self, decision: Decision, topic: &str) -> Option<usize> {
        self.modules.iter().position(|module| module.governs(decision, topic))
    }

    /// Whether deletion is paused for a topic. If so, the log says it now and then.
    pub fn is_on_hold(&self, topic: &str) -> bool {
        let hold = self.holds.iter().find(|hold| hold.topics.contains(topic));
        if let Some(Hold { policy, .. }) = hold
            && self.reminders.allows()
        {
            tracing::error!(
                topic,
                "deletion is paused until policy `{policy}` is fixed or removed"
            );
        }
        hold.is_some()
    }

    /// Shares out items among the modules that decide for their topics, and the default (`None`).
    pub fn divide<'a, T: 'a>(
        &self,
        decision: Decision,
        by_topic: impl Iterator<Item = &'a [T]>,
        topic: impl Fn(&T) -> &Topic,
    ) -> impl Iterator<Item = (Option<&Module>, Vec<&'a T>)> {
        let modules = self.modules.iter().map(|module| Some(&**module)).chain([None]);
        let mut shares = Vec::from_iter(modules.map(|module| (module, Vec::new())));
        for of_one_topic in by_topic {
            let first = self.first_for(decision, &topic(&of_one_topic[0]).name);
            shares[first.unwrap_or(self.modules.len())].1.extend(of_one_topic);
        }
        shares.into_iter().filter(|(_, share)| !share.is_empty())
    }
}

pub(super) fn key(partition: &Partition) -> (&str, i32) {
    (&partition.topic.name, partition.index)
}

/// What a module was asked about, by topic and partition. It may answer for each once.
pub(super) struct Asked<'name, 'a, T>(HashMap<(&'name str, i32), &'a T>);

impl<'name, 'a: 'name, T> Asked<'name, 'a, T> {
    pub fn new(items: &[&'a T], key: impl Fn(&'a T) -> (&'a str, i32)) -> Self {
        Self(items.iter().map(|&item| (key(item), item)).collect())
    }

    pub fn take(&mut self, topic: &'name str, partition: i32) -> Result<&'a T, Failure> {
        self.0.remove(&(topic, partition)).ok_or_else(|| {
            let topic = printable(topic);
            Failure::Answer(format!("{topic}-{partition} is named twice, or was not asked about"))
        })
    }
}
