//! Trino, Presto and Treasure Data, which allows look-ups through `information_schema` alone.

use jiff::civil::DateTime;

use super::{Trino, fault};
use crate::sql::time::TimeType;
use crate::sql::{Relation, literal};
use crate::warehouse::dialect::standard_type;
use crate::warehouse::dialect::{columns, columns_by_select, standard_time_literal};
use crate::warehouse::statements::no_rows_of;
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Dialect, Driver, DriverError, Fault, Habits,
    Reason, RelationKind, Spelling, SqlResult,
};

impl Dialect for Trino {}

impl Spelling for Trino {
    fn name(&self) -> &'static str {
        "Trino"
    }

    fn stored_name(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn stored_column_name(&self, name: &str, _: bool) -> Option<String> {
        Some(name.to_lowercase())
    }

    /// A cast would round to milliseconds.
    fn time_literal(&self, value: DateTime, kind: TimeType) -> String {
        match kind {
            TimeType::Timestamptz => {
                value.strftime("timestamp '%Y-%m-%d %H:%M:%S%.f UTC'").to_string()
            }
            _ => standard_time_literal(value, kind),
        }
    }

    fn type_alias(&self, name: &str) -> Option<&'static str> {
        match name {
            "STRING" => Some("varchar"),
            "FLOAT" => Some("double"),
            _ => None,
        }
    }

    fn as_text(&self, value: &str, data_type: &str) -> String {
        match data_type.split('(').next().unwrap_or_default() {
            "json" => format!("json_format({value})"),
            "array" | "map" | "row" => format!("json_format(cast({value} as json))"),
            "varbinary" => format!("to_hex({value})"),
            _ => format!("cast({value} as varchar)"),
        }
    }
}

impl CatalogQueries for Trino {
    /// Bare comparisons, which Trino hands to the connector. With `lower`, it lists the whole catalog.
    fn catalog_filter(&self, beside: &Relation, name: Option<&str>) -> String {
        let is = |column, name| format!("{column} = {}", literal(&self.stored_name(name)));
        let table = name.map(|name| format!(" and {}", is("table_name", name)));
        is("table_schema", &beside.schema) + &table.unwrap_or_default()
    }
}

impl Catalog for Trino {
    /// `information_schema` takes several times as long to answer.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        match self.has_metadata {
            true => columns_by_select(self, connection, relation),
            false => Ok(columns(connection.query(&self.columns_sql(relation))?)),
        }
    }

    /// The protocol writes `decimal(9, 2)` where the catalog has `decimal(9,2)`.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        let mut columns = connection.query(&no_rows_of(query))?.columns;
        for Column { data_type, .. } in &mut columns {
            for digit in 0..10 {
                *data_type = data_type.replace(&format!(", {digit}"), &format!(",{digit}"));
            }
        }
        Ok(columns)
    }

    /// The catalog lists a materialized view as a table.
    fn drop_relation(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
        kind: RelationKind,
    ) -> SqlResult<()> {
        let mut drop_as = |kind: RelationKind| {
            connection.execute(&format!("drop {} {}", kind.keyword(), relation.sql())).map(drop)
        };
        match drop_as(kind) {
            Err(error) if kind == RelationKind::Table && error.fault == Fault::User => {
                drop_as(RelationKind::MaterializedView).map_err(|_| error)
            }
            outcome => outcome,
        }
    }
}

impl Driver for Trino {
    fn fault(&self, error: &DriverError) -> Fault {
        match &error.code {
            Some(name) => fault::of(name, &error.message),
            None if error.is_about_the_connection() => Fault::Lost,
            None => Fault::User,
        }
    }

    fn reason(&self, error: &DriverError) -> Option<Reason> {
        fault::reason(error.code.as_deref()?, &error.message)
    }
}

impl Habits for Trino {
    fn default_strategy(&self) -> &'static str {
        "append"
    }

    fn reported_type(&self, written: &str) -> Option<String> {
        let name = match written {
            "varchar" | "double" => written,
            _ => standard_type(written)?,
        };
        Some(name.into())
    }
}
