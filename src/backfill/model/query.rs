//! A model's whole query, with what the analysis and the warehouse say of it.

use std::collections::HashMap;

use jiff::civil::Date;

use super::header_effect::HeaderEffect;
use super::inputs::{self, Expanded, Inputs};
use super::renderers::Renderers;
use super::source::{Form, Model};
use crate::analysis::{self, Analysis, Obstacle, Question, TableName, TypedName};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::session::Session;
use crate::error::{Error, Result};
use crate::project::Node;
use crate::render::Request;
use crate::sql::time::{TimeColumn, TimeType};
use crate::sql::{scan, subquery};
use crate::warehouse::{Column, Fault, TimeChoice, find};
use crate::window::{Span, Unit, Window, add_days};

/// What the user has said of the time column and the key.
#[derive(Debug, Clone, Default)]
pub struct TimeHint {
    pub column: Option<String>,
    pub key: Vec<String>,
}

#[derive(Clone)]
pub struct Query {
    /// As dbt renders it.
    pub written: String,
    /// The same rows, with its views written out. The analysis is of this.
    pub sql: String,
    pub reads: Inputs,
    pub header: Option<String>,
    pub window: Option<Span>,
    /// The statements that its Jinja sent. None if they are not known, as dbt rendered it.
    pub look_ups: Option<Vec<String>>,
    /// The day that its offsets count from.
    pub today: Date,
    /// Empty if no warehouse was asked.
    pub columns: Vec<Column>,
    pub inputs: HashMap<TableName, Vec<TypedName>>,
    facts: analysis::Facts,
    pub analysis: Analysis,
    /// A cut by time would read large inputs whole for each chunk.
    pub rereads_much: bool,
    /// A cut by time would group or rank its larger inputs whole, and the cut by key none.
    pub prefers_key: bool,
    /// The vars that it reads, for hints.
    pub vars_read: Vec<String>,
}

impl TimeHint {
    /// `--time-column` and `--key`, or else the model's own settings.
    pub fn of(node: &Node, column: Option<&str>, key: &[String]) -> Self {
        let pinned = texts(&node.setting("meta")["append_diff"]["key"]);
        TimeHint {
            column: TimeChoice::named(node, column),
            key: if key.is_empty() { pinned } else { key.to_vec() },
        }
    }
}

impl Query {
    /// Asks what `of` and the plan will ask about the query and its inputs.
    pub(super) fn rehearse(mut self, session: &mut Session, model: &Model) -> RunResult<()> {
        self.describe_output(session, model)?;
        let tables = inputs::expand_model(session, model, &self.written)?.inputs.tables;
        for table in tables.iter().filter(|table| !table.is_view) {
            session.engine.table_bytes(session, &table.relation)?;
        }
        Ok(())
    }

    /// As `of`, with the views as the project defines them, and no warehouse.
    pub fn from_project(model: &Model, window: Option<Span>, hint: &TimeHint) -> RunResult<Self> {
        let mut query = Query::rendered(model, window, model.pinned_today())?;
        Expanded { sql: query.sql, inputs: query.reads } =
            inputs::expand_from_project(model, &query.written)?;
        let mut expand = |sql: &str| Ok(inputs::expand_from_project(model, sql)?.sql);
        query.analyze(model, hint, None, &mut expand)?;
        Ok(query)
    }

    pub(super) fn rendered(model: &Model, window: Option<Span>, today: Date) -> Result<Self> {
        let rendered = model.whole(window, today)?;
        let sent = rendered.answers.queries().map(str::to_owned).collect();
        let written = scan::without_final_semicolon(&rendered.sql).to_owned();
        Ok(Query {
            window,
            look_ups: (!rendered.by_dbt).then_some(sent),
            sql: written.clone(),
            written,
            reads: Inputs::unknown(),
            header: rendered.sql_header,
            today,
            columns: Vec::new(),
            inputs: HashMap::new(),
            facts: analysis::Facts::default(),
            analysis: Analysis::of_nothing(),
            rereads_much: false,
            prefers_key: false,
            vars_read: rendered.vars_read.into_iter().collect(),
        })
    }

    pub fn header_effect(&self) -> HeaderEffect {
        HeaderEffect::of(self.header.as_deref())
    }

    /// `sql`, which gives the same rows as this query, with its own analysis. Its views stay as they are.
    pub fn with_sql(
        &self,
        session: &mut Session,
        renderers: &Renderers,
        model: &Model,
        sql: String,
    ) -> RunResult<Query> {
        let mut query = Query {
            written: sql.clone(),
            sql,
            reads: Inputs::unknown(),
            inputs: HashMap::new(),
            window: None,
            ..self.clone()
        };
        query.describe_output(session, model)?;
        query.describe_inputs(session, model)?;
        let hint = TimeHint { column: self.analysis.time_column.clone(), key: Vec::new() };
        let aggregates = renderers.aggregates(session, &query.sql)?;
        query.analyze(model, &hint, aggregates, &mut |sql| Ok(sql.into()))?;
        Ok(Query { window: self.window, ..query })
    }

    pub(super) fn describe_output(
        &mut self,
        session: &mut Session,
        model: &Model,
    ) -> RunResult<()> {
        session.use_header(self.header.as_deref())?;
        let live = session.name(&model.node.relation());
        // A model with no branch for its first run can still take its columns from the live table.
        self.columns =
            session.describe(&model.with_own_table(&self.written, &live)).map_err(|error| {
                RunError::from(error).map(|error| {
                    error.during(format!("the SQL of {} does not run", model.node.name))
                })
            })?;
        Ok(self.require_lasting_types(model)?)
    }

    /// The view that stands in for a selected one is dropped at the swap, and its row type with it.
    fn require_lasting_types(&self, model: &Model) -> Result<()> {
        for parent in model.stand_ins.iter() {
            let view = model.env.project.manifest.get(&parent.id);
            let has_its_type = |column: &&Column| column.data_type.contains(&parent.shadow.name);
            if let Some(view) = view.filter(|node| node.materialized() == "view")
                && let Some(column) = self.columns.iter().find(has_its_type)
            {
                let (name, view) = (model.node.label(), view.label());
                return Err(Error::refused(format!(
                    "`{}` of {name} holds whole rows of the view {view}, so the two cannot be rebuilt together",
                    column.name
                ))
                .hint(format!("run `dbt run --select {view}`, then backfill with --exclude {view}")));
            }
        }
        Ok(())
    }

    pub(super) fn describe_inputs(
        &mut self,
        session: &mut Session,
        model: &Model,
    ) -> RunResult<()> {
        self.facts = super::facts::of(session, &self.sql)?;
        for input in analysis::inputs(&self.sql, &model.env.project.target.adapter) {
            if let Some(known) = self.reads.find(&input).filter(|known| !known.columns.is_empty()) {
                self.inputs.insert(input, typed(&known.columns));
                continue;
            }
            match session.describe(&format!("select * from {}", input.sql)) {
                Ok(columns) => drop(self.inputs.insert(input, typed(&columns))),
                Err(error) if error.fault == Fault::User => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// `expand` does to another rendering what was done to this one.
    pub(super) fn analyze(
        &mut self,
        model: &Model,
        hint: &TimeHint,
        aggregates: Option<&[String]>,
        expand: &mut dyn FnMut(&str) -> RunResult<String>,
    ) -> RunResult<()> {
        let node = model.node;
        let other_window = self.window.filter(|_| model.first_run_takes_window).map(|window| {
            let Window { from, until } = window.days();
            Window { from: add_days(from, -403), until: add_days(until, -403) }.into()
        });
        let other = other_window.map(|other| model.whole(Some(other), self.today)).transpose()?;
        let other =
            other.map(|other| expand(scan::without_final_semicolon(&other.sql))).transpose()?;
        let later = Request { table_exists: Some(true), ..Request::default() };
        let is_incremental = model.form == Form::Plain && node.materialized() != "table";
        let later_sql =
            if is_incremental { model.renderer.later_run_texts(node, &later) } else { Vec::new() };
        let (output, is_described) = (typed(&self.columns), !self.columns.is_empty());
        self.analysis = analysis::analyze(&Question {
            sql: &self.sql,
            adapter: &model.env.project.target.adapter,
            later_sql: &later_sql,
            other_window_sql: other.as_deref(),
            this: Some(&node.relation()),
            time_column: hint.column.as_deref(),
            time_hints: &TimeChoice::hints(node),
            key: &hint.key,
            unique_key: &node.unique_key(),
            output: is_described.then_some(&output),
            tables: is_described.then_some(&self.inputs),
            aggregates,
            facts: is_described.then_some(&self.facts),
        });
        // The analysis may not know a column that the user has named, and the error must.
        self.analysis.time_column = hint.column.clone().or(self.analysis.time_column.take());
        Ok(())
    }

    pub fn drift_warning(&self, model: &Model) -> Option<String> {
        let drift = self
            .analysis
            .drift
            .as_ref()
            .filter(|_| model.form == Form::Windowed && !model.reads_itself)?;
        let name = &model.node.name;
        Some(format!(
            "the daily runs of {name} see only their window, so they may drift from the rebuilt table: {}",
            drift.reason
        ))
    }

    /// The step of the time column's values, or `meta.append_diff.grain`.
    pub fn grain(&self, model: &Model, time: Option<&TimeColumn>) -> Result<Unit> {
        let pinned = model.node.setting("meta")["append_diff"]["grain"].as_str().map(str::parse);
        let grain = pinned.transpose()?.unwrap_or(self.analysis.grain);
        let finest = time.map_or(Unit::Hour, |time| time.kind.finest_unit());
        Ok(if grain.hours() < finest.hours() { finest } else { grain })
    }

    /// The time column with its type, or None if the model has none, or if its values are no times. `known` is the type from an earlier look.
    pub fn time(
        &self,
        session: &mut Session,
        model: &Model,
        known: impl FnOnce(&mut Session, &Column) -> RunResult<Option<TimeType>>,
    ) -> RunResult<Option<TimeColumn>> {
        let Some(name) = self.analysis.time_column.clone() else { return Ok(None) };
        let choice = TimeChoice::of(model.node, Some(&name), model.zone.clone())?;
        let mut time = choice.among(&self.columns, &model.node.name)?;
        let is_plain = !matches!(time.kind, TimeType::Epoch | TimeType::Text);
        let Some(column) =
            find(&self.columns, &time.name).filter(|_| !is_plain && choice.declared.is_none())
        else {
            return Ok(Some(time));
        };
        time.kind = match self
            .analysis
            .time_type
            .map_or_else(|| known(session, column), |kind| Ok(Some(kind)))?
        {
            Some(kind) => kind,
            None => {
                let live = session.name(&model.node.relation());
                let rows =
                    format!("{} as model", subquery(&model.with_own_table(&self.sql, &live)));
                let shown = match likely_time(session, &rows, &time)? {
                    Some(value) => time.kind.shown_by(&value),
                    None if has_any_value(session, &rows, &time)? => None,
                    None => Some(time.kind),
                };
                let Some(kind) = shown else { return Ok(None) };
                kind
            }
        };
        Ok(Some(time))
    }

    /// For when `time` has found none: the column that seemed to hold one cuts nothing.
    pub fn forget_time(&mut self) {
        if let Some(name) = self.analysis.time_column.take() {
            let reason = format!("`{name}` holds no time that can be read");
            self.analysis.time = Err(Obstacle { reason, kind: "no time column" });
        }
    }
}

/// How `rows` hold their time, going by one value. None if they have none, or it is no time.
pub fn time_type_in(
    session: &mut Session,
    rows: &str,
    time: &TimeColumn,
) -> RunResult<Option<TimeType>> {
    if !matches!(time.kind, TimeType::Epoch | TimeType::Text) {
        return Ok(Some(time.kind));
    }
    Ok(likely_time(session, rows, time)?.and_then(|value| time.kind.shown_by(&value)))
}

/// A number or a text of the time column that is no stand-in, such as 0 or `n/a`.
fn likely_time(session: &mut Session, rows: &str, time: &TimeColumn) -> RunResult<Option<String>> {
    let column = session.engine.quote(&time.name);
    let is_likely = match time.kind {
        TimeType::Epoch => format!("{column} > 19000000"),
        _ => format!("{column} > '1' and {column} < '3'"),
    };
    Ok(session.value(&format!("select {column} from {rows} where {is_likely} limit 1"))?)
}

fn has_any_value(session: &mut Session, rows: &str, time: &TimeColumn) -> RunResult<bool> {
    let column = session.engine.quote(&time.name);
    let unset = if time.kind == TimeType::Epoch { "0" } else { "''" };
    Ok(session.value(&format!("select 1 from {rows} where {column} <> {unset} limit 1"))?.is_some())
}

pub fn typed(columns: &[Column]) -> Vec<TypedName> {
    let typed = |column: &Column| TypedName {
        name: column.name.clone(),
        data_type: column.data_type.clone(),
    };
    columns.iter().map(typed).collect()
}

/// A config's list of names, or its one string with commas.
fn texts(value: &serde_json::Value) -> Vec<String> {
    let listed =
        value.as_array().into_iter().flatten().chain([value]).filter_map(|item| item.as_str());
    listed.flat_map(|text| text.split(',')).map(|name| name.trim().to_owned()).collect()
}
