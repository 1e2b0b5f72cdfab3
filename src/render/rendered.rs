//! What a render gives, or why it gives nothing.

use std::collections::BTreeSet;

use super::introspect::Recording;
use crate::error::{Error, Result};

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
    /// A `run_query` read the table that is being filled, so the SQL depends on the chunks before it.
    pub queried_own_table: bool,
    /// The text of each `run_query` or statement that named the model's own table.
    pub own_queries: Vec<String>,
    /// The text of each `run_query` or statement. None if dbt may have sent some unseen.
    pub queries: Option<Vec<String>>,
    /// What it passed to `exceptions.warn`.
    pub warnings: Vec<String>,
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

#[derive(Debug, Clone)]
pub struct Hook {
    pub is_post: bool,
    /// As it stands in the config.
    pub source: String,
    /// Trimmed, and empty if dbt would send nothing. For a hook that writes while it renders, the
    /// error is a refusal whose first note is the whole statement.
    pub sql: Result<String, Error>,
    /// All that dbt would send: each write of its Jinja, and then what it prints.
    pub scripts: Result<Vec<String>, Error>,
    /// What its Jinja read.
    pub queries: Vec<String>,
}
