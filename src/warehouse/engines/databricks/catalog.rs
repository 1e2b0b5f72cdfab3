//! Looking tables up: in `information_schema`, or as on Spark in the Hive metastore, which has none.

use serde_json::Value as Json;

use super::{Databricks, properties};
use crate::sql::Relation;
use crate::warehouse::dialect::all_of;
use crate::warehouse::engines::spark::Spark;
use crate::warehouse::statements::{bare, no_rows_of};
use crate::warehouse::{
    Catalog, CatalogQueries, Column, Connection, Definitions, Fault, Rows, Spelling, SqlError,
    SqlResult,
};

impl Databricks {
    /// What follows `from` for the rows of a view of `information_schema` that are about the
    /// schema of `beside`, or about one table in it.
    pub(super) fn listing(&self, view: &str, beside: &Relation, name: Option<&str>) -> String {
        let columns = match view.ends_with("_tags") {
            true => ["catalog_name", "schema_name", "table_name"],
            false => ["table_catalog", "table_schema", "table_name"],
        };
        let parts = columns.iter().zip([beside.database.as_deref(), Some(&beside.schema), name]);
        let is = parts.filter_map(|(column, part)| Some(format!("{column} = {}", stored(part?))));
        format!("system.information_schema.{view} where {}", is.collect::<Vec<_>>().join(" and "))
    }
}

fn stored(name: &str) -> String {
    Databricks.literal(&Databricks.stored_name(name))
}

/// The definition of a table or a view. Null if there is none.
pub fn definition(connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Json> {
    let describe = format!("describe table extended {} as json", Databricks.relation_sql(relation));
    match connection.query(&describe) {
        Err(error) if error.is_not_found() => Ok(Json::Null),
        found => serde_json::from_str(found?.scalar().unwrap_or_default()).map_err(|cause| {
            SqlError::new(Fault::User, format!("the definition of {relation} is not JSON: {cause}"))
        }),
    }
}

/// Each row as an object of texts, by its columns' names.
pub fn records(connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Json>> {
    let Rows { columns, rows } = connection.query(query)?;
    let names = || columns.iter().map(|column| column.name.clone());
    Ok(rows.into_iter().map(|row| names().zip(row).collect()).collect())
}

impl CatalogQueries for Databricks {
    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        format!(
            "select table_name, case table_type when 'METRIC_VIEW' then 'VIEW' \
             else replace(table_type, '_', ' ') end from {}",
            self.listing("tables", beside, name)
        )
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        format!(
            "select 1 from system.information_schema.schemata where catalog_name = {} and schema_name = {}",
            stored(beside.database.as_deref().unwrap_or_default()),
            stored(&beside.schema)
        )
    }

    fn views_sql(&self, relation: &Relation) -> String {
        format!(
            "select table_schema, table_name, view_definition from system.information_schema.views \
             where table_catalog = {} and table_schema <> 'information_schema'",
            stored(relation.database.as_deref().unwrap_or_default())
        )
    }

    fn list_relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
        name: Option<&str>,
    ) -> SqlResult<Rows> {
        match is_in_hive(beside) {
            true => Spark.list_relations(connection, beside, name),
            false => connection.query(&self.relations_sql(beside, name)),
        }
    }

    /// Only its owner is shown a view's SQL there. Those in the table's own schema are asked one by one.
    fn list_views(&self, connection: &mut dyn Connection, relation: &Relation) -> SqlResult<Rows> {
        if is_in_hive(relation) {
            return Spark.list_views(connection, relation);
        }
        let mut views = connection.query(&self.views_sql(relation))?;
        for row in &mut views.rows {
            if let [Some(schema), Some(name), sql @ None] = &mut row[..]
                && *schema == self.stored_name(&relation.schema)
            {
                *sql = self.view_sql(connection, &relation.sibling(name.as_str()))?;
            }
        }
        Ok(views)
    }
}

impl Catalog for Databricks {
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        match self.describe(connection, &all_of(self, relation)) {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// A result shows no collation and no zone, and `describe` cuts a wide struct short, so a
    /// second query asks for the types. A `timestamp` is an instant, and gets the name that says so.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>> {
        let empty = no_rows_of(query);
        let mut columns = connection.query(&empty)?.columns;
        let type_of = |column: &Column| format!("typeof(typed.{})", self.quote(&column.name));
        let types = columns.iter().map(type_of).collect::<Vec<_>>().join(", ");
        let ask =
            format!("select {types} from (select 1) as one left join ({empty}) as typed on true");
        for (column, name) in columns.iter_mut().zip(connection.query(&ask)?.texts().flatten()) {
            column.data_type = if name == "timestamp" { "timestamp_ltz".into() } else { name };
        }
        Ok(columns)
    }

    fn has_schema(&self, connection: &mut dyn Connection, beside: &Relation) -> SqlResult<bool> {
        match is_in_hive(beside) {
            true => Spark.has_schema(connection, beside),
            false => Ok(!connection.query(&self.schema_exists_sql(beside))?.rows.is_empty()),
        }
    }

    fn create_table_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        let name = self.relation_sql(table);
        properties::with_any_names(connection, Default::default(), |properties| {
            format!("create table {name} using delta{properties} as {}", bare(query))
        })
    }
}

/// It is the adapter's default catalog.
pub(super) fn is_in_hive(relation: &Relation) -> bool {
    relation.database.as_deref().is_none_or(|name| name.eq_ignore_ascii_case("hive_metastore"))
}
