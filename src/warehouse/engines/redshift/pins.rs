//! Redshift has no time travel, shares no snapshot between sessions, and has no exact sign of a write.

use super::Redshift;
use super::lookup::classes;
use crate::sql::Relation;
use crate::warehouse::{Column, Connection, Expressions, Pinning, Pins, SqlResult, TablePin};

impl Pins for Redshift {
    fn pinning(&self) -> Pinning {
        Pinning::ByTable
    }

    fn pin(&self, _: &mut dyn Connection, tables: &[Relation]) -> SqlResult<Vec<TablePin>> {
        Ok(vec![TablePin::Unpinned; tables.len()])
    }

    fn has_unpinned_data(&self, _: &mut dyn Connection) -> SqlResult<bool> {
        Ok(true)
    }

    fn version(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// A `truncate` is not known to show.
    fn identity(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>> {
        let query = format!("select c.oid from {}", classes(table, Some(&table.name)));
        Ok(connection.query(&query)?.scalar().map(str::to_owned))
    }

    fn last_commit(&self, _: &mut dyn Connection) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// A user's function is given values, and can read no table.
    fn user_functions(&self, _: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        Ok(Some(Vec::new()))
    }

    /// There are no triggers, and a foreign key does nothing.
    fn reach_of_a_write(
        &self,
        _: &mut dyn Connection,
        _: &str,
    ) -> SqlResult<Option<Vec<Relation>>> {
        Ok(Some(Vec::new()))
    }

    fn digest(&self, columns: &[Column]) -> String {
        self.checksum(columns)
    }
}
