//! A table's properties and tags, as they are read and written.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Databricks;
use crate::warehouse::api::{items, text};
use crate::warehouse::{Connection, Spelling, SqlResult};

pub type Pairs = BTreeMap<String, String>;

/// A clustering key may be a struct's field.
pub(super) fn listed(columns: &[String]) -> String {
    let path = |column: &String| {
        column
            .split('.')
            .map(|it| Databricks.quote(it.trim_matches('`')))
            .collect::<Vec<_>>()
            .join(".")
    };
    format!("({})", columns.iter().map(path).collect::<Vec<_>>().join(", "))
}

/// A config's mapping, or a result's `map`, which comes as a list of pairs.
pub fn pairs(map: &Json) -> Pairs {
    let as_text = |value: &Json| match value {
        Json::String(_) | Json::Null => text(value).to_owned(),
        other => other.to_string(),
    };
    let entries = map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    let listed = items(map).map(|pair| (as_text(&pair[0]), &pair[1]));
    entries.chain(listed).map(|(key, value)| (key, as_text(value))).collect()
}

pub fn assignments(pairs: &Pairs) -> String {
    let each = pairs
        .iter()
        .map(|(key, value)| format!("{} = {}", Databricks.literal(key), Databricks.literal(value)));
    format!("({})", each.collect::<Vec<_>>().join(", "))
}

/// Runs the statement that `create` makes of a `tblproperties` clause. Delta takes a space or a
/// comma in a column's name only with column mapping, which a live table may have been given by hand.
pub fn with_any_names(
    connection: &mut dyn Connection,
    mut properties: Pairs,
    create: impl Fn(&str) -> String,
) -> SqlResult<Option<u64>> {
    match connection.execute(&create(&properties_clause(&properties))) {
        Err(error) if error.message.contains("[DELTA_INVALID_CHARACTERS_IN_COLUMN_NAME") => {
            properties.insert("delta.columnMapping.mode".into(), "name".into());
            connection.execute(&create(&properties_clause(&properties)))
        }
        outcome => outcome,
    }
}

pub fn properties_clause(properties: &Pairs) -> String {
    match properties.is_empty() {
        true => String::new(),
        false => format!(" tblproperties {}", assignments(properties)),
    }
}
