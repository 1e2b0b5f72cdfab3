//! Making tables, and writing chunks to them.

use crate::project::{Node, Target};
use crate::sql::Relation;
use crate::warehouse::{Connection, Dialect, Fault, SqlError, SqlResult, TableConfig, statements};

/// Whether a chunk's rows and its ledger row share a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    WithLedger,
    Separately,
}

/// A transaction that lasts for one script, in which a chunk and its ledger row commit together.
pub struct ChunkScript {
    /// The script for a chunk's insert and the ledger's. Its count of rows is the chunk's.
    pub of: fn(&str, &str) -> String,
    /// SQL for that count as text, for use in the ledger's insert.
    pub row_count: &'static str,
}

pub trait Fill: Dialect {
    fn commit(&self) -> Commit;

    /// How many chunks run at once unless the user says.
    fn default_threads(&self, target: &Target) -> usize {
        target.threads()
    }

    /// Whether what a model's `sql_header` sets lasts from one statement to the next.
    fn takes_sql_header(&self) -> bool;

    /// Runs a model's `sql_header`, so that what it sets lasts as long as the session.
    fn run_header(&self, connection: &mut dyn Connection, header: &str) -> SqlResult<()> {
        let statements = crate::sql::scan::statements(header);
        statements.into_iter().try_for_each(|statement| connection.execute(statement).map(drop))
    }

    /// Whether dbt's `insert_overwrite` of one day of `time`, in `zone`, leaves the model's other days alone.
    fn overwrites_only_its_days(&self, model: &Node, time: Option<&str>, zone: &str) -> bool;

    /// Whether the adapter merges with dbt's own macro, which can make NULL keys match.
    fn has_dbts_own_merge(&self) -> bool;

    /// Makes `table`, empty, with the columns of `query`, as dbt would make a table of this config.
    fn create_empty(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        config: &TableConfig,
    ) -> SqlResult<()>;

    /// Whether one statement can make a table of this config as `create_empty` does, and fill it.
    fn creates_and_fills(&self, _: &TableConfig) -> bool {
        false
    }

    /// Does that, where it can be done. Returns the number of rows, if the engine tells it.
    fn create_filled(
        &self,
        _: &mut dyn Connection,
        _table: &Relation,
        _query: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<u64>> {
        Err(SqlError::new(Fault::User, "a table of this config must be made before it is filled"))
    }

    /// Makes a work table with the rows of `query`, which default privileges open to no one.
    fn create_as(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        self.create_table_as(connection, table, query)
    }

    /// As `create_as`, for a table that is read by ranges of the quoted columns in `order`.
    fn create_sorted(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
        _order: &[String],
    ) -> SqlResult<Option<u64>> {
        self.create_as(connection, table, query)
    }

    /// As `create_as`, for a table that need not outlive a crash, and that nothing should replicate.
    fn create_scratch(
        &self,
        connection: &mut dyn Connection,
        table: &Relation,
        query: &str,
    ) -> SqlResult<Option<u64>> {
        self.create_as(connection, table, query)
    }

    /// Makes a work view, which default privileges open to no one.
    fn create_view(
        &self,
        connection: &mut dyn Connection,
        view: &Relation,
        query: &str,
    ) -> SqlResult<()> {
        connection.execute(&statements::replace_view(self, view, query)).map(drop)
    }

    /// Makes the ledger, unless it exists.
    fn create_ledger(
        &self,
        connection: &mut dyn Connection,
        ledger: &Relation,
        columns: &str,
    ) -> SqlResult<()> {
        let ledger = self.relation_sql(ledger);
        connection.execute(&format!("create table if not exists {ledger} ({columns})")).map(drop)
    }

    /// Drops `table` if it exists, and never with `cascade`.
    fn drop_table(&self, connection: &mut dyn Connection, table: &Relation) -> SqlResult<()> {
        connection.execute(&format!("drop table if exists {}", self.table_in_ddl(table))).map(drop)
    }

    /// Joins the files that many small inserts have left, where that is safe beside other writers.
    fn compact(&self, _: &mut dyn Connection, _table: &Relation) -> SqlResult<()> {
        Ok(())
    }

    /// Opens a transaction whose loss in a crash of the server would only mean doing it again.
    fn begin_chunk(&self) -> &'static str {
        "begin"
    }

    /// For an engine whose transactions cannot span statements.
    fn chunk_script(&self) -> Option<ChunkScript> {
        None
    }

    /// `query`, sorted as dbt sorts the rows of `model` when it makes the table.
    fn in_stored_order(&self, query: String, _model: &Node) -> String {
        query
    }

    /// `query`, whose inputs are limited already, in a form that a filter on its rows is not pushed into.
    fn fenced(&self, query: String) -> String {
        query
    }

    /// Where an `insert` keeps its query to one core and a table's creation does not: statements,
    /// for a chunk's transaction, that put the rows of `query` in a table, and a query for them.
    fn gather_in_parallel(
        &self,
        _: &mut dyn Connection,
        _query: &str,
    ) -> SqlResult<Option<(String, String)>> {
        Ok(None)
    }

    /// Whether the engine would run `query` on one core, so that threads could share its work.
    fn keeps_to_one_core(&self, _: &mut dyn Connection, _query: &str) -> SqlResult<bool> {
        Ok(false)
    }

    /// Where making a table costs less than an `insert`: gives `table`, which `create_empty` has made, the
    /// rows of `query` in that way, in the caller's transaction. Returns their number, or None if it did nothing.
    fn fill_empty(
        &self,
        _: &mut dyn Connection,
        _table: &Relation,
        _query: &str,
        _: &TableConfig,
    ) -> SqlResult<Option<u64>> {
        Ok(None)
    }
}
