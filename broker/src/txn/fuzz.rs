//! The coordinator's records: whatever they add up to survives a rewrite, and comes to an end.

use std::time::Duration;

use uuid::Uuid;

use super::limits::Limits;
use super::rules::Step;
use super::stored::{Outcome, Participant, Phase, Producer, Record, Status, Stored};
use crate::config::TransactionSettings;
use crate::disk::State;
use crate::disk::fuzz::{commits, replay};
use crate::fuzz::Target;
use crate::log::LogId;

/// Commits, one on each line.
pub static TRANSACTIONS: Target = Target::new(samples, check);

fn samples() -> Vec<Vec<u8>> {
    let producer = Producer { id: 7, epoch: 1 };
    let status = |id: &str, phase| Record::Status {
        id: id.into(),
        status: Status {
            producer,
            previous: Some(Producer { epoch: 0, ..producer }),
            committed_as: None,
            phase,
            timeout_ms: 60_000,
            started_at_ms: Some(1_000),
            changed_at_ms: 2_000,
        },
    };
    let partition = Participant::Partition(LogId { topic: Uuid::from_u128(1), partition: 3 });
    let participants = [partition, Participant::Group("g".into())].into();
    let life = [
        status("a", Phase::Ongoing),
        Record::Enlisted { id: "a".into(), participants },
        status("a", Phase::Decided { outcome: Outcome::Commit, marked_as: producer }),
        status("b", Phase::Complete { outcome: Outcome::Fence }),
        Record::Expired { id: "b".into() },
    ];
    (2..=life.len()).map(|len| commits(&life[..len])).collect()
}

fn check(input: &[u8]) -> Option<()> {
    let [mut stored, mut rebuilt] = replay::<Stored>(input)?;
    // This depends on the order of records where two ids have one producer, as no broker's do.
    rebuilt.by_producer.clone_from(&stored.by_producer);
    assert_eq!(rebuilt, stored);

    let hour = Duration::from_hours(1);
    let limits = Limits::new(TransactionSettings { max_timeout: hour, id_expiration: hour });
    for id in rebuilt.entries.keys() {
        // A timeout decides, the markers complete, and the id expires.
        for now in [i64::MAX, 0, i64::MAX] {
            let mut step = Step { id, stored: &stored, limits: &limits, now, records: Vec::new() };
            let bumped = stored.status(id).and_then(|it| it.producer.bumped());
            step.handle_timeouts(bumped.unwrap_or(Producer { id: 9, epoch: 0 }));
            step.complete();
            step.records.into_iter().for_each(|record| stored.apply(record));
        }
    }
    assert!(stored.ongoing.is_empty() && stored.decided.is_empty());
    assert_eq!(
        stored.participant_bytes > 0,
        stored.entries.values().any(|it| !it.participants.is_empty())
    );
    Some(())
}
