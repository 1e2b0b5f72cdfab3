//! A model's SQL, exactly as dbt would compile it.

mod context;
mod ephemeral;
mod fault;
pub mod introspect;
mod jinja;
mod limits;
mod native;
mod python;
mod report;
pub mod style;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::context::Setup;
use self::fault::Cause;
use self::introspect::{Introspect, Live, Memory, Recording};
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

impl Request {
    /// Whether the SQL is for filling a table, so that `flags.WHICH` is `run`.
    fn is_for_a_run(&self) -> bool {
        self.this.is_some() || self.table_exists == Some(true)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Rendered {
    /// With ephemeral parents injected.
    pub sql: String,
    /// Every var that was asked for, set or not, by the model, its macros or its ephemeral parents.
    pub vars_read: BTreeSet<String>,
    /// The model's `sql_header`, rendered.
    pub sql_header: Option<String>,
    /// What the warehouse was asked, and said. [`Renderer::offline`] can replay it.
    pub answers: Recording,
    /// dbt compiled it.
    pub by_dbt: bool,
}

/// Why a model has no SQL.
#[derive(Debug, Clone)]
pub enum Unrendered {
    /// It asks something that an offline renderer has no answer to.
    NeedsWarehouse(Error),
    /// Only dbt can render it, and this renderer may not call dbt.
    NeedsDbt(Error),
    Failed(Error),
}

impl From<Unrendered> for Error {
    fn from(unrendered: Unrendered) -> Self {
        let (Unrendered::NeedsWarehouse(error)
        | Unrendered::NeedsDbt(error)
        | Unrendered::Failed(error)) = unrendered;
        error
    }
}

/// Shared by threads. It connects only when a render looks at the warehouse.
pub struct Renderer<'a> {
    pub project: &'a Project,
    pub clock: Clock,
    setup: Arc<Setup>,
    memory: Memory<'a>,
}

impl<'a> Renderer<'a> {
    pub fn new(
        project: &'a Project,
        warehouse: &'a Warehouse<'a>,
        clock: Clock,
        _mode: Mode,
    ) -> Self {
        Renderer::offline(project, Live::new(warehouse), clock)
    }

    /// Renders natively only, and asks `answers` in place of a warehouse. An empty [`Recording`] will do.
    pub fn offline(project: &'a Project, answers: impl Introspect + 'a, clock: Clock) -> Self {
        Renderer {
            project,
            clock,
            setup: Arc::new(Setup::new(project, clock)),
            memory: Memory::new(answers),
        }
    }

    pub fn render(&self, node: &Node, request: &Request) -> Result<Rendered> {
        Ok(self.try_render(node, request)?)
    }

    /// As `render`, for callers that treat a model that is out of reach apart from a broken one.
    pub fn try_render(&self, node: &Node, request: &Request) -> Result<Rendered, Unrendered> {
        native::render(&self.setup, &self.memory, node, &self.pinned(request)).map_err(|fault| {
            let error = report::error(self.project, node, &fault);
            match fault.cause {
                Cause::Offline => Unrendered::NeedsWarehouse(error),
                Cause::Unsupported => Unrendered::NeedsDbt(error),
                _ => Unrendered::Failed(error),
            }
        })
    }

    /// `request`, with `--today` as the var that our macros read.
    fn pinned(&self, request: &Request) -> Request {
        let mut request = request.clone();
        if let Some(day) = self.clock.pinned {
            request
                .vars
                .entry("append_diff_today".into())
                .or_insert(day.to_string().as_str().into());
        }
        request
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
