//! The daily window that keeps a model right, or the error that there is none.

use crate::analysis::DailyCut;
use crate::backfill::model::{Model, Query, Renderers};
use crate::backfill::session::Session;
use crate::compare::Rules;
use crate::error::Error;
use crate::project::Node;
use crate::sql::time::TimeColumn;
use crate::window::Window;

/// A model whose query is proved to keep its days apart, views and ephemeral parents included.
pub struct Windowing<'a> {
    pub time: TimeColumn,
    /// Of the whole query. Its filters may lie in a parent's SQL: see [`Windowing::cut_of`].
    pub cut: DailyCut,
    /// The days that each run replaces, before its grain widens them.
    pub lookback: u32,
    /// From its first row to the day after its last.
    pub days: Window,
    pub rows: u64,
    pub(super) session: Session<'a>,
    pub(super) renderers: Renderers<'a>,
    pub(super) model: Model<'a>,
    pub(super) query: Query,
    /// With the SQL of its `table` parents written out too.
    pub(super) deep: Query,
    pub(super) rules: Rules,
}

/// The refusal for a model whose rows would go wrong, as `reason` says.
pub(super) fn no_window(node: &Node, reason: &str) -> Error {
    Error::refused(format!("no daily window is proved right for {}", node.name))
        .note(reason)
        .hint("move that part into a model that reads this one, or leave it a table")
}
