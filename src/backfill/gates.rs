//! The checks on rows that stand between a run and the live table.

use super::census::Census;
use super::history::{Run, Side};
use super::plan::{Plan, Work};
use super::session::Session;
use super::shape::Shape;
use super::site::Outcome;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::sql::Relation;
use crate::warehouse::Connection;

pub(super) fn empty_result(live: &Relation) -> Error {
    Error::refused(format!("the model gives no rows in this range, and {live} has some"))
        .hint("check the range and the model's input, then run this again with --restart")
}

/// The shadow must hold each day once, and just the rows that the ledger counted.
pub(super) fn require_whole(
    run: &Run,
    writer: &Writer,
    shadow: &Census,
    (live, old): (&Relation, Option<&Census>),
) -> Result<()> {
    let Some(range) = run.spec.days.as_ref().map(|days| days.range) else { return Ok(()) };
    let days: i64 = run.chunks.iter().map(|chunk| chunk.window.days()).sum();
    let written: u64 = run.chunks.iter().map(|chunk| chunk.rows).sum();
    let kept: u64 = [Side::Earlier, Side::Later]
        .iter()
        .filter_map(|side| run.kept(*side))
        .map(|kept| kept.rows)
        .sum();
    let (inside, all) = (shadow.rows_in(range.from..range.until), shadow.rows());
    // A merge replaces rows, so it may leave fewer than it wrote.
    let rows_agree = if writer.key.is_empty() {
        (inside, all) == (written, written + kept)
    } else {
        inside <= written && all <= written + kept
    };
    if days != range.days() || !run.left().is_empty() || !rows_agree {
        return Err(Error::refused(format!("{} does not hold what this run wrote, so something else has changed it", writer.target))
            .note(format!("the ledger has {written} rows over {days} days, and {kept} kept; the table has {inside} in the range, and {all} in all"))
            .hint("add --restart to start over"));
    }
    match old {
        Some(old)
            if inside == 0
                && (old.rows_in(range.from..range.until) > 0 || (all == 0 && old.rows() > 0)) =>
        {
            Err(empty_result(live))
        }
        _ => Ok(()),
    }
}

/// An in-place repair may empty days, but not the whole table.
pub(super) fn require_a_row_to_remain(
    session: &mut Session,
    plan: &Plan,
    work: &Work,
    shape: &Shape,
) -> Outcome<()> {
    let (range, left) = (plan.days.range, plan.run.left());
    let Some(census) =
        work.live.as_ref().map(|live| &live.census).filter(|census| census.rows() > 0)
    else {
        return Ok(());
    };
    if left.iter().map(|window| census.rows_in(window.from..window.until)).sum::<u64>()
        < census.rows()
    {
        return Ok(());
    }
    // Days that have rows now are the likeliest to have some again.
    let mut windows: Vec<_> = work.forecast(&left).collect();
    windows.sort_by_key(|window| census.rows_in(window.from..window.until) == 0);
    for window in windows {
        let today = work.source.today(session)?;
        let select = shape.select(session, work, range, window, today)?;
        if !session.query(&format!("select 1 from ({select}) as checked limit 1"))?.rows.is_empty()
        {
            return Ok(());
        }
    }
    Err(empty_result(&plan.table.live).into())
}
