//! What dbt does when a later run's columns are not those of the table.

use crate::error::{Error, Result};
use crate::warehouse::{Column, Dialect, find};

pub struct SchemaChange {
    /// Each follows `alter table NAME`.
    pub alterations: Vec<String>,
    pub written: Vec<Column>,
}

/// `mode` is the model's `on_schema_change`. A contract fixes the table's types.
pub fn between(
    dialect: &dyn Dialect,
    stored: &[Column],
    given: &[Column],
    mode: Option<&str>,
    has_contract: bool,
) -> Result<SchemaChange> {
    let only_in = |ours: &[Column], theirs: &[Column]| -> Vec<Column> {
        ours.iter().filter(|column| find(theirs, &column.name).is_none()).cloned().collect()
    };
    let (added, removed) = (only_in(given, stored), only_in(stored, given));
    let (mut widened, mut retyped) = (Vec::new(), Vec::new());
    for new in given.iter().filter(|_| !has_contract) {
        let Some(old) = find(stored, &new.name).filter(|old| old.data_type != new.data_type) else {
            continue;
        };
        match text_length(old).zip(text_length(new)) {
            Some((old, longest)) => widened.extend((longest > old).then_some(new)),
            None => retyped.push(new),
        }
    }

    let name = |column: &Column| dialect.quote(&column.name);
    let retype = |column: &Column| dialect.retyping(&column.name, &column.data_type);
    let add = |column: &Column| format!("add column {} {}", name(column), column.data_type);
    let mut alterations: Vec<String> = widened.into_iter().map(retype).collect();
    match mode {
        Some("append_new_columns") => alterations.extend(added.iter().map(add)),
        Some("sync_all_columns") => {
            alterations.extend(added.iter().map(add));
            alterations
                .extend(removed.iter().map(|column| format!("drop column {}", name(column))));
            alterations.extend(retyped.into_iter().map(retype));
        }
        Some("fail") => {
            if let Some(column) = added.iter().chain(&removed).chain(retyped).next() {
                let column = &column.name;
                return Err(Error::failed(format!(
                    "the column `{column}` is not as in the table, and on_schema_change is `fail`"
                )));
            }
        }
        _ => return Ok(SchemaChange { alterations, written: stored.to_vec() }),
    }
    Ok(SchemaChange { alterations, written: given.to_vec() })
}

/// The most characters that a column of text holds.
fn text_length(column: &Column) -> Option<u64> {
    let data_type = column.data_type.to_lowercase();
    let is_text = ["text", "varchar", "character varying", "string"]
        .iter()
        .any(|it| data_type.starts_with(it));
    let length = data_type.split(['(', ')']).nth(1).and_then(|length| length.parse().ok());
    (is_text && !data_type.ends_with(']')).then_some(length.unwrap_or(u64::MAX))
}
