//! DuckDB keeps the case of a name, but ignores it (for ASCII letters) when it compares.

use std::collections::BTreeSet;

use super::engine_type::DuckDb;
use super::fault;
use crate::sql::{Relation, literal, subquery};
use crate::warehouse::dialect::standard_type;
use crate::warehouse::dialect::{all_of, columns, columns_by_select};
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Dialect, Driver, DriverError, Fault, Habits,
    Reason, Rows, Spelling, SqlResult,
};

/// The condition that picks `relation` from a catalog function, whose column of names is `name`.
pub(super) fn is_relation(name: &str, relation: &Relation) -> String {
    format!("{} and {}", in_schema(relation), has_name(name, &relation.name))
}

pub fn has_name(column: &str, name: &str) -> String {
    format!("lower({column}) = lower({})", literal(name))
}

pub fn in_schema(beside: &Relation) -> String {
    let database = match &beside.database {
        Some(database) => has_name("database_name", database),
        None => "database_name = current_database()".into(),
    };
    format!("{database} and {}", has_name("schema_name", &beside.schema))
}

fn describe_sql(query: &str) -> String {
    format!("describe select * from {}", subquery(query))
}

/// The query that `columns` sends for each of `tables`, with its answer.
pub fn survey(
    connection: &mut dyn Connection,
    tables: &[Relation],
) -> SqlResult<Vec<(String, Rows)>> {
    let mut answers = Vec::new();
    for schema in tables.iter().map(|table| table.sibling("")).collect::<BTreeSet<_>>() {
        let tables = tables.iter().filter(|table| table.sibling("") == schema);
        let names: Vec<_> = tables.map(|table| literal(&table.name)).collect();
        let found = connection.query(&format!(
            "select table_name, column_name, data_type from duckdb_columns() \
             where {} and table_name in ({}) order by table_name, column_index",
            in_schema(&schema),
            names.join(", ")
        ))?;
        for of_one in found.rows.chunk_by(|a, b| a[0] == b[0]) {
            let table = schema.sibling(of_one[0][0].clone().unwrap_or_default());
            let rows = of_one.iter().map(|row| row[1..].to_vec()).collect();
            answers
                .push((describe_sql(&all_of(&DuckDb, &table)), Rows { rows, ..Rows::default() }));
        }
    }
    Ok(answers)
}

impl Dialect for DuckDb {}

impl Spelling for DuckDb {
    fn name(&self) -> &'static str {
        "DuckDB"
    }

    fn name_key(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn respelled(&self, sql: String) -> String {
        crate::sql::scan::Lexicon::Postgres.respell(sql)
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(name.into())
    }

    fn can_group(&self, data_type: &str) -> bool {
        !matches!(data_type, "JSON" | "VARIANT" | "GEOMETRY")
    }
}

impl CatalogQueries for DuckDb {
    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        let list = |kind: &str| {
            let named =
                name.map(|name| format!(" and {}", has_name(&format!("{kind}_name"), name)));
            format!(
                "select {kind}_name, upper('{kind}') from duckdb_{kind}s() where {}{}",
                in_schema(beside),
                named.unwrap_or_default()
            )
        };
        format!("{} union all {}", list("table"), list("view"))
    }

    fn columns_sql(&self, relation: &Relation) -> String {
        format!(
            "select column_name, data_type from duckdb_columns() where {} and {} \
             order by column_index",
            in_schema(relation),
            has_name("table_name", &relation.name)
        )
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        format!("select 1 from duckdb_schemas() where {}", in_schema(beside))
    }

    fn views_sql(&self, _relation: &Relation) -> String {
        "select schema_name, view_name, sql from duckdb_views() where not internal".into()
    }
}

impl Catalog for DuckDb {
    /// `duckdb_columns()` reads every table's, so it is asked only about what has no quicker answer.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        columns_by_select(self, connection, relation)
    }

    /// Older Python clients give only a rough type for the columns of a result.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        Ok(columns(connection.query(&describe_sql(query))?))
    }
}

impl Driver for DuckDb {
    fn fault(&self, error: &DriverError) -> Fault {
        fault::of(&error.kind, &error.message)
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        (error.kind == "NotImplementedException").then_some(Reason::Unsupported)
    }
}

impl Habits for DuckDb {
    fn default_strategy(&self) -> &'static str {
        "delete+insert"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        let name = match written {
            "text" | "string" | "varchar" => "varchar",
            "timestamptz" | "timestamp with time zone" => "timestamp with time zone",
            "timestamp" | "hugeint" | "double" => written,
            _ => standard_type(written)?,
        };
        Some(name.to_uppercase())
    }
}
