//! How a model's columns, in each of its branches, meet those of its shadow.

use super::columns::Columns;
use super::method::Choice;
use super::query::Query;
use super::source::Model;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Run;
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::time::TimeColumn;
use crate::warehouse::{Column, TableConfig};
use crate::window::Span;

pub struct Shape {
    pub columns: Columns,
    /// The model's columns in its first run, and in the others.
    first: Vec<Column>,
    later: Vec<Column>,
}

impl Shape {
    /// Of a shadow that the whole query is yet to make.
    pub fn given_by(query: &Query, time: Option<&TimeColumn>) -> Self {
        let given = || query.columns.clone();
        let columns = Columns { stored: given(), time: time.cloned(), may_round: false };
        Shape { columns, first: given(), later: given() }
    }

    pub fn of(
        session: &mut Session,
        (model, query): (&Model, &Query),
        choice: &Choice,
        time: Option<&TimeColumn>,
        run: &Run,
    ) -> RunResult<Self> {
        let (name, mut first, mut later) =
            (&model.node.name, query.columns.clone(), query.columns.clone());
        if let Some(range) = run.range().filter(|_| choice.by_own_window()) {
            let sample =
                Span { until: crate::window::Unit::Day.times(1).end_after(range.from), ..range };
            let sql = |is_first| {
                model.later_run(sample, query.today, is_first).map(|rendered| rendered.sql)
            };
            let (first_sql, later_sql) = (sql(true)?, sql(false)?);
            later = session.describe(&later_sql)?;
            if model.form == super::Form::Windowed || model.form == super::Form::Days {
                first = if first_sql == later_sql {
                    later.clone()
                } else {
                    session.describe(&first_sql)?
                };
            }
        }
        let hint = match run.replaces_rows() {
            true => "rebuild the table, without --in-place",
            false => "give the first run and the later runs, and any contract, the same columns",
        };
        let table = if run.replaces_rows() { model.node.relation() } else { model.shadow.clone() };
        let fitted = Columns::fit(
            (name, &[&first, &later]),
            (&table.to_string(), session.columns(&model.shadow)?),
            time,
        );
        let (mut columns, unfilled) = fitted.map_err(|error| error.hint(hint))?;
        // Treasure Data adds a `time` to every table.
        let is_stamped = |column: &&Column| {
            session.env.project.target.is_treasure_data() && column.name == "time"
        };
        if let Some(column) = unfilled.iter().find(|column| !is_stamped(column)) {
            return Err(Error::refused(format!(
                "{name} does not give the column `{}` in every chunk",
                column.name
            ))
            .hint(hint)
            .into());
        }
        columns.may_round = TableConfig::of(model.node).contract.is_some();
        Ok(Shape { columns, first, later })
    }

    pub fn given(&self, is_first_run: bool) -> &[Column] {
        if is_first_run { &self.first } else { &self.later }
    }
}
