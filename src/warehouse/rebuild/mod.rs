//! What differs between engines when a table is rebuilt beside itself and swapped in.

mod design;
mod duckdb;
mod postgres;
mod trino;

pub use self::design::Design;
use super::{Column, Connection, Engine, SqlResult, Warehouse};
use crate::error::{Error, Result};
use crate::project::Target;
use crate::sql::time::{TimeColumn, TimeType};
use crate::sql::{Relation, literal, quote, subquery};

/// What keeps a second run away from a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    /// A lock that ends with the sessions that hold it.
    SessionLock,
    /// One process at a time can open the database.
    FileLock,
    /// A claim in the ledger, which lapses when its holder falls silent.
    Lease,
}

/// What the engine remembers of the queries with one tag.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Activity {
    pub latest_query: String,
    pub silent_for: std::time::Duration,
    pub running: Vec<String>,
}

/// `live` takes the name `old`, and `incoming` takes its place.
#[derive(Debug, Clone)]
pub struct Exchange {
    pub live: Relation,
    pub incoming: Relation,
    pub old: Relation,
}

pub trait Rebuild: Sync {
    fn exclusion(&self) -> Exclusion;

    /// Takes the session lock on `table` in the name of `who`. If another run has it, says whose it is.
    fn try_lock(
        &self,
        _: &mut dyn Connection,
        _table: &Relation,
        _who: &str,
    ) -> SqlResult<Option<String>> {
        Ok(None)
    }

    /// Makes one more session a holder of the lock, so that it lasts until all of them have ended.
    fn share_lock(&self, _: &mut dyn Connection, _table: &Relation) -> SqlResult<()> {
        Ok(())
    }

    /// None if the engine does not show us such queries.
    fn activity(&self, _: &mut dyn Connection, _tag: &str) -> SqlResult<Option<Activity>> {
        Ok(None)
    }

    /// Asks the engine to end a dead run's query.
    fn end_query(&self, _: &mut dyn Connection, _id: &str) {}

    /// Opens a transaction whose loss in a crash of the server would only mean doing it again.
    fn begin_chunk(&self) -> &'static str {
        "begin"
    }

    /// Sent first in the swap's transaction: keeps writers off `live`, and bounds every wait for a lock.
    fn hold_off_writers(&self, _live: &Relation) -> Option<String> {
        None
    }

    /// How many chunks run at once unless the user says.
    fn default_threads(&self, target: &Target) -> usize {
        target.text(&["threads"]).and_then(|threads| threads.parse().ok()).unwrap_or(1)
    }

    /// The engine's clock, in seconds since 1970.
    fn epoch_now(&self) -> &'static str {
        "cast(floor(extract(epoch from now())) as bigint)"
    }

    /// The date in `zone` of an expression that is a `Timestamp`, `Timestamptz` or `Epoch`.
    fn local_date(&self, instant: &str, kind: TimeType, zone: &str) -> String {
        let instant = match kind {
            TimeType::Timestamp => format!("(cast({instant} as timestamp) at time zone 'UTC')"),
            TimeType::Epoch => format!("to_timestamp({instant})"),
            _ => instant.to_owned(),
        };
        format!("cast({instant} at time zone {} as date)", literal(zone))
    }

    /// The day that each row belongs to.
    fn day(&self, time: &TimeColumn) -> String {
        let column = quote(&time.name);
        match time.kind {
            TimeType::Date | TimeType::LocalTimestamp => format!("cast({column} as date)"),
            TimeType::Text => format!("substr({column}, 1, 10)"),
            kind => self.local_date(&column, kind, time.zone.name()),
        }
    }

    /// An aggregate, as text, that changes when any value in these columns does.
    fn checksum(&self, columns: &[Column]) -> String;

    /// Equality in which NULL matches NULL, in a form that the engine can hash.
    fn same_key(&self, left: &str, right: &str) -> String {
        format!("{left} is not distinct from {right}")
    }

    /// Makes `table`, empty, with the columns of `query`, as dbt would make a table of this design.
    fn create_empty(&self, table: &Relation, query: &str, design: &Design) -> Vec<String>;

    /// Why the table cannot be swapped without losing something that hangs on it.
    fn obstacles(&self, _: &mut dyn Connection, _live: &Relation) -> SqlResult<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether something would break, or forbid it, if `table` were dropped.
    fn is_needed(&self, _: &mut dyn Connection, _table: &Relation) -> SqlResult<bool> {
        Ok(false)
    }

    /// Gives `incoming` what it can have of `live`'s belongings before the swap. It may be called
    /// again. Returns a remark for each thing that had to be left behind.
    fn prepare(
        &self,
        _: &mut dyn Connection,
        _live: &Relation,
        _incoming: &Relation,
    ) -> SqlResult<Vec<String>> {
        Ok(Vec::new())
    }

    fn rename(&self, from: &Relation, to: &Relation) -> String {
        format!("alter table {} rename to {}", from.sql(), quote(&to.name))
    }

    /// Swaps the tables, inside the caller's transaction where the engine has them.
    fn exchange(&self, connection: &mut dyn Connection, tables: &Exchange) -> SqlResult<()> {
        rename_both(self, connection, tables)
    }
}

fn rename_both(
    engine: &(impl Rebuild + ?Sized),
    connection: &mut dyn Connection,
    tables: &Exchange,
) -> SqlResult<()> {
    connection.execute(&engine.rename(&tables.live, &tables.old))?;
    connection.execute(&engine.rename(&tables.incoming, &tables.live)).map(drop)
}

/// `create table` by the contract's columns if there is one, else by the query's.
fn create_table(kind: &str, table: &Relation, query: &str, design: &Design) -> String {
    match &design.contract {
        Some(contract) => format!("create {kind} {} ({})", table.sql(), contract.definitions(true)),
        None => format!(
            "create {kind} {} as select * from {} as model limit 0",
            table.sql(),
            subquery(query)
        ),
    }
}

fn column_list(columns: &[Column]) -> String {
    columns.iter().map(|column| quote(&column.name)).collect::<Vec<_>>().join(", ")
}

impl Warehouse<'_> {
    /// The quirks of this engine, if tables can be rebuilt on it.
    pub fn rebuild(&self, target: &Target) -> Result<&'static dyn Rebuild> {
        Ok(match self.engine() {
            Engine::DuckDb => &duckdb::DuckDb,
            Engine::Postgres => &postgres::Postgres,
            Engine::Trino if target.is_treasure_data() => &trino::Trino { has_metadata: false },
            Engine::Trino => &trino::Trino { has_metadata: true },
            Engine::Other => {
                return Err(Error::failed(format!(
                    "shadow tables need DuckDB, Postgres or Trino, and this target is {}",
                    target.adapter
                ))
                .hint("`backstitch backfill --via-dbt` serves every adapter"));
            }
        })
    }
}
