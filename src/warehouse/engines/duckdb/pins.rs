//! The file lock covers the tables in the file, and nothing that is attached or read from other files.

use super::dialect::is_relation;
use super::{DuckDb, functions};
use crate::sql::{Relation, quote};
use crate::warehouse::{Column, Connection, Pinning, Pins, SqlResult, TablePin};

/// A query for the database whose file we hold. A MotherDuck database is of another type.
const HELD: &str = "select database_name from duckdb_databases() \
                    where database_name = current_database() and type = 'duckdb'";

impl Pins for DuckDb {
    fn pinning(&self) -> Pinning {
        Pinning::FileLock
    }

    fn pin(
        &self,
        connection: &mut dyn Connection,
        tables: &[Relation],
    ) -> SqlResult<Vec<TablePin>> {
        let mut pin = |table| {
            let is_covered = is_held(connection, "table", table)?
                || (is_held(connection, "view", table)? && !self.has_unpinned_data(connection)?);
            Ok(if is_covered { TablePin::BySession } else { TablePin::Unpinned })
        };
        tables.iter().map(&mut pin).collect()
    }

    fn has_unpinned_data(&self, connection: &mut dyn Connection) -> SqlResult<bool> {
        let others = connection.query(&format!(
            "select 1 from duckdb_databases() where not internal and database_name not in ({HELD})"
        ))?;
        Ok(!others.rows.is_empty() || functions::might_read_files(connection)?)
    }

    fn version(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// A table's oid is given anew each time that the file is opened.
    fn identity(&self, _: &mut dyn Connection, _: &Relation) -> SqlResult<Option<String>> {
        Ok(None)
    }

    fn reach_of_a_write(
        &self,
        _: &mut dyn Connection,
        _: &str,
    ) -> SqlResult<Option<Vec<Relation>>> {
        Ok(Some(Vec::new()))
    }

    /// It holds only while the file stays open: see `Warehouse::loans`.
    fn last_commit(&self, connection: &mut dyn Connection) -> SqlResult<Option<String>> {
        Ok(connection.query(HELD)?.scalar().map(|_| "held".to_owned()))
    }

    fn user_functions(&self, connection: &mut dyn Connection) -> SqlResult<Option<Vec<String>>> {
        functions::readers_of_tables(connection).map(Some)
    }

    /// The outer `hash` mixes the columns' hashes, so that two rows cannot trade values unseen.
    fn digest(&self, columns: &[Column]) -> String {
        let values: String = columns.iter().map(|column| format!(", {}", hashed(column))).collect();
        format!("cast(sum(hash(hash(1{values}))) as varchar)")
    }
}

/// Whether the file that we hold has `relation`, and it is of this `kind`.
fn is_held(connection: &mut dyn Connection, kind: &str, relation: &Relation) -> SqlResult<bool> {
    let it = is_relation(&format!("{kind}_name"), relation);
    let found = format!("select 1 from duckdb_{kind}s() where {it} and database_name in ({HELD})");
    Ok(!connection.query(&found)?.rows.is_empty())
}

/// What stands for `column` in a `hash`. Text goes in as bytes, as a collation would hide a change of case.
fn hashed(column: &Column) -> String {
    const PLAIN: [&str; 12] = [
        "BOOLEAN",
        "TINYINT",
        "SMALLINT",
        "INTEGER",
        "BIGINT",
        "FLOAT",
        "DOUBLE",
        "DECIMAL",
        "DATE",
        "TIMESTAMP",
        "TIMESTAMP WITH TIME ZONE",
        "BLOB",
    ];
    let (name, data_type) = (quote(&column.name), column.data_type.as_str());
    let is_list = data_type.ends_with(']');
    match data_type.split('(').next().unwrap_or_default() {
        kind if PLAIN.contains(&kind) && !is_list => name,
        "VARCHAR" | "JSON" => format!("encode({name}::varchar)"),
        // The hash takes an empty list for NULL, and the text may take one element for two.
        _ => format!("{name}, encode({name}::varchar)"),
    }
}
