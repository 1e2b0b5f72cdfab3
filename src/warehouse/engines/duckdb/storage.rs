//! How much of the file a table takes.

use crate::sql::{Relation, literal};
use crate::warehouse::{Connection, Fault, Rows, SqlResult};

/// The default, and the most that can be set.
const BLOCK_BYTES: u64 = 256 << 10;
/// A value that is still in the log has no block. It is listed twice, once for whether it is NULL.
const BYTES_OF_A_LOGGED_ENTRY: u64 = 4;

/// Gives a table's blocks, and its entries in the log. `count(distinct)` takes twice as long to set up.
const TOTALS: &str = "list_unique(list(nullif(block_id, -1))) + coalesce(sum(len(additional_block_ids)), 0), \
                      sum(count) filter (not persistent)";

/// DuckDB limits how deep a `union all` may be.
const MOST_TABLES_AT_ONCE: usize = 100;

fn segments(table: &Relation) -> String {
    format!("pragma_storage_info({})", literal(&table.sql()))
}

fn storage_sql(table: &Relation) -> String {
    format!("select {TOTALS} from {}", segments(table))
}

/// Small tables share blocks, so this is an upper bound. None for a view, or if there is no such table.
pub fn bytes_of(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<u64>> {
    let storage = connection.query(&storage_sql(table));
    let row = match storage {
        Err(error) if error.fault == Fault::User => return Ok(None),
        storage => storage?.texts().next().unwrap_or_default(),
    };
    let [blocks, logged] = [0, 1].map(|at| number(row.get(at).map(String::as_str)));
    let bytes = blocks * BLOCK_BYTES + logged * BYTES_OF_A_LOGGED_ENTRY;
    Ok(Some(bytes).filter(|bytes| *bytes > 0))
}

/// The query that `bytes_of` sends for each of `tables` that has rows, with its answer.
pub fn survey(
    connection: &mut dyn Connection,
    tables: &[Relation],
) -> SqlResult<Vec<(String, Rows)>> {
    let mut answers = Vec::new();
    for tables in tables.chunks(MOST_TABLES_AT_ONCE) {
        let of_one = |(nth, table)| {
            let columns = "block_id, additional_block_ids, count, persistent";
            format!("select {nth} as nth, {columns} from {}", segments(table))
        };
        let all = tables.iter().enumerate().map(of_one).collect::<Vec<_>>().join(" union all ");
        for mut row in
            connection.query(&format!("select nth, {TOTALS} from ({all}) group by nth"))?.rows
        {
            let table = &tables[number(row.remove(0).as_deref()) as usize];
            answers.push((storage_sql(table), Rows { rows: vec![row], ..Rows::default() }));
        }
    }
    Ok(answers)
}

fn number(text: Option<&str>) -> u64 {
    text.and_then(|text| text.parse().ok()).unwrap_or(0)
}
