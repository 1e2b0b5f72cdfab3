//! What a check found out about one table.

use jiff::civil::Date;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::compare::TableDiff;
use crate::error::Error;
use crate::project::Node;
use crate::sql::time::TimeRange;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckVerdict {
    Same,
    Different,
    /// No drift was found, but some of the table or of its ancestors was not compared.
    NotCompared,
}

#[derive(Debug, Clone)]
pub struct CheckFinding {
    pub(super) id: String,
    pub model: String,
    pub table: String,
    pub result: CheckVerdict,
    /// Why it was not compared, or not in full.
    pub reason: Option<String>,
    pub remarks: Vec<String>,
    /// What was asked for.
    pub times: TimeRange,
    /// The live table, and then what its SQL gives. Only drift counts as a difference here.
    pub diff: Option<TableDiff>,
    /// They differ, and the next `dbt run` fixes that.
    pub pending_days: Vec<Date>,
    /// The rows that it fixes, with those that have no day.
    pub pending_rows: u64,
    /// They differ, and the inputs no longer reach back to them.
    pub uncompared_days: Vec<Date>,
    /// Why `--repair` leaves its drift alone.
    pub unrepairable: Option<String>,
    pub is_repaired: bool,
    /// What kept it from being compared.
    pub error: Option<Error>,
    /// Under `--dry-run`: the statements that take the digests, and what they would read.
    pub statements: Vec<String>,
    pub bytes_read: Option<u64>,
}

impl CheckFinding {
    pub(super) fn new(node: &Node) -> Self {
        CheckFinding {
            id: node.unique_id.clone(),
            model: node.label(),
            table: node.relation().to_string(),
            result: CheckVerdict::NotCompared,
            reason: None,
            remarks: Vec::new(),
            times: TimeRange::ALL,
            diff: None,
            pending_days: Vec::new(),
            pending_rows: 0,
            uncompared_days: Vec::new(),
            unrepairable: None,
            is_repaired: false,
            error: None,
            statements: Vec::new(),
            bytes_read: None,
        }
    }

    pub(super) fn stopped_by(self, error: Error) -> Self {
        let hint = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        CheckFinding { reason: Some(format!("{error}{hint}")), error: Some(error), ..self }
    }

    /// Drift that was found stands, but "same" does not.
    pub(super) fn lower(&mut self, reason: String) {
        if self.result == CheckVerdict::Same {
            self.result = CheckVerdict::NotCompared;
        }
        self.reason.get_or_insert(reason);
    }

    /// The days that have drifted, oldest first.
    pub fn days(&self) -> Vec<Date> {
        self.diff.iter().flat_map(TableDiff::differing_days).flatten().collect()
    }

    /// Whether rows with no day have drifted. In a table with no time column that is any row.
    pub fn has_undated_drift(&self) -> bool {
        self.diff.as_ref().is_some_and(|diff| diff.differing_days().contains(&None))
    }

    pub fn needs_repair(&self) -> bool {
        self.result == CheckVerdict::Different && !self.is_repaired
    }
}

impl Serialize for CheckFinding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (no_diff, diff) = (TableDiff::default(), self.diff.as_ref());
        let found = diff.unwrap_or(&no_diff);
        let samples = found.rows.samples.iter();
        let mut rows = json!(found.rows);
        rows["samples"] = samples.map(|one| json!({"live": one.old, "new": one.new})).collect();
        let by_day = found.days.iter().filter(|day| day.differs()).map(|day| {
            json!({
                "day": day.day, "live_rows": day.old.rows, "new_rows": day.new.rows,
                "added": day.counts.added, "removed": day.counts.removed,
                "changed": day.counts.changed, "moved_away": day.moved_away,
            })
        });
        let mut document = json!({
            "model": self.model,
            "table": self.table,
            "result": self.result,
            "days": self.days(),
            "pending_days": self.pending_days,
            "undated_rows_differ": self.has_undated_drift(),
            "pending_rows": self.pending_rows,
            "uncompared_days": self.uncompared_days,
            "repaired": self.is_repaired,
            "reason": self.reason,
            "unrepairable": self.unrepairable,
            "remarks": self.remarks,
            "from": self.times.from.map(|from| from.date()),
            "until": self.times.until.map(|until| until.date()),
            "time_column": found.day_column,
            "live_rows": diff.map(|diff| diff.old_rows),
            "new_rows": diff.map(|diff| diff.new_rows),
            "added_columns": found.added_columns,
            "removed_columns": found.removed_columns,
            "retyped_columns": found.retyped_columns,
            "ignored_columns": found.ignored_columns,
            "rows": diff.map(|_| rows),
            "by_day": by_day.collect::<Vec<_>>(),
        });
        if !self.statements.is_empty() {
            document["statements"] = json!(self.statements);
            document["bytes_read"] = json!(self.bytes_read);
        }
        document.serialize(serializer)
    }
}
