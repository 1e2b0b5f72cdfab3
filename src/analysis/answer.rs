//! What the analysis answers.

use super::api::{InputColumn, Obstacle, TableName};
use super::{KeyCut, Lineage, TimeCut};
use crate::sql::time::TimeType;
use crate::window::Unit;

#[derive(Debug, Clone)]
pub struct Analysis {
    /// Why the SQL was not parsed.
    pub unparsed: Option<String>,
    /// An output column. There may be one though `time` is an obstacle.
    pub time_column: Option<String>,
    /// Only if the SQL itself shows it.
    pub time_type: Option<TimeType>,
    /// The step of the time column's values.
    pub grain: Unit,
    /// The input columns that the time column comes from.
    pub time_source: Vec<InputColumn>,
    /// The zone in `td_interval` or `td_time_range`.
    pub zone: Option<String>,
    pub time: Result<TimeCut, Obstacle>,
    pub key: Result<KeyCut, Obstacle>,
    /// For a model that takes a window: why runs over short windows give another table.
    pub drift: Option<Obstacle>,
    /// For a model that takes a window: that window is on the time column, or on what it is made of.
    pub window_limits_time: bool,
    /// Why chunks that each compute all of the query may not add up. A proved cut is safe even so.
    pub unstable: Option<Obstacle>,
    pub mark: Option<HighWaterMark>,
    pub lineage: Lineage,
    /// The output columns that are made from the clock or from chance. Those that are made from
    /// `run_started_at` are known only to [`super::ClockUse::columns`].
    pub unsteady_columns: Vec<String>,
    /// Output columns that the query makes unique, with NULL as one value.
    pub proved_key: Option<Vec<String>>,
}

impl Analysis {
    /// The columns of an input that the query's result can depend on. `None` means all, or unknown.
    pub fn columns_read(&self, table: &TableName) -> Option<&[String]> {
        self.lineage.read.get(table).map(Vec::as_slice)
    }

    /// The columns that a copy of an input must have for the query to run on it, which include
    /// those of [`Self::columns_read`]. `None` means all, or unknown.
    pub fn columns_named(&self, table: &TableName) -> Option<&[String]> {
        self.lineage.named.get(table).map(Vec::as_slice)
    }
}

/// The column whose greatest value tells an incremental run where to start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HighWaterMark {
    /// An output column.
    pub column: String,
    /// The input columns that it is a plain copy or `max()` of. Empty if they are unknown.
    pub source: Vec<InputColumn>,
}
