//! Athena deletes an Iceberg table's files as it drops it, and gives up on a large one after a minute.
//! Such a table is dropped as dbt-athena drops all: through Glue and S3.

use serde_json::json;

use super::{Athena, glue};
use crate::sql::Relation;
use crate::warehouse::{Connection, Fault, Spelling, SqlResult, api};

pub fn table(connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
    let statement = format!("drop table if exists {}", Athena.table_in_ddl(table));
    let Some(tables) = glue::tables(connection, table)? else {
        return connection.execute(&statement).map(drop);
    };
    let name = Athena.stored_name(&table.name);
    let Some(doomed) = tables.iter().find(|it| it.name == name) else { return Ok(()) };
    match connection.execute(&statement) {
        Err(error)
            if doomed.is_iceberg
                && matches!(error.fault, Fault::TooBig | Fault::User)
                && !error.is_denied() =>
        {
            let schema = Athena.stored_name(&table.schema);
            let folder = own_folder(doomed, &tables);
            api::write(
                connection,
                "drop",
                json!({"schema": schema, "name": name, "folder": folder}),
            )
        }
        outcome => outcome.map(drop),
    }
}

/// None if another table's files may lie in it, or it is a whole bucket.
fn own_folder(table: &glue::GlueTable, all: &[glue::GlueTable]) -> Option<String> {
    let folder_of = |table: &glue::GlueTable| {
        let path = table.location.split_once("://")?.1.trim_end_matches('/');
        Some(format!("{path}/"))
    };
    let own = folder_of(table).filter(|own| own.matches('/').count() > 1)?;
    let mut others = all.iter().filter(|other| other.name != table.name).filter_map(folder_of);
    others.all(|other| !other.starts_with(&own)).then_some(own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_go_only_from_a_folder_that_holds_no_other_table() {
        let all = [
            ("old", "s3://lake/shop/daily"),
            ("live", "s3://lake/shop/daily/7f3a/"),
            ("namesake", "s3://lake/shop/dail"),
            ("at_the_root", "s3://other/"),
            ("view", ""),
        ]
        .map(|(name, location)| glue::GlueTable {
            name: name.into(),
            location: location.into(),
            ..Default::default()
        });
        let folders = all.iter().map(|table| own_folder(table, &all).unwrap_or_default());
        assert_eq!(
            Vec::from_iter(folders),
            ["", "lake/shop/daily/7f3a/", "lake/shop/dail/", "", ""]
        );
    }
}
