//! A table's comments and defaults, copied to the table that takes its place.

use super::DuckDb;
use super::dialect::is_relation;
use crate::sql::{Relation, quote};
use crate::warehouse::statements::comment;
use crate::warehouse::{Connection, Fault, SqlResult};

/// Returns a remark for each default that `incoming` cannot have.
pub fn copy(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
) -> SqlResult<Vec<String>> {
    let (old, new) = (is_relation("table_name", live), is_relation("table_name", incoming));
    let lacking = connection.query(&format!(
        "with pairs as (select new.column_name, old, new \
             from (from duckdb_columns() where {old}) as old join (from duckdb_columns() where {new}) as new \
             on lower(old.column_name) = lower(new.column_name)) \
         select 'comment', '', comment from duckdb_tables() where {old} and comment <> '' \
             and exists (select 1 from duckdb_tables() where {new} and comment is null) \
         union all select 'comment', column_name, old.comment from pairs where old.comment <> '' and new.comment is null \
         union all select 'default', column_name, old.column_default from pairs \
             where old.column_default is not null and new.column_default is null order by all desc"
    ))?;
    let mut remarks = Vec::new();
    for row in lacking.texts() {
        let (column, text) = (&row[1], &row[2]);
        if row[0] == "comment" {
            let column = Some(column.as_str()).filter(|column| !column.is_empty());
            connection.execute(&comment(&DuckDb, "table", incoming, column, text))?;
            continue;
        }
        let change = format!("alter column {} set default {text}", quote(column));
        match connection.execute(&format!("alter table {} {change}", incoming.sql())) {
            // The catalog gives a generated column's expression as its default.
            Err(error) if error.fault == Fault::User => {
                let cause = error.message.lines().next().unwrap_or_default();
                remarks.push(format!("the default of {column} is left out: {cause}"));
            }
            outcome => drop(outcome?),
        }
    }
    Ok(remarks)
}
