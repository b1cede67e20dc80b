//! Checks all of a data directory and its tier, and says of each fault what can be done about it.
//!
//! Beside a running broker, files and objects go while they are being looked for. So whatever
//! seems wrong is checked again from a fresh catalog, and counts only if it is wrong both times.

mod holding;
mod judge;
mod replica;
mod report;
mod tier;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};

pub(crate) use report::{Checked, Problem, Progress, Report};

use super::Result;
use crate::backup::Manifest;
use crate::catalog::{Contents, Topic};
use crate::config::LostOffsets;
use crate::disk::{self, Disk};
use crate::log::{LogId, StoredVolume};
use crate::record::Offset;
use crate::tier::Store;

const LOGS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub(crate) struct Verification {
    pub disk: Arc<dyn Disk>,
    pub data_dir: PathBuf,
    /// At its prefix.
    pub store: Option<Store>,
    /// Whether that is only the directory which a broker has if it is given no tier.
    pub is_default_tier: bool,
    pub progress: Arc<Progress>,
}

/// The state files at one moment, which say what must be there.
struct Subject {
    given: Verification,
    catalog: Contents,
    is_running: bool,
    /// Those whose logs can be looked at.
    volumes: BTreeMap<i32, StoredVolume>,
    /// At the cluster's folder, if it can be checked.
    store: Option<Store>,
    manifest: Option<Manifest>,
}

/// What was found of one partition.
#[derive(Default)]
struct LogReport {
    report: Report,
    /// The offsets that have no good copy.
    lost: Vec<Range<Offset>>,
}

impl Verification {
    pub async fn run(self) -> Result<Report> {
        let (mut subject, mut report) = self.survey().await?;
        let (mut sound, mut suspect) = subject.check_logs(|_| true).await?;
        if report.problem_count > 0 || !suspect.is_empty() {
            let (fresh, mut again) = self.survey().await?;
            if subject.is_running || fresh.is_running {
                let (cleared, mut still) = fresh.check_logs(|id| suspect.contains_key(&id)).await?;
                again.confirm_by(&report);
                still.iter_mut().for_each(|(id, it)| it.report.confirm_by(&suspect[id].report));
                sound.merge(cleared);
                (subject, report, suspect) = (fresh, again, still);
            }
        }
        report.merge(sound);
        subject.find_stray_objects(&mut report).await?;
        if subject.is_running {
            report
                .unchecked
                .push("A broker is running, so what it wrote meanwhile is not checked.".into());
        }

        let mut losses = Vec::new();
        for (id, LogReport { report: found, lost }) in suspect {
            let name = subject.catalog.topic_by_id(id.topic).map(|topic| &*topic.name);
            if let Some(name) = name.filter(|_| found.problem_count > 0) {
                losses.extend(lost.into_iter().map(|offsets| (name, id.partition, offsets)));
            }
            report.merge(found);
        }
        report.to_accept_losses = (!losses.is_empty()).then(|| LostOffsets::flag(losses));
        Ok(report)
    }

    async fn survey(&self) -> Result<(Arc<Subject>, Report)> {
        let given = self.clone();
        let (mut subject, mut report) = disk::run(move || volumes::survey(given)).await?;
        subject.open_tier(&mut report).await?;
        Ok((subject.into(), report))
    }
}

impl Subject {
    /// Returns all that is to say of the sound ones, and the others.
    async fn check_logs(
        self: &Arc<Self>,
        is_wanted: impl Fn(LogId) -> bool,
    ) -> Result<(Report, BTreeMap<LogId, LogReport>)> {
        let logs = self.catalog.topics().flat_map(|topic| topic.logs().map(move |id| (topic, id)));
        let logs = Vec::from_iter(logs.filter(|it| is_wanted(it.1)));
        let ids = BTreeSet::from_iter(logs.iter().map(|it| it.1));
        let subject = self.clone();
        let bytes = disk::run(move || subject.bytes_of(&ids)).await?;
        self.given.progress.total.fetch_add(bytes, Relaxed);

        let checks = logs.into_iter().map(|(topic, id)| async move {
            self.check_log(topic, id).await.map(|found| (id, found))
        });
        let mut checks = stream::iter(checks).buffered(LOGS_AT_ONCE);
        let (mut sound, mut suspect) = (Report::default(), BTreeMap::new());
        while let Some((id, found)) = checks.try_next().await? {
            match found.report.problem_count {
                0 => sound.merge(found.report),
                _ => _ = suspect.insert(id, found),
            }
        }
        Ok((sound, suspect))
    }

    async fn check_log(self: &Arc<Self>, topic: &Arc<Topic>, id: LogId) -> Result<LogReport> {
        let (subject, entry) = (self.clone(), topic.clone());
        let local = async { disk::run(move || subject.check_replicas(&entry, id)).await };
        let ((mut holdings, mut report), (objects, of_objects)) =
            futures_util::future::try_join(local, self.check_objects(id)).await?;
        holdings.extend(objects);
        report.merge(of_objects);
        report.checked.partitions = 1;
        Ok(self.judge(topic, id, &holdings, report))
    }

    /// Blocks.
    fn bytes_of(&self, logs: &BTreeSet<LogId>) -> Result<u64> {
        let (disk, mut bytes) = (&*self.given.disk, 0u64);
        for &id in logs {
            for (_, log) in self.replicas(id) {
                for segment in log.segments(disk)? {
                    bytes += segment.len(disk)?.unwrap_or(0);
                }
            }
            bytes = self
                .objects(id)
                .iter()
                .fold(bytes, |sum, it| sum.saturating_add(it.segment.object_size));
        }
        Ok(bytes)
    }
}
