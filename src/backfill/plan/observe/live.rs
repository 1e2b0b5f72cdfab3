//! Looking at the live table. A repair reads only its own days of it, and the first and the last.

use super::Observer;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Run;
use crate::backfill::live::{LiveTable, Writes};
use crate::backfill::plan::scope::first_and_last;
use crate::backfill::plan::work::Work;
use crate::backfill::session::Session;
use crate::sql::time::TimeRange;
use crate::warehouse::Swap;
use crate::window::{Span, Window};

impl Observer<'_, '_> {
    /// Before the range is known.
    pub(super) fn look_at_live(&self, session: &mut Session, work: &Work) -> RunResult<LiveTable> {
        let seen = self.earlier.map(|earlier| &earlier.work);
        match seen.filter(|seen| seen.time == work.time && seen.live.only.is_none()) {
            Some(seen) => Ok(seen.live.clone()),
            None if !self.table.exists() => Ok(LiveTable::default()),
            None if self.repairs_some_days(session)? => self.count_its_ends(session, work),
            None => self.watch(session, work, None),
        }
    }

    /// Once `run` says which days it replaces.
    pub(super) fn look_at_range(
        &self,
        session: &mut Session,
        work: &mut Work,
        run: &Run,
    ) -> RunResult<()> {
        if work.live.only.is_some() {
            let only = (run.replaces_rows() && !run.builds_all_rows()).then(|| run.times());
            work.live = self.watch(session, work, only)?;
        }
        Ok(())
    }

    /// Days may join a repair at its moment. They can be watched from then on only in a transaction that
    /// sees that moment, or if the table's version covers them already.
    fn repairs_some_days(&self, session: &mut Session) -> RunResult<bool> {
        let (options, engine) = (self.context.options, session.engine);
        let has_days = options.from.or(options.until).is_some() || !options.only.is_empty();
        Ok(options.in_place
            && has_days
            && !options.missing
            && (engine.swap() == Swap::Transaction
                || engine.version(session, &self.table.live)?.is_some()))
    }

    fn count_its_ends(&self, session: &mut Session, work: &Work) -> RunResult<LiveTable> {
        let (table, time) = (&self.table.live, work.time.as_ref());
        let Some(own) = LiveTable::describe(session, table, time)?.time else {
            return self.watch(session, work, None);
        };
        let mut days = first_and_last(session, &session.name(table), &own, work.today)?;
        days.push(work.today);
        let days = days.into_iter().map(|day| TimeRange::from(Span::from(Window::day(day))));
        LiveTable::count(session, table, time, Some(days.collect()))
    }

    fn watch(
        &self,
        session: &mut Session,
        work: &Work,
        only: Option<Vec<TimeRange>>,
    ) -> RunResult<LiveTable> {
        let (table, time, look) = (&self.table.live, work.time.as_ref(), work.look(only));
        // Checksums read every column, which can wait until the user has said yes.
        match self.resumed.is_none()
            && look.writes == Writes::ByDay
            && session.engine.bills_for_bytes()
        {
            true => LiveTable::count(session, table, time, look.only),
            false => LiveTable::watch(session, table, time, look),
        }
    }
}
