//! DuckDB keeps the case of a name, but ignores it (for ASCII letters) when it compares.

use super::{DuckDb, fault};
use crate::sql::{Relation, literal, subquery};
use crate::warehouse::dialect::columns;
use crate::warehouse::{Column, Connection, Dialect, DriverError, Fault, SqlResult};

pub fn is(column: &str, name: &str) -> String {
    format!("lower({column}) = lower({})", literal(name))
}

pub fn in_schema(beside: &Relation) -> String {
    let database = match &beside.database {
        Some(database) => is("database_name", database),
        None => "database_name = current_database()".into(),
    };
    format!("{database} and {}", is("schema_name", &beside.schema))
}

impl Dialect for DuckDb {
    fn name(&self) -> &'static str {
        "DuckDB"
    }

    fn has_transactions(&self) -> bool {
        true
    }

    fn name_key(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn can_group(&self, data_type: &str) -> bool {
        !matches!(data_type, "JSON" | "VARIANT" | "GEOMETRY")
    }

    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        let list = |kind: &str| {
            let named = name.map(|name| format!(" and {}", is(&format!("{kind}_name"), name)));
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
            is("table_name", &relation.name)
        )
    }

    /// `duckdb_columns()` reads every table's, so it is asked only about what has no quicker answer.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        let name = literal(&relation.sql());
        let quickly = format!("select name, type from pragma_table_info({name}) order by cid");
        let has_quote = relation.parts().any(|part| part.contains('"'));
        // It fails if there is no such table.
        let may_fail = connection.is_between_transactions();
        match (may_fail && !has_quote).then(|| connection.query(&quickly)) {
            Some(Ok(found)) => Ok(columns(found)),
            Some(Err(error)) if error.fault != Fault::User => Err(error),
            _ => Ok(columns(connection.query(&self.columns_sql(relation))?)),
        }
    }

    fn views_sql(&self, _relation: &Relation) -> String {
        "select schema_name, view_name, sql from duckdb_views() where not internal".into()
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        format!("select 1 from duckdb_schemas() where {}", in_schema(beside))
    }

    /// Older Python clients give only a rough type for the columns of a result.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        Ok(columns(connection.query(&format!("describe select * from {}", subquery(query)))?))
    }

    fn fault(&self, error: &DriverError) -> Fault {
        fault::of(&error.kind, &error.message)
    }
}
