//! A query that takes the place of a model's own, so that a backfill can rewrite a table from its live rows.

use std::collections::HashMap;

use super::later_runs::another_time;
use super::query::{Query, TimeHint, typed};
use super::renderers::Renderers;
use super::source::{Form, Model, Substitute};
use crate::analysis::{self, Change, OwnColumns, Question};
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::render::style::Style;
use crate::sql::Relation;
use crate::warehouse::{Column, Fault};
use crate::window::{Span, Window, add_days};

impl<'a> Model<'a> {
    /// A plain model with the same table, whose whole query is `substitute`.
    pub fn with_substitute(&self, substitute: Substitute) -> Self {
        let style = match substitute {
            Substitute::Around { .. } => self.style.clone(),
            Substitute::Sql { .. } => Style(Vec::new()),
        };
        let mut model = self.clone();
        (model.substitute, model.form, model.style) = (Some(substitute), Form::Plain, style);
        (model.reads_itself, model.queries_itself) = (false, false);
        (model.first_run_takes_window, model.first_run_reads_itself) = (false, false);
        model
    }

    /// What the changes of `inputs` do to `sql`, one of its queries. Each input comes with its new columns.
    pub fn follow_changes(
        &self,
        session: &mut Session,
        renderers: &Renderers,
        sql: &str,
        inputs: &[(Relation, Change, &[Column])],
    ) -> RunResult<Change> {
        let (adapter, mut tables) = (&self.env.project.target.adapter, HashMap::new());
        for table in analysis::inputs(sql, adapter) {
            let columns = match inputs.iter().find(|(input, ..)| table.may_be(input)) {
                Some((.., columns)) => columns.to_vec(),
                None => match session.describe(&format!("select * from {}", table.sql)) {
                    Err(error) if error.fault == Fault::User => continue,
                    columns => columns?,
                },
            };
            tables.insert(table, typed(&columns));
        }
        let (tables, aggregates) = (Some(&tables), renderers.aggregates(session, sql)?);
        let question = Question { sql, adapter, tables, aggregates, ..Question::default() };
        let changes: Vec<_> =
            inputs.iter().map(|(input, change, _)| (input.clone(), change.clone())).collect();
        Ok(analysis::follow_changes(&question, &changes).change)
    }
}

impl Query {
    /// See [`analysis::own_columns`]. A formula is left out if it would be another on another day or in another window.
    pub fn own_columns(
        &self,
        session: &mut Session,
        (renderers, model): (&Renderers, &Model),
        wanted: &[String],
        stored: &[(String, String)],
    ) -> RunResult<Option<OwnColumns>> {
        let ask = |session: &mut Session, query: &Query| -> RunResult<_> {
            let question = Question {
                sql: &query.sql,
                adapter: &model.env.project.target.adapter,
                output: Some(&typed(&query.columns)),
                tables: Some(&query.inputs),
                aggregates: renderers.aggregates(session, &query.sql)?,
                facts: Some(&super::facts::of(session, &query.sql)?),
                ..Question::default()
            };
            Ok(analysis::own_columns(&question, wanted, stored))
        };
        let Some(mut own) = ask(session, self)? else { return Ok(None) };
        if own.formulas.is_empty() {
            return Ok(Some(own));
        }
        let then = model.at(renderers, another_time(model.renderer.clock));
        let window = self.window.map(Span::days).map(|Window { from, until }| {
            Window { from: add_days(from, -440), until: add_days(until, -403) }.into()
        });
        if then.whole(window, self.today)?.sql != model.whole(self.window, self.today)?.sql {
            let other = Query::of(&then, window, &TimeHint::default(), Some((session, renderers)))?;
            let others = ask(session, &other)?.unwrap_or_default().formulas;
            own.formulas.retain(|name, formula| others.get(name) == Some(formula));
        }
        Ok(Some(own))
    }
}
