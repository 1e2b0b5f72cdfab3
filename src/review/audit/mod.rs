//! Building a plan's models in a sandbox, and comparing them with the live tables.

mod build;
mod compare;
mod profile;
mod rows;
mod sandbox;
mod subjects;
mod windows;

use serde::Serialize;

pub use self::build::Failure;
use self::compare::Auditor;
pub use self::profile::{Profile, Stats};
pub use self::rows::{RowDiff, Sample};
use self::sandbox::Sandbox;
use self::subjects::Subjects;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::project::Project;
use crate::warehouse::{Access, Column, Interrupt, Warehouse};
use crate::window::{Clock, Window};

pub struct Options {
    pub sandbox: Option<String>,
    pub tolerance: f64,
    pub keep: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub sandbox: String,
    pub kept: bool,
    /// The models and tests that dbt reported.
    pub failures: Vec<Failure>,
    pub models: Vec<Finding>,
    pub left_out: Vec<LeftOut>,
}

impl Audit {
    /// An error if the audit should fail the job.
    pub fn verdict(&self, fail_on_diff: bool) -> Result<()> {
        let models = |outcome| {
            let found = self.models.iter().filter(|model| model.outcome == outcome);
            found.map(|model| model.name.as_str()).collect::<Vec<_>>().join(", ")
        };
        let failed: Vec<_> = self.failures.iter().map(|failure| failure.name.as_str()).collect();
        let unproven = self.models.iter().filter(|model| model.outcome == Outcome::NotCompared);
        let unproven: Vec<_> = unproven.filter(|m| m.is_changed).map(|m| m.name.as_str()).collect();
        let (unbuilt, different) = (models(Outcome::NotBuilt), models(Outcome::Different));
        let mend = "mend that, then plan and audit again";
        let accept = "if that is meant, run without --fail-on-diff";
        let (problem, hint) = match () {
            () if !failed.is_empty() => (format!("failed in dbt: {}", failed.join(", ")), mend),
            () if !unbuilt.is_empty() => (format!("dbt did not build {unbuilt}"), mend),
            () if !fail_on_diff => return Ok(()),
            () if !different.is_empty() => (format!("not the same as live: {different}"), accept),
            () if !unproven.is_empty() => (
                format!("changed, but the rows could not be compared: {}", unproven.join(", ")),
                "audit it in a change that leaves its windowed parent alone",
            ),
            () => return Ok(()),
        };
        Err(Error::refused(problem).hint(hint))
    }
}

/// What was not run, as it could write outside the sandbox.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
pub enum LeftOut {
    ProjectHooks,
    HooksOf(String),
    Snapshot(String),
    External(String),
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub name: String,
    pub outcome: Outcome,
    /// False for a model that is here only because a parent changed.
    #[serde(skip)]
    pub is_changed: bool,
    /// The days that were compared, if not all.
    pub window: Option<Window>,
    /// The windowed parent that leaves this model with only part of its rows.
    pub partial_parent: Option<String>,
    pub live_rows: Option<u64>,
    pub new_rows: Option<u64>,
    pub added_columns: Vec<Column>,
    pub removed_columns: Vec<Column>,
    pub retyped_columns: Vec<Retyped>,
    pub rows: Option<RowDiff>,
    pub profile: Vec<Profile>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Same,
    Different,
    /// There is no live table.
    New,
    /// Only its columns could be compared, and they are the same.
    NotCompared,
    #[default]
    NotBuilt,
}

#[derive(Debug, Serialize)]
pub struct Retyped {
    pub name: String,
    pub live: String,
    pub new: String,
}

pub fn run(
    project: &Project,
    plan: &Plan,
    clock: Clock,
    options: &Options,
    interrupt: &Interrupt,
) -> Result<Audit> {
    let warehouse = Warehouse::new(project, Access::Write);
    let name = sandbox::name(project, plan, options.sandbox.as_deref(), warehouse.dialect())?;
    let subjects = Subjects::choose(project, &warehouse, plan, clock, &name)?;
    let mut audit = Audit { sandbox: name, ..Audit::default() };
    if !subjects.list.is_empty() {
        let sandbox = Sandbox::new(&warehouse, &subjects.list);
        let outcome = sandbox.prepare(&subjects.list).and_then(|()| {
            let auditor = Auditor { project, warehouse: &warehouse, options, interrupt };
            auditor.build_and_compare(&subjects, &mut audit)
        });
        audit.kept = options.keep || !sandbox.remove(project.log.as_ref());
        outcome?;
    }
    audit.left_out = subjects.left_out;
    Ok(audit)
}
