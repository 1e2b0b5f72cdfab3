//! Views. Snowflake stores their columns, and refuses to read one whose query gives more or fewer.

use super::{Snowflake, show};
use crate::sql::{Relation, scan, subquery};
use crate::warehouse::statements::bare;
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{Catalog, Column, Connection, Spelling, SqlResult, ViewChange};

pub fn query_of(connection: &mut dyn Connection, view: &Relation) -> SqlResult<Option<String>> {
    let found = show::one(connection, "views", view)?;
    Ok(found.and_then(|view| query_in(view.get("text")).map(str::to_owned)))
}

/// What follows the first `as` of a `create view` statement.
fn query_in(statement: &str) -> Option<&str> {
    let word = scan::code(statement).find(|token| token.is_word("as"))?;
    Some(scan::without_final_semicolon(&statement[word.span().end..]).trim())
}

pub fn replace(connection: &mut dyn Connection, change: &ViewChange) -> SqlResult<()> {
    let (mut secure, mut options) = ("", String::new());
    if let Some(had) = show::one(connection, "views", &change.view)? {
        secure = if had.is("is_secure") { "secure " } else { "" };
        options = " copy grants".into();
        if !had.get("comment").is_empty() {
            options += &format!(" comment = {}", Snowflake.literal(had.get("comment")));
        }
    }
    let (view, query) = (Snowflake.relation_sql(&change.view), bare(&change.query));
    connection
        .execute(&format!("create or replace {secure}view {view}{options} as {query}"))
        .map(drop)
}

/// Names the views that work now, and would not if `live` had the columns `after`.
pub fn broken_by(
    connection: &mut dyn Connection,
    live: &Relation,
    after: &[Column],
    replaced_views: &[Relation],
) -> SqlResult<Vec<String>> {
    let before = &Snowflake.columns(connection, live)?;
    let mut broken = Vec::new();
    if before.is_empty() || before == after {
        return Ok(broken);
    }
    let change = ColumnChange { dialect: &Snowflake, table: live, before, after, replaced_views };
    let key = |view: &Relation| Snowflake.name_key(&view.to_string());
    for view in Snowflake.dependants(connection, live)? {
        let is_replaced = replaced_views.iter().any(|other| key(other) == key(&view));
        let Some(query) = query_of(connection, &view)?.filter(|_| !is_replaced) else { continue };
        if let Some(breakage) = change.breakage(connection, &view, &query)? {
            broken.push(breakage);
        } else if names_given(connection, live, before, &query)
            != names_given(connection, live, after, &query)
        {
            broken.push(format!("the view {view} selects `*`, and would break on the new columns"));
        }
    }
    Ok(broken)
}

/// The names of the columns of `query` if `table` had `columns`. None if it cannot be told.
fn names_given(
    connection: &mut dyn Connection,
    table: &Relation,
    columns: &[Column],
    query: &str,
) -> Option<Vec<String>> {
    let null = |Column { name, data_type }: &Column| {
        format!("cast(null as {data_type}) as {}", Snowflake.quote(name))
    };
    let (name, nulls) = (
        Snowflake.quote_part(&table.name),
        columns.iter().map(null).collect::<Vec<_>>().join(", "),
    );
    let query = subquery(&scan::replace_relation(query, table, &name));
    let probe = format!("with {name} as (select {nulls}) select * from {query} as probed");
    let given = Snowflake.describe(connection, &probe).ok()?;
    Some(given.into_iter().map(|column| column.name).collect())
}
