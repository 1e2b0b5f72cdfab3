//! Trino's SQL, but for DDL and for the types of a result.

use jiff::civil::DateTime;

use super::engine_type::Athena;
use super::{create, denied, fault, glue};
use crate::sql::Relation;
use crate::sql::time::TimeType;
use crate::warehouse::engines::trino::TRINO;
use crate::warehouse::statements::no_rows_of;
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Dialect, Driver, DriverError, Fault, Fill, Habits,
    Reason, RelationKind, Rows, Spelling, SqlError, SqlResult, TableConfig,
};

fn backticked(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl Dialect for Athena {}

impl Spelling for Athena {
    fn name(&self) -> &'static str {
        "Athena"
    }

    fn stored_name(&self, name: &str) -> String {
        TRINO.stored_name(name)
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(name.to_lowercase())
    }

    /// It takes backticks, and no catalog.
    fn table_in_ddl(&self, table: &Relation) -> String {
        format!("{}.{}", self.schema_sql(table), backticked(&table.name))
    }

    fn schema_sql(&self, beside: &Relation) -> String {
        backticked(&beside.schema)
    }

    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        TRINO.time_literal(value, kind)
    }

    fn as_text(&self, value: &str, data_type: &str) -> String {
        TRINO.as_text(value, data_type)
    }
}

impl CatalogQueries for Athena {
    fn catalog_filter(&self, beside: &Relation, name: Option<&str>) -> String {
        TRINO.catalog_filter(beside, name)
    }

    /// Listing the views of every schema can take minutes, so this keeps to the table's own.
    fn views_sql(&self, relation: &Relation) -> String {
        format!("{} where {}", TRINO.views_sql(relation), self.catalog_filter(relation, None))
    }

    fn list_relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
        name: Option<&str>,
    ) -> SqlResult<Rows> {
        let Some(mut tables) = glue::tables(connection, beside)? else {
            return self.look_up(connection, &self.relations_sql(beside, name));
        };
        tables.retain(|table| name.is_none_or(|name| table.name == self.stored_name(name)));
        let row = |table: glue::GlueTable| {
            let kind = if table.is_view { "VIEW" } else { "BASE TABLE" };
            vec![Some(table.name), Some(kind.to_owned())]
        };
        Ok(Rows { rows: tables.into_iter().map(row).collect(), ..Rows::default() })
    }
}

impl Catalog for Athena {
    /// A result says `array` or `decimal` and no more, so a second query asks for the whole types.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        let empty = no_rows_of(query);
        let mut columns = connection.query(&empty)?.columns;
        let types: Vec<_> = columns
            .iter()
            .map(|column| format!("typeof(typed.{})", self.quote(&column.name)))
            .collect();
        let ask = format!(
            "select {} from (values 1) as one left join ({empty}) as typed on true",
            types.join(", ")
        );
        for (column, data_type) in columns.iter_mut().zip(connection.query(&ask)?.texts().flatten())
        {
            column.data_type = data_type;
        }
        Ok(columns)
    }

    /// Athena's default is a Hive table.
    fn create_table_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        create::table(connection, table, query, &TableConfig::default())
    }

    fn drop_relation(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
        kind: RelationKind,
    ) -> SqlResult<()> {
        if kind == RelationKind::Table {
            return self.drop_table(connection, relation);
        }
        let statement = format!("drop {} {}", kind.keyword(), self.relation_sql(relation));
        connection.execute(&statement).map(drop)
    }
}

impl Driver for Athena {
    fn driver(&self) -> Option<&'static str> {
        Some(include_str!("driver.py"))
    }

    fn fault(&self, error: &DriverError) -> Fault {
        fault::of_request(error)
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        denied::says_so(&error.message).then_some(Reason::Denied)
    }

    fn missing_grant(&self, _: &mut dyn Connection, _: &str, error: &SqlError) -> Option<String> {
        error.is_denied().then(|| denied::grant(&error.message))
    }
}

impl Habits for Athena {
    fn default_strategy(&self) -> &'static str {
        "insert_overwrite"
    }

    /// Glue holds Hive's names.
    fn reported_type(&self, written: &str) -> Option<String> {
        match written {
            "varchar" | "string" => Some("string".into()),
            "int" | "integer" => Some("int".into()),
            "bigint" | "boolean" | "date" | "double" => Some(written.into()),
            _ => None,
        }
    }

    fn scaffold_strategy(&self) -> &'static str {
        "merge"
    }
}
