//! Glue's list of tables, which comes at once and for free, where `information_schema` is a query in the queue.

use serde_json::{Value as Json, json};

use super::Athena;
use crate::sql::Relation;
use crate::warehouse::api::{self, items, text};
use crate::warehouse::{Connection, Spelling, SqlResult};

#[derive(Default)]
pub struct GlueTable {
    pub name: String,
    pub is_view: bool,
    pub is_iceberg: bool,
    /// Empty if it has none.
    pub location: String,
}

/// Those in the schema of `beside`. None if that is in another catalog.
pub fn tables(
    connection: &mut dyn Connection,
    beside: &Relation,
) -> SqlResult<Option<Vec<GlueTable>>> {
    if !beside.database.as_ref().is_none_or(|it| it.eq_ignore_ascii_case("awsdatacatalog")) {
        return Ok(None);
    }
    let schema = Athena.stored_name(&beside.schema);
    let found = api::ask(connection, "glue_tables", json!({"schema": schema}))?;
    let table = |found: &Json| GlueTable {
        name: text(&found["name"]).into(),
        is_view: found["type"] == "VIRTUAL_VIEW",
        is_iceberg: text(&found["format"]).eq_ignore_ascii_case("iceberg"),
        location: text(&found["location"]).into(),
    };
    Ok(Some(items(&found).map(table).collect()))
}
