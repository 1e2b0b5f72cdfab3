//! Brings a shadow back in line with the ledger after a crash.

use super::write_chunk::ChunkWriter;
use crate::backfill::checks::completeness::require_count;
use crate::backfill::conditions::{any, outside};
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::ledger::{ChunkRecord, Event, OutsideRows, Part, Run};
use crate::backfill::live::DayScan;
use crate::backfill::lock::TableLock;
use crate::backfill::model::{ChunkSql, PinnedClock, Strategy};
use crate::backfill::plan::Work;
use crate::backfill::session::Session;
use crate::sql::{Relation, subquery};
use crate::warehouse::Connection;
use crate::window::{Span, Unit, Window};

/// False if the shadow has rows that can be neither deleted nor accounted for.
pub(super) fn after_a_crash(
    session: &mut Session,
    lock: &TableLock,
    work: &Work,
    writer: &ChunkWriter,
) -> RunResult<bool> {
    let run = lock.run()?;
    settle_last_write(session, writer, &run, lock.table.has(&run.spec.stage))?;
    let (run, clock, time) = (lock.run()?, PinnedClock::default(), writer.columns.time.as_ref());
    let chunks = work.chunk_sql(session.engine, &run, &clock);
    let mut strays: Vec<String> =
        run.left().into_iter().filter_map(|part| chunks.rows_of(part, time)).collect();
    let has_no_rows = |side: &OutsideRows| {
        run.is_closed(*side) && run.kept(*side).is_none() && !run.shadow.hooks_began
    };
    let sides = OutsideRows::BOTH.into_iter().filter(has_no_rows);
    strays.extend(sides.filter_map(|side| Some(outside(session.engine, time?, &run, side))));
    if !sweep(session, &writer.shadow, strays)? {
        let landed = landed(session, writer, &run, work.is_in_order())?;
        if !are_whole(session, work, &chunks, &landed)? {
            return Ok(false);
        }
        lock.ledger.record(session, &landed.into_iter().map(Event::Chunk).collect::<Vec<_>>())?;
    }
    // After a change that was cut short, the rows are counted anew.
    let (shadow, rows) = (lock.run()?.shadow, session.count(&writer.shadow, "true")?);
    match shadow.is_miscounted {
        true => lock.ledger.record(session, &[Event::Recounted { rows }])?,
        false => require_count(&writer.shadow, shadow.rows, rows)?,
    }
    Ok(true)
}

/// A chunk that is shorter than a day leaves that day partly done.
fn are_whole(
    session: &mut Session,
    work: &Work,
    chunks: &ChunkSql,
    landed: &[ChunkRecord],
) -> RunResult<bool> {
    let unit = chunks.run.spec.days.as_ref().map_or(0, |days| days.unit.hours());
    let mut are_whole =
        !chunks.run.shadow.is_miscounted && !landed.is_empty() && work.grain.hours() <= unit;
    for record in landed {
        are_whole &= match work.choice.by_own_window() {
            true => work.grain != Unit::Hour,
            false => {
                session.count_from(&format!("{} as part", subquery(&chunks.rows(record.part)?)))?
                    == record.rows
            }
        };
    }
    Ok(are_whole)
}

/// Settles the one chunk that the ledger says was being written, and drops the stage.
fn settle_last_write(
    session: &mut Session,
    writer: &ChunkWriter,
    run: &Run,
    has_stage: bool,
) -> RunResult<()> {
    let before = run.shadow.writing.map(|(_, before)| before);
    match (run.shadow.staged, run.shadow.writing, writer.strategy) {
        (Some(record), _, Strategy::Merge(merge)) => {
            writer.apply_stage(session, merge, record, before)?;
            writer.ledger.record(session, &[Event::Chunk(record)])?;
        }
        (None, Some((part, before)), _) => {
            let rows = session.count(&writer.shadow, "true")?.saturating_sub(before);
            if rows > 0 {
                writer
                    .ledger
                    .record(session, &[Event::Chunk(ChunkRecord { part, rows, replaced: 0 })])?;
            }
        }
        _ => {}
    }
    if has_stage {
        session.drop_table(&writer.stage)?;
    }
    Ok(())
}

/// Deletes the rows that meet any of `conditions`. False if the catalog cannot delete them.
pub fn sweep(session: &mut Session, shadow: &Relation, conditions: Vec<String>) -> RunResult<bool> {
    let condition = any(conditions);
    if condition == "false" || session.count(shadow, &condition)? == 0 {
        return Ok(true);
    }
    match session.execute(&format!("delete from {} where {condition}", session.name(shadow))) {
        Err(error) if error.is_unsupported() => Ok(false),
        deleted => Ok(deleted.map(|_| true)?),
    }
}

/// The chunks that landed unrecorded in a catalog that cannot delete. An insert lands whole or
/// not at all, so a day that has rows is done.
fn landed(
    session: &mut Session,
    writer: &ChunkWriter,
    run: &Run,
    in_order: bool,
) -> RunResult<Vec<ChunkRecord>> {
    let (Some(days), true) = (&run.spec.days, run.is_cut_by_time()) else { return Ok(Vec::new()) };
    let counts =
        DayScan::count(session, &session.name(&writer.shadow), writer.columns.time.as_ref())?;
    let left: Vec<Span> = run.left().into_iter().filter_map(Part::span).collect();
    let units = Span::join(
        counts.days.keys().map(|day| Span::from(Window::day(*day)).widened_to(days.unit)),
    );
    let mut landed: Vec<Span> =
        left.iter().flat_map(|left| units.iter().filter_map(|unit| left.overlap(*unit))).collect();
    if let (true, Some(first), Some(last)) = (in_order, left.first(), landed.last()) {
        landed = vec![Span { from: first.from, until: last.until }];
    }
    let record = |span: Span| ChunkRecord {
        part: Part::Time(span),
        rows: counts.within(&[run.times_of(span)]).rows(),
        replaced: 0,
    };
    Ok(landed.into_iter().map(record).collect())
}

pub fn cannot_delete(shadow: &Relation) -> RunError {
    RunError::start_over(format!(
        "some rows of {shadow} must be written again, and its catalog cannot delete them"
    ))
}
