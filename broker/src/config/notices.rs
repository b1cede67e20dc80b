//! What a start says about settings that were given and do not do what their author may expect.

use std::collections::BTreeSet;

use super::foreign::{CLUSTER_ONLY, Fate};
use super::key::Key;
use super::tables::all_settings;
use super::units::Unit;
use super::values::{Given, Origin};
use super::{Address, HostPort, Kind, Settings};

#[derive(Clone, Debug, Default)]
pub(super) struct Notices {
    /// By name and origin, and with the reason. Their values are not kept.
    pub passed_over: Vec<(String, Origin, &'static str)>,
    /// Variables that are no settings, each with the one that may have been meant.
    pub strangers: Vec<(String, Option<String>)>,
    pub warnings: Vec<String>,
}

impl Notices {
    /// The error is why `name` cannot be passed over.
    pub fn pass_over(
        &mut self,
        (name, value): (&str, &str),
        fate: Fate,
        origin: &Origin,
    ) -> Result<(), &'static str> {
        let reason = match fate {
            Fate::Cluster => CLUSTER_ONLY,
            Fate::NoEffect(reason) => reason,
            Fate::Refused(reason) => return Err(reason),
        };
        if name.starts_with("controller.quorum.") && Kind::items(value).count() > 1 {
            self.warnings.push(format!(
                "{origin}: {name} lists several nodes, but Ottla joins no cluster. Run only one, \
                 or clients will find different data on each; for replicas, give it volumes"
            ));
        }
        self.passed_over.push((name.to_owned(), origin.clone(), reason));
        Ok(())
    }
}

impl Settings {
    /// However many settings are passed over, they take two lines.
    pub fn log_notices(&self) {
        let own = all_settings().filter(|key| !key.has_effect);
        let own = own.filter_map(|key| Some((self.given.ranked(key.names).first()?.name, key.doc)));
        let foreign = self.notices.passed_over.iter().map(|(name, _, reason)| (&**name, *reason));
        let (cluster, others): (BTreeSet<_>, BTreeSet<_>) =
            own.map(|it| it as (&str, &str)).chain(foreign).partition(|it| it.1 == CLUSTER_ONLY);
        let names =
            |all: &BTreeSet<(&str, &str)>| Vec::from_iter(all.iter().map(|it| it.0)).join(", ");
        if !cluster.is_empty() {
            tracing::info!("passed over, since only a cluster needs them: {}", names(&cluster));
        }
        match (others.first(), others.len()) {
            (None, _) => {}
            (Some((name, reason)), 1) => tracing::warn!("{name} has no effect here: {reason}"),
            _ => tracing::warn!("{} have no effect here; `ottla config` says why", names(&others)),
        }
        for warning in self.warnings() {
            tracing::warn!("{warning}");
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let Notices { strangers, warnings, .. } = &self.notices;
        let mut warnings = warnings.clone();
        warnings.extend(all_settings().filter_map(|key| self.coarser_unit_wins(key)));
        warnings.extend(self.advertised_but_closed());
        warnings.extend(self.unused_prefix());
        let mut plain = Vec::new();
        for (variable, meant) in strangers {
            match meant {
                Some(meant) => {
                    warnings.push(format!("{variable} is no setting; did you mean {meant}?"))
                }
                None => plain.push(&**variable),
            }
        }
        if !plain.is_empty() {
            warnings.push(format!("these variables are no settings: {}", plain.join(", ")));
        }
        warnings
    }

    /// Kafka goes by the finer unit whatever the source, and so may have kept what now expires.
    fn coarser_unit_wins(&self, key: &Key) -> Option<String> {
        let counting = *self.given.ranked(key.names).first()?;
        let kafkas = key.names.iter().find_map(|name| self.given.get(name))?;
        let millis = |it: &Given| key.in_own_unit(it.name, &it.value);
        let is_coarser = matches!(key.unit(counting.name), Some(Unit::Time(2..)));
        (is_coarser && millis(counting) != millis(kafkas)).then(|| {
            format!(
                "{}: {}={} counts, though Kafka would go by {}={} ({}); keep one",
                counting.origin,
                counting.name,
                counting.value,
                kafkas.name,
                kafkas.value,
                kafkas.origin
            )
        })
    }

    /// Without `listeners`, Kafka listens on every address.
    fn advertised_but_closed(&self) -> Option<String> {
        let told = self.given.setting("advertised.listeners")?;
        let is_chosen = self.options.get("listen").or(self.given.setting("listeners")).is_some();
        let is_afar = |it: &&Address| {
            let host = it.advertise.as_ref().map(|it| it.host.clone());
            host.is_some_and(|host| !HostPort { host, port: 0 }.is_loopback())
        };
        let Address { listener, listen, .. } =
            self.volumes[0].addresses.iter().find(is_afar).filter(|it| it.listen.is_loopback())?;
        (!is_chosen).then(|| {
            format!(
                "{}: listener {listener} is advertised to other machines, but listens only on \
                 {listen}; to let them in, set listeners={listener}://:{}",
                told.origin, listen.port
            )
        })
    }

    fn unused_prefix(&self) -> Option<String> {
        let Given { name, origin, .. } = self.given.setting("confluent.tier.s3.prefix")?;
        self.given.setting("confluent.tier.s3.bucket").is_none().then(|| {
            format!(
                "{origin}: {name} counts only with confluent.tier.s3.bucket; with --tier, write \
                 s3://BUCKET/PREFIX"
            )
        })
    }
}
