//! Indexes, which must be dropped before a rename and made again after it.

use super::DuckDb;
use super::dialect::is_relation;
use crate::sql::{Relation, scan};
use crate::warehouse::{Catalog, Connection, SqlResult, find};

pub struct Index {
    name: Relation,
    sql: String,
    /// Whether the incoming table has all of its columns.
    fits: bool,
}

impl Index {
    pub fn drop_sql(&self) -> String {
        format!("drop index {}", self.name.sql())
    }

    pub fn create_sql(&self) -> Option<String> {
        self.fits.then(|| self.sql.clone())
    }

    pub fn remark(&self) -> Option<String> {
        let name = &self.name.name;
        (!self.fits).then(|| {
            format!("the index {name} is left out: the new table lacks one of its columns")
        })
    }
}

pub fn of(
    connection: &mut dyn Connection,
    live: &Relation,
    incoming: &Relation,
) -> SqlResult<Vec<Index>> {
    let table = is_relation("table_name", live);
    let found =
        connection.query(&format!("select index_name, sql from duckdb_indexes() where {table}"))?;
    if found.rows.is_empty() {
        return Ok(Vec::new());
    }
    let (had, has) = (DuckDb.columns(connection, live)?, DuckDb.columns(connection, incoming)?);
    let index = |row: Vec<String>| {
        let listed = scan::code(&row[1]).skip_while(|token| token.text != "(");
        let is_lost = |name: String| find(&had, &name).is_some() && find(&has, &name).is_none();
        let fits = !listed.filter_map(|token| token.name()).any(is_lost);
        Index { name: live.sibling(&row[0]), sql: on_table(&row[1], live), fits }
    };
    Ok(found.texts().map(index).collect())
}

/// The catalog's `create index` names no database, and so would miss a table in an attached one.
fn on_table(statement: &str, table: &Relation) -> String {
    let mut from_on = scan::code(statement).skip_while(|token| !token.is_word("on"));
    let (on, after_name) =
        (from_on.next(), from_on.find(|token| token.text == "(" || token.is_word("using")));
    match on.zip(after_name) {
        Some((on, rest)) => {
            format!("{} {} {}", &statement[..on.span().end], table.sql(), &statement[rest.start..])
        }
        None => statement.to_owned(),
    }
}
