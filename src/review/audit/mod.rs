//! Building a plan's models in a sandbox, and comparing them with the live tables.

mod build;
mod compare;
mod days;
mod finding;
mod gaps;
mod profile;
mod rounds;
pub mod sandbox;
mod start;
mod subjects;
mod time_column;
mod windows;

use jiff::civil::Date;
use serde::Serialize;

pub use self::build::Failure;
pub use self::finding::{AuditFinding, AuditOutcome, LaterRuns};
pub use self::profile::{Profile, Stats};
use self::rounds::Auditor;
use self::sandbox::Sandbox;
use self::subjects::Subjects;
use super::plan::Plan;
use crate::compare::CompareSettings;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::warehouse::{Access, Interrupt, Warehouse};
use crate::window::Clock;

pub struct AuditOptions {
    pub sandbox: Option<String>,
    pub compare: CompareSettings,
    pub keep: bool,
    pub from: Option<Date>,
    pub until: Option<Date>,
    /// Compare all history, and not a sample of it.
    pub fail_on_diff: bool,
}

impl AuditOptions {
    fn chooses_days(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }
}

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

/// `simulated` is by the model's id.
pub fn run(
    project: &Project,
    plan: &Plan,
    clock: Clock,
    options: &AuditOptions,
    simulated: &[(&str, LaterRuns)],
    interrupt: &Interrupt,
) -> Result<Audit> {
    let warehouse = Warehouse::new(project, Access::Write);
    let name = sandbox::name(project, plan, options.sandbox.as_deref(), warehouse.dialect())?;
    let mut subjects = Subjects::choose(project, &warehouse, plan, clock, options, &name)?;
    subjects.take_in(simulated);
    let mut audit = Audit { sandbox: name, ..Audit::default() };
    if !subjects.list.is_empty() || !subjects.functions.is_empty() {
        let schedule = subjects.schedule(options)?;
        let sandbox = Sandbox::inspect(&warehouse, &subjects)?;
        let (warehouse, subjects) = (&warehouse, &subjects);
        let auditor =
            Auditor { project, warehouse, clock, options, interrupt, subjects, sandbox: &sandbox };
        let outcome = sandbox.prepare().and_then(|()| auditor.run(schedule, &mut audit));
        audit.kept = options.keep || !sandbox.remove(project.log.as_ref());
        outcome?;
    }
    gaps::lower_verdicts(&project.manifest, plan, &subjects, &mut audit.models);
    audit.left_out = subjects.left_out;
    Ok(audit)
}
