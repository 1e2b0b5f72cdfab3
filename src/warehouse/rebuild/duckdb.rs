//! DuckDB: renames are transactional and views follow the name, but an indexed table cannot be renamed.

use super::design::comment;
use super::{Design, Exchange, Exclusion, Rebuild, column_list, create_table, rename_both};
use crate::project::Target;
use crate::sql::{Relation, literal, scan};
use crate::warehouse::{Column, Connection, SqlResult};

pub struct DuckDb;

impl Rebuild for DuckDb {
    fn exclusion(&self) -> Exclusion {
        Exclusion::FileLock
    }

    /// One query already uses every core, and chunks side by side would share one memory limit.
    fn default_threads(&self, _: &Target) -> usize {
        1
    }

    fn checksum(&self, columns: &[Column]) -> String {
        format!("cast(sum(hash(cast(row({}) as varchar))) as varchar)", column_list(columns))
    }

    fn create_empty(&self, table: &Relation, query: &str, design: &Design) -> Vec<String> {
        vec![create_table("table", table, query, design)]
    }

    fn prepare(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        incoming: &Relation,
    ) -> SqlResult<Vec<String>> {
        let comments = connection.query(&format!(
            "select null, comment from duckdb_tables() where {live} and comment <> '' \
             and exists (select 1 from duckdb_tables() where {incoming} and comment is null) \
             union all select column_name, comment from duckdb_columns() where {live} and comment <> '' \
             and column_name in (select column_name from duckdb_columns() where {incoming} and comment is null)",
            live = is(live),
            incoming = is(incoming),
        ))?;
        for row in comments.rows {
            connection.execute(&comment(
                incoming,
                row[0].as_deref(),
                row[1].as_deref().unwrap_or_default(),
            ))?;
        }
        let columns = connection.query(&format!(
            "select lower(column_name) from duckdb_columns() where {}",
            is(incoming)
        ))?;
        let columns: Vec<String> = columns.texts().flatten().collect();
        let lost = indexes(connection, live)?.into_iter().filter(|index| !index.fits(&columns));
        Ok(lost
            .map(|index| {
                format!(
                    "the index {} is left out: the new table lacks one of its columns",
                    index.name
                )
            })
            .collect())
    }

    fn exchange(&self, connection: &mut dyn Connection, tables: &Exchange) -> SqlResult<()> {
        let mut carried = indexes(connection, &tables.live)?;
        for index in &carried {
            connection
                .execute(&format!("drop index {}", tables.live.sibling(&index.name).sql()))?;
        }
        if !carried.is_empty() {
            let columns = format!(
                "select lower(column_name) from duckdb_columns() where {}",
                is(&tables.incoming)
            );
            let columns: Vec<String> = connection.query(&columns)?.texts().flatten().collect();
            carried.retain(|index| index.fits(&columns));
        }
        rename_both(self, connection, tables)?;
        carried.iter().try_for_each(|index| connection.execute(&index.sql).map(drop))
    }
}

struct Index {
    name: String,
    sql: String,
    /// The table's columns that it is built on, in lower case.
    columns: Vec<String>,
}

impl Index {
    fn fits(&self, columns: &[String]) -> bool {
        self.columns.iter().all(|column| columns.contains(column))
    }
}

fn indexes(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<Index>> {
    let found = connection
        .query(&format!("select index_name, sql from duckdb_indexes() where {}", is(table)))?;
    if found.rows.is_empty() {
        return Ok(Vec::new());
    }
    let all = connection
        .query(&format!("select lower(column_name) from duckdb_columns() where {}", is(table)))?;
    let all: Vec<String> = all.texts().flatten().collect();
    let index = |row: Vec<String>| {
        let listed = scan::code(&row[1]).skip_while(|token| token.text != "(");
        let columns = listed
            .filter_map(|token| Some(token.name()?.to_lowercase()))
            .filter(|name| all.contains(name));
        Index { name: row[0].clone(), columns: columns.collect(), sql: row[1].clone() }
    };
    Ok(found.texts().map(index).collect())
}

/// The condition that picks `table` from DuckDB's catalog functions.
fn is(table: &Relation) -> String {
    let database = table.database.as_deref().map_or("current_database()".into(), literal);
    format!(
        "lower(database_name) = lower({database}) and lower(schema_name) = lower({}) and lower(table_name) = lower({})",
        literal(&table.schema),
        literal(&table.name)
    )
}
