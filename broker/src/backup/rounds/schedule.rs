//! When a cut is taken, and of which logs.

use super::backlog::{Age, Behind, Reach};
use super::offsets::OffsetWatch;
use super::{Rounds, Setback, Work};
use crate::backup::Groups;
use crate::clock::UnixMillis;
use crate::lifecycle::SMALL_UPLOAD_BYTES;

#[derive(Default)]
pub(super) struct Schedule {
    offsets: OffsetWatch,
    all: Age,
    plain: Age,
}

impl Rounds {
    /// Adds to the agenda what is due, or all that is behind if that is wanted `now`. Fails if
    /// offsets and transactions have to wait.
    pub(super) async fn cut(&self, work: &mut Work, now: bool) -> Result<(), Setback> {
        let backlog = self.survey(Some(&self.backup.saved()), &mut work.schedule.offsets);
        work.agenda.keep_spares_for(&backlog.logs);
        // With no new record anywhere, a cut rolls nothing.
        let is_cheap = !backlog.is_empty() && backlog.logs.iter().all(|it| it.since.is_none());
        let is_due = self.is_due(&mut work.schedule.all, backlog.oldest()) || is_cheap || now;
        if !is_due {
            return Ok(());
        }
        let mut outcome = within_reach(&backlog.logs);
        if outcome.is_ok() && work.agenda.is_empty() {
            outcome = self.cut_whole(work).await;
            if outcome.is_ok() {
                return outcome;
            }
        }
        self.cut_plain(work, backlog.logs, now);
        outcome
    }

    /// For use during a round, so that a log with a long way to go does not make idle ones late.
    pub(super) fn cut_small(&self, work: &mut Work) {
        let mut logs = self.logs_behind(Some(&self.backup.saved()));
        logs.retain(|it| it.bytes <= SMALL_UPLOAD_BYTES);
        self.cut_plain(work, logs, false);
    }

    async fn cut_whole(&self, work: &mut Work) -> Result<(), Setback> {
        let cut = || {
            // Offsets come first: whatever was produced before their commit is then in the logs.
            let groups = Groups { time: self.core.clock.now(), offsets: self.groups.all_offsets() };
            let logs = self.logs_behind(Some(&self.backup.saved()));
            within_reach(&logs)?;
            work.agenda.add_whole(groups, logs, &self.backup);
            (work.schedule.all, work.schedule.plain) = Default::default();
            Ok(())
        };
        self.transactions.between_commits(cut).await.unwrap_or(Err(Setback::Unmarked))
    }

    fn cut_plain(&self, work: &mut Work, mut logs: Vec<Behind>, now: bool) {
        logs.retain(|it| matches!(it.reach, Reach::Plain(_)) && !work.agenda.has(it.id));
        if self.is_due(&mut work.schedule.plain, logs.iter().filter_map(|it| it.since).min()) || now
        {
            work.agenda.add(logs, &self.backup);
            work.schedule.plain = Age::default();
        }
    }

    /// The last quarter of the lag is for the uploads. A time that lies ahead means that the clock
    /// was set back, and says nothing of the age.
    fn is_due(&self, age: &mut Age, oldest: Option<UnixMillis>) -> bool {
        let (now, lag) = (self.core.clock.now(), self.core.settings.tier.upload_lag);
        age.of(oldest, now) >= Some(lag / 4 * 3) || oldest > Some(now)
    }
}

fn within_reach(logs: &[Behind]) -> Result<(), Setback> {
    let first = logs.iter().find(|it| matches!(it.reach, Reach::None));
    first.map_or(Ok(()), |it| Err(Setback::OutOfReach(it.name())))
}
