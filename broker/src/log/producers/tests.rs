use super::*;
use crate::record::Builder;

/// A batch of two records.
fn batch(id: i64, epoch: i16, sequence: i32, base_offset: Offset) -> Header {
    let mut header = Builder::times(&[1, 2]).producer(id, epoch, sequence).build().header;
    header.base_offset = base_offset;
    header
}

impl Producers {
    fn write(&mut self, header: &Header) {
        self.add(header, None, 0);
        self.make_room(&Open::default());
    }

    fn end(&mut self, producer_epoch: i16, commit: bool, base_offset: Offset, now: UnixMillis) {
        let marker = Marker { producer_id: 1, producer_epoch, commit, coordinator_epoch: 0 };
        let mut header = marker.batch(now).header;
        header.base_offset = base_offset;
        self.add(&header, Some(marker), now);
    }
}

#[test]
fn only_the_last_five_batches_count_as_retries() {
    let mut producers = Producers::default();
    (0..6).for_each(|index| producers.write(&batch(1, 0, 2 * index, (20 * index).into())));
    let admit = |sequence| producers.admit(&batch(1, 0, sequence, 0), 102);
    assert_eq!(admit(2), Ok(Admission::Retry { base_offset: 20, max_timestamp: 2 }));
    assert_eq!(admit(0), Err(SequenceError::OutOfOrder { found: 0, expected: 12 }));
    assert_eq!(admit(12), Ok(Admission::New));
}

#[test]
fn sequences_wrap() {
    let mut producers = Producers::default();
    producers.write(&batch(1, 0, i32::MAX, 0));
    assert_eq!(producers.admit(&batch(1, 0, 1, 0), 2), Ok(Admission::New));
}

#[test]
fn a_stranger_starts_at_zero_only_on_a_partition_that_never_held_a_record() {
    let producers = Producers::default();
    let refused = Err(SequenceError::OutOfOrder { found: 4, expected: 0 });
    assert_eq!(producers.admit(&batch(1, 0, 4, 0), 0), refused);
    assert_eq!(producers.admit(&batch(1, 0, 4, 0), 1), Ok(Admission::New));
}

#[test]
fn a_strangers_refused_batch_is_not_overtaken() {
    let mut producers = Producers::default();
    [4, 6].into_iter().for_each(|sequence| producers.await_again(&batch(1, 0, sequence, 0), 0));
    let admit = |epoch, sequence| producers.admit(&batch(1, epoch, sequence, 0), 9);
    assert_eq!(admit(0, 6), Err(SequenceError::OutOfOrder { found: 6, expected: 4 }));
    assert!([admit(0, 4), admit(0, 2), admit(1, 0)].iter().all(|it| *it == Ok(Admission::New)));
}

#[test]
fn producers_that_have_written_nothing_make_room_first() {
    let mut producers = Producers::default();
    let mut header = batch(0, 0, 0, 0);
    for id in 0..2 * PRODUCERS_MAX as i64 {
        header.producer_id = id;
        producers.await_again(&header, 0);
    }
    assert_eq!(producers.0.len(), PRODUCERS_MAX);
    producers.write(&header);
    assert!(producers.0.keys().eq([&header.producer_id]));
}

#[test]
fn the_quietest_producers_make_room() {
    let mut producers = Producers::default();
    let mut header = batch(0, 0, 0, 0);
    for id in (0..=PRODUCERS_MAX as i64).rev() {
        (header.producer_id, header.base_offset) = (id, header.end_offset());
        producers.write(&header);
    }
    assert!(producers.0.keys().copied().eq(0..=9_000));
}

#[test]
fn an_aborted_batch_has_no_retry_and_a_committed_one_has() {
    for commit in [false, true] {
        let mut producers = Producers::default();
        producers.write(&batch(1, 0, 0, 0));
        producers.end(0, commit, 2, 0);
        let again = match commit {
            true => Ok(Admission::Retry { base_offset: 0, max_timestamp: 2 }),
            false => Err(SequenceError::OutOfOrder { found: 0, expected: 2 }),
        };
        assert_eq!(producers.admit(&batch(1, 0, 0, 0), 3), again);
        assert_eq!(producers.admit(&batch(1, 0, 2, 0), 3), Ok(Admission::New));
    }
}

#[test]
fn a_marker_of_a_later_epoch_fences_and_starts_the_sequence_anew() {
    let mut producers = Producers::default();
    producers.write(&batch(1, 0, 0, 0));
    producers.end(1, true, 2, 0);
    let admit = |epoch, sequence| producers.admit(&batch(1, epoch, sequence, 0), 3);
    assert_eq!(admit(0, 2), Err(SequenceError::StaleEpoch { found: 0, current: 1 }));
    assert_eq!(admit(1, 2), Err(SequenceError::OutOfOrder { found: 2, expected: 0 }));
    assert_eq!(admit(1, 0), Ok(Admission::New));
}

#[test]
fn a_marker_or_an_open_transaction_keeps_a_producer_from_expiring() {
    let (mut producers, mut open) = (Producers::default(), Open::default());
    (1..=3).for_each(|id| producers.write(&batch(id, 0, 0, 2 * id)));
    producers.end(0, true, 8, 500);
    open.follow(&Builder::times(&[1]).producer(2, 0, 0).transactional().build().header, None);
    producers.expire(400, &open);
    assert!(producers.0.keys().eq(&[1, 2]));
}
