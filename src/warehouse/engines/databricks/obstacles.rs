//! What stands in the way of a swap or a repair.

use serde_json::Value as Json;

use super::catalog::{definition, is_in_hive};
use super::pins::History;
use super::table_metadata::TableMetadata;
use super::{Databricks, views};
use crate::project::{Node, Project};
use crate::sql::{Relation, scan};
use crate::warehouse::api::{items, names, text};
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::{
    Catalog, Column, Connection, Fault, Obstacles, Spelling, SqlError, SqlResult, TableConfig,
};

const IN_HIVE: &str =
    "it is in the Hive metastore, and only Unity Catalog is supported; use --via-dbt";

impl Obstacles for Databricks {
    fn config_obstacles(&self, _: &Project, model: &Node) -> Vec<String> {
        let is_set = |key| !model.setting(key).is_null();
        let is_other = |key, usual| model.setting(key).as_str().is_some_and(|it| it != usual);
        let node = model.json();
        let mut columns = node["columns"].as_object().into_iter().flatten();
        let is_masked = |column: &Json| {
            [column, &column["config"]].iter().any(|it| !it["column_mask"].is_null())
        };
        applying([
            (is_in_hive(&model.relation()), IN_HIVE),
            (is_other("file_format", "delta"), "its `file_format` is not `delta`"),
            (
                model.setting("table_format") == "iceberg" || is_set("catalog_name"),
                "a shadow would not have its `table_format` or `catalog_name`",
            ),
            (
                is_set("location_root"),
                "its `location_root` gives its files a fixed place, which a shadow cannot have",
            ),
            (is_set("options"), "a shadow would not have its `options`"),
            (is_set("row_filter"), "its `row_filter` would not guard a shadow"),
            (columns.any(|(_, it)| is_masked(it)), "its `column_mask` would not guard a shadow"),
        ])
    }

    fn obstacles(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        new_columns: Option<&[Column]>,
        replaced_views: &[Relation],
    ) -> SqlResult<Vec<String>> {
        let mut found = to_new_rows(connection, live)?;
        let Some(after) = new_columns.filter(|_| found.is_empty()) else { return Ok(found) };
        let before = self.columns(connection, live)?;
        if before != after {
            found.extend(to_replacing(connection, live)?);
            found.extend(views::broken_by(connection, live, &before, after, replaced_views)?);
        }
        Ok(found)
    }

    fn layout_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        config: &TableConfig,
    ) -> SqlResult<Option<String>> {
        let mut had = TableMetadata::default();
        had.read_detail(connection, live)?;
        let wanted = names(config.setting("partition_by")).join(",").to_lowercase();
        let is_clustered = !config.setting("liquid_clustered_by").is_null()
            || *config.setting("auto_liquid_cluster") == true;
        let has_layout = is_clustered || !wanted.is_empty();
        if !has_layout || wanted.replace(['`', ' '], "") == had.partitioning.join(",") {
            return Ok(None);
        }
        Ok(joined(to_replacing(connection, live)?))
    }

    fn repair_obstacle(
        &self,
        connection: &mut dyn Connection,
        live: &Relation,
        _: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<String>> {
        Ok(joined(to_new_rows(connection, live)?))
    }

    /// A policy of a schema or a catalog is not listed for its tables, but forbids them time travel.
    fn hidden_rows(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        if is_in_hive(table) {
            return Ok(None);
        }
        let [filters, masks] = ["row_filters", "column_masks"]
            .map(|view| self.listing(view, table, Some(&table.name)));
        let listed = connection.query(&format!(
            "select concat('the row filter ', filter_name) from {filters} \
             union all select concat('the column mask ', mask_name) from {masks}"
        ))?;
        if let Some(policy) = listed.scalar() {
            return Ok(Some(format!("it has {policy}")));
        }
        let Some(history) = History::of(connection, table)? else { return Ok(None) };
        let mut can_read = |source: String| {
            let read = connection.query(&format!("select * from {source} limit 0"));
            unless_rejected(read).map(|rows| rows.is_some())
        };
        let is_guarded = !can_read(history.source(table))? && can_read(self.relation_sql(table))?;
        Ok(is_guarded.then(|| "it refuses time travel, as under a row filter or a mask".into()))
    }

    /// The service's own error names the missing privilege.
    fn ledger_grant(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn is_needed(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool> {
        Ok(!self.dependants(connection, table)?.is_empty())
    }
}

/// Why the rows of `table` cannot be deleted and inserted.
fn to_new_rows(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    if is_in_hive(table) {
        return Ok(vec![IN_HIVE.into()]);
    }
    let defined = definition(connection, table)?;
    let kind = text(&defined["type"]).to_lowercase().replace('_', " ");
    if !kind.starts_with("managed") && !kind.starts_with("external") {
        return Ok(vec![format!("it is a {kind}, and no plain table")]);
    }
    if !text(&defined["provider"]).eq_ignore_ascii_case("delta") {
        return Ok(vec!["it is not a Delta table".into()]);
    }
    let is_append_only =
        text(&defined["table_properties"]["delta.appendOnly"]).eq_ignore_ascii_case("true");
    let declared = declaration(connection, table)?;
    let generates =
        says(&declared, &["generated", "always"]) || says(&declared, &["generated", "by"]);
    Ok(applying([
        (is_append_only, "it has `delta.appendOnly`"),
        (generates, "it has an identity or generated column, which Databricks fills itself"),
    ]))
}

/// What `create or replace table` would lose, and a shadow cannot bring along.
fn to_replacing(connection: &mut dyn Connection, table: &Relation) -> SqlResult<Vec<String>> {
    let (defined, declared) = (definition(connection, table)?, declaration(connection, table)?);
    let listing = Databricks.listing("tables", table, Some(&table.name));
    let kind = connection.query(&format!("select table_type from {listing}"))?;
    let mut columns = items(&defined["columns"]);
    let formats = &defined["table_properties"]["delta.universalFormat.enabledFormats"];
    let lost = applying([
        (
            kind.scalar() != Some("MANAGED"),
            "its external location, or its source as a shallow clone",
        ),
        (says(&declared, &["primary", "key"]), "its primary key"),
        (says(&declared, &["foreign", "key"]), "its foreign key"),
        (columns.any(|column| !column["default"].is_null()), "its columns' defaults"),
        (!formats.is_null(), "its Iceberg reads"),
    ]);
    let obstacle = |it| format!("new columns or partitions need a replace, which would lose {it}");
    Ok(lost.iter().map(obstacle).collect())
}

/// For a change that shows only in the finished shadow, such as the length of a `varchar`.
pub fn require_replaceable(connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
    let obstacle = joined(to_replacing(connection, table)?);
    obstacle.map_or(Ok(()), |obstacle| Err(SqlError::new(Fault::User, obstacle)))
}

/// `information_schema` shows no identity or generated column.
fn declaration(connection: &mut dyn Connection, table: &Relation) -> SqlResult<String> {
    let shown =
        connection.query(&format!("show create table {}", Databricks.relation_sql(table)))?;
    Ok(Databricks.respelled(shown.scalar().unwrap_or_default().into()))
}

fn says(sql: &str, words: &[&str; 2]) -> bool {
    let code: Vec<_> = scan::code(sql).collect();
    code.windows(2).any(|pair| pair[0].is_word(words[0]) && pair[1].is_word(words[1]))
}

fn applying<const N: usize>(obstacles: [(bool, &str); N]) -> Vec<String> {
    obstacles.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| it.to_owned()).collect()
}

fn joined(obstacles: Vec<String>) -> Option<String> {
    (!obstacles.is_empty()).then(|| obstacles.join("\n"))
}
