//! The result of a whole audit, and its verdict.

use serde::Serialize;

use super::build::Failure;
use super::finding::{AuditFinding, AuditOutcome, LaterRuns, LeftOut};
use super::options::AuditOptions;
use crate::error::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub sandbox: String,
    pub kept: bool,
    /// The models and tests that dbt reported.
    pub failures: Vec<Failure>,
    pub models: Vec<AuditFinding>,
    pub left_out: Vec<LeftOut>,
    /// Only some windows of history were compared, and the user did not choose them.
    pub sampled: bool,
}

impl Audit {
    /// An error if the audit should fail the job.
    pub fn verdict(&self, options: &AuditOptions) -> Result<()> {
        let names = |test: &dyn Fn(&AuditFinding) -> bool| {
            let found = self.models.iter().filter(|model| test(model));
            found.map(|model| model.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let failed: Vec<_> = self.failures.iter().map(|failure| failure.name.as_str()).collect();
        let unbuilt = names(&|model| model.outcome == AuditOutcome::NotBuilt);
        let different = names(&|model| model.outcome == AuditOutcome::Different);
        let with_later_runs = |found| names(&|model| model.later_runs == Some(found));
        let (failing, drifting) =
            (with_later_runs(LaterRuns::Failed), with_later_runs(LaterRuns::Different));
        let unproven = names(&|model| {
            let is_unseen = model.outcome == AuditOutcome::NotCompared || model.hides_history;
            (model.is_changed && is_unseen)
                || model.later_runs == Some(LaterRuns::NotSimulated)
                || (!model.not_run.is_empty() && model.outcome != AuditOutcome::New)
        });
        let fix = "fix that, then plan and audit again";
        let accept = "if that is meant, run without --fail-on-diff";
        let (problem, hint) = match () {
            () if !failed.is_empty() => (format!("failed in dbt: {}", failed.join(", ")), fix),
            () if !unbuilt.is_empty() => (format!("dbt did not build {unbuilt}"), fix),
            () if !failing.is_empty() => (format!("a later run would fail: {failing}"), fix),
            () if !options.fail_on_diff => return Ok(()),
            () if !drifting.is_empty() => {
                (format!("later runs do not stay equal to a full refresh: {drifting}"), fix)
            }
            () if !different.is_empty() => (format!("not the same as live: {different}"), accept),
            () if !unproven.is_empty() => (
                format!("changed, but not all rows could be compared: {unproven}"),
                "the report says why; `backstitch backfill --no-swap` and `backstitch diff` compare whole tables",
            ),
            () => return Ok(()),
        };
        Err(Error::refused(problem).hint(hint))
    }
}
