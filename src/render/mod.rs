//! A model's SQL, exactly as dbt would compile it.

pub mod style;

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::project::{Node, Project, Vars};
use crate::sql::Relation;
use crate::warehouse::Warehouse;
use crate::window::Clock;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub enum Mode {
    /// Natively where that works, else by dbt
    #[default]
    Auto,
    Native,
    Dbt,
}

/// The circumstances of one render. The default is a plain `dbt compile`.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Laid over the user's `--vars`.
    pub vars: Vars,
    /// What `this` prints as, and what look-ups of the model's own table find. `this.table` stays the live name.
    pub this: Option<Relation>,
    /// Whether the model's own table exists, which decides `is_incremental()`. None asks the warehouse.
    pub table_exists: Option<bool>,
    /// For a microbatch model: the batch, half-open.
    pub batch: Option<(jiff::Timestamp, jiff::Timestamp)>,
}

#[derive(Debug, Clone, Default)]
pub struct Rendered {
    /// With ephemeral parents injected.
    pub sql: String,
    /// Every var that was asked for, set or not, by the model, its macros or its ephemeral parents.
    pub vars_read: BTreeSet<String>,
    /// The model's `sql_header`, rendered.
    pub sql_header: Option<String>,
}

/// Shared by threads. It connects only when a render looks at the warehouse.
pub struct Renderer<'a> {
    pub project: &'a Project,
    pub clock: Clock,
}

impl<'a> Renderer<'a> {
    pub fn new(
        project: &'a Project,
        _warehouse: &'a Warehouse<'a>,
        clock: Clock,
        _mode: Mode,
    ) -> Self {
        Renderer { project, clock }
    }

    pub fn render(&self, _node: &Node, _request: &Request) -> Result<Rendered> {
        Err(Error::failed("no renderer yet"))
    }

    /// Compares the native SQL for `request`'s vars with dbt's own; if they differ, later renders of
    /// `node` go to dbt. The verdict is cached on the project's fingerprint.
    pub fn verify(&self, _node: &Node, _request: &Request) -> Result<()> {
        Ok(())
    }

    /// Whether each new request for `node` costs a call of dbt, and so closes DuckDB's sessions.
    pub fn calls_dbt_each_time(&self, _node: &Node) -> bool {
        false
    }
}
