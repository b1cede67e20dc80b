//! What is still promised after a restore, which is what its report says.

use super::log::{Content, Safety};
use super::{LogId, Model, Offset, Outcome};
use crate::broker::simulation::notes::{Breach, Event, add, fail, total};

/// What a restore has reported of one log.
#[derive(Debug)]
pub struct Restored {
    pub start: Offset,
    pub end: Offset,
    /// When the lost broker's log ended there.
    pub as_of: Option<i64>,
    /// The first offset of each transaction that was open.
    pub aborted: Vec<Offset>,
}

impl Model {
    /// Has an entry for each log whose topic has come back. If it `is_complete`, the broker had
    /// stopped, and said that it had uploaded everything.
    pub fn restored(&mut self, logs: &[Option<Restored>], offsets_as_of: i64, is_complete: bool) {
        let live = self.live_logs();
        for &log in &live {
            if self.logs[log].topic.is_backed_up {
                self.check_reach(log, logs[log].as_ref(), is_complete);
            }
        }
        self.cut_transactions(logs, is_complete);
        for log in live {
            self.cut(log, logs[log].as_ref());
        }
        let next = self.writes.len();
        self.writes.iter_mut().for_each(|write| write.precedes = write.precedes.min(next));
        let owed_before = match total(&[Event::ClockJumpedBack]) {
            _ if is_complete => i64::MAX,
            0 => offsets_as_of,
            _ => i64::MIN,
        };
        self.cut_groups(logs[0].as_ref().map(|it| it.end), owed_before);
    }

    fn check_reach(&mut self, log: LogId, restored: Option<&Restored>, is_complete: bool) {
        let (end, as_of) = restored.map_or((0, None), |it| (it.end, it.as_of));
        let as_of = as_of.filter(|_| total(&[Event::ClockJumpedBack]) == 0);
        let name = &self.logs[log];
        let mut beyond =
            name.entries.range(end..).map(|(_, entry)| entry).filter(|it| self.holds(it));
        add(Event::RecordLostWithMachine, beyond.clone().count() as u64);
        if let Some(entry) = beyond.find(|it| is_complete || Some(it.time) < as_of) {
            fail(Breach::Lost, format!("{name} is restored as {restored:?}, without {entry:?}"));
        }
        if let Some(restored) = restored {
            (self.logs[log].deleted_below, self.logs[log].excused_below) = Default::default();
            let now = self.moment();
            self.starts_at(log, restored.start, now);
        }
    }

    /// One that has lost a record, or was open anywhere, must be aborted everywhere. Any other
    /// that has a record left keeps its outcome.
    fn cut_transactions(&mut self, logs: &[Option<Restored>], is_complete: bool) {
        let mut is_whole = vec![None; self.transactions.len()];
        for (log, restored) in
            self.logs.iter().zip(logs).filter(|it| it.0.is_live && it.0.topic.is_backed_up)
        {
            for (offset, entry) in log.entries.iter().filter(|(_, it)| it.safety == Safety::Synced)
            {
                let Content::Record(write) = entry.content else { continue };
                let Some(transaction) = self.writes[write].record.transaction else { continue };
                match restored
                    .as_ref()
                    .filter(|it| *offset < it.end && !it.aborted.contains(offset))
                {
                    None => is_whole[transaction] = Some(false),
                    Some(it) if *offset >= it.start => {
                        _ = is_whole[transaction].get_or_insert(true)
                    }
                    Some(_) => {}
                }
            }
        }
        for (transaction, (outcome, is_whole)) in
            self.transactions.iter_mut().zip(is_whole).enumerate()
        {
            match (*outcome, is_whole) {
                (Outcome::Committed(_), Some(false)) if is_complete => {
                    fail(Breach::Lost, format!("transaction {transaction} is not restored"));
                }
                (_, Some(false)) => *outcome = Outcome::Aborted,
                (Outcome::Committed(_), None) if !is_complete => *outcome = Outcome::Committing,
                _ => {}
            }
        }
    }

    fn cut(&mut self, log: LogId, restored: Option<&Restored>) {
        let log = &mut self.logs[log];
        log.is_live = restored.is_some();
        let kept = restored.filter(|_| log.topic.is_backed_up).map_or(0..0, |it| it.start..it.end);
        for (_, entry) in log.entries.extract_if(.., |offset, _| !kept.contains(offset)) {
            if let Content::Record(write) = entry.content {
                (self.writes[write].offset, self.writes[write].precedes) = (None, 0);
            }
        }
        (log.deleted_below, log.excused_below) = Default::default();
    }
}
