//! A model as its simulation needs it, or the reason why it cannot be simulated.

use std::collections::HashMap;

use jiff::SignedDuration;
use jiff::civil::Date;

use super::clock::has_intervals;
use super::inputs::from_nothing;
use super::past::Past;
use crate::analysis::{self, Analysis, ClockUse, Origin, Question, TypedName, is_random};
use crate::backfill::check::{has_hook_pair, keeps_history};
use crate::backfill::error::RunResult;
use crate::backfill::model::{Form, HeaderEffect, Model, Setting, row_key, time_type_in, typed};
use crate::compare::{Rules, Tracer};
use crate::error::{Error, ErrorKind, Result};
use crate::project::Node;
use crate::render::{Rendered, Request};
use crate::sql::time::{TimeColumn, TimeType};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::{Column, TimeChoice};
use crate::window::{Clock, Moment, Span, Window, Zone, add_days};

/// By this var our macros take another day for today.
const TODAY_VAR: &str = "append_diff_today";
const NO_HISTORY: &str = "it keeps no history: each run is a full refresh";

/// How a later run's rows get into the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Materialization {
    Incremental,
    AppendDiff,
    HookPair,
    /// A `table` that reads its old self.
    Table,
}

pub struct SimulatedModel<'a> {
    pub model: Model<'a>,
    pub materialization: Materialization,
    /// The full refresh and a later run, with their views written out.
    pub first_sql: String,
    pub later_sql: String,
    pub columns: Vec<Column>,
    /// Of the full refresh.
    pub analysis: Analysis,
    /// What decides which rows a later run gives.
    pub later_rows: Origin,
    pub rules: Rules,
    /// The columns that are made from both the clock and the inputs, such as an age.
    pub aging_columns: Vec<String>,
    /// Where its history starts, if its first build is given a window.
    pub begin: Option<Moment>,
    pub reads_itself: bool,
    pub goes_by_the_clock: bool,
    /// Its window stands still unless the scheduler passes vars.
    pub needs_vars: bool,
    /// No one query gives its history, as even its first run builds only the last days.
    pub is_defined_by_runs: bool,
}

impl Materialization {
    fn of(past: &Past) -> Result<Self> {
        let node = past.node;
        match node.materialized() {
            _ if node.is_python() => Err(Error::refused("it is a Python model")),
            _ if node.setting("full_refresh") == true && !has_hook_pair(node) => {
                Err(Error::refused(NO_HISTORY))
            }
            "incremental" => Ok(Materialization::Incremental),
            "append_diff" => Ok(Materialization::AppendDiff),
            "table" if has_hook_pair(node) => Ok(Materialization::HookPair),
            "table" if keeps_history(past.renderers, node) => Ok(Materialization::Table),
            "table" => Err(Error::refused(NO_HISTORY)),
            other => Err(Error::refused(format!(
                "only dbt knows what the materialization `{other}` does"
            ))),
        }
    }
}

impl<'a> SimulatedModel<'a> {
    /// Renders both of its branches, which makes its inputs known to `past`.
    pub fn of(past: &mut Past<'_, 'a>, tracer: &Tracer<'a>) -> RunResult<Self> {
        let (materialization, model) = (Materialization::of(past)?, model(past)?);
        let (node, env) = (past.node, past.env());
        past.zone = model.zone.clone();
        use_header(past)?;
        past.show_columns_of_parents(node)?;

        let today = model.pinned_today();
        let request =
            first_request(past, &model, Window { from: add_days(today, -40), until: today });
        let first = past.render(node, &request)?;
        let first_sql = as_first_build(past, &model, &first.sql)?;
        let columns = past.session.describe(&first_sql)?;
        let mut subject = SimulatedModel {
            materialization,
            later_sql: first_sql.clone(),
            first_sql,
            columns,
            analysis: Analysis::of_nothing(),
            later_rows: Origin::Unknown,
            rules: tracer.rules(past.session, node, &past.options.compare)?,
            aging_columns: Vec::new(),
            begin: None,
            reads_itself: true,
            goes_by_the_clock: true,
            needs_vars: false,
            is_defined_by_runs: is_defined_by_runs(&model, materialization)?,
            model,
        };
        if subject.model.first_run_takes_window || matches!(subject.model.form, Form::Batches(_)) {
            subject.begin = node.begin_moment()?;
        }
        let own_queries = subject.learn_later_runs(past, &first)?;
        subject.analyze(past, own_queries);
        subject.rules.learn(&subject.analysis);
        subject.compare_aging_columns();
        if let Some(name) =
            node.unique_key().into_iter().find(|name| subject.is_the_time_of_the_run(name))
        {
            let reason = format!(
                "its key `{name}` is the time of the run, so it keeps a history that no full refresh gives"
            );
            return Err(Error::refused(reason).into());
        }
        let key = row_key(&env.project.manifest, node, &subject.columns, &subject.analysis);
        // Rows that wrongly share a `unique_key` are best shown by a key that the query proves.
        subject.rules.keys.splice(..0, subject.analysis.proved_key.clone().or(key));
        Ok(subject)
    }

    /// Returns what their Jinja asks of the table. A branch that does not render is left for a run to show.
    fn learn_later_runs(&mut self, past: &mut Past, first: &Rendered) -> RunResult<Vec<String>> {
        let table = past.table.clone();
        let some_rows =
            |count| format!("select * from {} as model limit {count}", subquery(&self.first_sql));
        let (no_rows, one_row) = (some_rows(0), some_rows(1));
        past.create(&table, &no_rows)?;
        let mut later = self.later_run(past)?;
        if later.as_ref().is_none_or(|run| run.queried_own_table) {
            past.create(&table, &one_row)?;
            later = self.later_run(past)?;
        }
        let takes_vars = matches!(self.model.form, Form::Windowed | Form::Days);
        if later.is_none() && takes_vars {
            self.needs_vars = true;
            later = self.later_run(past)?;
        }
        let Some(later) = later else { return Ok(Vec::new()) };
        let written = self.with_history(past, &later.sql, &past.session.name(&table));
        self.later_sql = past.with_inputs(scan::without_final_semicolon(&written))?;
        self.reads_itself =
            later.queried_own_table || !scan::mentions(&self.later_sql, &table).is_empty();

        let moves = self.moves_with_the_clock(past)?;
        self.needs_vars |=
            takes_vars && (past.options.own_vars.is_some() || (!moves && !self.reads_itself));
        if !takes_vars && !moves && !self.reads_itself {
            refuse_a_fixed_window(first, &later)?;
        }
        let node = self.model.node;
        let has_other_sql = node.hooks().next().is_some()
            || ["predicates", "incremental_predicates"]
                .iter()
                .any(|key| !node.setting(key).is_null());
        self.goes_by_the_clock = moves || has_other_sql || self.model.form != Form::Plain;
        Ok(later.own_queries)
    }

    /// Today's run. None if it does not render.
    fn later_run(&self, past: &mut Past) -> RunResult<Option<Rendered>> {
        let today = past.clock.today(&past.zone);
        let mut request = self.later_request(past, Window::day(add_days(today, -1)));
        if matches!(self.model.form, Form::Batches(_)) {
            request.batch =
                Some([-1, 0].map(|back| past.zone.midnight(add_days(today, back))).into());
        }
        match past.render(self.model.node, &request) {
            Err(failure) if failure.error.kind == ErrorKind::Failed => Ok(None),
            rendered => rendered.map(Some),
        }
    }

    fn moves_with_the_clock(&self, past: &mut Past) -> RunResult<bool> {
        let now = past.clock;
        let earlier = now.now().checked_sub(SignedDuration::from_hours(403 * 24 + 13));
        past.clock = Clock { started: earlier.unwrap_or(now.started), pinned: None };
        let other = self.later_run(past).and_then(|run| {
            let table = past.session.name(&past.table);
            let written = run.map(|run| self.with_history(past, &run.sql, &table));
            written.map(|sql| past.with_inputs(&sql)).transpose()
        });
        past.clock = now;
        let adapter = &past.env().project.target.adapter;
        Ok(has_intervals(&self.later_sql)
            || other?.is_none_or(|other| {
                ClockUse::of(&self.later_sql, Some(&other), adapter).decides_rows()
            }))
    }

    fn analyze(&mut self, past: &Past, own_queries: Vec<String>) {
        let (node, adapter) = (self.model.node, past.env().project.target.adapter.as_str());
        let mut tables: HashMap<_, Vec<TypedName>> = HashMap::new();
        for name in [&self.first_sql, &self.later_sql]
            .into_iter()
            .flat_map(|sql| analysis::inputs(sql, adapter))
        {
            let input = past.inputs.all.iter().find(|input| name.may_be(&input.relation));
            let own = name.may_be(&past.table).then_some(&self.columns);
            tables
                .extend(own.or(input.map(|it| &it.columns)).map(|columns| (name, typed(columns))));
        }
        let later_texts: Vec<String> =
            [self.later_sql.clone()].into_iter().chain(own_queries).collect();
        let (output, time_column) = (typed(&self.columns), self.named_time());
        let later = Question {
            sql: &self.later_sql,
            adapter,
            tables: Some(&tables),
            ..Question::default()
        };
        self.later_rows = analysis::analyze(&later).lineage.rows;
        self.analysis = analysis::analyze(&Question {
            sql: &self.first_sql,
            later_sql: &later_texts,
            this: Some(&past.table),
            time_column: time_column.as_deref(),
            time_hints: &TimeChoice::hints(node),
            unique_key: &node.unique_key(),
            output: Some(&output),
            ..later
        });
    }

    /// The full refresh has the last run's clock, so only stamps and chance need be left out.
    fn compare_aging_columns(&mut self) {
        if scan::code(&self.first_sql).any(|token| is_random(&token.text.to_lowercase())) {
            return;
        }
        for (name, origin) in &self.analysis.lineage.columns {
            let has_inputs = matches!(origin, Origin::Columns(inputs) if !inputs.is_empty());
            if has_inputs && !self.is_the_time_of_the_run(name) && self.rules.compare_unsteady(name)
            {
                self.aging_columns.push(name.clone());
            }
        }
    }

    pub fn is_the_time_of_the_run(&self, column: &str) -> bool {
        let clock = ClockUse::of(&self.first_sql, None, &self.model.env.project.target.adapter);
        clock.stamps().iter().any(|(stamp, _)| stamp.eq_ignore_ascii_case(column))
    }

    fn named_time(&self) -> Option<String> {
        let is_ours =
            matches!(self.materialization, Materialization::AppendDiff | Materialization::HookPair);
        TimeChoice::named(self.model.node, None).or_else(|| is_ours.then(|| "time".into()))
    }

    /// The time column, as `table` holds it.
    pub fn time_in(&self, past: &mut Past, table: &Relation) -> RunResult<TimeColumn> {
        let node = self.model.node;
        let name = self.named_time().or_else(|| self.analysis.time_column.clone());
        let choice = TimeChoice::of(node, name.as_deref(), self.model.zone.clone())?;
        let mut time = choice.among(&self.columns, &node.name)?;
        if choice.declared.is_none() && matches!(time.kind, TimeType::Epoch | TimeType::Text) {
            let rows = past.session.name(table);
            time.kind = time_type_in(past.session, &rows, &time)?.unwrap_or(time.kind);
        }
        Ok(time)
    }

    /// What a plain `dbt run` renders, or one that is passed the vars for `days`.
    pub fn later_request(&self, past: &Past, days: Window) -> Request {
        let today = past.clock.today(&past.zone);
        let mut request = Request {
            this: Some(past.table.clone()),
            table_exists: Some(true),
            ..Request::default()
        };
        if self.needs_vars {
            request.vars = self.model.style.vars(days, today);
        }
        if past.env().project.var(&past.node.package_name, TODAY_VAR).is_some() {
            request.vars.insert(TODAY_VAR.into(), today.to_string().as_str().into());
        }
        request
    }

    /// `sql`, reading `rows` where it read the history that the hook pair sets aside.
    pub fn with_history(&self, past: &Past, sql: &str, rows: &str) -> String {
        if self.materialization != Materialization::HookPair {
            return sql.to_owned();
        }
        let (engine, live) = (past.session.engine, past.node.relation());
        let history = live.sibling(format!("tmp__{}", live.name));
        scan::replace_table(
            &engine.respelled(sql.to_owned()),
            &history,
            rows,
            &engine.quote(&history.name),
        )
    }
}

/// The full refresh. A model that takes a window is given `days`.
pub fn first_request(past: &Past, model: &Model, days: Window) -> Request {
    let today = past.clock.today(&past.zone);
    let window = match model.form {
        Form::Plain => None,
        Form::Days => Some(Window::day(add_days(days.until, -1))),
        Form::Windowed | Form::Batches(_) => Some(days),
    };
    let request =
        window.map_or_else(from_nothing, |days| model.whole_request(Some(Span::from(days)), today));
    Request { this: Some(past.table.clone()), ..request }
}

/// The SQL of a first build, with its inputs. It has no table yet, so one that names it anyway gets
/// the live table's columns, and no rows.
pub fn as_first_build(past: &mut Past, model: &Model, sql: &str) -> RunResult<String> {
    let (engine, live) = (past.session.engine, past.node.relation());
    let sql =
        model.with_own_table(&engine.respelled(sql.to_owned()), &engine.relation_sql(&past.table));
    let sql = past.with_inputs(scan::without_final_semicolon(&sql))?;
    let nothing = format!("(select * from {} where false)", engine.relation_sql(&live));
    Ok(scan::replace_table(&sql, &past.table, &nothing, &engine.quote(&live.name)))
}

fn model<'a>(past: &Past<'_, 'a>) -> Result<Model<'a>> {
    let (env, node) = (past.env(), past.node);
    // dbt cuts its batches in UTC.
    let zone = node.is_microbatch().then(Zone::utc);
    let until = env.clock.today(&zone.clone().map_or_else(|| env.project.zone(node), Ok)?);
    // No such table is made.
    let shadow =
        node.relation().sibling(env.dialect().stored_name(&format!("backstitch_{}", node.alias)));
    let days = Window::day(add_days(until, -1));
    let own_vars = past.options.own_vars.as_ref().map(|names| names.each_ref().map(String::as_str));
    let setting = Setting { clock: env.clock, zone, own_vars, shadow, stand_ins: &[], days };
    let shadow = setting.shadow.sql();
    Model::new(past.renderers, node, setting).map_err(|error| Error {
        message: error.message.replace(&shadow, &node.relation().sql()),
        ..error
    })
}

/// Dates that only later runs take from vars are the scheduler's to move.
fn refuse_a_fixed_window(first: &Rendered, later: &Rendered) -> Result<()> {
    let is_a_new_date = |token: scan::Token| {
        token.text.get(1..11).is_some_and(|day| day.parse::<Date>().is_ok())
            && !first.sql.contains(token.text)
    };
    match later.vars_read.first().filter(|_| scan::code(&later.sql).any(is_a_new_date)) {
        Some(var) => Err(Error::refused(format!(
            "its later runs take their days from vars, such as `{var}`"
        ))
        .hint("name the vars of its window with --from-var and --until-var")),
        None => Ok(()),
    }
}

fn is_defined_by_runs(model: &Model, materialization: Materialization) -> Result<bool> {
    let first_run_on = |day: Date| {
        let sql = model.whole(Some(Window::day(day).into()), model.pinned_today())?.sql;
        Ok::<_, Error>(scan::code(&sql).map(|token| token.text).collect::<String>())
    };
    Ok(match model.form {
        Form::Days => {
            first_run_on(model.pinned_today())?
                != first_run_on(add_days(model.pinned_today(), -40))?
        }
        Form::Plain => materialization == Materialization::HookPair,
        Form::Windowed | Form::Batches(_) => false,
    })
}

fn use_header(past: &mut Past) -> RunResult<()> {
    let header = header_of(past.node);
    let lasts = |statement: &&str| {
        let mut words = scan::code(statement).take(5);
        words.next().is_some_and(|first| first.is_word("create"))
            && !words.any(|word| word.is_word("temp") || word.is_word("temporary"))
    };
    let defines_for_good = scan::statements(header.unwrap_or_default()).iter().any(lasts);
    if defines_for_good || HeaderEffect::of(header) != HeaderEffect::Settings {
        return Err(Error::refused("its sql_header may write outside the sandbox").into());
    }
    Ok(past.session.use_header(header).map_err(|error| Error::refused(error.message))?)
}

pub fn header_of(node: &Node) -> Option<&str> {
    node.setting("sql_header").as_str()
}
