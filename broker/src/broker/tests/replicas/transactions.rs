//! A transaction is all or nothing, whenever the power or a volume goes.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::*;
use crate::group::{CommitRequest, Committed, Identity};
use crate::partition::Isolation;
use crate::txn::{Flow, Participant, Producer};

const ID: &str = "app";
const GROUP: &str = "billing";

impl Site {
    /// With two partitions in `t`, and a transaction that has written 1 to both and to the group.
    async fn run_transaction(&self, replicas: &[i32]) -> (Running, Producer) {
        let broker = self.run().await;
        let assignments = vec![replicas.into(), replicas.iter().rev().copied().collect()];
        let new = NewTopic { name: "t".into(), assignments, ..NewTopic::default() };
        broker.topics.create(new, false).await.unwrap();
        let producer = broker.transactions.init(ID, 60_000, None).await.unwrap();
        broker.write_everywhere(producer, 1).await.unwrap();
        (broker, producer)
    }
}

impl Running {
    /// As a record's time in each partition, and as the group's offset.
    pub(super) async fn write_everywhere(
        &self,
        producer: Producer,
        value: i64,
    ) -> Result<(), ErrorCode> {
        let (transactions, partitions) = (&self.transactions, &self.core.partitions);
        let logs = [0, 1].map(|partition| LogId { partition, ..self.log() });
        let group = Participant::Group(GROUP.into());
        let all = logs.map(Participant::Partition).into_iter().chain([group.clone()]);
        transactions.enlist(ID, producer, all.collect(), partitions).await?;
        for log in logs {
            let (topic, partition) = partitions.get(log).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
            let batch = Builder::times(&[value]).producer(producer.id, producer.epoch, 0);
            let turn = transactions.admit(ID, producer, &Participant::Partition(log)).await?;
            let appended = partition.append(batch.transactional().build(), &topic.config, 0);
            drop(turn);
            let end_offset = appended.map_err(|error| error.code)?.end_offset;
            partition.acknowledge(end_offset, Acks::Committed).await.map_err(|error| error.code)?;
        }

        let (metadata, committed_at_ms) = (String::new(), self.core.clock.now());
        let offset = Committed { offset: value, leader_epoch: -1, metadata, committed_at_ms };
        let offsets = [(self.log().topic, [(0, offset)].into())].into();
        let who = Identity::new("", &None);
        let request = CommitRequest { who, generation: -1, offsets, knows_member_epochs: true };
        let _turn = transactions.admit(ID, producer, &group).await?;
        self.groups.commit_in_transaction(GROUP, producer.id, request).await
    }

    pub(super) async fn end(
        &self,
        producer: Producer,
        commit: bool,
    ) -> Result<Producer, ErrorCode> {
        self.transactions.end(ID, producer, commit, Flow::Version2).await
    }

    pub(super) fn phase(&self) -> &'static str {
        self.transactions.describe(ID).unwrap().status.phase.name()
    }

    /// What a `read_committed` consumer gets.
    fn committed_in(&self, partition: i32) -> Vec<i64> {
        let (_, partition) = self.core.partitions.get(LogId { partition, ..self.log() }).unwrap();
        let end_offset = partition.last_stable_offset();
        let (limit, mut values, mut from) =
            (Limit { end_offset, bytes: 1 << 20, at_least_one: true }, Vec::new(), 0);
        while from < end_offset {
            let read =
                self.core.partitions.read(&partition, from, limit, Isolation::ReadCommitted, 0);
            let Ok(Read::Disk { range, next_offset, aborted }) = read else { panic!("at {from}") };
            for (header, _) in record::batches(&range.read().unwrap()).map(Result::unwrap) {
                let mut spans = aborted.iter().map(|it| it.first_offset..it.last_offset);
                if !header.is_control() && !spans.any(|span| span.contains(&header.base_offset)) {
                    values.push(header.max_timestamp);
                }
            }
            from = next_offset;
        }
        values
    }

    #[track_caller]
    fn assert_committed(&self, values: &[i64]) {
        assert_eq!([self.committed_in(0), self.committed_in(1)], [values; 2]);
        let offset = self.groups.offsets(GROUP).get(self.log().topic, 0).map(|it| it.offset);
        assert_eq!(offset, values.last().copied());
    }
}

/// Cuts the power after so many `changes` of the disk. Returns the phase that a start then finds.
async fn interrupt_commit(replicas: &[i32], changes: u64) -> &'static str {
    let mut site = Site::with_volumes(replicas.len(), &[]);
    let (broker, producer) = site.run_transaction(replicas).await;
    site.disk.fail_after(changes);
    let told = broker.end(producer, true).await;
    assert!(matches!(told, Ok(_) | Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)), "{told:?}");
    site.cut_power(broker, changes).await;

    // Without the task that writes markers, to see what the power cut has left.
    let broker = site.start().await;
    let found = broker.phase();
    match found {
        "Ongoing" if told.is_ok() => panic!("a commit was lost at step {changes}"),
        "Ongoing" => broker.assert_committed(&[]),
        "CompleteCommit" => broker.assert_committed(&[1]),
        _ => {}
    }
    site.stop(broker).await;

    let broker = site.run().await;
    assert_eq!(broker.end(producer, true).await, Ok(Producer { epoch: 1, ..producer }));
    eventually(|| broker.phase() == "CompleteCommit").await;
    broker.assert_committed(&[1]);
    site.stop(broker).await;
    found
}

#[tokio::test(flavor = "multi_thread")]
async fn the_power_may_go_at_any_step_of_a_commit() {
    // Several at a time, since a reply waits a while for markers that never come.
    const STEPS: u64 = 6;
    for replicas in [&[1][..], &[1, 2, 3]] {
        let mut phases = BTreeSet::new();
        for first in (0..).step_by(STEPS as usize) {
            let steps = (first..first + STEPS).map(|changes| interrupt_commit(replicas, changes));
            let found = join_all(steps).await;
            phases.extend(found.iter().copied());
            if found.iter().all(|phase| *phase == "CompleteCommit") {
                break;
            }
        }
        assert!(phases.iter().eq(&["CompleteCommit", "Ongoing", "PrepareCommit"]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_whose_epochs_run_out_ends_under_its_old_id_and_goes_on_under_a_new_one() {
    let mut site = Site::with_volumes(1, &[]);
    let (broker, first) = site.run_transaction(&[1]).await;
    broker.end(first, false).await.unwrap();
    eventually(|| broker.phase() == "CompleteAbort").await;
    let last = broker.transactions.skip_to_last_epoch(ID).await;
    broker.write_everywhere(last, 2).await.unwrap();
    let next = broker.end(last, true).await.unwrap();
    assert!(next.id != last.id && next.epoch == 0);

    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    assert_eq!(broker.end(last, true).await, Ok(next));
    eventually(|| broker.phase() == "CompleteCommit").await;
    broker.assert_committed(&[2]);
    broker.write_everywhere(next, 3).await.unwrap();
    broker.end(next, true).await.unwrap();
    eventually(|| broker.phase() == "CompleteCommit").await;
    broker.assert_committed(&[2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_is_enlisted_only_once_the_marker_of_its_stray_is_synced() {
    let site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    let producer = broker.transactions.init(ID, 60_000, None).await.unwrap();
    let (topic, partition) = broker.core.partitions.get(broker.log()).unwrap();
    let stray = Builder::times(&[0]).producer(producer.id, 0, 0).transactional().build();
    let end_offset = partition.append(stray, &topic.config, 0).unwrap().end_offset;
    partition.acknowledge(end_offset, Acks::Committed).await.unwrap();

    site.disk.afflict(&site.dir(1).join("logs"), Some(Ailment::Hangs));
    let enlist = || {
        let added = [Participant::Partition(broker.log())].into();
        broker.transactions.enlist(ID, producer, added, &broker.core.partitions).boxed()
    };
    // The first client gives up, and the second no longer finds the stray.
    assert_eq!(enlist().now_or_never(), None);
    let mut again = enlist();
    assert_eq!((&mut again).now_or_never(), None);
    broker.transactions.flush().await;
    assert_eq!(broker.phase(), "Empty");
    site.disk.afflict(&site.dir(1).join("logs"), None);
    assert_eq!((again.await, partition.last_stable_offset()), (Ok(()), end_offset + 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_complete_transaction_outlives_a_power_cut_even_on_a_relaxed_topic() {
    for seed in 0..8 {
        let mut site = Site::with_volumes(1, &["durability=relaxed"]);
        let (broker, producer) = site.run_transaction(&[1]).await;
        broker.end(producer, true).await.unwrap();
        eventually(|| broker.phase() == "CompleteCommit").await;
        site.cut_power(broker, seed).await;
        site.run().await.assert_committed(&[1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_waits_until_enough_replicas_are_in_sync() {
    let site = Site::with_volumes(3, &["min.insync.replicas=3"]);
    let (broker, producer) = site.run_transaction(&[1, 2, 3]).await;
    site.fail(&broker, 3).await;
    eventually(|| broker.assignment().in_sync == [1, 2]).await;
    broker.end(producer, true).await.unwrap();
    assert_eq!((broker.phase(), broker.committed_in(0)), ("PrepareCommit", vec![]));

    site.mend(3);
    broker.cluster.bring_online(3, false).await.unwrap();
    eventually(|| broker.phase() == "CompleteCommit").await;
    broker.assert_committed(&[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_meets_a_leaders_failure_is_completed_by_the_others() {
    for ailment in [Ailment::Fails, Ailment::Hangs] {
        let mut site = Site::with_volumes(3, &["replica.lag.time.max.ms=2000"]);
        let (broker, producer) = site.run_transaction(&[1, 2, 3]).await;
        site.afflict(1, ailment);
        broker.end(producer, true).await.unwrap();
        eventually(|| broker.phase() == "CompleteCommit" && broker.assignment().leader == 2).await;
        broker.assert_committed(&[1]);

        // The volume that missed all that must not bring the transaction back.
        site.cut_power(broker, 0).await;
        let broker = site.run().await;
        assert_eq!(broker.phase(), "CompleteCommit");
        broker.assert_committed(&[1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_majority_the_outcome_stays_open_and_the_producer_is_told_to_retry() {
    for times_out in [false, true] {
        let mut site = Site::with_volumes(3, &[]);
        let (broker, producer) = site.run_transaction(&[1, 2, 3]).await;
        // The decision reaches volume 1, and is refused.
        [2, 3].into_iter().for_each(|volume| site.afflict(volume, Ailment::Fails));
        for _ in 0..2 {
            assert_eq!(broker.end(producer, true).await, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
        }
        broker.assert_committed(&[]);

        if times_out {
            site.clock.advance(MINUTE);
        }
        for volume in [2, 3] {
            site.fail(&broker, volume).await;
        }
        for volume in [2, 3] {
            site.mend(volume);
            broker.cluster.bring_online(volume, false).await.unwrap();
        }
        if !times_out {
            broker.end(producer, true).await.unwrap();
        }
        eventually(|| broker.phase().starts_with("Complete")).await;
        site.cut_power(broker, 0).await;
        let broker = site.run().await;
        assert_eq!(broker.phase(), if times_out { "CompleteAbort" } else { "CompleteCommit" });
        broker.assert_committed(if times_out { &[] } else { &[1] });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn transactions_share_syncs() {
    let site = Site::with_volumes(1, &[]);
    let broker = site.start().await;
    broker.transactions.new_producer().await.unwrap();
    let (ids, before) = (Vec::from_iter((0..100).map(|it| it.to_string())), site.disk.file_syncs());
    site.afflict(1, Ailment::Hangs);
    let inits = ids.iter().map(|id| broker.transactions.init(id, 1000, None).boxed());
    let mut inits = Vec::from_iter(inits);
    assert!(inits.iter_mut().all(|it| tokio::task::unconstrained(it).now_or_never().is_none()));
    site.mend(1);
    assert!(join_all(inits).await.iter().all(Result::is_ok));
    assert!(site.disk.file_syncs() - before < 10);
}
