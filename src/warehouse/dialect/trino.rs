//! Trino, Presto and Treasure Data, which allows look-ups through `information_schema` alone.

use super::Dialect;
use crate::sql::{Relation, literal};

pub struct Trino;

impl Dialect for Trino {
    fn name(&self) -> &'static str {
        "Trino"
    }

    fn stored_name(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn as_text(&self, value: &str, data_type: &str) -> String {
        match data_type.split('(').next().unwrap_or_default() {
            "json" => format!("json_format({value})"),
            "array" | "map" | "row" => format!("json_format(cast({value} as json))"),
            "varbinary" => format!("to_hex({value})"),
            _ => format!("cast({value} as varchar)"),
        }
    }

    /// Bare comparisons, which Trino hands to the connector. With `lower`, it lists the whole catalog.
    fn catalog_filter(&self, beside: &Relation, name: Option<&str>) -> String {
        let is = |column, name| format!("{column} = {}", literal(&self.stored_name(name)));
        let table = name.map(|name| format!(" and {}", is("table_name", name)));
        is("table_schema", &beside.schema) + &table.unwrap_or_default()
    }
}
