//! Statements that most engines spell alike, given their own quoting.

use super::{Column, Connection, Dialect, Engine, Exchange, SqlResult};
use crate::sql::{Relation, scan, subquery};

pub fn column_list(dialect: &(impl Dialect + ?Sized), columns: &[Column]) -> String {
    columns.iter().map(|column| dialect.quote(&column.name)).collect::<Vec<_>>().join(", ")
}

/// A query with the columns of `query` and no rows.
pub fn no_rows_of(query: &str) -> String {
    format!("select * from {} as model limit 0", subquery(query))
}

/// Of the schema of `beside`. It fails if the schema holds anything, where Snowflake's default would drop that too.
pub fn drop_empty_schema(dialect: &(impl Dialect + ?Sized), beside: &Relation) -> String {
    format!("drop schema if exists {} restrict", dialect.schema_sql(beside))
}

pub fn create_as(
    dialect: &(impl super::Spelling + ?Sized),
    table: &Relation,
    query: &str,
) -> String {
    format!("create table {} as {}", dialect.relation_sql(table), bare(query))
}

pub fn replace_view(dialect: &(impl Dialect + ?Sized), view: &Relation, query: &str) -> String {
    format!("create or replace view {} as {}", dialect.relation_sql(view), bare(query))
}

/// `query` as the end of a statement. The line break closes a final comment.
pub fn bare(query: &str) -> String {
    format!("{}\n", scan::without_final_semicolon(query).trim())
}

/// `kind` is `table` or `view`.
pub fn comment(
    dialect: &(impl Dialect + ?Sized),
    kind: &str,
    relation: &Relation,
    column: Option<&str>,
    text: &str,
) -> String {
    let (relation, text) = (dialect.relation_sql(relation), dialect.literal(text));
    match column {
        Some(column) => format!("comment on column {relation}.{} is {text}", dialect.quote(column)),
        None => format!("comment on {kind} {relation} is {text}"),
    }
}

/// The one or two renames of an exchange.
pub fn renames(engine: &(impl Engine + ?Sized), exchange: &Exchange) -> Vec<String> {
    let Exchange { live, incoming, old } = exchange;
    let retire = old.iter().map(|old| engine.rename(live, old));
    retire.chain([engine.rename(incoming, live)]).collect()
}

/// For a swap that overwrites the live table: whether its rows are neither the old table's nor the incoming one's.
pub fn has_late_writes(
    engine: &impl Engine,
    connection: &mut dyn Connection,
    exchange: &Exchange,
) -> SqlResult<bool> {
    let mut digest = |table: &Relation| {
        let checksum = engine.checksum(&engine.columns(connection, table)?);
        let query = format!("select count(*), {checksum} from {}", engine.relation_sql(table));
        connection.query(&query).map(|found| found.rows)
    };
    let now = digest(&exchange.live)?;
    for other in exchange.old.iter().chain([&exchange.incoming]) {
        if digest(other)? == now {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn execute_each(
    connection: &mut dyn Connection,
    statements: impl IntoIterator<Item = String>,
) -> SqlResult<()> {
    statements.into_iter().try_for_each(|statement| connection.execute(&statement).map(drop))
}
