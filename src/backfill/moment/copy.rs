//! Inputs that cannot be pinned are copied into one work table. One statement fills it, so it is of one
//! moment however busy they are; it holds no rows in memory, so it fits where the model's query may not.

use indicatif::DecimalBytes;

use super::CutQuery;
use super::digest::DigestScope;
use super::pin::Pin;
use crate::backfill::error::{RunError, RunResult};
use crate::backfill::session::Session;
use crate::sql::Relation;
use crate::sql::time::TimeRange;
use crate::warehouse::{Column, Fault, find};

/// Says which input a row of the copy is of.
const INPUT: &str = "input_number";

/// Copies what `pin` lacks into `table`, and has it read that. With `times`, the copy has only the rows and
/// the columns that the chunks of those times read.
pub(super) fn fill(
    session: &mut Session,
    pin: &mut Pin,
    table: &Relation,
    cut: CutQuery,
    times: Option<&[TimeRange]>,
) -> RunResult<()> {
    if cut.query.reads.gap.is_some() {
        return Err(RunError::needs_one_query(
            "its inputs are not all known, and cannot be pinned",
        ));
    }
    if !pin.has_versions() {
        pin.let_go();
    }
    copy_unpinned(session, pin, table, cut, times)?;
    // The pinned inputs and the copy are of one moment only if those have stood still meanwhile.
    if pin.has_moved(session)? {
        pin.let_go();
        copy_unpinned(session, pin, table, cut, times)?;
    }
    Ok(())
}

fn copy_unpinned(
    session: &mut Session,
    pin: &mut Pin,
    table: &Relation,
    cut: CutQuery,
    times: Option<&[TimeRange]>,
) -> RunResult<()> {
    let engine = session.engine;
    let inputs =
        cut.query.reads.tables.iter().filter(|input| pin.unpinned().contains(&input.relation));
    let scopes: Vec<DigestScope> = inputs
        .map(|input| {
            times.map_or_else(
                || DigestScope::all_of(input),
                |times| DigestScope::of(cut, input, times),
            )
        })
        .collect();
    if let Some(scope) = scopes.iter().find(|scope| scope.input.columns.is_empty()) {
        return Err(RunError::needs_one_query(format!(
            "{} can be neither pinned nor copied",
            scope.input.relation
        )));
    }
    let name_of = |nth: usize, at: usize| engine.quote(&column_name(nth, at));
    let rows_of = |(own, scope): (usize, &DigestScope)| {
        let mut values = vec![format!("{own} as {}", engine.quote(INPUT))];
        for (nth, other) in scopes.iter().enumerate() {
            values.extend(other.columns.iter().enumerate().map(|(at, column)| match nth == own {
                true => format!("{} as {}", engine.quote(&column.name), name_of(nth, at)),
                false => format!("cast(null as {}) as {}", column.data_type, name_of(nth, at)),
            }));
        }
        let from = engine.relation_sql(&scope.input.relation);
        format!("select {} from {from} where {}", values.join(", "), scope.condition)
    };
    let query = scopes.iter().enumerate().map(rows_of).collect::<Vec<_>>().join("\nunion all\n");
    let names: Vec<String> = scopes.iter().map(|scope| scope.input.relation.to_string()).collect();
    let names = names.join(", ");

    session.env.info(&format!("Copying {names} to {table}, so that all chunks read one moment"));
    session.drop_table(table)?;
    let times =
        scopes.iter().enumerate().filter_map(|(nth, it)| Some(name_of(nth, it.time_column()?)));
    let order: Vec<String> = [engine.quote(INPUT)].into_iter().chain(times).collect();
    let made = engine.create_sorted(session, table, &query, &order).map_err(Into::into);
    let rows = made.and_then(|rows| rows.map_or_else(|| session.count(table, "true"), Ok));
    let rows = rows.map_err(|failure| match failure.fault {
        Some(Fault::User | Fault::TooBig) => RunError::needs_one_query(format!(
            "{names} cannot be copied: {}",
            failure.error.message
        )),
        _ => failure,
    })?;
    let size =
        engine.table_bytes(session, table)?.map(|bytes| format!(", {}", DecimalBytes(bytes)));
    session.env.info(&format!("The copy has {rows} rows{}", size.unwrap_or_default()));

    // The catalog of the copy may store a type in a wider one.
    let stored = session.columns(table)?;
    for (nth, scope) in scopes.iter().enumerate() {
        let value = |column: &Column| {
            let (name, data_type) = (engine.quote(&column.name), &column.data_type);
            let at = scope.columns.iter().position(|copied| copied.name == column.name);
            let is_same_type = |at| {
                find(&stored, &column_name(nth, at))
                    .is_some_and(|copy| copy.data_type == *data_type)
            };
            match at {
                Some(at) if is_same_type(at) => format!("{} as {name}", name_of(nth, at)),
                Some(at) => format!("cast({} as {data_type}) as {name}", name_of(nth, at)),
                // The SQL may name a column on which no row depends.
                None => format!("cast(null as {data_type}) as {name}"),
            }
        };
        let values: Vec<String> = scope.input.columns.iter().map(value).collect();
        let (values, copy, input) =
            (values.join(", "), engine.relation_sql(table), engine.quote(INPUT));
        pin.read_instead(
            &scope.input.relation,
            format!("(select {values} from {copy} where {input} = {nth})"),
        );
    }
    Ok(())
}

fn column_name(input: usize, column: usize) -> String {
    format!("input_{input}_column_{column}")
}
