//! What an audit found out about one model.

use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use super::Profile;
use crate::compare::TableDiff;
use crate::window::Window;

#[derive(Debug, Default)]
pub struct AuditFinding {
    pub name: String,
    pub outcome: AuditOutcome,
    /// False for a model that is here only because a parent changed.
    pub is_changed: bool,
    /// The days that were compared, the latest window first. Empty for a table compared whole.
    pub windows: Vec<Window>,
    /// How many days the live table has rows on, if it was compared by days.
    pub history_days: Option<u64>,
    /// How many of those were compared.
    pub compared_days: Option<u64>,
    /// It takes a window, but its older days cannot be built or found.
    pub hides_history: bool,
    /// The windowed parent that leaves this model with only part of its rows.
    pub partial_parent: Option<String>,
    /// What was not run, of it or of an ancestor, and could change its rows.
    pub not_run: Vec<LeftOut>,
    /// None unless it is new or changed, and keeps history.
    pub later_runs: Option<LaterRuns>,
    pub new_rows: Option<u64>,
    /// Over all of `windows`. Under a partial parent it holds the columns alone.
    pub diff: Option<TableDiff>,
    pub profile: Vec<Profile>,
    /// The days that `profile` describes: the latest window, or else one that differs.
    pub profile_window: Option<Window>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditOutcome {
    Same,
    Different,
    /// There is no live table.
    New,
    /// No difference was found, but no rows could be compared, or not all that makes them was run.
    NotCompared,
    #[default]
    NotBuilt,
}

/// What the simulation of a model's later runs found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LaterRuns {
    Same,
    Different,
    Failed,
    NotSimulated,
}

impl AuditFinding {
    /// The diff, if rows were compared.
    pub fn row_diff(&self) -> Option<&TableDiff> {
        self.diff.as_ref().filter(|_| self.partial_parent.is_none())
    }

    /// Whether the live table has days that were not compared.
    pub fn is_partial(&self) -> bool {
        self.hides_history || self.compared_days != self.history_days
    }

    /// Takes in the comparison of the whole table, or of one more window.
    pub(super) fn add(&mut self, more: TableDiff) {
        let diff = match self.diff.take() {
            Some(diff) => diff.with(more),
            None => more,
        };
        self.outcome = match diff.is_same() {
            false => AuditOutcome::Different,
            true if diff.new_rows == 0 => AuditOutcome::NotCompared,
            true => AuditOutcome::Same,
        };
        if self.partial_parent.is_none() {
            self.new_rows = Some(diff.new_rows);
        }
        self.diff = Some(diff);
    }
}

/// In an audit's JSON the old side is called `live`.
impl Serialize for AuditFinding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let no_diff = TableDiff::default();
        let columns = self.diff.as_ref().unwrap_or(&no_diff);
        let retyped = columns.retyped_columns.iter();
        let retyped = retyped.map(|c| json!({"name": c.name, "live": c.old, "new": c.new}));
        let rows = self.row_diff().map(|diff| {
            let samples = diff.rows.samples.iter();
            let mut rows = json!(diff.rows);
            rows["samples"] = samples.map(|one| json!({"live": one.old, "new": one.new})).collect();
            rows
        });
        let differing = columns.dated().iter().filter(|day| day.differs());
        json!({
            "name": self.name,
            "outcome": self.outcome,
            "window": self.windows.first(),
            "windows": crate::window::join(self.windows.clone()),
            "history_days": self.history_days,
            "compared_days": self.compared_days,
            "differing_days": differing.map(|day| json!(day.day)).collect::<Json>(),
            "later_runs": self.later_runs,
            "partial_parent": self.partial_parent,
            "not_run": self.not_run,
            "live_rows": self.row_diff().map(|diff| diff.old_rows),
            "new_rows": self.new_rows,
            "added_columns": columns.added_columns,
            "removed_columns": columns.removed_columns,
            "retyped_columns": retyped.collect::<Json>(),
            "ignored_columns": columns.ignored_columns,
            "rows": rows,
            "profile": self.profile,
            "profile_window": self.profile_window,
        })
        .serialize(serializer)
    }
}

/// What was not run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum LeftOut {
    ProjectHooks,
    HooksOf(String),
    Snapshot(String),
    External(String),
    /// This model is new or changed, and could not be simulated.
    LaterRunsOf(String),
}
