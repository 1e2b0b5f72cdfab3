//! The simulations of an audit: one for each new or changed model that keeps history.

use super::{SimulateOptions, SimulationFinding, SimulationVerdict, simulate, with_history};
use crate::backfill::env::Env;
use crate::error::Result;
use crate::review::audit::{AuditOptions, LaterRuns, sandbox};
use crate::review::plan::{Plan, Status};

pub fn simulate_changes<'a>(
    env: &'a Env<'a>,
    plan: &Plan,
    options: &AuditOptions,
) -> Result<Vec<SimulationFinding>> {
    let (project, asked) = (env.project, options.sandbox.as_deref());
    // It must be none of the plan's schemas either.
    sandbox::name(project, plan, asked, env.dialect())?;
    let built = || plan.changes.iter().filter(|change| change.builds());
    let changed =
        built().filter(|it| matches!(it.status, Status::Added | Status::Changed | Status::Pending));
    let models =
        with_history(env, changed.filter_map(|change| project.manifest.nodes.get(&change.id)));
    let options = SimulateOptions {
        compare: options.compare.clone(),
        sandbox: options.sandbox.clone(),
        // An audit's flags are the same for every plan.
        checks_names: false,
        outdated: built().map(|change| change.id.clone()).collect(),
        ..SimulateOptions::default()
    };
    simulate(env, &models, &options)
}

/// What the audit needs to know of each, by the model's id.
pub fn later_runs(findings: &[SimulationFinding]) -> Vec<(&str, LaterRuns)> {
    let shown = |finding: &SimulationFinding| match finding.result {
        SimulationVerdict::Same => LaterRuns::Same,
        SimulationVerdict::Different => LaterRuns::Different,
        SimulationVerdict::Failed => LaterRuns::Failed,
        SimulationVerdict::NotSimulated => LaterRuns::NotSimulated,
    };
    findings.iter().map(|finding| (finding.id.as_str(), shown(finding))).collect()
}
