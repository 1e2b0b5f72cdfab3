//! `diff`: a waiting shadow against its live table, or the live table against the one that it replaced.

use crate::backfill::env::Env;
use crate::backfill::error::RunResult;
use crate::backfill::ledger::{Phase, Run, RunKind, Schemas, Table};
use crate::backfill::live::LiveTable;
use crate::backfill::plan::resume;
use crate::backfill::publish::replace_rows::Replacement;
use crate::backfill::selected::Selected;
use crate::backfill::session::Session;
use crate::compare::{CompareSettings, Pair, Side, TableDiff, Tracer, compare};
use crate::error::{Error, Result};
use crate::sql::time::TimeColumn;
use crate::sql::{Relation, subquery};

/// It sends no write.
pub fn diff<'a>(
    env: &'a Env<'a>,
    selected: &Selected<'a>,
    settings: &CompareSettings,
) -> Result<Vec<TableDiff>> {
    let (mut session, mut schemas) = (Session::open(env)?, Schemas::default());
    let nodes = selected.tables()?;
    let tables: Vec<Table> = nodes
        .iter()
        .map(|node| schemas.table(&mut session, &node.relation()))
        .collect::<RunResult<_>>()?;
    // Old tables of earlier runs must not be mixed in with what is about to go live.
    let is_before_swap =
        tables.iter().any(|table| table.history.unfinished().is_some_and(is_filled));
    let tracer = Tracer::new(env.project, env.warehouse, env.clock, nodes.iter().copied());
    let (mut diffs, mut skipped) = (Vec::new(), Vec::new());
    for (node, table) in nodes.iter().zip(&tables) {
        let versions = match table.history.unfinished() {
            Some(run) if !is_filled(run) => {
                return Err(resume::in_the_way(env, &node.label(), &table.live, run)
                    .note("its shadow is not whole yet"));
            }
            Some(run) => Some(before_swap(&mut session, table, run)?),
            None => after_swap(&mut session, table)?.filter(|_| !is_before_swap),
        };
        let Some(Versions { sides, time }) = versions else {
            skipped.push(node.label());
            continue;
        };
        let rules = tracer.rules(&mut session, node, settings)?;
        let pair = Pair::new(node.label(), sides, time, &rules);
        diffs.push(compare(&mut session, env.warehouse, &pair)?);
    }
    if diffs.is_empty() {
        let command = env.command(
            ["backfill"]
                .into_iter()
                .chain(selected.words.iter().map(String::as_str))
                .chain(["--no-swap"]),
        );
        return Err(Error::failed(format!(
            "there is no shadow and no old table to compare with: {}",
            skipped.join(", ")
        ))
        .hint(format!("`{command}` builds a shadow")));
    }
    if !skipped.is_empty() {
        let lacks = if is_before_swap { "waiting shadow" } else { "old table" };
        env.warn(&format!("not compared, as they have no {lacks}: {}", skipped.join(", ")));
    }
    Ok(diffs)
}

/// A shadow that a check has refused is worth a look too.
fn is_filled(run: &Run) -> bool {
    let is_a_backfill =
        matches!(run.spec.kind, RunKind::Rebuild | RunKind::InPlace) && run.spec.job.is_some();
    is_a_backfill
        && (run.phase == Phase::Waiting
            || (run.phase == Phase::Filling && run.fingerprint.is_some() && run.left().is_empty()))
}

fn before_swap(session: &mut Session, table: &Table, run: &Run) -> RunResult<Versions> {
    let shadow = table.live.sibling(&run.spec.shadow);
    if table.exists() && LiveTable::is_written_since(session, &table.live, run)? {
        session.env.warn(&format!(
            "{} has been written to since its shadow was filled, so those writes show as differences; `swap` catches up first",
            table.live
        ));
    }
    let old = match table.exists() {
        true => whole(session, &table.live),
        false => {
            Side::new("no table", format!("(select * from {} where false)", session.name(&shadow)))
        }
    };
    let new = with_rows_of(session, table, &shadow, run)?;
    Versions::of(session, [old, new], run, &shadow)
}

fn after_swap(session: &mut Session, table: &Table) -> RunResult<Option<Versions>> {
    let last = table.history.runs.iter().rfind(|run| run.is_published()).map(|run| run.number);
    let kept = table
        .kept_tables()
        .into_iter()
        .find(|kept| Some(kept.run.number) == last && table.exists());
    let Some(kept) = kept else { return Ok(None) };
    let sides = [
        with_rows_of(session, table, &table.live.sibling(&kept.old.name), kept.run)?,
        whole(session, &table.live),
    ];
    let dated =
        table.history.runs.iter().rfind(|run| run.time_column().is_some()).unwrap_or(kept.run);
    Versions::of(session, sides, dated, &table.live).map(Some)
}

fn whole(session: &Session, table: &Relation) -> Side<'static> {
    Side::new(table.to_string(), session.name(table))
}

/// The table as it is with the rows of `other`, which for a repair are those of its range alone.
fn with_rows_of(
    session: &mut Session,
    table: &Table,
    other: &Relation,
    run: &Run,
) -> RunResult<Side<'static>> {
    if !run.replaces_rows() {
        return Ok(whole(session, other));
    }
    let rows = Replacement::of(session, &table.live, other, run)?.result(session);
    Ok(Side::new(format!("{} with the rows of {}", table.live, other.name), subquery(&rows)))
}

/// The old table and the new.
struct Versions {
    sides: [Side<'static>; 2],
    time: Option<TimeColumn>,
}

impl Versions {
    fn of(
        session: &mut Session,
        sides: [Side<'static>; 2],
        run: &Run,
        sample: &Relation,
    ) -> RunResult<Self> {
        let time = LiveTable::describe(session, sample, run.time_column().as_ref())?.time;
        Ok(Versions { sides, time })
    }
}
