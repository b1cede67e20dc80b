//! Checks each volume's identity and state files, and notes what lies about on it.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Problem, Report, Subject, Verification};
use crate::audit::{self, Result};
use crate::catalog::{Contents, Standing};
use crate::cluster::{Census, Counted, Fault};
use crate::disk::{Disk, StorageError};
use crate::log::{CHECKPOINT_FILE, StoredVolume};
use crate::{group, policy, txn};

/// Blocks.
pub(super) fn survey(given: Verification) -> Result<(Subject, Report)> {
    let (disk, mut report) = (&*given.disk, Report::default());
    let Census { catalog, volumes: counted, is_running, witness_fault } =
        audit::census(disk, &given.data_dir)?;
    if let Some(fault) = witness_fault {
        report.add(problem(
            &given.data_dir,
            fault.into(),
            "Delete it: the next start writes it anew.",
        ));
    }
    let (mut volumes, mut faults) = (BTreeMap::new(), BTreeMap::new());
    for (id, Counted { dir, fault, is_astray }) in counted {
        let is_offline =
            catalog.members.get(&id).is_some_and(|it| it.standing == Standing::Offline);
        let mut found = Vec::new();
        match fault {
            Some(fault) if is_offline => {
                report.unchecked.push(format!("Volume {id} is offline: {fault}."));
                continue;
            }
            Some(fault) => found.push(fault),
            None => {}
        }
        let has_our_files =
            found.iter().all(|it| matches!(it, Fault::Storage(_) | Fault::Missing(_)));
        if has_our_files {
            let logs = StoredVolume::read(disk, &dir).and_then(|it| it.with_journal(disk));
            let logs = logs.map(|it| _ = volumes.insert(id, it));
            let others =
                [group::check_file, txn::check_file, policy::check_files].map(|it| it(disk, &dir));
            // One that is missing has been found so already.
            let errors = others.into_iter().chain([logs]).filter_map(Result::err);
            let is_news = found.is_empty();
            found.extend(errors.filter(|it| is_news || !it.is_not_found()).map(Fault::from));
        }
        match volumes.get(&id) {
            Some(volume) => note_strays(disk, id, volume, &catalog, &mut report)?,
            None => report
                .unchecked
                .push(format!("The logs of volume {id}, for want of its checkpoint.")),
        }
        if is_astray {
            let detail = "it is an older copy of itself, or has gone on without the other volumes";
            let remedy =
                "Bring back the right one. A start says whether it can be rebuilt from the others.";
            report.add(Problem::new(dir.display(), detail, remedy));
        }
        report.checked.volumes += 1;
        faults.insert(id, (dir, found));
    }

    let sound = faults.values().filter(|it| it.1.is_empty()).map(|it| it.0.display().to_string());
    let sound = Vec::from_iter(sound);
    for (id, (dir, found)) in faults {
        for fault in found {
            let remedy = match &fault {
                _ if sound.is_empty() => "Restore the whole data directory from a copy, or with `ottla restore` from the tier.".into(),
                Fault::Storage(StorageError::Damaged { path, .. }) if path.ends_with(CHECKPOINT_FILE) => {
                    format!("Empty the volume, and `ottla volume online {id}` rebuilds the partitions that have other replicas.")
                }
                _ => format!("`ottla volume online {id}` rebuilds it from the others, once the broker is up."),
            };
            report.add(Problem { good_copies: sound.clone(), ..problem(&dir, fault, &remedy) });
        }
    }
    if catalog.cluster_id.is_empty() && report.problem_count > 0 {
        report.unchecked.push("The logs and the tier, for want of a catalog.".into());
    }
    Ok((Subject { given, catalog, is_running, volumes, store: None, manifest: None }, report))
}

fn problem(dir: &Path, fault: Fault, remedy: &str) -> Problem {
    match &fault {
        Fault::Storage(StorageError::Damaged { path, detail }) => {
            Problem::new(path.display(), detail, remedy)
        }
        Fault::Storage(StorageError::UnknownFormat { path, .. }) => {
            Problem::new(path.display(), &fault, "Verify it with that release.")
        }
        Fault::Storage(StorageError::Io { path, .. }) | Fault::Missing(path) => {
            Problem::new(path.display(), &fault, remedy)
        }
        _ => Problem::new(dir.display(), &fault, remedy),
    }
}

fn note_strays(
    disk: &dyn Disk,
    id: i32,
    volume: &StoredVolume,
    catalog: &Contents,
    report: &mut Report,
) -> Result {
    for log in volume.logs_on_disk(disk)? {
        if catalog.assignment(log).is_none_or(|it| !it.replicas.contains(&id))
            && !catalog.cluster_id.is_empty()
        {
            let (topic, partition) = (log.topic, log.partition);
            report.note(format!("Volume {id} has files of partition {partition} of topic {topic}, which is not placed on it."));
        }
    }
    if let Some(dir) = volume.set_aside_dir(disk)? {
        report.note(format!(
            "{} has what the broker has set aside. Delete it if it is of no use.",
            dir.display()
        ));
    }
    Ok(())
}
