//! Primary, unique and foreign keys. Redshift enforces none, and its planner trusts them all.

use super::Redshift;
use super::lookup::{oid, rows};
use crate::sql::{Relation, scan};
use crate::warehouse::{Catalog, Column, Connection, Fault, Spelling, SqlError, SqlResult, find};

const PRIMARY: &str = "PRIMARY KEY";

/// Each as it follows `add`.
fn of(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let query = format!(
        "select pg_get_constraintdef(k.oid) from pg_catalog.pg_constraint k \
         where k.conrelid = {} and k.contype in ('p', 'u', 'f') order by k.oid",
        oid(table)
    );
    Ok(rows(connection, &query)?.into_iter().map(|[key]| key).collect())
}

/// The tables whose foreign keys name `table`.
pub fn referrers(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let query = format!(
        "select distinct s.nspname, t.relname from pg_catalog.pg_constraint k \
         join pg_catalog.pg_class t on t.oid = k.conrelid \
         join pg_catalog.pg_namespace s on s.oid = t.relnamespace where k.confrelid = {}",
        oid(table)
    );
    Ok(rows::<2>(connection, &query)?.into_iter().map(|name| name.join(".")).collect())
}

/// The columns in the first parentheses of `key`, if all are among `columns`.
fn columns_of<'c>(key: &str, columns: &'c [Column]) -> Option<Vec<&'c Column>> {
    let tokens = scan::code(key).skip_while(|token| token.text != "(");
    let names = tokens.take_while(|token| token.text != ")").filter_map(|token| token.name());
    names.map(|name| find(columns, &name)).collect()
}

/// Gives the shadow the live table's keys. One that its rows break would make queries wrong, so that
/// is an error. Returns a remark for each that has lost a column.
pub fn carry_over(
    connection: &mut dyn Connection,
    live: &Relation,
    shadow: &Relation,
) -> SqlResult<Vec<String>> {
    let keys = of(connection, live)?;
    let mut remarks = Vec::new();
    if keys.is_empty() {
        return Ok(remarks);
    }
    let (present, columns) = (of(connection, shadow)?, Redshift.columns(connection, shadow)?);
    let has_primary_key = present.iter().any(|key| key.starts_with(PRIMARY));
    // The contract's primary key takes the place of the old one.
    for key in keys.iter().filter(|key| !(key.starts_with(PRIMARY) && has_primary_key)) {
        let Some(key_columns) = columns_of(key, &columns) else {
            remarks.push(format!(
                "{key} of {live} is left out, as the new table lacks a column of it"
            ));
            continue;
        };
        if !key.starts_with("FOREIGN") && has_repeats(connection, shadow, &key_columns)? {
            let words = format!("its rows break {key}, which Redshift trusts and does not check");
            return Err(SqlError::new(Fault::User, words));
        }
        if !present.contains(key) {
            connection.execute(&format!("alter table {} add {key}", shadow.sql()))?;
        }
    }
    Ok(remarks)
}

/// It groups by text, so that the planner cannot answer from a key that the table has already.
fn has_repeats(
    connection: &mut dyn Connection,
    table: &Relation,
    key: &[&Column],
) -> SqlResult<bool> {
    let text =
        |column: &&Column| Redshift.as_text(&Redshift.quote(&column.name), &column.data_type);
    let texts: Vec<String> = key.iter().map(|column| format!("'' || {}", text(column))).collect();
    let repeats = connection.query(&format!(
        "select 1 from {} where {} is not null group by {} having count(*) > 1 limit 1",
        table.sql(),
        texts.join(" is not null and "),
        texts.join(", ")
    ))?;
    Ok(!repeats.rows.is_empty())
}
