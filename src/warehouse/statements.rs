//! Statements that most engines spell alike, given their own quoting.

use super::{Column, Connection, Spelling, SqlResult};
use crate::sql::{Relation, scan, subquery};

pub fn column_list(dialect: &(impl Spelling + ?Sized), columns: &[Column]) -> String {
    columns.iter().map(|column| dialect.quote(&column.name)).collect::<Vec<_>>().join(", ")
}

/// A query with the columns of `query` and no rows. With `limit 0` alone, Postgres would still compile it.
pub fn no_rows_of(query: &str) -> String {
    format!("select * from {} as model where false limit 0", subquery(query))
}

/// Of the schema of `beside`. It fails if the schema holds anything, except on Snowflake, which drops that too.
pub fn drop_empty_schema(dialect: &(impl Spelling + ?Sized), beside: &Relation) -> String {
    format!("drop schema if exists {} restrict", dialect.schema_sql(beside))
}

pub fn create_as(dialect: &(impl Spelling + ?Sized), table: &Relation, query: &str) -> String {
    format!("create table {} as {}", dialect.relation_sql(table), bare(query))
}

pub fn replace_view(dialect: &(impl Spelling + ?Sized), view: &Relation, query: &str) -> String {
    format!("create or replace view {} as {}", dialect.relation_sql(view), bare(query))
}

/// `query` as the end of a statement. The line break closes a final comment.
pub fn bare(query: &str) -> String {
    format!("{}\n", scan::without_final_semicolon(query).trim())
}

/// `kind` is `table` or `view`.
pub fn comment(
    dialect: &(impl Spelling + ?Sized),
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

pub fn execute_each(
    connection: &mut dyn Connection,
    statements: impl IntoIterator<Item = String>,
) -> SqlResult<()> {
    statements.into_iter().try_for_each(|statement| connection.execute(&statement).map(drop))
}
