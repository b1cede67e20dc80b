//! Start-up decides, before it changes any volume, whether it has the newest state.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use super::identity::{self, Copy, Fault, Identity, Trust};
use super::preflight;
use super::sighting::{Role, Sighting, sight_all};
use super::witness::Testimony;
use crate::catalog::{Contents, Standing};
use crate::config::{Settings, VolumeSettings};
use crate::disk::{self, Disk, Lock, Stamp};

/// Why the broker does not start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("{0}")]
    Unusable(String),
    #[error(
        "{doubt}{volumes}\nBring back the right volumes, or start once with --accept-data-loss to {risk}"
    )]
    Risk { doubt: String, volumes: String, risk: String },
}

pub(crate) struct Survey {
    pub(super) volumes: BTreeMap<i32, Sighting>,
    /// `None` on the very first start.
    pub(super) cluster_id: Option<String>,
    /// Of the newest catalog.
    pub(super) stamp: Stamp,
    pub(super) voters: BTreeSet<i32>,
    /// The operator has accepted that it may not be the newest after all.
    pub(super) is_forced: bool,
    pub(super) data_dir_lock: Lock,
}

impl Survey {
    /// Also locks the data directory, and every volume that it finds.
    pub async fn take(settings: &Arc<Settings>, disk: &Arc<dyn Disk>) -> Result<Self, Refusal> {
        let (given, reading) = (settings.clone(), disk.clone());
        let (data_dir_lock, mut testimony) = disk::run(move || {
            let lock = identity::lock(&*reading, &given.data_dir)?;
            Ok::<_, Fault>((lock, preflight::read_data_dir(&*reading, &given)?))
        })
        .await?;
        let (cluster_id, stamp, voters, is_forced) = Default::default();
        let volumes = sight_all(settings, disk, testimony.as_ref()).await?;
        let mut survey = Self { volumes, cluster_id, stamp, voters, is_forced, data_dir_lock };
        survey.choose_cluster(&mut testimony, settings.accepts_data_loss)?;
        survey.choose_founders(testimony.as_ref(), settings)?;
        if let Some((own, given)) = survey.cluster_id.as_ref().zip(settings.cluster_id.as_ref())
            && own != given
        {
            tracing::warn!("the cluster id {given} does not count, since the data has one: {own}");
        }
        if settings.accepts_data_loss && !survey.is_forced {
            tracing::warn!("--accept-data-loss was not needed; leave it out, or it may be one day");
        }
        Ok(survey)
    }

    /// Whether no broker has started on the data directory yet.
    pub fn is_blank(&self) -> bool {
        self.cluster_id.is_none()
    }

    /// Has a first start take this id, if there is one, and not a new one.
    pub fn or_of_cluster(self, cluster_id: Option<String>) -> Self {
        Self { cluster_id: self.cluster_id.or(cluster_id), ..self }
    }

    pub fn volume_settings(&self) -> impl Iterator<Item = &VolumeSettings> {
        self.volumes.values().map(|it| &*it.settings)
    }

    pub(super) fn founders(&self) -> impl Iterator<Item = &Sighting> {
        self.volumes.values().filter(|it| matches!(it.role, Role::Founder))
    }

    fn choose_cluster(
        &mut self,
        testimony: &mut Option<Testimony>,
        accepts: bool,
    ) -> Result<(), Refusal> {
        let identities = self.volumes.values().filter_map(|it| Some(&it.found.as_ref().ok()?.0));
        let mut ids = BTreeSet::from_iter(identities.map(|it| it.cluster_id.clone()));
        let is_blank = |it: &Sighting| matches!(it.found, Err(Fault::Empty(_)));
        if ids.is_empty() && !self.volumes.values().all(is_blank) {
            return Err(self.unusable(
                "no volume can be used; mend them, or restore the whole data directory from a copy",
            ));
        }
        match testimony.as_ref().map(|it| it.cluster_id.clone()) {
            Some(own) if ids.contains(&own) => ids = [own].into(),
            Some(own) => {
                let risk = if ids.is_empty() { "begin again with no data" } else { "use these" };
                self.doubt(format!("none of the volumes of cluster {own} is here"), risk, accepts)?;
                *testimony = None;
            }
            None => {}
        }
        if ids.len() > 1 {
            return Err(
                self.unusable("the volumes belong to different clusters; keep those of one")
            );
        }
        self.cluster_id = ids.pop_first();
        for it in self.volumes.values_mut() {
            if let (Ok((identity, _)), Some(own)) = (&it.found, &self.cluster_id)
                && let Err(foreign) = identity.check_cluster(&it.home, own)
            {
                (it.found, it.lock) = (Err(foreign), None);
            }
        }
        Ok(())
    }

    fn choose_founders(
        &mut self,
        testimony: Option<&Testimony>,
        settings: &Settings,
    ) -> Result<(), Refusal> {
        let is_witnessed = |copy: &Copy| testimony.is_none_or(|it| it.is_met_by(copy));
        let copies = self.volumes.iter().filter_map(|(&id, it)| Some((id, it.copy()?)));
        let Some((newest_id, newest)) = copies.max_by_key(|(_, it)| (is_witnessed(it), it.stamp))
        else {
            // The others are added to a cluster of one.
            let first = settings.volumes[0].id;
            self.volumes.retain(|id, _| settings.volumes.iter().any(|it| it.id == *id));
            self.volumes.entry(first).and_modify(|it| it.role = Role::Founder);
            self.voters = [first].into();
            return Ok(());
        };
        let verdicts = BTreeMap::from_iter(self.volumes.iter().map(|(&id, it)| {
            let member = newest.contents.members.get(&id);
            let owed = member.map(|it| newest.owed_by(it)).unwrap_or_default();
            let trust = it.copy().map(|copy| copy.judge(&newest.contents, owed));
            (id, Verdict { standing: member.map(|it| it.standing), trust, owed })
        }));
        let (doubt, stale_but_needed) = find_doubt(newest, &verdicts, testimony);
        let (voters, stamp) = (newest.contents.voters(), newest.stamp);
        if let Some(doubt) = doubt {
            let risk = format!("go on from what volume {newest_id} has");
            self.doubt(doubt, &risk, settings.accepts_data_loss)?;
        }

        let is_configured = |id: i32| settings.volumes.iter().any(|it| it.id == id);
        self.volumes.retain(|&id, _| verdicts[&id].standing.is_some() || is_configured(id));
        // Either of two founders may go on alone, so one that has been away must not be a founder.
        // Should the other fail during the start, it would do that with its old offsets and transactions.
        let is_level =
            |it: &Verdict| it.standing == Some(Standing::Online) && it.trust == Some(Trust::Sound);
        let has_survivor = voters.len() == 2 && !self.is_forced && verdicts.values().any(is_level);
        let alone =
            testimony.and_then(|it| it.alone).filter(|id| verdicts.get(id).is_some_and(is_level));
        for (id, it) in &mut self.volumes {
            let Verdict { standing, trust, owed } = verdicts[id];
            let is_trusted = trust == Some(Trust::Sound) || stale_but_needed.contains(id);
            it.owed = owed;
            it.role = match (standing, &it.found) {
                _ if *id == newest_id && (self.is_forced || voters.is_empty()) => Role::Founder,
                (None, _) => Role::Newcomer,
                (Some(Standing::Offline), _) => Role::Absent("taken offline on purpose".into()),
                (_, Err(fault)) => Role::Absent(fault.to_string()),
                (Some(Standing::Failed), _) if has_survivor => Role::Latecomer,
                _ if has_survivor && alone.is_some_and(|alone| alone != *id) => Role::Latecomer,
                _ if is_trusted => Role::Founder,
                _ => Role::Latecomer,
            };
        }
        let founders = self.founders().map(|it| it.home.id).collect();
        self.voters = if self.is_forced || voters.is_empty() { founders } else { voters };
        self.stamp = stamp;
        Ok(())
    }

    fn doubt(&mut self, doubt: String, risk: &str, is_accepted: bool) -> Result<(), Refusal> {
        if !is_accepted {
            return Err(Refusal::Risk { doubt, volumes: self.describe(), risk: risk.into() });
        }
        tracing::error!("{doubt}; --accept-data-loss says to {risk}");
        self.is_forced = true;
        Ok(())
    }

    fn unusable(&self, cause: &str) -> Refusal {
        Refusal::Unusable(format!("{cause}{}", self.describe()))
    }

    fn describe(&self) -> String {
        self.volumes.iter().fold(String::new(), |mut text, (id, it)| {
            _ = match &it.found {
                Ok((Identity { cluster_id, .. }, Copy { stamp: Stamp { term, index }, .. })) => {
                    write!(
                        text,
                        "\n  volume {id}: cluster {cluster_id}, start {term}, change {index}"
                    )
                }
                Err(fault) => write!(text, "\n  volume {id}: {fault}"),
            };
            text
        })
    }
}

#[derive(Clone, Copy)]
struct Verdict {
    standing: Option<Standing>,
    trust: Option<Trust>,
    owed: Stamp,
}

/// Why `newest` may not be, and the stale volumes without which some partition has no replica.
fn find_doubt(
    newest: &Copy,
    verdicts: &BTreeMap<i32, Verdict>,
    testimony: Option<&Testimony>,
) -> (Option<String>, BTreeSet<i32>) {
    let with = |trust| {
        let wanted =
            |it: &Verdict| it.trust == Some(trust) && it.standing != Some(Standing::Offline);
        BTreeSet::from_iter(verdicts.iter().filter(|(_, it)| wanted(it)).map(|(&id, _)| id))
    };
    let (sound, stale, diverged) = (with(Trust::Sound), with(Trust::Stale), with(Trust::Diverged));
    let needed = last_in_sync(&newest.contents, &stale, &sound);
    let voters = newest.contents.voters();
    let (present, all) = (voters.intersection(&sound).count(), voters.len());
    let is_survivor = (present, all) == (1, 2)
        && testimony.is_some_and(|it| it.alone.is_none_or(|id| sound.contains(&id)));

    let doubt = if !diverged.is_empty() {
        Some(format!("volumes {diverged:?} and the others have each gone on alone"))
    } else if testimony.is_some_and(|it| !it.is_met_by(newest)) {
        Some("these volumes are older than the ones that this data directory last ran on".into())
    } else if 2 * present <= all && all > 0 && !is_survivor {
        Some(format!("only {present} of {all} volumes can be used, and the others may be newer"))
    } else if !needed.is_empty() {
        Some(format!(
            "volumes {needed:?} are older copies, and have the last replicas of some partitions"
        ))
    } else {
        None
    };
    (doubt, needed)
}

fn last_in_sync(catalog: &Contents, stale: &BTreeSet<i32>, sound: &BTreeSet<i32>) -> BTreeSet<i32> {
    let sets = catalog.assignments().map(|(_, assignment)| &assignment.in_sync);
    let at_risk = sets.filter(|in_sync| !in_sync.iter().any(|id| sound.contains(id)));
    at_risk.flatten().copied().filter(|id| stale.contains(id)).collect()
}
