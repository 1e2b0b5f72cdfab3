//! A publish must not lose history that only the live table has.

use super::lost_rows::{self, Key, LostRows, Version};
use crate::backfill::conditions::{beside, not, within, within_any};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{OutsideRows, Run};
use crate::backfill::live::{DayCounts, KeyDigests, LiveTable};
use crate::backfill::model::{Form, LaterRuns, Strategy};
use crate::backfill::plan::{Keep, Work};
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeRange};
use crate::warehouse::{Column, Fault};
use crate::window::{Span, Window, listed};

const USUAL_MAX_SHRINK: u8 = 10;

/// The shadow, as its check has found it.
pub struct NewRows<'n> {
    pub columns: &'n [Column],
    /// The live table's rows by day once the run is published.
    pub after: &'n DayCounts,
    pub keys: &'n KeyDigests,
}

/// `live` is the table as it is. For a repair, it and `new` may count only the days of `run.times()`.
/// `max_shrink` is the flag.
pub fn require_little_loss(
    session: &mut Session,
    work: &Work,
    run: &Run,
    (live, new): (&LiveTable, &NewRows),
    max_shrink: Option<u8>,
) -> RunResult<()> {
    let change = Change::new(session, work, run, live, new);
    change.require_some_rows(session)?;
    let limit = max_shrink.map_or_else(|| Limit::of(work, run), Limit::Given);
    if limit.percent() >= 100 || change.is_plainly_within(session, limit) {
        return Ok(());
    }
    let lost = change.lost_rows(session)?;
    if lost.rows == 0 {
        return Ok(());
    }
    if limit == Limit::Usual {
        change.require_joined_days_whole(session)?;
    }
    let is_only_copy = limit == Limit::Usual && change.is_repair_of_purged_days(session)?;
    let limit = if is_only_copy { Limit::BeforeTheInput } else { limit };
    // In a table of this many rows, the loss is within the limit; or, if that is 0, within 1%.
    let enough = (lost.rows * 100).div_ceil(limit.percent().max(1).into());
    let size = change.size_up_to(session, enough)?;
    if limit.percent() > 0 && size >= enough {
        return Ok(());
    }
    let is_size_known = !run.replaces_rows() || size < enough;
    Err(change.refusal(&lost, is_size_known.then_some(size), limit).into())
}

/// The share of its rows that a table may lose, by the reason for it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Limit {
    Given(u8),
    /// dbt builds the table anew from its inputs in every run.
    NoHistory,
    Usual,
    NeverRefreshed,
    ReadsItself,
    BeforeTheInput,
    Merged,
}

impl Limit {
    fn of(work: &Work, run: &Run) -> Self {
        let model = &work.model;
        let is_plain_table = || {
            model.form == Form::Plain
                && model.node.materialized() == "table"
                && model.node.hooks().next().is_none()
                && matches!(LaterRuns::of(model), LaterRuns::Rebuild)
        };
        if model.node.setting("full_refresh") == false {
            Limit::NeverRefreshed
        } else if model.full_refresh_reads_itself() {
            Limit::ReadsItself
        } else if work.strategy != Strategy::Append && run.replaces_rows() {
            Limit::Merged
        } else if is_plain_table() {
            Limit::NoHistory
        } else {
            Limit::Usual
        }
    }

    fn percent(self) -> u8 {
        match self {
            Limit::Given(percent) => percent,
            Limit::NoHistory => 100,
            Limit::Usual => USUAL_MAX_SHRINK,
            Limit::NeverRefreshed | Limit::ReadsItself | Limit::BeforeTheInput | Limit::Merged => 0,
        }
    }

    fn reason(self, model: &str) -> String {
        match self {
            Limit::NeverRefreshed => {
                format!("{model} has `full_refresh: false`, so its table may be their only copy")
            }
            Limit::ReadsItself => {
                format!(
                    "{model} reads its own table even in a full refresh, so that may be their only copy"
                )
            }
            Limit::BeforeTheInput => {
                format!(
                    "a day to be repaired lies before the oldest row of the input of {model}, so its table may be their only copy"
                )
            }
            Limit::Merged => format!(
                "the runs of {model} are merged by key, so those rows may now belong to other days; a backfill with no range finds them"
            ),
            Limit::Given(_) | Limit::NoHistory | Limit::Usual => format!(
                "the history of {model} may not be rebuildable from its SQL: its source may keep only recent rows"
            ),
        }
    }
}

/// The live table before a publish, and as it would be after.
struct Change<'c> {
    work: &'c Work<'c>,
    run: &'c Run,
    table: Relation,
    live: &'c LiveTable,
    new: &'c NewRows<'c>,
    /// The live rows that are at stake, as a condition: those of a repair's times, or all that `--outside drop` spares.
    at_stake: String,
    before: DayCounts,
    after: DayCounts,
}

impl<'c> Change<'c> {
    fn new(
        session: &Session,
        work: &'c Work<'c>,
        run: &'c Run,
        live: &'c LiveTable,
        new: &'c NewRows<'c>,
    ) -> Self {
        let after = new.after;
        let rows_of = |times: &[TimeRange]| within_any(session.engine, live.time.as_ref(), times);
        let dropped =
            OutsideRows::BOTH.into_iter().filter(|side| work.keeps(*side) == Keep::Dropped);
        let dropped: Vec<_> = dropped.filter_map(|side| Some(beside(run.range()?, side))).collect();
        let (at_stake, before, after) = if run.replaces_rows() {
            let times = run.times();
            (rows_of(&times), live.counts.within(&times), after.within(&times))
        } else if dropped.is_empty() {
            ("true".into(), live.counts.clone(), after.clone())
        } else {
            let spared = live.counts.replaced(&dropped, &DayCounts::default());
            (not(&rows_of(&dropped)), spared, after.clone())
        };
        Change { work, run, table: work.model.node.relation(), live, new, at_stake, before, after }
    }

    fn shadow(&self) -> Relation {
        self.table.sibling(&self.run.spec.shadow)
    }

    /// A repair may empty its days, though not the table. No flag lets a run do more.
    fn require_some_rows(&self, session: &mut Session) -> RunResult<()> {
        let (times, rows) = (self.run.times(), self.before.rows());
        let is_emptied = if self.run.replaces_rows() {
            self.after.rows() == 0 && rows > 0 && self.size_up_to(session, rows + 1)? <= rows
        } else {
            let is_range_emptied =
                self.after.within(&times).rows() == 0 && self.before.within(&times).rows() > 0;
            let is_table_emptied = self.after.rows() == 0 && self.live.counts.rows() > 0;
            is_table_emptied || is_range_emptied
        };
        if !is_emptied {
            return Ok(());
        }
        let table = &self.table;
        Err(Error::refused(format!("the model gives no rows in this range, and {table} has some"))
            .hint("check the range and the model's input, then run this again with --restart")
            .into())
    }

    /// Nobody has asked for the days that have joined a range, and the daily job would keep their rows.
    fn require_joined_days_whole(&self, session: &mut Session) -> RunResult<()> {
        let mut spans = self.run.extent().joined;
        spans.retain(|span| *span != Span::UNDATED || !self.work.asks_for_undated_rows);
        let times: Vec<_> = spans.iter().map(|span| self.run.times_of(*span)).collect();
        let joined = Change {
            table: self.table.clone(),
            at_stake: within_any(session.engine, self.live.time.as_ref(), &times),
            before: self.before.within(&times),
            after: self.after.within(&times),
            ..*self
        };
        let lost = joined.lost_rows(session)?;
        // With no key, a row that has only moved to another day looks lost.
        if lost.rows == 0 || (lost.key.is_none() && self.after.rows() >= self.before.rows()) {
            return Ok(());
        }
        let (table, model) = (&self.table, &self.work.model);
        let days: Vec<Window> = spans.iter().map(|span| span.days()).collect();
        let run = model.env.dbt_command(&["run", "--select", &model.node.label()]);
        let error = Error::refused(format!("{table} would lose {} of its rows outside the range", lost.rows))
            .note(format!("these days have joined it, as rows wait there or have moved: {}", listed(&days)))
            .note("the model no longer gives all their rows, so the table may be their only copy")
            .hint(format!(
                "if that is meant, add --max-shrink {USUAL_MAX_SHRINK}: the shadow is kept, so it is only published; \
                 to leave those rows alone, run `{run}`, and then this with --restart"
            ));
        Err(error.into())
    }

    fn lost_rows(&self, session: &mut Session) -> RunResult<LostRows> {
        if self.before.rows() == 0 {
            return Ok(LostRows::default());
        }
        let (old, new, key) = self.versions(session);
        lost_rows::count(session, (&old, &new), key.as_ref())
    }

    /// Whether a table that is swapped whole would be within `limit` even if it lost every day whose
    /// keys have changed. That is the usual case, and then no rows need be matched.
    fn is_plainly_within(&self, session: &Session, limit: Limit) -> bool {
        let is_whole = !self.run.replaces_rows() && self.run.extent().joined.is_empty();
        let (old_keys, new_keys) = (&self.live.keys, self.new.keys);
        let digested: Vec<String> = old_keys.columns.iter().map(|it| it.name.clone()).collect();
        let (_, _, key) = self.versions(session);
        is_whole
            && key.is_some_and(|key| key.columns == digested)
            && old_keys.columns == new_keys.columns
            && old_keys.rows_in_doubt(new_keys) * 100
                <= self.before.rows() * u64::from(limit.percent())
    }

    /// The old rows, the new ones, and their key.
    fn versions(&self, session: &Session) -> (Version<'_>, Version<'_>, Option<Key>) {
        let old = Version {
            from: format!("{} where {}", session.name(&self.table), self.at_stake),
            columns: &self.live.columns,
            counts: &self.before,
        };
        let from = session.name(&self.shadow());
        let new = Version { from, columns: self.new.columns, counts: &self.after };
        let key = Key::of(session, (self.work.model.node, Some(&self.work.query)), (&old, &new));
        (old, new, key)
    }

    /// The table's rows. A repair counts no more than `most` of them.
    fn size_up_to(&self, session: &mut Session, most: u64) -> RunResult<u64> {
        if !self.run.replaces_rows() {
            return Ok(self.before.rows());
        }
        let table = session.name(&self.table);
        session.count_from(&format!("(select 1 as one from {table} limit {most}) as some_rows"))
    }

    /// Whether a repair replaces rows that are older than all that an input has. True if that cannot be told.
    fn is_repair_of_purged_days(&self, session: &mut Session) -> RunResult<bool> {
        let first_day = self.before.days.keys().next().filter(|_| self.run.replaces_rows());
        let (Some(first_day), Some(time)) = (first_day, &self.work.time) else { return Ok(false) };
        let first = Span::from(Window::day(*first_day)).widened_to(self.work.grain);
        let mut ask = || -> RunResult<bool> {
            // An input that begins within the first day may have lost the start of it.
            let until =
                if self.loses_its_oldest_row(session, time)? { first.from } else { first.until };
            let older = TimeRange { from: None, until: Some(until), with_nulls: false };
            for (input, time) in self.work.query.dated_inputs(time) {
                let older = within(session.engine, &time, older);
                if session.value(&format!("select 1 from {input} where {older} limit 1"))?.is_none()
                {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        match ask() {
            Err(failure) if failure.is(Fault::User) || failure.is(Fault::TooBig) => Ok(true),
            answer => answer,
        }
    }

    fn loses_its_oldest_row(&self, session: &mut Session, time: &TimeColumn) -> RunResult<bool> {
        let name = |time: &TimeColumn| session.engine.quote(&time.name);
        let (old, new) = (name(self.live.time.as_ref().unwrap_or(time)), name(time));
        let as_old = format!(
            "select 1 from {} where {new} <= (select min({old}) from {} where {}) limit 1",
            session.name(&self.shadow()),
            session.name(&self.table),
            self.at_stake
        );
        Ok(session.value(&as_old)?.is_none())
    }

    /// `size` is None for a table of at least a hundred times the lost rows.
    fn refusal(&self, lost: &LostRows, size: Option<u64>, limit: Limit) -> Error {
        let Change { work: Work { model, query, .. }, table, .. } = self;
        let rows = lost.rows;
        let percent = size.map_or(1, |size| (rows * 100).div_ceil(size.max(rows)));
        let mut error = Error::refused(match size {
            Some(size) => format!("{table} would lose {rows} of its {size} rows ({percent}%)"),
            None => format!("{table} would lose {rows} of its rows (1% at most)"),
        });
        if let Some(key) = &lost.key {
            error = error.note(format!("the new rows lack them, going by `{}`", key.join(", ")));
        }
        let shrunken = lost_rows::shrunken_days(&self.before, &self.after);
        if !shrunken.is_empty() {
            error = error.note(format!("these days would have fewer rows: {}", listed(&shrunken)));
        }
        error = error.note(limit.reason(&model.node.name));
        if model.form == Form::Plain && query.vars_read.len() >= 2 {
            let vars = query.vars_read.join(", ");
            error = error.note(format!("if two of its vars ({vars}) set its window, name them with --from-var and --until-var"));
        }
        let other_way = match self.run.replaces_rows() {
            true => "to leave those rows alone, give another range with --restart",
            false => "to redo recent days alone, give --from with --outside keep and --restart",
        };
        error.hint(format!(
            "if that is meant, add --max-shrink {percent}: the shadow is kept, so it is only published; {other_way}"
        ))
    }
}
