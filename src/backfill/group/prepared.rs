//! A shadow that is ready to be published, or the failure to prepare it.

use crate::backfill::error::RunError;
use crate::backfill::live::{DayCounts, LiveTable};
use crate::backfill::plan::TablePlan;

/// A shadow that has passed its checks.
pub struct Prepared {
    /// The live table before any input was read.
    pub live: LiveTable,
    /// What it will hold, on the days that were counted of it.
    pub after: DayCounts,
    /// This try has written chunks.
    pub has_new_chunks: bool,
}

pub struct Ready<'a> {
    pub plan: TablePlan<'a>,
    pub prepared: Prepared,
}

/// What went wrong, and at which member of the graph, if at one.
pub type Failure = (Option<usize>, RunError);
