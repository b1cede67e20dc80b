//! Rounds: what a restore would find in the bucket, and how soon.

mod copies;
mod cuts;
mod lag;
mod restores;

use super::super::meddling::{Fate, Verb};
use super::*;
use crate::backup::{Manifest, Point, Setback, Shelf};
use crate::group::{CommitRequest, Committed, Identity};

/// Three quarters of the default lag.
const DUE: Duration = Duration::from_secs(15 * 45);
const GROUP: &str = "billing";

impl Site {
    fn backed_up(volumes: usize, settings: &[&str]) -> Self {
        let mut site =
            Self::with_volumes(volumes, &[&["confluent.tier.enable=true"], settings].concat());
        site.settings.tier.is_default = false;
        site
    }

    /// Fails the writes to keys that have `part` in them.
    fn refuse_puts(&self, part: impl ToString) {
        let part = part.to_string();
        self.meddler.set(move |verb, key| match verb {
            Verb::Put | Verb::Create if key.contains(&part) => Fate::Fail,
            _ => Fate::Pass,
        });
    }

    /// As a broker does on a signal. Whether all was uploaded.
    async fn stop_with_last_round(&self, broker: Running) -> bool {
        let is_all_uploaded = broker.rounds.finish().await;
        broker.core.tasks.stop().await;
        broker.backup.stop(is_all_uploaded).await;
        broker.cluster.stop().await.unwrap();
        is_all_uploaded
    }
}

impl Running {
    async fn create_named(&self, name: &str, replicas: &[i32]) -> LogId {
        let assignments = vec![replicas.into()];
        let new = NewTopic { name: name.into(), assignments, ..NewTopic::default() };
        self.topics.create(new, false).await.unwrap();
        LogId { topic: self.core.partitions.topic(name).unwrap().entry.id, partition: 0 }
    }

    async fn newest(&self) -> Manifest {
        Shelf(&self.core.store).newest().await.unwrap().unwrap()
    }

    async fn point_of(&self, log: LogId) -> Point {
        self.newest().await.saved().points.get(&log).map(|it| Point::clone(it)).unwrap_or_default()
    }

    /// How far the logs can be restored, and the group's offset in `t`.
    async fn restorable<const N: usize>(&self, logs: [LogId; N]) -> ([Offset; N], Option<Offset>) {
        let saved = self.newest().await.saved();
        let offsets = saved.groups.offsets.get(GROUP).and_then(|it| it.get(&self.log().topic));
        let ends = logs.map(|log| saved.points.get(&log).map_or(0, |it| it.end_offset));
        (ends, offsets.map(|it| it[&0].offset))
    }

    /// Does what the background tasks would.
    async fn look(&self) -> Result<(), Setback> {
        let outcome = self.rounds.round_if_due().await;
        _ = self.backup.flush().await;
        self.rounds.record_lag(false);
        self.core.catalog.commit(Vec::new()).await.unwrap();
        outcome
    }

    async fn commit_offset(&self, offset: Offset) {
        let (metadata, committed_at_ms) = (String::new(), self.core.clock.now());
        let offset = Committed { offset, leader_epoch: -1, metadata, committed_at_ms };
        let offsets = [(self.log().topic, [(0, offset)].into())].into();
        let who = Identity::new("", &None);
        let request = CommitRequest { who, generation: -1, offsets, knows_member_epochs: true };
        self.groups.commit(GROUP, request).await.unwrap();
    }

    fn segment_count(&self) -> usize {
        self.partition().leader().log.segments_from(0).len()
    }
}
