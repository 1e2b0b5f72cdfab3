//! DuckDB looks for a short name among the temporary tables, beside its view, and then on the search path.

use super::DuckDb;
use crate::sql::Relation;
use crate::warehouse::names::{Location, Names, Splice, WrittenName};
use crate::warehouse::{Connection, RelationKind, SqlResult};

/// It asks for all names, so that a plan of many tables asks once.
const ALL_NAMES: &str = "select database_name, schema_name, name, is_view, \
        database_name = current_database() and schema_name = current_schema(), \
        database_name = current_database() \
    from (select database_name, schema_name, table_name as name, false as is_view from duckdb_tables() \
        union all select database_name, schema_name, view_name, true from duckdb_views())";

struct CatalogEntry {
    relation: Relation,
    kind: RelationKind,
    in_current_schema: bool,
    in_current_database: bool,
}

impl Names for DuckDb {
    fn locate(&self, connection: &mut dyn Connection, name: &WrittenName) -> SqlResult<Location> {
        let all = connection.query(ALL_NAMES)?.texts().filter_map(CatalogEntry::of);
        let entries: Vec<CatalogEntry> = all.filter(|entry| entry.may_be(name)).collect();
        let first =
            |is_it: &dyn Fn(&CatalogEntry) -> bool| entries.iter().find(|entry| is_it(entry));
        if let Some(temporary) = first(&|entry| entry.is_in("temp")) {
            return Ok(Location::Temporary(temporary.kind));
        }
        let is_bare = name.parts.len() == 1;
        let is_by_its_view = |entry: &CatalogEntry| {
            name.view.is_some_and(|view| {
                view.database == entry.relation.database
                    && (!is_bare || view.schema == entry.relation.schema)
            })
        };
        let is_by_the_session = |entry: &CatalogEntry| {
            if is_bare { entry.in_current_schema } else { entry.in_current_database }
        };
        let only = entries.first().filter(|_| entries.len() == 1);
        Ok(match first(&is_by_its_view).or(first(&is_by_the_session)).or(only) {
            Some(entry) => Location::Found(entry.relation.clone(), entry.kind),
            None if is_bare || !entries.is_empty() => Location::Unknown,
            None => {
                Location::Missing(name.completed(&name.profile_home(), |part| part.text.clone()))
            }
        })
    }

    /// DuckDB has no roles.
    fn gives_same_rows(&self, _: &mut dyn Connection, _: &Splice) -> SqlResult<bool> {
        Ok(true)
    }
}

impl CatalogEntry {
    fn of(row: Vec<String>) -> Option<CatalogEntry> {
        let [database, schema, name, is_view, in_schema, in_database] = row.try_into().ok()?;
        Some(CatalogEntry {
            relation: Relation { database: Some(database), schema, name },
            kind: if is_view == "true" { RelationKind::View } else { RelationKind::Table },
            in_current_schema: in_schema == "true",
            in_current_database: in_database == "true",
        })
    }

    fn is_in(&self, database: &str) -> bool {
        self.relation.database.as_deref().is_some_and(|own| own.eq_ignore_ascii_case(database))
    }

    /// The first of two parts is a schema, or a database whose `main` is meant.
    fn may_be(&self, name: &WrittenName) -> bool {
        let Relation { schema, name: own, .. } = &self.relation;
        let Some((last, path)) = name.parts.split_last() else { return false };
        own.eq_ignore_ascii_case(&last.text)
            && match path {
                [] => true,
                [first] => {
                    schema.eq_ignore_ascii_case(&first.text)
                        || (self.is_in(&first.text) && schema == "main")
                }
                [first, second, ..] => {
                    self.is_in(&first.text) && schema.eq_ignore_ascii_case(&second.text)
                }
            }
    }
}
