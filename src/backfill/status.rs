//! `status`: what the ledgers say, and which days of a table have no rows. It sends no write.

use std::collections::BTreeMap;

use serde::Serialize;

use super::census::Census;
use super::history::{Kind, Phase, Run};
use super::job::resume_command;
use super::session::Session;
use super::site::{Outcome, Site};
use super::table::Table;
use super::undo::made_by;
use crate::error::Result;
use crate::project::Node;
use crate::sql::Relation;
use crate::warehouse::TimeChoice;
use crate::window::Window;

#[derive(Debug, Serialize)]
pub struct TableStatus {
    pub model: Option<String>,
    pub table: String,
    pub exists: bool,
    pub runs: Vec<RunStatus>,
    /// Tables that runs made or moved aside, and that are still there.
    pub leftovers: Vec<String>,
    /// For a model that was named, and has a table with a time column.
    pub days: Option<Coverage>,
}

#[derive(Debug, Serialize)]
pub struct RunStatus {
    pub run: i64,
    pub kind: Kind,
    pub state: Phase,
    pub started: jiff::Timestamp,
    pub by: String,
    pub range: Option<Window>,
    pub left: Vec<Window>,
    pub resume: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub timezone: String,
    pub rows: u64,
    /// From `begin` or the first row, up to today.
    pub expected: Option<Window>,
    pub missing: Vec<Window>,
}

/// One model's table, or every table that a ledger in the project's schemas knows.
pub fn status(
    site: &Site,
    model: Option<&Node>,
    time_column: Option<&str>,
) -> Result<Vec<TableStatus>> {
    let mut session = Session::open(site)?;
    if let Some(model) = model {
        let table = Table::look(&mut session, &model.relation())?;
        let days = table
            .exists()
            .then(|| coverage(&mut session, &table, model, time_column))
            .transpose()?
            .flatten();
        return Ok(vec![TableStatus { days, ..describe(&table, Some(model)) }]);
    }
    let dialect = site.dialect();
    let key = |relation: &Relation| {
        relation.sibling(dialect.name_key(&dialect.stored_name(&relation.name)))
    };
    let models: BTreeMap<Relation, &Node> =
        site.project.manifest.models().map(|model| (key(&model.relation()), model)).collect();
    let schemas: std::collections::BTreeSet<Relation> =
        models.keys().map(|relation| relation.sibling("")).collect();
    let mut statuses = Vec::new();
    for schema in schemas {
        let tables = Table::all_recorded(&mut session, &schema)?;
        statuses
            .extend(tables.iter().map(|table| describe(table, models.get(&table.live).copied())));
    }
    Ok(statuses)
}

fn describe(table: &Table, model: Option<&Node>) -> TableStatus {
    let name = model.map_or(table.live.name.clone(), Node::label);
    let run = |run: &Run| RunStatus {
        run: run.number,
        kind: run.spec.kind,
        state: run.phase,
        started: run.spec.started,
        by: run.spec.who.clone(),
        range: run.spec.days.as_ref().map(|days| days.range),
        left: if run.is_over() { Vec::new() } else { run.left() },
        resume: (!run.is_over()).then(|| resume_command(&name, run)),
    };
    let mut leftovers =
        table.history.unfinished().map(|run| made_by(table, run)).unwrap_or_default();
    let old = table.history.runs.iter().filter_map(|run| run.old.as_ref());
    leftovers.extend(old.map(|old| old.name.clone()).filter(|name| table.has(name)));
    leftovers.sort();
    leftovers.dedup();
    TableStatus {
        model: model.map(Node::label),
        table: table.live.to_string(),
        exists: table.exists(),
        runs: table.history.runs.iter().map(run).collect(),
        leftovers: leftovers.into_iter().map(|name| table.live.sibling(name).to_string()).collect(),
        days: None,
    }
}

fn coverage(
    session: &mut Session,
    table: &Table,
    model: &Node,
    time_column: Option<&str>,
) -> Outcome<Option<Coverage>> {
    let site = session.site;
    // The last run knows what `--time-column` and `--timezone` were.
    let last = table.history.runs.iter().rev().find_map(|run| run.spec.days.as_ref());
    let zone = last.map_or_else(|| site.project.zone(model), |days| days.zone.parse())?;
    let choice = TimeChoice::of(
        model,
        time_column.or(last.map(|days| days.time_column.as_str())),
        zone.clone(),
    )?;
    let time = match choice.among(&session.columns(&table.live)?, &table.live.to_string()) {
        Ok(time) => time,
        Err(error) => {
            site.project.log.warn(&format!(
                "{}, so its days are not shown: {}",
                error.message,
                error.hint.unwrap_or_default()
            ));
            return Ok(None);
        }
    };
    let census = Census::take(session, &table.live, &time)?;
    let from = model.begin()?.or(census.span().map(|span| span.from));
    let expected = from.and_then(|from| Window::new(from, site.clock.today(&zone)).ok());
    let missing = expected.map_or(Vec::new(), |expected| census.holes(expected));
    Ok(Some(Coverage { timezone: zone.name().into(), rows: census.rows(), expected, missing }))
}
