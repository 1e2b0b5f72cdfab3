//! What an engine can tell of the writes to a table, where each row names the transaction that wrote it.

use crate::sql::Relation;
use crate::warehouse::{Connection, SqlResult};

pub trait RowWrites: Sync {
    /// Text for `are_any_since`, which costs no scan. It is taken in a transaction that holds off the
    /// table's other writers, and what that transaction writes counts as earlier.
    fn mark(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<String>;

    /// Whether a row has been inserted or updated since `mark`, or the table replaced. It scans, and sees no delete.
    fn are_any_since(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        mark: &str,
    ) -> SqlResult<bool>;

    /// Text for `count_if_all_older`, which costs no scan and needs no lock. None if the table cannot have one.
    fn bookmark(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
    ) -> SqlResult<Option<String>>;

    /// The number of `rows`, which is all that follows `from` in a query of `table`. None if one of them
    /// may have been written since `bookmark`, or the table replaced.
    fn count_if_all_older(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        rows: &str,
        bookmark: &str,
    ) -> SqlResult<Option<u64>>;

    /// Whether an `insert` or a `delete` does just what it says: no trigger, rule or foreign key takes part.
    fn are_plain(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<bool>;
}
