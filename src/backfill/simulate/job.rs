//! The daily job of one model: what each `dbt run` does to the table that `this` names.

use jiff::civil::Date;

use super::arrival::Arrived;
use super::past::Past;
use super::schedule::{SimulatedRun, Trial, TrialKind};
use super::subject::{Materialization, SimulatedModel, as_first_build, first_request};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::model::{Form, first_batch};
use crate::error::Error;
use crate::project::Node;
use crate::render::Request;
use crate::sql::{scan, subquery};
use crate::warehouse::{Fault, TableConfig};
use crate::window::{Clock, Moment, Span, Unit, Window, add_days};

/// A microbatch model's history is built as one batch, but for this many before its lookback.
const SINGLE_BATCHES: u64 = 7;

pub struct DailyJob<'j, 'p, 'a> {
    pub past: &'j mut Past<'p, 'a>,
    pub subject: &'j SimulatedModel<'a>,
    /// Where the history of a model that takes a window starts.
    pub first_day: Date,
    /// The statements of hooks that were not run.
    pub skipped_hooks: Vec<String>,
}

impl DailyJob<'_, '_, '_> {
    pub fn move_to(&mut self, run: &SimulatedRun, arrived: Arrived) {
        self.past.clock = Clock { started: self.past.zone.instant(run.clock.0), pinned: None };
        self.past.arrived = Some(Arrived { before: run.arrived_before, ..arrived });
    }

    fn today(&self) -> Date {
        self.past.clock.today(&self.past.zone)
    }

    /// Makes the table from nothing, and returns how many rows its queries gave.
    pub fn first_build(&mut self, trial: &Trial) -> RunResult<u64> {
        let (mut request, mut batches) = (self.full_refresh_request(), Vec::new());
        if let Form::Batches(size) = self.subject.model.form {
            batches = self.batches_of_history(size, trial.runs[0].clock);
            request.batch = self.batch_request(batches.remove(0)).batch;
        }
        let (query, table) = (self.first_query(&request)?, self.past.table.clone());
        let made = match shape(self.past.node) {
            Some(config) => self.past.create_as_configured(&table, &query, &config),
            None => self.past.create(&table, &query),
        };
        let mut rows = made.map_err(|failure| self.blame_for(failure, &query, trial))?;
        for batch in batches {
            rows += self.write(&self.batch_request(batch), Some(batch))?;
        }
        self.run_hooks(&request, true)?;
        Ok(rows)
    }

    /// The query was described as it is written. So if it cannot be now, our subqueries are at fault,
    /// as where Postgres lets a query group by a table's primary key alone.
    fn blame_for(&mut self, failure: RunError, query: &str, trial: &Trial) -> RunError {
        let is_ours = failure.is(Fault::User)
            && trial.kind == TrialKind::LastDays
            && self.past.session.describe(query).is_err();
        match is_ours {
            true => Error::refused("its SQL does not run over a part of an input's rows")
                .note(failure.error.message)
                .into(),
            false => failure,
        }
    }

    /// The run that follows one on the day `previous`. Returns how many rows its queries gave.
    pub fn later_run(&mut self, previous: Date) -> RunResult<u64> {
        let today = self.today();
        let days = Window { from: previous.min(add_days(today, -1)), until: today };
        let calls: Vec<Window> = match self.subject.model.form {
            // A scheduler that passes each date catches up on those that it has missed.
            Form::Days if self.subject.needs_vars => days.chunks(Unit::Day.times(1)).collect(),
            _ => vec![days],
        };
        let mut rows = 0;
        for days in calls {
            let request = self.subject.later_request(self.past, days);
            rows += match self.subject.model.form {
                Form::Batches(size) => self.run_batches(size)?,
                _ => self.run_query(&request)?,
            };
        }
        Ok(rows)
    }

    /// dbt compiles a model before it runs its pre-hooks.
    fn run_query(&mut self, request: &Request) -> RunResult<u64> {
        let sql = self.past.render(self.past.node, request)?.sql;
        self.run_hooks(request, false)?;
        let rows = self.write_rows(request, &sql, None)?;
        self.run_hooks(request, true)?;
        Ok(rows)
    }

    /// The present batch, and the `lookback` before it.
    fn run_batches(&mut self, size: Unit) -> RunResult<u64> {
        let now = self.past.zone.moment_of(self.past.clock.now());
        let span = Span { from: first_batch(self.past.node, size, now, 0), until: size.ceil(now) };
        let (batches, mut rows): (Vec<Span>, _) = (span.chunks(size.times(1)).collect(), 0);
        for (at, batch) in batches.iter().enumerate() {
            let request = self.batch_request(*batch);
            if at == 0 {
                self.run_hooks(&request, false)?;
            }
            rows += self.write(&request, Some(*batch))?;
            if at + 1 == batches.len() {
                self.run_hooks(&request, true)?;
            }
        }
        Ok(rows)
    }

    fn write(&mut self, request: &Request, batch: Option<Span>) -> RunResult<u64> {
        let sql = self.past.render(self.past.node, request)?.sql;
        self.write_rows(request, &sql, batch)
    }

    fn write_rows(&mut self, request: &Request, sql: &str, batch: Option<Span>) -> RunResult<u64> {
        let sql = scan::without_final_semicolon(sql);
        match self.subject.materialization {
            Materialization::Incremental => self.apply_strategy(request, sql, batch),
            Materialization::AppendDiff => self.replace_window(request, sql),
            Materialization::HookPair => self.replace_between_hooks(request, sql),
            Materialization::Table => {
                let (stage, rows) = self.stage(sql)?;
                let (table, all) = (self.past.table.clone(), self.past.session.name(&stage));
                self.past.create(&table, &format!("select * from {all}"))?;
                Ok(rows)
            }
        }
    }

    /// The rows that a full refresh would give now, fit to follow `from`. `is_read_once` spares a table.
    pub fn full_refresh(&mut self, trial: &Trial, is_read_once: bool) -> RunResult<String> {
        let node = self.past.node;
        let is_one_query = !self.subject.is_defined_by_runs
            && !node.is_microbatch()
            && shape(node).is_none()
            && node.hooks().all(|(_, sql)| sql.contains("_hook_append_diff_in_sql"));
        if is_one_query && is_read_once {
            return Ok(subquery(&self.first_query(&self.full_refresh_request())?));
        }
        let expected = self.past.work_table("expected");
        let (table, now) =
            (std::mem::replace(&mut self.past.table, expected.clone()), self.past.clock);
        let built = match self.subject.is_defined_by_runs {
            true => self.replay(trial),
            false => self.first_build(trial).map(drop),
        };
        (self.past.table, self.past.clock) = (table, now);
        built.map(|()| self.past.session.name(&expected))
    }

    /// One run for each day of the trial so far, all over the rows that are there now.
    fn replay(&mut self, trial: &Trial) -> RunResult<()> {
        let (start, today) = (trial.runs[0].clock, self.today());
        for day in
            (Window { from: start.date(), until: add_days(today, 1) }).chunks(Unit::Day.times(1))
        {
            self.past.clock.started = self.past.zone.instant(day.from.to_datetime(start.0.time()));
            match day.from == start.date() {
                true => self.first_build(trial)?,
                false => self.later_run(add_days(day.from, -1))?,
            };
        }
        Ok(())
    }

    fn full_refresh_request(&self) -> Request {
        let days = Window { from: self.first_day, until: self.today() };
        first_request(self.past, &self.subject.model, days)
    }

    fn first_query(&mut self, request: &Request) -> RunResult<String> {
        let sql = self.past.render(self.past.node, request)?.sql;
        let sql = as_first_build(self.past, &self.subject.model, &sql)?;
        self.past.on_the_clock(&sql)
    }

    fn batch_request(&self, batch: Span) -> Request {
        let instants = [batch.from, batch.until].map(|bound| self.past.zone.instant(bound.0));
        Request {
            batch: Some(instants.into()),
            ..self.subject.later_request(self.past, batch.days())
        }
    }

    /// From `begin` until now, in at least one batch. Those that the runs from `start` on may redo are single.
    fn batches_of_history(&self, size: Unit, start: Moment) -> Vec<Span> {
        let begin = size.start_of(self.subject.begin.unwrap_or(self.first_day.into()));
        let now = self.past.zone.moment_of(self.past.clock.now());
        let after_the_first = size.times(1).end_after(begin);
        let single = first_batch(self.past.node, size, start, SINGLE_BATCHES).max(after_the_first);
        let singles =
            Span { from: single, until: size.ceil(now).max(single) }.chunks(size.times(1));
        [Span { from: begin, until: single }].into_iter().chain(singles).collect()
    }
}

/// The config of a table whose types or constraints are not just those of its query.
fn shape(node: &Node) -> Option<TableConfig> {
    let mut indexes = node.setting("indexes").as_array().into_iter().flatten();
    let is_shaped = node.setting("contract")["enforced"] == true
        || indexes.any(|index| index["unique"] == true);
    is_shaped.then(|| {
        let mut private = node.clone();
        private.config.retain(|key, _| key == "contract" || key == "indexes");
        private.config.insert("unlogged".into(), true.into());
        TableConfig::of(&private)
    })
}
