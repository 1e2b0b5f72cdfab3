//! Views. Databricks stores their columns, and the schema and the settings of the session that made them.

use super::Databricks;
use super::catalog::definition;
use super::properties::pairs;
use super::table_metadata::TableMetadata;
use crate::sql::scan::NamePart;
use crate::sql::{Relation, scan};
use crate::warehouse::api::{names, text};
use crate::warehouse::connection::unless_rejected;
use crate::warehouse::names::{Location, Names, Splice, WrittenName};
use crate::warehouse::statements::bare;
use crate::warehouse::view_policies::has_no_policy;
use crate::warehouse::view_probe::ColumnChange;
use crate::warehouse::{
    Catalog, Column, Connection, Definitions, Fill, Spelling, SqlResult, ViewChange, find,
};

impl Definitions for Databricks {
    fn view_sql(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
    ) -> SqlResult<Option<String>> {
        let defined = unless_rejected(definition(connection, view))?.unwrap_or_default();
        let query = defined["view_text"].as_str().filter(|_| defined["type"] == "VIEW");
        Ok(query.map(|query| query.trim().to_owned()))
    }
}

impl Names for Databricks {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        let mut home = None;
        if let Some(view) = name.view.filter(|_| name.parts.len() < 3) {
            let defined = unless_rejected(definition(connection, view))?.unwrap_or_default();
            let [catalog, schema] = names(&defined["view_catalog_and_namespace"])[..] else {
                return Ok(Location::Unknown);
            };
            let (database, schema) = (Some(catalog.into()), schema.into());
            home = Some(Relation { database, schema, name: view.name.clone() });
        }
        let name = WrittenName { view: home.as_ref().or(name.view), ..*name };
        let fold = |part: &NamePart| self.stored_name(&part.text);
        name.locate_at_home(self, connection, "select current_catalog(), current_schema()", fold)
    }

    fn gives_same_rows(&self, connection: &mut dyn Connection, splice: &Splice) -> SqlResult<bool> {
        let defined = definition(connection, splice.view)?;
        let settings = ["view_creation_spark_configuration", "table_properties"];
        let mut settings = settings.iter().flat_map(|key| pairs(&defined[key]));
        if let Some((_, zone)) =
            settings.find(|(key, _)| key.ends_with("spark.sql.session.timeZone"))
        {
            let own = connection.query("select current_timezone()")?;
            let plain = |zone: &str| zone.trim_start_matches("Etc/").to_owned();
            if own.scalar().map(plain) != Some(plain(&zone)) {
                return Ok(false);
            }
        }
        let is_collated = !matches!(text(&defined["collation"]), "" | "UTF8_BINARY");
        Ok(!is_collated && has_no_policy(self, connection, splice)?)
    }
}

/// `create or replace` would take away the view's grants.
pub fn replace(connection: &mut dyn Connection, change: &ViewChange) -> SqlResult<()> {
    let ViewChange { view, query } = change;
    if Databricks.kind(connection, view)?.is_none() {
        return Databricks.create_view(connection, view, query);
    }
    let had = TableMetadata::of(connection, view)?;
    connection.execute(&format!(
        "alter view {} as {}",
        Databricks.relation_sql(view),
        bare(query)
    ))?;
    had.put_on(connection, view)
}

/// Names the views that work now, and would not if `live` had the columns `after`.
pub fn broken_by(
    connection: &mut dyn Connection,
    live: &Relation,
    before: &[Column],
    after: &[Column],
    replaced_views: &[Relation],
) -> SqlResult<Vec<String>> {
    let change = ColumnChange { dialect: &Databricks, table: live, before, after, replaced_views };
    let mut broken = change.broken_views(&Databricks, connection)?;
    let is_gone = |name: &str| find(before, name).is_some() && find(after, name).is_none();
    if !broken.is_empty() || !before.iter().any(|column| is_gone(&column.name)) {
        return Ok(broken);
    }
    let key = |view: &Relation| Databricks.name_key(&view.to_string());
    for view in Databricks.dependants(connection, live)? {
        let query =
            Databricks.respelled(Databricks.view_sql(connection, &view)?.unwrap_or_default());
        if replaced_views.iter().any(|other| key(other) == key(&view))
            || !scan::code(&query).any(|token| token.text == "*")
        {
            continue;
        }
        let columns = unless_rejected(Databricks.columns(connection, &view))?.unwrap_or_default();
        if let Some(Column { name, .. }) = columns.iter().find(|column| is_gone(&column.name)) {
            broken.push(format!("the view {view} selects `*`, and would break without `{name}`"));
        }
    }
    Ok(broken)
}
