//! `status`: what the ledgers say, and which days of a table have no rows. It sends no write.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::coverage::Coverage;
use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Part, Phase, Run, RunKind, Schemas, Table};
use crate::backfill::model::Renderers;
use crate::backfill::plan::resume;
use crate::backfill::report::RunFigures;
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::error::Result;
use crate::project::Node;
use crate::render::Mode;
use crate::sql::Relation;
use crate::window::Span;

#[derive(Debug, Serialize)]
pub struct TableStatus {
    pub model: Option<String>,
    pub table: String,
    pub exists: bool,
    /// Its size on disk, if the engine tells.
    pub bytes: Option<u64>,
    pub runs: Vec<RunStatus>,
    /// Tables that runs made or moved aside, and that are still there.
    pub leftovers: Vec<String>,
    /// The sizes of those whose size is known.
    pub leftover_bytes: BTreeMap<String, u64>,
    /// For a model that was selected, and has a table with a time column.
    pub days: Option<Coverage>,
}

#[derive(Debug, Serialize)]
pub struct RunStatus {
    pub run: i64,
    pub kind: RunKind,
    pub state: Phase,
    #[serde(flatten)]
    pub figures: RunFigures,
    pub by: String,
    pub range: Option<Span>,
    /// Then `range` only says where its chunks were cut.
    #[serde(skip)]
    pub all_rows: bool,
    /// What it builds, which may be only some days of `range`, and others beside it.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// For `--columns` and an edit: those that it added, gave new values or removed.
    pub columns: Option<Vec<String>>,
    pub left: Vec<Part>,
    pub resume: Option<String>,
    pub rolled_back: bool,
}

/// The selected models' tables, or with no selector every table that a ledger in the project's schemas knows.
pub fn status<'a>(
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    time_column: Option<&str>,
) -> Result<Vec<TableStatus>> {
    let (mut session, mut schemas) = (Session::open(env)?, Schemas::default());
    let mut statuses = Vec::new();
    if selected.is_everything() {
        for table in recorded_tables(&mut session, &mut schemas)? {
            statuses.push(describe(&mut session, &table, env.model_of(&table.live))?);
        }
        return Ok(statuses);
    }
    let renderers = Renderers::new(env, Mode::Native);
    for model in if selected.is_one_name { selected.nodes.clone() } else { selected.tables()? } {
        let table = schemas.table(&mut session, &model.relation())?;
        let mut status = describe(&mut session, &table, Some(model))?;
        if table.exists() {
            match Coverage::of(&mut session, &renderers, (model, &table), time_column)? {
                Ok(coverage) => status.days = Some(coverage),
                Err(_) if !selected.names_outright(model) => {}
                Err(error) if time_column.is_some() => return Err(error),
                Err(error) => env.warn(&format!(
                    "{}, so its days are not shown: {}",
                    error.message,
                    error.hint.unwrap_or_default()
                )),
            }
        }
        statuses.push(status);
    }
    Ok(statuses)
}

pub(super) fn recorded_tables(
    session: &mut Session,
    schemas: &mut Schemas,
) -> RunResult<Vec<Table>> {
    let in_use: BTreeSet<Relation> =
        session.env.project.manifest.models().map(|model| model.relation().sibling("")).collect();
    let recorded = in_use.iter().map(|schema| schemas.recorded(session, schema));
    Ok(recorded.collect::<RunResult<Vec<_>>>()?.concat())
}

fn describe(session: &mut Session, table: &Table, model: Option<&Node>) -> RunResult<TableStatus> {
    let (env, name) = (session.env, model.map_or(table.live.name.clone(), Node::label));
    let run = |run: &Run| RunStatus {
        run: run.number,
        kind: run.spec.kind,
        state: run.phase,
        figures: RunFigures::of(run),
        columns: run.changed_columns().map(<[String]>::to_vec),
        by: run.spec.who.clone(),
        range: run.range(),
        all_rows: run.is_unbounded(),
        spans: run.spans(),
        left: if run.is_over() { Vec::new() } else { run.left() },
        resume: (!run.is_over()).then(|| resume::command(env, &name, run)),
        rolled_back: run.was_rolled_back,
    };
    let mut names: BTreeSet<String> =
        table.kept_tables().into_iter().map(|kept| kept.old.name).collect();
    if let Some(run) = table.history.unfinished() {
        names.extend(table.made_by(run));
        names.extend(run.old.iter().map(|old| old.name.clone()).filter(|name| table.has(name)));
    }
    let leftovers: Vec<Relation> = names.into_iter().map(|name| table.live.sibling(name)).collect();
    let mut leftover_bytes = BTreeMap::new();
    for leftover in &leftovers {
        leftover_bytes.extend(
            session
                .engine
                .table_bytes(session, leftover)?
                .map(|bytes| (table.label_of(&leftover.name), bytes)),
        );
    }
    Ok(TableStatus {
        model: model.map(Node::label),
        table: table.label.clone(),
        exists: table.exists(),
        bytes: table
            .exists()
            .then(|| session.engine.table_bytes(session, &table.live))
            .transpose()?
            .flatten(),
        runs: table.history.runs.iter().map(run).collect(),
        leftovers: leftovers.iter().map(Relation::to_string).collect(),
        leftover_bytes,
        days: None,
    })
}
