//! What differs between engines. Portable SQL is the default; a dialect overrides where that fails.

use super::{Column, Connection, SqlResult};
use crate::sql::Relation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
}

pub trait Dialect: Send + Sync {
    /// The engine's name, for people.
    fn name(&self) -> &'static str;

    /// Whether several statements, DDL included, can commit as one.
    fn has_transactions(&self) -> bool;

    /// The name that the catalog holds for a table created as `name`: cut short, or folded.
    fn stored_name(&self, name: &str) -> String;

    /// The tables and views in the schema of `beside`, by their stored names. None if it does not exist.
    fn relations(
        &self,
        connection: &mut dyn Connection,
        beside: &Relation,
    ) -> SqlResult<Vec<(String, RelationKind)>>;

    /// What `relation` is, if it exists.
    fn kind(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Option<RelationKind>>;

    /// The columns of a relation in order, with types fit for a `cast`. None if it does not exist.
    fn columns(
        &self,
        connection: &mut dyn Connection,
        relation: &Relation,
    ) -> SqlResult<Vec<Column>>;

    /// The columns that `query` would give, without running it. Types are spelled as in `columns`.
    fn describe(&self, connection: &mut dyn Connection, query: &str) -> SqlResult<Vec<Column>>;
}
