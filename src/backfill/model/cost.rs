//! How much of each input a chunk reads.

use jiff::civil::{DateTime, date};
use serde::Serialize;

use super::cutter::Cutter;
use super::inputs::Input;
use super::query::Query;
use super::source::{Form, Model};
use crate::analysis::TimeCut;
use crate::backfill::error::RunResult;
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::warehouse::Fault;

/// Less than this is read again in no time.
const LARGE_BYTES: u64 = 64 << 20;
/// About as many as `auto` makes of a long history.
const USUAL_CHUNKS: u64 = 10;

/// Bounds at which a week, a month and a year all begin, so that none is rounded.
const WHOLE_YEARS: [DateTime; 2] =
    [date(2024, 1, 1).at(0, 0, 0, 0), date(2029, 1, 1).at(0, 0, 0, 0)];

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct InputCost {
    pub table: String,
    pub read: Read,
    /// The column that it is pruned by.
    pub column: Option<String>,
    /// The days that a chunk reads besides its own.
    pub margin_days: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Read {
    /// Each chunk bounds a bare column, so an index or partitions on that spare it the other rows.
    Pruned,
    Whole,
    /// The model's own SQL decides, or that of a view that is not written out.
    Unknown,
}

/// One for each table or view that the query names.
pub(super) fn of_inputs(model: &Model, query: &Query, cutter: &Cutter) -> Vec<InputCost> {
    let named = query.reads.tables.iter().filter(|input| input.is_named);
    let cost = |input: &Input| {
        let table = &input.relation;
        let (read, column, margin_days) = match (cutter, bound_on(query, table)) {
            (Cutter::Key(_) | Cutter::Slice, _) => (Read::Whole, None, 0),
            _ if input.is_view => (Read::Unknown, None, 0),
            (Cutter::Time(_), Some((column, margin))) => (Read::Pruned, Some(column), margin),
            (Cutter::Time(_), None) => (Read::Whole, None, 0),
            (Cutter::OwnWindow, Some((column, _))) if takes_window_there(model, query) => {
                (Read::Pruned, Some(column), 0)
            }
            (Cutter::OwnWindow | Cutter::TimeUnproved, _) => (Read::Unknown, None, 0),
        };
        InputCost { table: table.to_string(), read, column, margin_days }
    };
    named.map(cost).collect()
}

/// Whether the tables that a cut by time reads whole for each chunk are too large for pruning the
/// others to pay. A size that the engine does not tell counts as none.
pub(super) fn rereads_much(session: &mut Session, query: &Query) -> RunResult<bool> {
    let tables = query.reads.tables.iter().filter(|input| input.is_named && !input.is_view);
    let (pruned, whole): (Vec<&Input>, Vec<&Input>) =
        tables.partition(|input| bound_on(query, &input.relation).is_some());
    if pruned.is_empty() {
        return Ok(false);
    }
    let whole = bytes_of(session, &whole)?;
    Ok(whole >= LARGE_BYTES && whole >= bytes_of(session, &pruned)? / USUAL_CHUNKS)
}

/// Halving a range of time frees no memory that a `group by` over another table holds.
pub(super) fn prefers_key(session: &mut Session, query: &Query) -> RunResult<bool> {
    let (Ok(time), Ok(key)) = (&query.analysis.time, &query.analysis.key) else { return Ok(false) };
    if time.grouped_whole.is_empty() || !key.grouped_whole.is_empty() {
        return Ok(false);
    }
    let tables = query.reads.tables.iter().filter(|input| input.is_named && !input.is_view);
    let is_grouped =
        |input: &&Input| time.grouped_whole.iter().any(|name| name.may_be(&input.relation));
    let (grouped, others): (Vec<&Input>, Vec<&Input>) = tables.partition(is_grouped);
    Ok(bytes_of(session, &grouped)? > bytes_of(session, &others)?)
}

fn bytes_of(session: &mut Session, tables: &[&Input]) -> RunResult<u64> {
    let mut total: u64 = 0;
    for table in tables {
        match session.engine.table_bytes(session, &table.relation) {
            Err(error) if error.fault != Fault::User => return Err(error.into()),
            bytes => total = total.saturating_add(bytes.ok().flatten().unwrap_or(0)),
        }
    }
    Ok(total)
}

/// Whether the model's own window is on the column that our filter would bound, of its only input.
fn takes_window_there(model: &Model, query: &Query) -> bool {
    let analysis = &query.analysis;
    model.form == Form::Windowed
        && analysis.window_limits_time
        && analysis.drift.is_none()
        && query.reads.tables.len() == 1
}

/// The column by which a cut by time prunes `table`, and the margin.
fn bound_on(query: &Query, table: &Relation) -> Option<(String, u64)> {
    let cut = query.analysis.time.as_ref().ok()?;
    let column = cut.inputs().into_iter().find(|input| input.table.may_be(table))?.column?;
    let margin = margin_days(cut, table, &column)?;
    Some((column, margin))
}

fn margin_days(cut: &TimeCut, table: &Relation, column: &str) -> Option<u64> {
    let [from, until] = WHOLE_YEARS;
    let (first, last) = cut.reach(table, column, from, until)?;
    let extra = last.duration_since(first) - until.duration_since(from);
    Some(u64::try_from(extra.as_hours()).unwrap_or(0).div_ceil(24))
}

/// What follows "each chunk reads".
pub(super) fn in_words(inputs: &[InputCost], has_gap: bool) -> String {
    let names = |read: Read| {
        let tables = inputs.iter().filter(|input| input.read == read);
        tables.map(|input| format!("`{}`", input.table)).collect::<Vec<_>>().join(", ")
    };
    let mut parts: Vec<String> = inputs.iter().filter_map(pruned_in_words).collect();
    let is_pruned = !parts.is_empty();
    for (read, words) in [(Read::Whole, "all of"), (Read::Unknown, "what its SQL asks of")] {
        let tables = names(read);
        parts.extend((!tables.is_empty()).then(|| format!("{words} {tables}")));
    }
    parts.extend(has_gap.then(|| "whatever its SQL reads unseen".into()));
    match (parts.is_empty(), is_pruned) {
        (true, _) => "no table".into(),
        (_, false) => parts.join(", and "),
        (_, true) => parts.join(", and ") + "; pruning takes an index or partitions",
    }
}

fn pruned_in_words(input: &InputCost) -> Option<String> {
    let margin = match input.margin_days {
        0 => String::new(),
        1 => " with a margin of 1 day".into(),
        days => format!(" with a margin of {days} days"),
    };
    Some(format!("`{}` pruned by `{}`{margin}", input.table, input.column.as_ref()?))
}
