//! A table's resource in BigQuery's API, which costs nothing to read.

use serde_json::{Value as Json, json};

use crate::sql::Relation;
use crate::warehouse::api::{self, items, text};
use crate::warehouse::{Column, Connection, Fault, SqlError, SqlResult};

pub(super) fn reference(table: &Relation) -> Json {
    json!({"projectId": table.database, "datasetId": table.schema, "tableId": table.name})
}

/// Null if there is no such table.
pub fn find(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Json> {
    api::ask(connection, "table", json!({"table": reference(table)}))
}

pub fn get(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Json> {
    match find(connection, table)? {
        Json::Null => Err(SqlError::new(Fault::User, format!("the table {table} does not exist"))),
        found => Ok(found),
    }
}

/// The resource of the dataset that `table` is in.
pub fn dataset(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Json> {
    api::ask(connection, "dataset", json!({"table": reference(table)}))
}

/// Of a table's resource, or of a dry run.
pub fn columns(found: &Json) -> Vec<Column> {
    let column =
        |pair: &Json| Column { name: text(&pair[0]).into(), data_type: text(&pair[1]).into() };
    items(&found["columns"]).map(column).collect()
}

pub fn patch(connection: &mut dyn Connection, table: &Relation, changes: Json) -> SqlResult<()> {
    if changes.as_object().is_none_or(|changes| changes.is_empty()) {
        return Ok(());
    }
    api::write(connection, "patch", json!({"table": reference(table), "changes": changes}))
}

/// What guards some of the table's rows or columns. An overwrite would remove it, and a shadow lacks it.
pub fn policy(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Option<String>> {
    let found = find(connection, table)?;
    if found["type"] != "TABLE" {
        return Ok(None);
    }
    if let Some(column) = guarded_column(&found["schema"]) {
        return Ok(Some(format!("its column `{column}` has a policy tag or a data policy")));
    }
    match api::ask(connection, "row_policies", json!({"table": reference(table)})) {
        Ok(policies) => Ok(items(&policies).next().map(|policy| {
            let name = text(&policy["rowAccessPolicyReference"]["policyId"]);
            format!("it has the row access policy {name}")
        })),
        Err(error) if error.fault == Fault::User => {
            let message =
                format!("the row access policies of {table} cannot be listed: {}", error.message);
            Err(SqlError { message, ..error })
        }
        Err(error) => Err(error),
    }
}

fn guarded_column(parent: &Json) -> Option<&str> {
    const GUARDS: [&str; 4] =
        ["policyTags", "dataPolicies", "dataPolicyList", "dataGovernanceTagsInfo"];
    items(&parent["fields"]).find_map(|field| {
        let is_guarded = GUARDS.iter().any(|guard| holds_a_value(&field[guard]));
        is_guarded.then(|| text(&field["name"])).or_else(|| guarded_column(field))
    })
}

/// A guard that was taken away leaves empty lists behind.
fn holds_a_value(json: &Json) -> bool {
    match json {
        Json::Null => false,
        Json::Array(all) => all.iter().any(holds_a_value),
        Json::Object(all) => all.values().any(holds_a_value),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_guard_on_a_column_is_seen() {
        for (guard, value, is_guarded) in [
            ("policyTags", json!({"names": ["t"]}), true),
            ("policyTags", json!({"names": []}), false),
            ("dataPolicies", json!([{"name": "p"}]), true),
            ("dataPolicyList", json!({"dataPolicies": [{"name": "p"}]}), true),
            ("dataGovernanceTagsInfo", json!({"dataGovernanceTags": {"1/pii": "yes"}}), true),
        ] {
            let schema =
                json!({"fields": [{"name": "user", "fields": [{"name": "mail", guard: value}]}]});
            assert_eq!(guarded_column(&schema), is_guarded.then_some("mail"), "{guard}");
        }
    }
}
