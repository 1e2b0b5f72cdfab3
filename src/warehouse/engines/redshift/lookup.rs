//! Finding relations in `pg_catalog`, and the name of a trial relation.

use super::Redshift;
use crate::sql::Relation;
use crate::warehouse::{Connection, Spelling, SqlResult};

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
pub(super) fn is_schema_of(beside: &Relation) -> String {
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

/// The rows of a query that has `N` columns, with NULL as empty text.
pub(super) fn rows<const N: usize>(
    connection: &mut dyn Connection,
    query: &str,
) -> SqlResult<Vec<[String; N]>> {
    Ok(connection.query(query)?.texts().filter_map(|row| row.try_into().ok()).collect())
}

/// A name for what is made and dropped in one transaction.
pub fn trial_beside(relation: &Relation) -> Relation {
    relation.sibling(format!("backstitch_trial_{}", &crate::hash::of(&relation.name)[..12]))
}
