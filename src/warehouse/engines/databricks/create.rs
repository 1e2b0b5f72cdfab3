//! Makes a table as dbt-databricks would.

use super::Databricks;
use super::properties::{pairs, with_any_names};
use super::table_metadata::{TableMetadata, grant};
use crate::sql::Relation;
use crate::warehouse::api::names;
use crate::warehouse::statements::{execute_each, no_rows_of};
use crate::warehouse::{Connection, Spelling, SqlResult, TableConfig};

pub fn empty_table(
    connection: &mut dyn Connection,
    table: &Relation,
    query: &str,
    config: &TableConfig,
) -> SqlResult<()> {
    let name = Databricks.relation_sql(table);
    let layout = layout_of(config);
    with_any_names(connection, pairs(config.setting("tblproperties")), |properties| match &config
        .contract
    {
        Some(contract) => {
            let columns = contract.definitions(&Databricks, |it| it == "not null");
            format!("create table {name} ({columns}) using delta{layout}{properties}")
        }
        None => {
            format!("create table {name} using delta{layout}{properties} as {}", no_rows_of(query))
        }
    })?;
    let grants = config.grants.iter().map(|it| grant(&it.privilege, table, &it.grantee));
    execute_each(connection, grants)?;
    TableMetadata::configured(config).put_on(connection, table)
}

fn layout_of(config: &TableConfig) -> String {
    let list = |key| names(config.setting(key)).join(", ");
    match (list("partition_by"), list("liquid_clustered_by")) {
        (columns, _) if !columns.is_empty() => format!(" partitioned by ({columns})"),
        (_, columns) if !columns.is_empty() => format!(" cluster by ({columns})"),
        _ if *config.setting("auto_liquid_cluster") == true => " cluster by auto".into(),
        _ => String::new(),
    }
}
