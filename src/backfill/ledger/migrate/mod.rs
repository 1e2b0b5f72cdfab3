//! Reads the rows of every format into today's events, so that nothing else knows the older ones.
//!
//! | format | differs from the next in that |
//! | --- | --- |
//! | 1 | a run has no `job`, and is cut by the model's own window; a repair writes straight into the live table |
//! | 2 | chunks have no moment in common, and marks and counts of the inputs make up for that |

mod rows;

pub(super) use self::rows::{Loading, Row};
use super::event::Event;
use super::store::Ledger;
use crate::backfill::conditions::{names, shares_key, within};
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::error::Error;
use crate::sql::Relation;
use crate::sql::time::{TimeColumn, TimeType};
use crate::warehouse::{Connection, find};

/// A repair of format 1 may have deleted a chunk's days from `live`, with their only copy in its stage.
/// This puts them in, once the table is locked. Returns whether there was such a chunk.
pub fn finish_last_write(
    session: &mut Session,
    live: &Relation,
    ledger: &Ledger,
) -> RunResult<bool> {
    let Some(run) = ledger.run().ok().filter(|run| run.needs_a_successor) else { return Ok(false) };
    let (Some(days), Some(record)) = (&run.spec.days, run.shadow.staged) else { return Ok(false) };
    let (engine, stage) = (session.engine, live.sibling(&run.spec.stage));
    let lost = |why: &str| Error::failed(format!("{live} may lack the rows in {stage}, and {why}"));
    let model = session.env.model_of(live).ok_or_else(|| lost("its model is gone"))?;
    let columns = session.columns(&stage)?;
    let declared = model.setting("meta")["append_diff"]["time_type"].as_str().map(TimeType::named);
    let column = find(&columns, &days.time_column).ok_or_else(|| lost("that table is gone"))?;
    let kind = declared.transpose()?.or(TimeType::of(&column.data_type));
    let (kind, span) = kind.zip(record.part.span()).ok_or_else(|| lost("they have no time"))?;
    let time = TimeColumn { name: column.name.clone(), kind, zone: days.zone.parse()? };
    session.delete_any(live, &within(engine, &time, span.into()))?;

    // It merged by any unique_key.
    let key = model.unique_key();
    let key: Option<Vec<String>> =
        key.iter().map(|name| Some(find(&columns, name)?.name.clone())).collect();
    let merges = |key: &Vec<String>| {
        !key.is_empty()
            && !key.contains(&time.name)
            && model.setting("incremental_strategy") != "append"
    };
    let (table, rows) = (session.name(live), session.name(&stage));
    if let Some(key) = key.filter(merges) {
        session.delete_any(live, &shares_key(engine, &key, &engine.quote(&live.name), &rows))?;
    }
    let names = names(engine, &columns);
    session.execute(&format!("insert into {table} ({names}) select {names} from {rows}"))?;
    ledger.record(session, &[Event::Chunk(record)])?;
    Ok(true)
}
