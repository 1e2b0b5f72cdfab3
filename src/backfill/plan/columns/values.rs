//! Where the new values of a table's changed columns come from.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::{ChangedColumns, ColumnChange, Formula};
use crate::backfill::error::RunResult;
use crate::backfill::ledger::Table;
use crate::backfill::model::{Form, Model};
use crate::backfill::plan::scope::first_and_last;
use crate::backfill::session::Session;
use crate::sql::time::TimeColumn;
use crate::window::{Moment, Span, add_days};

/// Columns are named in lower case.
#[derive(Debug, Clone)]
pub struct Refill {
    pub changed: ChangedColumns,
    /// For the columns that follow from the table's own values.
    pub formulas: BTreeMap<String, Formula>,
    /// For the others. Empty if there are none.
    pub key: Vec<String>,
    /// Set if those come from a model that takes a window.
    pub history: Option<History>,
}

/// What says which window gives all the rows of a table.
#[derive(Debug, Clone)]
pub struct History {
    pub(super) from: Moment,
    /// As the live table has it.
    pub(super) time: Option<TimeColumn>,
    /// The rows of a day are the same wherever the window ends.
    pub keeps_days_apart: bool,
}

/// The first and the last day that the table has rows of.
pub(super) fn ends(
    session: &mut Session,
    table: &Table,
    time: Option<&TimeColumn>,
    model: &Model,
) -> RunResult<Vec<jiff::civil::Date>> {
    let (name, today) = (session.name(&table.live), (model.env.today)(&model.zone));
    time.map_or(Ok(Vec::new()), |time| first_and_last(session, &name, time, today))
}

impl History {
    /// It ends as a backfill's would, or else with the table's last day.
    pub fn window(&self, session: &mut Session, table: &Table, model: &Model) -> RunResult<Span> {
        let today = Moment::from((model.env.today)(&model.zone));
        let end = model.node.stop_moment()?.map_or(today, |stop| stop.min(today));
        let last = ends(session, table, self.time.as_ref(), model)?.into_iter().max();
        let window =
            Span::new(self.from, last.map_or(end, |day| end.max(add_days(day, 1).into())))?;
        Ok(if let Form::Batches(size) = model.form { window.widened_to(size) } else { window })
    }
}

impl Refill {
    /// The columns whose values come from the model's query.
    pub fn joined(&self) -> impl Iterator<Item = &String> {
        let given = self.changed.iter().filter(|(_, change)| **change != ColumnChange::Removed);
        given.map(|(name, _)| name).filter(|name| !self.formulas.contains_key(*name))
    }

    /// The stored columns that new values are made of.
    pub fn reads(&self) -> Vec<String> {
        let reads = self.formulas.values().flat_map(|formula| &formula.reads);
        reads.map(|name| name.to_lowercase()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
