//! Reaching the engine that a profile names.

mod connection;
pub mod dialect;

pub use self::connection::{Canceller, Column, Connection, Fault, Rows, SqlError, SqlResult};
pub use self::dialect::{Dialect, RelationKind};
use crate::error::{Error, Result};
use crate::project::Project;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    DuckDb,
    Postgres,
    Trino,
    /// Any other adapter, reached through the bridge with portable SQL.
    Other,
}

/// Whether sessions may write. Where the engine can enforce it, it does; and looking never creates a DuckDB file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The source of sessions. Making one is free: nothing is started or dialled before `connect`.
pub struct Warehouse<'p> {
    project: &'p Project,
}

impl<'p> Warehouse<'p> {
    pub fn new(project: &'p Project, _access: Access) -> Self {
        Warehouse { project }
    }

    pub fn engine(&self) -> Engine {
        match self.project.target.adapter.as_str() {
            "duckdb" => Engine::DuckDb,
            "postgres" => Engine::Postgres,
            "trino" | "presto" => Engine::Trino,
            _ => Engine::Other,
        }
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        todo!()
    }

    pub fn connect(&self) -> Result<Box<dyn Connection>> {
        Err(Error::failed("no connections yet"))
    }

    /// Runs `call`, which starts dbt. One process at a time can open a DuckDB file, so there every
    /// session is closed first; none may be running a statement.
    pub fn lend<T>(&self, call: impl FnOnce() -> T) -> T {
        call()
    }
}
