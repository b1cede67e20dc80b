//! One id through its transactions, its producers and its epochs.

use super::*;

const LAST_EPOCH: i16 = i16::MAX - 1;

#[test]
fn writes_are_allowed_from_enlisting_until_the_decision() {
    let (mut bench, me) = Bench::ongoing_at(0);
    assert_eq!(bench.verify(me, 0), Ok(()));
    assert_eq!(bench.verify(me, 1), Err(ErrorCode::TRANSACTION_ABORTABLE));
    assert_eq!(bench.enlist(me, [partition(0), partition(1)]), Ok([partition(1)].into()));
    assert_eq!(bench.verify(me, 1), Ok(()));

    assert_eq!(bench.end(me, true, Flow::Classic), Ok(me));
    bench.assert_decided(Outcome::Commit, me);
    assert_eq!(bench.verify(me, 0), Err(ErrorCode::TRANSACTION_ABORTABLE));
    assert_eq!(bench.enlist(me, [partition(0)]), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert_eq!(bench.init(ID, None), Err(ErrorCode::CONCURRENT_TRANSACTIONS));

    bench.complete();
    assert_eq!(bench.enlist(me, [partition(1)]), Ok([partition(1)].into()));
    assert_eq!(bench.verify(me, 0), Err(ErrorCode::TRANSACTION_ABORTABLE));
}

#[test]
fn what_is_repeated_stores_nothing() {
    for flow in [Flow::Classic, Flow::Version2] {
        let (mut bench, me) = Bench::ongoing_at(0);
        let stored = bench.history.len();
        bench.enlist(me, [partition(0)]).unwrap();
        let next = bench.end(me, true, flow);
        for _ in 0..2 {
            assert_eq!(bench.end(me, true, flow), next);
            assert_eq!(bench.end(me, false, flow), Err(ErrorCode::INVALID_TXN_STATE));
            bench.complete();
        }
        assert_eq!(bench.history.len(), stored + 2);
    }
}

#[test]
fn a_decision_is_final_whatever_comes_before_its_markers() {
    let (mut bench, me) = Bench::ongoing_at(0);
    let next = bench.end(me, true, Flow::Version2).unwrap();
    assert_eq!(bench.end(next, false, Flow::Version2), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert_eq!(bench.init(ID, Some(next)), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    bench.step(ID, |step, successor| step.fence(successor));
    bench.pass(1000 * HOUR_MS);
    bench.assert_decided(Outcome::Commit, producer(7, 1));
    assert_eq!(bench.stored.entries[ID].participants, [partition(0)].into());
}

#[test]
fn only_version_2_aborts_what_has_not_begun_and_nothing_commits_it() {
    let mut bench = Bench::new();
    let me = bench.init(ID, None).unwrap();
    for (commit, flow) in [(true, Flow::Classic), (false, Flow::Classic), (true, Flow::Version2)] {
        assert_eq!(bench.end(me, commit, flow), Err(ErrorCode::INVALID_TXN_STATE));
    }
    assert_eq!(bench.end(me, false, Flow::Version2), Ok(producer(7, 1)));
}

#[test]
fn a_producer_that_was_replaced_cannot_come_back_while_its_heir_waits() {
    let (mut bench, zombie) = Bench::ongoing_at(0);
    assert_eq!(bench.init(ID, None), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    bench.assert_decided(Outcome::Fence, producer(7, 1));
    bench.complete();
    assert_eq!(bench.init(ID, Some(zombie)), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(bench.end(zombie, false, Flow::Version2), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(bench.init(ID, None), Ok(producer(7, 2)));
}

#[test]
fn a_false_claim_does_not_disturb_the_transaction() {
    let (mut bench, me) = Bench::ongoing_at(5);
    for claim in [producer(7, 4), producer(7, 6), producer(8, 5)] {
        assert_eq!(bench.init(ID, Some(claim)), Err(ErrorCode::PRODUCER_FENCED));
    }
    assert_eq!(bench.verify(me, 0), Ok(()));
}

#[test]
fn the_timeout_counts_from_the_first_participant() {
    let (mut bench, me) = Bench::ongoing_at(0);
    bench.pass(i64::from(TIMEOUT_MS) - 1);
    bench.enlist(me, [partition(1)]).unwrap();
    bench.pass(1);
    bench.assert_decided(Outcome::Fence, producer(7, 1));
    assert_eq!(bench.verify(me, 0), Err(ErrorCode::PRODUCER_FENCED));
    bench.complete();
    assert_eq!(bench.init(ID, Some(me)), Ok(producer(7, 1)));
}

#[test]
fn an_end_at_the_last_epoch_gives_a_new_producer_id_and_may_be_repeated() {
    let (mut bench, me) = Bench::ongoing_at(LAST_EPOCH);
    assert_eq!(bench.end(me, true, Flow::Version2), Ok(producer(8, 0)));
    bench.assert_decided(Outcome::Commit, producer(7, i16::MAX));
    assert!(bench.stored.by_producer.keys().eq([&7]));
    bench.complete();
    assert_eq!(bench.end(me, true, Flow::Version2), Ok(producer(8, 0)));
    assert_eq!(bench.enlist(me, [partition(0)]), Err(ErrorCode::PRODUCER_FENCED));
    let unused = producer(7, i16::MAX);
    assert_eq!(bench.enlist(unused, [partition(0)]), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
    assert!(bench.enlist(producer(8, 0), [partition(0)]).is_ok());
}

#[test]
fn a_bump_or_a_timeout_at_the_last_epoch_gives_a_new_producer_id() {
    let (mut bench, me) = Bench::ongoing_at(LAST_EPOCH - 1);
    bench.end(me, true, Flow::Classic).unwrap();
    bench.complete();
    let last = bench.init(ID, Some(me)).unwrap();
    assert_eq!(last, producer(7, LAST_EPOCH));
    assert_eq!([(); 2].map(|()| bench.init(ID, Some(last))), [Ok(producer(8, 0)); 2]);

    let (mut bench, me) = Bench::ongoing_at(LAST_EPOCH);
    bench.pass(HOUR_MS);
    bench.assert_decided(Outcome::Fence, producer(7, i16::MAX));
    bench.complete();
    assert_eq!(bench.init(ID, Some(me)), Ok(producer(8, 0)));
}

/// Producers of the past, present and future send anything at any time.
#[test]
fn no_order_of_events_changes_a_decision_or_takes_an_epoch_back() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut bench, _) = Bench::ongoing_at(LAST_EPOCH - 20);
        for _ in 0..100 {
            let before = bench.status();
            let epoch =
                before.producer.epoch.saturating_add([0, 0, 0, -1, -2, 1][random.usize(..6)]);
            let who = Producer { epoch, ..before.producer };
            let flow = if random.bool() { Flow::Classic } else { Flow::Version2 };
            let event = random.u8(..6);
            match event {
                0 => _ = bench.init(ID, random.bool().then_some(who)),
                1 | 2 => _ = bench.enlist(who, [partition(random.i32(0..3))]),
                3 => _ = bench.end(who, random.bool(), flow),
                4 => bench.pass(random.i64(0..TIMEOUT_MS.into())),
                _ => bench.complete(),
            }
            let after = bench.status();
            let rank = |status: Status| (status.producer.id, status.producer.epoch);
            assert!(
                rank(before) <= rank(after) && after.producer.epoch <= LAST_EPOCH,
                "seed {seed}"
            );
            match (before.phase, after.phase) {
                (Phase::Decided { outcome, .. }, phase) if event == 5 => {
                    assert_eq!(phase, Phase::Complete { outcome }, "seed {seed}");
                }
                (Phase::Decided { .. }, _) => assert_eq!(before, after, "seed {seed}"),
                (phase, Phase::Decided { outcome: Outcome::Commit, .. }) => {
                    assert_eq!((phase, event, who), (Phase::Ongoing, 3, before.producer));
                }
                (Phase::Ongoing, phase) => assert!(!phase.is_idle(), "seed {seed}"),
                _ => {}
            }
        }
    }
}
