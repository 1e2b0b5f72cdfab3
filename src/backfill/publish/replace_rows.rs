//! Publishing a repair: the live table stays, and the rows of its range make way for the shadow's.

use crate::backfill::conditions::{beside, names, not, shares_key, within_any};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{OutsideRows, Run};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::Relation;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, Connection, Fault, TableConfig, find};

/// The rows that go out of the live table, and those that come in.
pub struct Replacement {
    live: Relation,
    shadow: Relation,
    /// A condition on the live table.
    pub replaced: String,
    /// A query.
    incoming: String,
    live_columns: Vec<Column>,
    columns: Vec<Column>,
}

pub(super) struct Counts {
    pub replaced: u64,
    pub inserted: u64,
}

/// Where a replacement with no transaction starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplaceFrom {
    /// If the engine refuses a statement, the old rows are put back.
    Revocable,
    /// The old rows are safe already, and some may have been replaced.
    BackedUp,
}

/// The run's time column, as a table of these columns spells it.
pub(super) fn time_column(run: &Run, columns: &[Column]) -> Option<TimeColumn> {
    let time = run.time_column()?;
    let name = find(columns, &time.name).map_or(&time.name, |column| &column.name).clone();
    Some(TimeColumn { name, ..time })
}

impl Replacement {
    /// `shadow` holds the new rows of the times of `run`.
    pub fn of(
        session: &mut Session,
        live: &Relation,
        shadow: &Relation,
        run: &Run,
    ) -> RunResult<Self> {
        let (engine, live_columns) = (session.engine, session.columns(live)?);
        let mut columns = session.columns(shadow)?;
        columns.retain(|column| find(&live_columns, &column.name).is_some());
        let time = time_column(run, &live_columns);
        let mut replaced = within_any(engine, time.as_ref(), &run.times());
        let mut incoming =
            format!("select {} from {} as incoming", names(engine, &columns), session.name(shadow));
        // In a model that merges, the later of two rows with one key stays.
        let merge_key = run
            .spec
            .job
            .as_ref()
            .filter(|job| job.by_own_window && !job.key.is_empty())
            .map(|job| &job.key);
        if let Some((key, range)) = merge_key.zip(run.range()) {
            let is_after = within_any(engine, time.as_ref(), &[beside(range, OutsideRows::Later)]);
            let later = format!("({is_after} and {})", not(&replaced));
            let has_its_key =
                shares_key(engine, key, &engine.quote(&live.name), &session.name(shadow));
            replaced = format!("({replaced} or ({} and {has_its_key}))", not(&later));
            let later_rows = format!("(select * from {} where {later})", session.name(live));
            incoming += &format!(" where not {}", shares_key(engine, key, "incoming", &later_rows));
        }
        Ok(Replacement {
            live: live.clone(),
            shadow: shadow.clone(),
            replaced,
            incoming,
            live_columns,
            columns,
        })
    }

    /// That of `run`, and the table that is to keep the old rows.
    pub(super) fn of_run(
        session: &mut Session,
        live: &Relation,
        run: &Run,
    ) -> RunResult<(Self, Relation)> {
        let old =
            run.old.as_ref().ok_or_else(|| Error::failed(format!("{live} does not exist")))?;
        let replacement = Replacement::of(session, live, &live.sibling(&run.spec.shadow), run)?;
        Ok((replacement, live.sibling(&old.name)))
    }

    /// A query for the live table as it will be.
    pub fn result(&self, session: &Session) -> String {
        let engine = session.engine;
        let value = |column: &Column| match find(&self.columns, &column.name) {
            Some(given) => engine.quote(&given.name),
            None => format!("cast(null as {})", column.data_type),
        };
        format!(
            "select {} from {} where {}\nunion all\nselect {} from ({}) as repaired",
            names(engine, &self.live_columns),
            session.name(&self.live),
            not(&self.replaced),
            self.live_columns.iter().map(value).collect::<Vec<_>>().join(", "),
            self.incoming,
        )
    }

    pub(super) fn count_incoming(&self, session: &mut Session) -> RunResult<u64> {
        session.count_from(&format!("({}) as given", self.incoming))
    }

    /// Replaces the rows, and fails if that would touch others or a trigger interferes.
    pub(super) fn make_in_transaction(
        &self,
        session: &mut Session,
        backup: &Relation,
    ) -> RunResult<Counts> {
        let is_plain = match session.engine.row_writes() {
            Some(writes) => writes.are_plain(session, &self.live)?,
            None => false,
        };
        let replaced = self.back_up(session, backup)?;
        let inserted = match is_plain {
            true => {
                self.delete(session, replaced)?;
                self.insert(session)?.map_or_else(|| self.count_incoming(session), Ok)?
            }
            false => self.make_checked(session, replaced)?,
        };
        session.drop_table(&self.shadow)?;
        Ok(Counts { replaced, inserted })
    }

    /// Looks only once writers are held off: a row that came to refer to a replaced one just before would be
    /// deleted with it. Returns how many rows came in.
    fn make_checked(&self, session: &mut Session, replaced: u64) -> RunResult<u64> {
        let (engine, live) = (session.engine, &self.live);
        let refusal = |cause: String| {
            Error::refused(format!("the rows of {live} cannot be replaced"))
                .note(cause)
                .hint("fix that, and run this again; nothing was changed")
        };
        if let Some(obstacle) =
            engine.repair_obstacle(session, live, &self.replaced, &TableConfig::default())?
        {
            return Err(refusal(obstacle).into());
        }
        self.delete(session, replaced)?;
        let left = session.count(live, &self.replaced)?;
        self.insert(session)?;
        let inserted = session.count(live, &self.replaced)?.saturating_sub(left);
        let lost = self.count_incoming(session)?.saturating_sub(inserted);
        if left > 0 || lost > 0 {
            let cause = format!(
                "a trigger or a rule has kept {left} old rows, and left out {lost} new ones"
            );
            return Err(refusal(cause).into());
        }
        Ok(inserted)
    }

    /// Doing this again from `Start::BackedUp`, after any part of it, does no harm.
    pub(super) fn make_stepwise(
        &self,
        session: &mut Session,
        backup: &Relation,
        start: ReplaceFrom,
    ) -> RunResult<()> {
        let replaced = match start {
            ReplaceFrom::Revocable => self.back_up(session, backup)?,
            ReplaceFrom::BackedUp => session.count(&self.live, &self.replaced)?,
        };
        let deleted = self.delete(session, replaced);
        let was_deleted = deleted.is_ok();
        match deleted.and_then(|()| self.insert(session)) {
            Err(failure) if start == ReplaceFrom::Revocable && !failure.is(Fault::Lost) => {
                self.restore(session, backup, was_deleted)?;
                Err(failure.map(|error| {
                    error.during(format!("the rows of {} cannot be replaced", self.live)).hint(
                        "fix the cause and run this again, or rebuild the table without --in-place",
                    )
                }))
            }
            Err(failure) => Err(failure),
            Ok(_) => Ok(session.drop_table(&self.shadow)?),
        }
    }

    fn back_up(&self, session: &mut Session, backup: &Relation) -> RunResult<u64> {
        session.create_as(
            backup,
            &format!("select * from {} where {}", session.name(&self.live), self.replaced),
        )
    }

    /// Sends no `delete` unless there are `rows` to delete, as some catalogs have none.
    fn delete(&self, session: &mut Session, rows: u64) -> RunResult<()> {
        if rows > 0 {
            let live = session.name(&self.live);
            session.execute(&format!("delete from {live} where {}", self.replaced))?;
        }
        Ok(())
    }

    /// Returns how many rows it wrote, if the engine says.
    fn insert(&self, session: &mut Session) -> RunResult<Option<u64>> {
        let (live, columns) = (session.name(&self.live), names(session.engine, &self.columns));
        Ok(session.execute(&format!("insert into {live} ({columns}) {}", self.incoming))?)
    }

    /// Takes back a replacement that did not get to its end.
    fn restore(
        &self,
        session: &mut Session,
        backup: &Relation,
        was_deleted: bool,
    ) -> RunResult<()> {
        if was_deleted {
            let (columns, backup) =
                (names(session.engine, &self.live_columns), session.name(backup));
            session.execute(&format!(
                "insert into {} ({columns}) select {columns} from {backup}",
                session.name(&self.live)
            ))?;
        }
        Ok(session.drop_table(backup)?)
    }
}
