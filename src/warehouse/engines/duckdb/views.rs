//! Views. They are bound anew by each query, so a swap can break one without any error.

use super::DuckDb;
use super::dialect::{in_schema, is_relation};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::statements::{comment, execute_each, replace_view};
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{Catalog, Column, Connection, SqlResult, ViewChange, find};

/// It asks for the whole schema's, so that a plan of many tables asks once.
pub fn query_of(connection: &mut dyn Connection, view: &Relation) -> SqlResult<Option<String>> {
    let all = format!("select view_name, sql from duckdb_views() where {}", in_schema(view));
    let own = connection.query(&all)?.texts().find(|row| row[0].eq_ignore_ascii_case(&view.name));
    Ok(own.and_then(|row| query_in(&row[1])))
}

/// The query in a `create view` statement, under the names that it gives to the columns.
fn query_in(statement: &str) -> Option<String> {
    let keyword = scan::code(statement).find(|token| token.is_word("as"))?;
    let (head, rest) = statement.split_at(keyword.start);
    let query = scan::without_final_semicolon(&rest[keyword.text.len()..]).trim();
    Some(match scan::code(head).find(|token| token.text == "(") {
        Some(names) => {
            format!("select * from {} as named {}", subquery(query), head[names.start..].trim())
        }
        None => query.to_owned(),
    })
}

/// `create or replace` forgets the comments.
pub fn replace(connection: &mut dyn Connection, change: &ViewChange) -> SqlResult<()> {
    let view = &change.view;
    let comments = connection.query(&format!(
        "select '', comment from duckdb_views() where {} and comment <> '' \
         union all select column_name, comment from duckdb_columns() where {} and comment <> ''",
        is_relation("view_name", view),
        is_relation("table_name", view)
    ))?;
    connection.execute(&replace_view(&DuckDb, view, &change.query))?;
    if comments.rows.is_empty() {
        return Ok(());
    }
    let columns = DuckDb.describe(connection, &change.query)?;
    let restore = comments.texts().filter_map(|row| {
        let column = if row[0].is_empty() { None } else { Some(&*find(&columns, &row[0])?.name) };
        Some(comment(&DuckDb, "view", view, column, &row[1]))
    });
    execute_each(connection, restore)
}

/// Names the views that work now, and would not if `live` had the columns `after`.
pub fn broken_by(
    connection: &mut dyn Connection,
    live: &Relation,
    after: &[Column],
    replaced_views: &[Relation],
) -> SqlResult<Vec<String>> {
    let before = &DuckDb.columns(connection, live)?;
    let change = ColumnChange { dialect: &DuckDb, table: live, before, after, replaced_views };
    let mut broken = Vec::new();
    if !change.only_adds() {
        for view in DuckDb.dependants(connection, live)? {
            let query = query_of(connection, &view)?.unwrap_or_default();
            broken.extend(change.breakage(connection, &view, &query)?);
        }
    }
    Ok(broken)
}
