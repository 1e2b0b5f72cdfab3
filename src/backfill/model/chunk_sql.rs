//! The query for one chunk.

use jiff::civil::Date;

use super::clock::PinnedClock;
use super::cutter::Cutter;
use super::query::Query;
use super::source::{Form, Model};
use crate::analysis::{InputColumn, KeyCut, TimeCut, TimeLimit};
use crate::backfill::conditions::{self, within, within_any};
use crate::backfill::ledger::{Buckets, OutsideRows, Part, Run};
use crate::error::Result;
use crate::render::Rendered;
use crate::sql::time::{TimeColumn, TimeRange, TimeType};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::{Column, Engine, find};
use crate::window::Span;

pub struct ChunkSql<'c> {
    pub engine: &'static dyn Engine,
    pub model: &'c Model<'c>,
    pub query: &'c Query,
    pub cutter: &'c Cutter,
    /// As the model spells it.
    pub time: Option<&'c TimeColumn>,
    pub run: &'c Run,
    pub clock: &'c PinnedClock,
    /// Live rows before the range stay, so no chunk is the model's first run.
    pub has_past: bool,
    /// A pin or the clock must be written into the views that the query reads.
    pub expands_views: bool,
}

/// A chunk's query, and what its rows are yet to be checked for.
pub struct Select {
    pub sql: String,
    pub header: Option<String>,
    pub must_lie_in: TimeRange,
    pub is_first_run: bool,
}

impl ChunkSql<'_> {
    pub fn select(&self, part: Part, today: Date) -> Result<Select> {
        let (sql, times) = match (part, self.cutter) {
            (Part::Time(span), Cutter::OwnWindow) => return self.own_window(span, today),
            (Part::Time(span), _) => {
                let times = self.run.times_of(span);
                (self.with_inputs_limited(times), vec![times])
            }
            (Part::Key { buckets }, Cutter::Key(cut)) if buckets != Buckets::ALL => (
                cut.limit(&|values| conditions::in_buckets(self.engine, values, buckets)),
                self.run.times(),
            ),
            (Part::Key { .. }, _) => (self.uncut(), self.run.times()),
        };
        // A windowed model's daily runs could never replace a row with no time.
        let takes_nulls =
            self.model.form == Form::Plain || !times.iter().any(|times| times.with_nulls);
        Ok(Select {
            sql: self.limited(&sql, &times),
            header: self.query.header.clone(),
            must_lie_in: TimeRange { with_nulls: takes_nulls, ..TimeRange::ALL },
            is_first_run: true,
        })
    }

    /// The whole query, or a cut of it, for the rows of `part` alone.
    pub fn rows(&self, part: Part) -> Result<String> {
        Ok(self.select(part, self.query.today)?.sql)
    }

    /// The right rows of `times`, by one query that sees all history.
    pub fn one_shot(&self, times: &[TimeRange], today: Date) -> Result<String> {
        let Some(range) = self.run.range().filter(|_| self.builds_on_its_past()) else {
            let window = self
                .run
                .extent()
                .window
                .or(self.run.range())
                .filter(|_| self.model.form != Form::Plain);
            return Ok(self.limited(&self.model.whole(window, today)?.sql, times));
        };
        let sql = self.model.later_run(range, today, !self.has_past)?.sql;
        Ok(self.limited(&self.model.with_own_table(&sql, &self.rows_before(range)), times))
    }

    fn builds_on_its_past(&self) -> bool {
        let model = self.model;
        matches!(self.cutter, Cutter::OwnWindow)
            && (model.first_run_reads_itself
                || (model.reads_itself && self.has_past && model.first_run_takes_window))
    }

    /// The whole query, or a cut of it, with its output limited.
    pub fn limited(&self, sql: &str, times: &[TimeRange]) -> String {
        let mut sql = self.clock.apply(sql);
        if self.model.first_run_reads_itself && !matches!(self.cutter, Cutter::OwnWindow) {
            let nothing = format!(
                "(select * from {} where false)",
                self.engine.relation_sql(&self.model.shadow)
            );
            sql = self.model.with_own_table(&sql, &nothing);
        }
        match within_any(self.engine, self.time, times) {
            all if all == "true" => sql,
            condition => format!("select * from {} as model\nwhere {condition}", subquery(&sql)),
        }
    }

    fn uncut(&self) -> String {
        if self.expands_views { self.query.sql.clone() } else { self.query.written.clone() }
    }

    fn with_inputs_limited(&self, times: TimeRange) -> String {
        match (self.cutter, self.time.filter(|_| times != TimeRange::ALL)) {
            (Cutter::Time(cut), Some(time)) => {
                let sql = cut_by_time(self.engine, cut, time, times);
                if cut.prunes() { self.engine.fenced(sql) } else { sql }
            }
            (Cutter::TimeUnproved, Some(time)) => self.with_sources_limited(time, times),
            _ => self.uncut(),
        }
    }

    fn with_sources_limited(&self, time: &TimeColumn, times: TimeRange) -> String {
        self.query.analysis.time_source.iter().fold(self.query.sql.clone(), |sql, source| {
            let Some((table, column)) = self.query.input_time(source, time) else { return sql };
            let rows = format!(
                "(select * from {} where {})",
                source.table.sql,
                within(self.engine, &column, times)
            );
            scan::replace_table(&sql, &table, &rows, &self.engine.quote_part(&table.name))
        })
    }

    fn own_window(&self, span: Span, today: Date) -> Result<Select> {
        let model = self.model;
        let is_first_run =
            !self.has_past && self.run.range().is_some_and(|range| range.from == span.from);
        let rendered = model.run_over(span, today, is_first_run)?;
        model.require_as_planned(&rendered, span)?;
        let mut sql = self.clock.apply(&rendered.sql);
        if let Some(range) =
            self.run.range().filter(|_| self.run.replaces_rows() && model.reads_itself)
        {
            sql = model.with_own_table(&sql, &self.past_of_repair(range));
        }
        Ok(Select { sql, header: rendered.sql_header, must_lie_in: span.into(), is_first_run })
    }

    /// A repair's shadow holds only its range, so the model's past is that and the live rows before it.
    fn past_of_repair(&self, range: Span) -> String {
        let names = conditions::names(self.engine, &self.query.columns);
        let shadow = self.engine.relation_sql(&self.model.shadow);
        format!(
            "(select {names} from {} as earlier union all select {names} from {shadow})",
            self.rows_before(range)
        )
    }

    fn rows_before(&self, range: Span) -> String {
        let table = if self.run.replaces_rows() {
            self.model.node.relation()
        } else {
            self.model.shadow.clone()
        };
        let earlier =
            within_any(self.engine, self.time, &[conditions::beside(range, OutsideRows::Earlier)]);
        format!("(select * from {} where {earlier})", self.engine.relation_sql(&table))
    }

    /// The condition that picks the rows of `part` from the shadow, if they can be told from the others.
    pub fn rows_of(&self, part: Part, time: Option<&TimeColumn>) -> Option<String> {
        let own = || within_any(self.engine, time, &self.run.times());
        match (part, self.cutter) {
            (Part::Time(span), _) => Some(within(self.engine, time?, self.run.times_of(span))),
            (Part::ALL, _) => Some(own()),
            (Part::Key { buckets }, Cutter::Key(cut)) => {
                let values = key_values(self.engine, cut, &self.query.columns)?;
                Some(format!(
                    "{} and {}",
                    conditions::in_buckets(self.engine, &values, buckets),
                    own()
                ))
            }
            (Part::Key { .. }, _) => None,
        }
    }
}

impl Model<'_> {
    /// The SQL of one of the runs that define it.
    pub fn run_over(&self, span: Span, today: Date, is_first: bool) -> Result<Rendered> {
        match self.form {
            // dbt's first batch makes the table, so `is_incremental()` is false in it.
            Form::Batches(_) if is_first => self.whole(Some(span), today),
            _ => self.later_run(span, today, is_first),
        }
    }
}

/// The query of `cut`, with its inputs limited to what the rows of `times` need.
pub fn cut_by_time(
    engine: &dyn Engine,
    cut: &TimeCut,
    time: &TimeColumn,
    times: TimeRange,
) -> String {
    cut.limit(&limit_of(time, times), &|value, kind| engine.time_literal(value, kind))
}

/// The key of `cut` in a table of `columns`, if that has it.
pub fn key_values(engine: &dyn Engine, cut: &KeyCut, columns: &[Column]) -> Option<Vec<String>> {
    let quoted = |name: &String| Some(engine.quote(&find(columns, name)?.name));
    cut.output_columns()?.iter().map(quoted).collect()
}

/// `times`, in the values of the column `time`.
pub fn limit_of(time: &TimeColumn, times: TimeRange) -> TimeLimit {
    let [from, until] = [times.from, times.until].map(|bound| Some(time.value_at(bound?)));
    TimeLimit { from, until, with_nulls: times.with_nulls, kind: time.kind }
}

impl Query {
    /// The table and the typed column that `source` names, if the warehouse knows them.
    pub fn input_time(
        &self,
        source: &InputColumn,
        time: &TimeColumn,
    ) -> Option<(Relation, TimeColumn)> {
        let columns = self.inputs.get(&source.table)?;
        let column =
            columns.iter().find(|column| column.name.eq_ignore_ascii_case(&source.column))?;
        let output = find(&self.columns, &time.name)?;
        let kind = TimeType::of(&column.data_type)?;
        // A number that is passed on as it is holds its time as the output does.
        let kind = if Some(kind) == TimeType::of(&output.data_type) { time.kind } else { kind };
        let mut parts = source.table.parts.iter().rev().cloned();
        let table = Relation {
            name: parts.next()?,
            schema: parts.next().unwrap_or_default(),
            database: parts.next(),
        };
        Some((table, TimeColumn { name: column.name.clone(), kind, zone: time.zone.clone() }))
    }
}
