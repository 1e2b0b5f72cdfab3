//! `pg_catalog` has this database's own relations. It is on the leader node, so no query here joins it
//! to a `svv_` view, which has the external tables and those of other databases.

use super::lookup::{classes, is_named, is_schema_of, oid};
use super::{Redshift, views};
use crate::sql::Relation;
use crate::warehouse::dialect::{all_of, columns};
use crate::warehouse::{Catalog, CatalogQueries, Column, Connection, Rows, SqlResult};

/// Whether the view `c` is a materialized one, which `relkind` does not tell.
const IS_MATERIALIZED: &str = "pg_get_viewdef(c.oid) ilike '%create materialized view%'";

impl CatalogQueries for Redshift {
    fn relations_sql(&self, beside: &Relation, name: Option<&str>) -> String {
        format!(
            "select c.relname, case when c.relkind = 'r' then 'TABLE' \
             when {IS_MATERIALIZED} then 'MATERIALIZED VIEW' else 'VIEW' end from {}",
            classes(beside, name)
        )
    }

    fn columns_sql(&self, relation: &Relation) -> String {
        format!(
            "select attname, case format_type(atttypid, atttypmod) when 'text' then 'character varying' \
             else format_type(atttypid, atttypmod) end from pg_catalog.pg_attribute \
             where attrelid = {} and attnum > 0 and not attisdropped order by attnum",
            oid(relation)
        )
    }

    fn schema_exists_sql(&self, beside: &Relation) -> String {
        format!("select 1 from pg_catalog.pg_namespace n where {}", is_schema_of(beside))
    }

    fn list_relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
        name: Option<&str>,
    ) -> SqlResult<Rows> {
        let own = connection.query(&self.relations_sql(beside, name))?;
        if !own.rows.is_empty() || !is_elsewhere(connection, beside)? {
            return Ok(own);
        }
        let database = beside.database.iter().map(|name| is_named("database_name", name));
        let mut conditions = vec![is_named("schema_name", &beside.schema)];
        conditions.extend(database.chain(name.map(|name| is_named("table_name", name))));
        connection.query(&format!(
            "select table_name, table_type from svv_all_tables where {}",
            conditions.join(" and ")
        ))
    }
}

/// Whether the schema of `beside` is an external one, or in another database.
fn is_elsewhere(connection: &mut dyn Connection, beside: &Relation) -> SqlResult<bool> {
    let mut query = format!(
        "select 1 from pg_catalog.pg_namespace n \
         join pg_catalog.pg_external_schema e on e.esoid = n.oid where {}",
        is_schema_of(beside)
    );
    if let Some(database) = &beside.database {
        query +=
            &format!(" union all select 1 where not {}", is_named("current_database()", database));
    }
    Ok(!connection.query(&query)?.rows.is_empty())
}

impl Catalog for Redshift {
    /// The catalog has no columns for a late-binding view, or for what is elsewhere.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>> {
        let listed = columns(connection.query(&self.columns_sql(relation))?);
        if !listed.is_empty() || self.kind(connection, relation)?.is_none() {
            return Ok(listed);
        }
        self.describe(connection, &all_of(self, relation))
    }

    fn binds_views(&self) -> bool {
        true
    }

    fn dependants(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Relation>> {
        Ok(views::readers(connection, relation)?.into_iter().map(|view| view.name).collect())
    }

    fn bound_dependants(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Relation>> {
        Ok(views::bound_to(connection, relation)?.into_iter().map(|view| view.name).collect())
    }
}
