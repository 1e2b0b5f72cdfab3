//! What a plan is likely to take: rows, disk, time and, where the engine tells, bytes read.

use super::draft::previews;
use crate::backfill::conditions::{beside, within_any};
use crate::backfill::error::RunResult;
use crate::backfill::plan::{Step, TablePlan};
use crate::backfill::report::Estimate;
use crate::backfill::session::Session;
use crate::warehouse::Fault;

/// Takes the new rows to be as many as the live table's, and to come as fast as in the last run.
pub fn of(session: &mut Session, plan: &TablePlan) -> RunResult<Estimate> {
    let (TablePlan { table, run, work, .. }, bytes_read) = (plan, bytes_read(session, plan)?);
    let counts = &work.live.counts;
    if counts.rows() == 0 {
        return Ok(Estimate { bytes_read, ..Estimate::default() });
    }
    let rows = counts.within(&run.times()).rows().saturating_sub(run.shadow.rows);
    // A repair keeps the rows that it replaces, and a rebuild copies those that it keeps.
    let written = if run.replaces_rows() { 2 * rows } else { rows + work.kept_rows(run) };
    let all =
        if work.live.only.is_some() { session.count(&table.live, "true")? } else { counts.rows() };
    let share = written as f64 / all as f64;
    let speed =
        table.history.runs.iter().rev().filter_map(|run| run.speed).find(|(_, rows)| *rows > 0);
    let bytes = session.engine.table_bytes(session, &table.live)?;
    Ok(Estimate {
        bytes_read,
        rows: Some(rows).filter(|rows| *rows > 0 || run.left().is_empty()),
        bytes: bytes.map(|bytes| (bytes as f64 * share) as u64).filter(|_| rows > 0),
        seconds: speed
            .map(|(seconds, done)| seconds * rows as f64 / done as f64)
            .filter(|_| rows > 0),
    })
}

/// What the chunks and the checks would read. None if the engine does not tell, or cannot tell yet.
pub fn bytes_read(session: &mut Session, plan: &TablePlan) -> RunResult<Option<u64>> {
    if !session.engine.tells_bytes_read() {
        return Ok(None);
    }
    let (live, mut all) = (session.name(&plan.table.live), 0_u64);
    let chunks = previews(session.engine, plan).map(|preview| preview.map(|chunk| (chunk.sql, 1)));
    for query in chunks.chain(reads_of_the_checks(session, plan).into_iter().map(Ok)) {
        let (sql, times) = query?;
        match session.engine.bytes_read(session, &plan.work.model.with_own_table(&sql, &live)) {
            Ok(Some(bytes)) => all = all.saturating_add(bytes.saturating_mul(times)),
            Err(error) if error.fault != Fault::User => return Err(error.into()),
            _ => return Ok(None),
        }
    }
    Ok(Some(all))
}

/// Queries that read as much as the other steps do, each with how often.
fn reads_of_the_checks(session: &Session, plan: &TablePlan) -> Vec<(String, u64)> {
    let (TablePlan { table, run, work, steps, .. }, engine) = (plan, session.engine);
    let live_rows = |times: &[_]| {
        let condition = within_any(engine, work.live.time.as_ref(), times);
        format!("select * from {} where {condition}", session.name(&table.live))
    };
    let mut reads = Vec::new();
    for step in steps {
        match step {
            // Before the chunks, and before the swap if it has been written to.
            Step::Start { .. } | Step::Recover if table.exists() => {
                reads.push((live_rows(&[crate::sql::time::TimeRange::ALL]), 2));
            }
            // They are summed, copied, and summed again.
            Step::Keep { side, .. } => {
                reads.extend(run.range().map(|range| (live_rows(&[beside(range, *side)]), 3)));
            }
            Step::ReplaceRows { .. } => reads.push((live_rows(&run.times()), 3)),
            Step::Probe => reads.push((work.query.sql.clone(), 1)),
            // The digests read what the chunks do.
            Step::Fill { chunking, .. } if !chunking.starts_whole() => {
                reads.push((work.query.sql.clone(), 1));
            }
            _ => {}
        }
    }
    reads
}
