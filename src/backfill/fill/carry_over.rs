//! Carries the live table's rows outside the range into the shadow, unchanged.

use super::shadow::amend;
use crate::backfill::conditions::{names, outside, shares_key, within};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{Digest, Event, OutsideRows, Run};
use crate::backfill::live::{LiveTable, digest};
use crate::backfill::lock::TableLock;
use crate::backfill::model::Columns;
use crate::backfill::plan::{Keep, Work, rows_outside};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::time::TimeRange;
use crate::warehouse::{Column, Connection, Fault, find};
use crate::window::Span;

pub struct CarryOver<'c> {
    pub lock: &'c TableLock,
    pub work: &'c Work<'c>,
    pub live: &'c LiveTable,
    pub columns: &'c Columns,
}

impl CarryOver<'_> {
    /// Makes the shadow's rows on `side` what the user has asked for, given the live table as it is now.
    pub fn sync(&self, session: &mut Session, side: OutsideRows) -> RunResult<()> {
        let run = &self.lock.run()?;
        let (Some((range, time)), keep) =
            (run.range().zip(self.columns.time.as_ref()), self.work.keeps(side))
        else {
            return Ok(());
        };
        // A table that lacks the time column has only rows with no time.
        let live_rows =
            self.live.time.as_ref().map(|time| outside(session.engine, time, run, side));
        let live_rows = format!(
            "{} where {}",
            session.name(self.lock.live()),
            live_rows.unwrap_or((side == OutsideRows::Earlier).to_string())
        );
        let found = match keep {
            Keep::Kept | Keep::Unspecified if !self.live.columns.is_empty() => {
                digest(session, &live_rows, &session.engine.checksum(&self.live.columns))?
            }
            _ => Digest::default(),
        };
        if keep == Keep::Unspecified && found.rows > 0 {
            return Err(rows_outside(self.lock.live(), range, side, found.rows).into());
        }
        if *run.kept(side).unwrap_or(&Digest::default()) == found
            && run.shadow.keeping != Some(side)
        {
            return Ok(());
        }
        let (shadow, own_rows) =
            (self.lock.live().sibling(&run.spec.shadow), outside(session.engine, time, run, side));
        self.require_room(session, run, (range, side), &own_rows)?;
        if found.rows > 0 {
            self.require_no_loss(session, &live_rows)?;
        }
        let kept = Event::Kept { side, digest: found.clone() };
        amend(session, self.lock, &[Event::Keeping { side }], |session| {
            if !super::recover::sweep(session, &shadow, vec![own_rows.clone()])? {
                return Err(super::recover::cannot_delete(&shadow));
            }
            if found.rows > 0 {
                self.copy(session, &shadow, &live_rows, side)?;
            }
            Ok(vec![kept.clone()])
        })
    }

    /// The finished chunks must neither rest on the rows of that side, nor have written any.
    fn require_room(
        &self,
        session: &mut Session,
        run: &Run,
        (range, side): (Span, OutsideRows),
        own_rows: &str,
    ) -> RunResult<()> {
        if side == OutsideRows::Earlier && self.work.is_in_order() && run.shadow.chunks > 0 {
            let reason = format!(
                "the rows before {} are not those that the finished chunks were built on",
                range.from
            );
            return Err(RunError::start_over(reason));
        }
        let live = self.lock.live();
        if !run.is_closed(side) && session.count(&live.sibling(&run.spec.shadow), own_rows)? > 0 {
            return Err(RunError::start_over(format!(
                "both the model and {live} now have rows beyond {range}"
            )));
        }
        Ok(())
    }

    /// Refuses a new type that would round or cut a value of the rows that stay.
    fn require_no_loss(&self, session: &mut Session, live_rows: &str) -> RunResult<()> {
        let (engine, live) = (session.engine, self.lock.live());
        for column in &self.columns.stored {
            let Some(old) = find(&self.live.columns, &column.name) else {
                session.env.warn(&format!(
                    "{live} has no column `{}`, so it is NULL in the rows that are kept",
                    column.name
                ));
                continue;
            };
            if old.data_type == column.data_type {
                continue;
            }
            let name = engine.quote(&old.name);
            let back = format!("cast(cast({name} as {}) as {})", column.data_type, old.data_type);
            let [value, back] =
                [&name, &back].map(|value| match engine.can_group(&old.data_type) {
                    true => value.clone(),
                    false => engine.as_text(value, &old.data_type),
                });
            let text = engine.as_text(&name, &old.data_type);
            let problem = match session
                .value(&format!("select {text} from {live_rows} and {value} <> {back} limit 1"))
            {
                Ok(None) => continue,
                Ok(Some(value)) => format!(
                    "{} would not stay as it is",
                    value.escape_debug().take(60).collect::<String>()
                ),
                Err(error) if error.fault == Fault::User => error.message,
                Err(error) => return Err(error.into()),
            };
            let message = format!(
                "the rows that are kept do not fit `{}`, which was {} and is now {}",
                old.name, old.data_type, column.data_type
            );
            let hint = "widen the column's type in the model, or rebuild those rows too; then add --restart";
            return Err(Error::refused(message).note(problem).hint(hint).into());
        }
        Ok(())
    }

    fn copy(
        &self,
        session: &mut Session,
        shadow: &crate::sql::Relation,
        live_rows: &str,
        side: OutsideRows,
    ) -> RunResult<()> {
        let (engine, key, table) = (session.engine, self.work.strategy.key(), session.name(shadow));
        let value = |column: &Column| {
            let old = find(&self.live.columns, &column.name)
                .map_or("null".into(), |old| engine.quote(&old.name));
            format!("cast({old} as {}) as {}", column.data_type, engine.quote(&column.name))
        };
        let rows = format!(
            "select {} from {live_rows}",
            self.columns.stored.iter().map(value).collect::<Vec<_>>().join(", ")
        );
        // In a model that merges, the later of two rows with one key stays.
        if side == OutsideRows::Later && !key.is_empty() {
            session.delete_any(
                shadow,
                &shares_key(engine, key, &engine.quote(&shadow.name), &format!("({rows})")),
            )?;
        }
        let insert =
            format!("insert into {table} ({}) {rows}", names(engine, &self.columns.stored));
        self.insert_in_parts(session, &insert, TimeRange::ALL)
    }

    /// `insert` ends in a condition on the live table. It is halved while it passes a limit, such as
    /// Athena's 100 partitions. A transaction would not outlive that error.
    fn insert_in_parts(
        &self,
        session: &mut Session,
        insert: &str,
        times: TimeRange,
    ) -> RunResult<()> {
        let statement = match self.live.time.as_ref().filter(|_| times != TimeRange::ALL) {
            Some(time) => format!("{insert} and {}", within(session.engine, time, times)),
            None => insert.to_owned(),
        };
        let days: Vec<_> = self.live.counts.within(&[times]).days.into_keys().collect();
        match session.execute(&statement) {
            Err(error)
                if error.fault == Fault::TooBig
                    && !session.commits_with_ledger()
                    && days.len() > 1 =>
            {
                let middle = Some(days[days.len() / 2].into());
                self.insert_in_parts(session, insert, TimeRange { until: middle, ..times })?;
                self.insert_in_parts(
                    session,
                    insert,
                    TimeRange { from: middle, with_nulls: false, ..times },
                )
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
