//! Holds the copies of each of a partition's segments against each other, and finds the remedies.

use std::collections::BTreeMap;
use std::ops::Range;

use super::holding::{Holder, Holding};
use super::{LogReport, Problem, Report, Subject};
use crate::catalog::Topic;
use crate::config::LostOffsets;
use crate::log::LogId;
use crate::record::Offset;

const REPLACED_BY_PARTS: &str = "Restore the object to get back what was set aside. Otherwise the \
    broker uploads the rest in its place, before that leaves the disk.";

impl Subject {
    pub(super) fn judge(
        &self,
        topic: &Topic,
        id: LogId,
        holdings: &[Holding],
        report: Report,
    ) -> LogReport {
        let mut found = LogReport { report, lost: Vec::new() };
        let mut segments = BTreeMap::<_, Vec<_>>::new();
        holdings.iter().for_each(|it| segments.entry(it.identity.0).or_default().push(it));
        for holding in holdings {
            let mut twins = segments[&holding.identity.0].clone();
            twins.retain(|it| it.identity == holding.identity);
            let problem = |detail: &str, remedy: &str, offsets: &Range<Offset>| Problem {
                topic: Some(topic.name.clone()),
                partition: Some(id.partition),
                first_offset: offsets.clone().next(),
                last_offset: offsets.clone().last(),
                ..Problem::new(&holding.place, detail, remedy)
            };
            let mut earlier = twins.iter().take_while(|it| it.place != holding.place);
            if let Some(other) = earlier.find(|it| it.contradicts(holding)) {
                let detail =
                    format!("its batches are whole, and differ from those of {}", other.place);
                let remedy = "Compare them with `ottla inspect`, and put the right one in place of the other.";
                found.report.add(problem(&detail, remedy, &(holding.identity.0..holding.digest.0)));
            }
            for (offsets, cause) in &holding.bad {
                let good_copies = good_copies(&twins, offsets);
                let mut remedy = match holding.holder {
                    Holder::Tier if is_split(holding, holdings) => Ok(REPLACED_BY_PARTS.into()),
                    holder => self.remedy(id, holder, offsets, !good_copies.is_empty()),
                };
                if let Err(way_on) = &mut remedy {
                    let flag = LostOffsets::flag([(&*topic.name, id.partition, offsets.clone())]);
                    *way_on += &format!(", start with {flag}");
                    found.lost.push(offsets.clone());
                }
                let (Ok(remedy) | Err(remedy)) = remedy;
                found.report.add(Problem { good_copies, ..problem(cause, &remedy, offsets) });
            }
        }
        found
    }

    /// An error is for records that are lost, and says what accepting that does.
    fn remedy(
        &self,
        id: LogId,
        holder: Holder,
        offsets: &Range<Offset>,
        has_copy: bool,
    ) -> Result<String, String> {
        let extent = self.catalog.extent(id);
        let replicas = self.catalog.assignment(id).into_iter().flat_map(|it| &it.replicas);
        let away = replicas.copied().find(|it| !self.volumes.contains_key(it));
        Ok(match holder {
            _ if offsets.end <= extent.kept_start() => "None is needed: those records are deleted.".into(),
            Holder::Replica { .. } if has_copy => {
                "The broker mends it from there: run `ottla volume scrub` while it is up.".into()
            }
            Holder::Replica { is_in_sync: false } => {
                "This replica is out of sync, and is copied anew if you delete the file while the broker is stopped.".into()
            }
            Holder::Replica { .. } if self.store.is_none() && offsets.end <= extent.floor() => {
                "The tier should have a copy, from which the broker mends it. Give --tier to be sure.".into()
            }
            Holder::Replica { .. } => {
                let first = away.map(|it| format!("Bring back volume {it}, which may have a copy. Or else: "));
                let or_else = "Restore the file; or, to set the bad bytes aside and go on without those records";
                return Err(first.unwrap_or_default() + or_else);
            }
            Holder::Tier if has_copy => "Restore the object, or delete it: the broker uploads a missing \
                object again before its segment leaves the disk. A start may then ask for \
                tier.accept.missing.objects=true."
                .into(),
            Holder::Tier => return Err("Restore the object; or, to have consumers pass over those records".into()),
            Holder::Backup => "Only the backup is harmed. Restore the object, or have the topic \
                copied anew: set remote.storage.enable=false on it, wait for the next manifest, and \
                delete that config."
                .into(),
        })
    }
}

/// Whether the disk has the segment of this object, but for a gap.
fn is_split(object: &Holding, holdings: &[Holding]) -> bool {
    let offsets = object.identity.0..object.end_offset;
    let mut local = holdings.iter().filter(|it| it.holder == Holder::Replica { is_in_sync: true });
    local.any(|it| it.is_gap && offsets.contains(&it.identity.0))
}

/// Those that have all of `offsets` between them, or else none.
fn good_copies(twins: &[&Holding], offsets: &Range<Offset>) -> Vec<String> {
    let (mut places, mut offset) = (Vec::new(), offsets.start);
    while offset < offsets.end {
        let reaches = twins.iter().filter_map(|it| Some((it.good_until(offset)?, &it.place)));
        let Some((end, place)) = reaches.max() else { return Vec::new() };
        offset = end;
        places.extend((!places.contains(place)).then(|| place.clone()));
    }
    places
}
