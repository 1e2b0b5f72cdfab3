//! The step `Check`: counts a full shadow, and compares it with the table that it is to replace.

use super::completeness::require_count;
use super::history::{NewRows, require_little_loss};
use crate::backfill::conditions::{not, within_any};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Run;
use crate::backfill::live::{DayCounts, DayScan, LiveTable};
use crate::backfill::model::Columns;
use crate::backfill::plan::Work;
use crate::backfill::session::Session;
use crate::warehouse::Column;
use crate::window::{Span, Window, listed};

pub struct Check<'c> {
    pub work: &'c Work<'c>,
    pub run: &'c Run,
    pub live: &'c LiveTable,
    pub columns: &'c Columns,
}

impl Check<'_> {
    /// Returns the rows that the live table will have, on each day that was counted of it.
    pub fn run(&self, session: &mut Session, max_shrink: Option<u8>) -> RunResult<DayCounts> {
        let Check { work, run, live, columns } = *self;
        // A hook may have altered the shadow, and one that its query made may store other types.
        let may_differ =
            run.shadow.hooks_ran || session.engine.creates_and_fills(&work.table_config());
        let stored = match may_differ {
            true => session.columns(&work.model.shadow)?,
            false => columns.stored.clone(),
        };
        let DayScan { counts, keys, .. } = self.scan(session, &stored)?;
        require_count(&work.model.shadow, run.shadow.rows, counts.rows())?;
        if work.rewrite.is_some() {
            return Ok(counts);
        }
        let after = if run.replaces_rows() { self.after_repair(session, &counts)? } else { counts };
        let new = NewRows { columns: &stored, after: &after, keys: &keys };
        require_little_loss(session, work, run, (live, &new), max_shrink)?;
        let emptied = live.counts.within(&run.times()).emptied_in(&after);
        if !emptied.is_empty() {
            let (table, days) = (work.model.node.relation(), listed(&emptied));
            session
                .env
                .warn(&format!("these days have rows in {table}, and will have none: {days}"));
        }
        Ok(after)
    }

    /// Asks what `run` will, if the shadow has the live table's key.
    pub fn rehearse(&self, session: &mut Session) -> RunResult<()> {
        session.columns(&self.work.model.shadow)?;
        self.scan(session, &self.live.columns).map(drop)
    }

    fn scan(&self, session: &mut Session, stored: &[Column]) -> RunResult<DayScan> {
        let mut key = self.live.keys.columns.clone();
        key.retain(|column| stored.contains(column));
        let shadow = session.name(&self.work.model.shadow);
        DayScan::take(session, &shadow, self.columns.time.as_ref(), None, key)
    }

    fn after_repair(&self, session: &mut Session, new: &DayCounts) -> RunResult<DayCounts> {
        let (times, live) = (self.run.times(), self.live);
        let days: Vec<_> = times.iter().map(|times| times.whole_days()).collect();
        if days == times {
            return Ok(live.counts.replaced(&times, new));
        }
        // A day that is repaired in part keeps some of its rows.
        let [in_days, in_times] =
            [&days, &times].map(|times| within_any(session.engine, live.time.as_ref(), times));
        let table = session.name(&self.work.model.node.relation());
        let staying = format!("{table} where {in_days} and {}", not(&in_times));
        let staying = DayScan::count(session, &staying, live.time.as_ref())?;
        Ok(live.counts.replaced(&days, &staying.plus(new)))
    }

    /// The days of the run that are over and have no rows, which `--missing` need not try again.
    pub fn empty_days(&self, after: &DayCounts) -> Vec<Window> {
        let past =
            |span: Span| Window::new(span.days().from, span.days().until.min(self.work.today)).ok();
        let is_of_days = |span: &Span| span.is_whole_days() && *span != Span::UNDATED;
        let spans = self.run.spans().into_iter().filter(is_of_days).filter_map(past);
        // A rewrite of live rows does not show which days the model leaves empty.
        let spans = spans.filter(|_| self.work.rewrite.is_none());
        spans.flat_map(|days| after.holes(days, self.work.grain)).collect()
    }
}
