//! `pg_catalog` has this database's own relations. It is on the leader node, so no query here joins it
//! to a `svv_` view, which has the external tables and those of other databases.

use super::{Redshift, views};
use crate::sql::Relation;
use crate::warehouse::dialect::{all_of, columns};
use crate::warehouse::{Catalog, CatalogQueries, Column, Connection, Rows, Spelling, SqlResult};

/// Whether the view `c` is a materialized one, which `relkind` does not tell.
const IS_MATERIALIZED: &str = "pg_get_viewdef(c.oid) ilike '%create materialized view%'";

/// The name of the owner of `c`.
pub const OWNER: &str =
    "(select u.usename from pg_catalog.pg_user u where u.usesysid = c.relowner)";

/// The condition that `column` holds `name`, in any capitals.
pub fn is_named(column: &str, name: &str) -> String {
    format!("lower({column}) = lower({})", Redshift.literal(&Redshift.stored_name(name)))
}

/// The condition that these two columns name `relation`.
pub fn names_it([schema, name]: [&str; 2], relation: &Relation) -> String {
    format!("{} and {}", is_named(schema, &relation.schema), is_named(name, &relation.name))
}

/// The condition that `n` is the schema of `beside`, and not its namesake in this database.
fn is_schema_of(beside: &Relation) -> String {
    let database = beside.database.iter().map(|name| is_named("current_database()", name));
    database.chain([is_named("n.nspname", &beside.schema)]).collect::<Vec<_>>().join(" and ")
}

/// What follows `from` for the relations `c` in the schema of `beside`, or the one called `name`.
pub fn classes(beside: &Relation, name: Option<&str>) -> String {
    format!(
        "pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace \
         where c.relkind in ('r', 'v') and {}{}",
        is_schema_of(beside),
        name.map(|name| format!(" and {}", is_named("c.relname", name))).unwrap_or_default()
    )
}

/// SQL for the oid of `relation`, which is NULL if there is none. It fails if two differ only in capitals.
pub fn oid(relation: &Relation) -> String {
    format!("(select c.oid from {})", classes(relation, Some(&relation.name)))
}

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
