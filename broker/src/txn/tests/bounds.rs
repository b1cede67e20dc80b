//! Nothing that clients do makes the state grow without end.

use futures_util::FutureExt;

use super::super::stored::{bytes_of, bytes_of_id};
use super::super::turns::Turns;
use super::*;

#[test]
fn an_id_expires_a_period_after_its_last_transaction_and_leaves_nothing() {
    let (mut bench, me) = Bench::ongoing_at(0);
    bench.end(me, true, Flow::Classic).unwrap();
    bench.pass(HOUR_MS);
    bench.complete();
    bench.pass(24 * HOUR_MS - 1);
    assert_eq!(bench.status().producer, me);
    bench.pass(1);
    assert_eq!(bench.stored, Stored::default());
    assert_eq!(bench.end(me, true, Flow::Classic), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
    assert_eq!([(); 2].map(|()| bench.init(ID, Some(me))), [Ok(producer(8, 0)); 2]);
}

#[test]
fn too_many_ids_keep_out_new_ones_until_the_oldest_expire_early() {
    let mut bench = Bench::new();
    bench.limits.id_bytes = 4 * bytes_of_id(ID);
    for id in ["one", "two", "six"] {
        bench.init(id, None).unwrap();
    }
    bench.pass(2 * HOUR_MS);
    let me = bench.init(ID, None).unwrap();
    assert_eq!(bench.init("ten", None), Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    assert!(bench.enlist(me, [partition(0)]).is_ok());

    bench.pass(1);
    assert!(bench.init("ten", None).is_ok());
    assert!(bench.stored.status("two").is_some(), "only as many go as must");
}

#[test]
fn participants_are_bounded_in_one_transaction_and_in_all() {
    let (mut bench, me) = Bench::ongoing_at(0);
    let group = || [Participant::Group("g".repeat(1000).into())];
    let needed = bytes_of(&group().into());
    bench.limits.transaction_bytes = needed;
    assert_eq!(bench.enlist(me, group()), Err(ErrorCode::TRANSACTION_ABORTABLE));
    (bench.limits.transaction_bytes, bench.limits.participant_bytes) = (2 * needed, needed);
    assert_eq!(bench.enlist(me, group()), Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));

    bench.limits.participant_bytes = 0;
    assert!(bench.enlist(me, [partition(0)]).is_ok() && bench.end(me, true, Flow::Classic).is_ok());
    bench.complete();
    assert_eq!((bench.stored.id_bytes, bench.stored.participant_bytes), (bytes_of_id(ID), 0));
}

#[test]
fn participants_neither_keep_out_ids_nor_make_them_expire() {
    let mut bench = Bench::new();
    bench.limits.id_bytes = 4 * bytes_of_id(ID);
    bench.init("one", None).unwrap();
    bench.pass(2 * HOUR_MS);
    let me = bench.init(ID, None).unwrap();
    bench.enlist(me, [Participant::Group("g".repeat(10_000).into())]).unwrap();
    bench.pass(1);
    assert!(bench.stored.status("one").is_some() && bench.init("two", None).is_ok());
}

#[test]
fn turns_are_by_id_and_are_forgotten_when_nobody_waits() {
    let turns = Turns::default();
    let first = turns.take("a").now_or_never().unwrap();
    assert!(turns.take("b").now_or_never().is_some());
    assert!((0..2).all(|_| turns.take("a").now_or_never().is_none()));
    drop(first);
    assert!(turns.take("a").now_or_never().is_some());
    assert!(turns.is_empty());
}
