//! What clients have set on the running broker. Part of the catalog's stored format.
//!
//! All brokers are one process, and a topic's replicas are the same to the byte. So what is set
//! for one broker counts for them all, and each reports it as its own. Only throttles differ.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Overrides;
use super::key::Key;
use super::tables::{broker_configs, setting_key};
use super::throttles::is_throttle;
use super::values::{Origin, Values};

/// A broker is named by its id, and `None` is the default of them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Altered {
    defaults: Overrides,
    /// What was set for any one broker, but for throttles.
    shared: Overrides,
    /// The broker for which each of those was last changed.
    set_for: BTreeMap<String, i32>,
    throttles: BTreeMap<i32, Overrides>,
}

impl Altered {
    pub fn of(&self, broker: Option<i32>) -> Overrides {
        let Some(id) = broker else { return self.defaults.clone() };
        let mut configs = self.throttles.get(&id).cloned().unwrap_or_default();
        configs.extend(self.shared.clone());
        configs
    }

    /// Those that `broker` has only because they were set for another.
    pub fn of_others(&self, broker: i32) -> Overrides {
        let others =
            self.shared.iter().filter(|(name, _)| self.set_for.get(*name) != Some(&broker));
        others.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// With `configs` in place of all that `broker` has, if each of them may be set so.
    pub fn with(&self, broker: Option<i32>, configs: Overrides) -> Result<Self, String> {
        let checked = configs.into_iter().map(|(name, value)| {
            alterable_key(&name)?.check(&name, &value).map(|value| (name, value))
        });
        let configs = checked.collect::<Result<Overrides, _>>()?;
        let Some(id) = broker else { return Ok(Self { defaults: configs, ..self.clone() }) };
        let (own, shared): (_, Overrides) =
            configs.into_iter().partition(|(name, _)| is_throttle(name));
        let set_for = shared.iter().map(|(name, value)| {
            let earlier = self.set_for.get(name).filter(|_| self.shared.get(name) == Some(value));
            (name.clone(), earlier.copied().unwrap_or(id))
        });
        let mut altered = Self { set_for: set_for.collect(), shared, ..self.clone() };
        altered.throttles.insert(id, own);
        altered.throttles.retain(|_, throttles| !throttles.is_empty());
        Ok(altered)
    }

    pub fn forget_volume(&mut self, id: i32) {
        self.throttles.remove(&id);
    }

    /// Bytes per second, if the throttle `name` is set for `volume` or for all.
    pub fn throttle(&self, name: &str, volume: i32) -> Option<u64> {
        let own = self.throttles.get(&volume).and_then(|it| it.get(name));
        own.or(self.defaults.get(name))?.parse().ok()
    }

    /// What counts for the process as a whole.
    pub(super) fn in_force(&self, given: &Values) -> Values {
        self.over(given, &self.shared)
    }

    /// `given`, beaten by the defaults, beaten by a broker's `own`. A stored config that is not
    /// understood is passed over.
    pub(super) fn over(&self, given: &Values, own: &Overrides) -> Values {
        let mut values = given.clone();
        for (configs, origin) in [(&self.defaults, Origin::AllBrokers), (own, Origin::OneBroker)] {
            for (name, value) in configs {
                _ = alterable_key(name).map(|key| values.add(key, name, value, origin.clone()));
            }
        }
        values
    }
}

pub(super) fn alterable_key(name: &str) -> Result<&'static Key, String> {
    let key = broker_configs().find(|key| key.names.contains(&name));
    match key.map_or_else(|| setting_key(name), Ok)? {
        key if key.is_alterable_as(name) => Ok(key),
        key if key.is_alterable => {
            Err(format!("{name} cannot be altered while Ottla runs, but {} can", key.names[0]))
        }
        _ => Err(format!(
            "{name} cannot be altered while Ottla runs; restart it with --set {name}=VALUE or a \
             changed config file"
        )),
    }
}
