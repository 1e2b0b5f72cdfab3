//! Calls `build.py`, which has dbt build the subjects in the sandbox.

use serde::Serialize;
use serde_json::{Map, json};

use super::subjects::Subjects;
use crate::error::Result;
use crate::project::{DbtOutcome, Project, RunResults, Vars, Yaml};
use crate::warehouse::dialect;

#[derive(Debug, Serialize)]
pub struct Failure {
    pub name: String,
    /// `model`, `seed`, `test` or `unit_test`.
    pub kind: String,
    pub message: String,
}

/// One command of dbt.
pub struct DbtRun {
    /// `build`, which also tests, or `run`.
    pub command: &'static str,
    pub ids: Vec<String>,
    /// These and the flags carry the window.
    pub vars: Vars,
    pub flags: Vec<String>,
}

/// Returns the results of the first run that fails, or else of the last.
pub fn run(
    project: &Project,
    subjects: &Subjects,
    sandbox: &str,
    runs: &[DbtRun],
) -> Result<RunResults> {
    let dialect = dialect::of_adapter(&project.target.adapter);
    let places = subjects.list.iter().map(|subject| {
        let place = json!({
            "alias": subject.sandboxed.name,
            "relation_name": dialect.relation_sql(&subject.sandboxed),
            "hooks": subject.hooks,
        });
        (subject.change.id.clone(), place)
    });
    let functions = subjects.functions.iter().map(|(node, sandboxed)| {
        let place = json!({"alias": sandboxed.name, "relation_name": null, "hooks": []});
        (node.unique_id.clone(), place)
    });
    let runs = runs.iter().map(|DbtRun { command, ids, vars, flags }| {
        let vars = Yaml::Map(project.cli_vars.clone().into_iter().chain(vars.clone()).collect());
        json!({"command": command, "ids": ids, "vars": vars.to_string(), "flags": flags})
    });
    let job = json!({
        "schema": sandbox,
        "nodes": places.collect::<Map<_, _>>(),
        "functions": functions.collect::<Map<_, _>>(),
        "runs": runs.collect::<Vec<_>>(),
    });
    let dir = project.scratch_target()?;
    let job_path = dir.path().join("job.json");
    fs_err::write(&job_path, job.to_string())?;

    // A file, so that the script is not spelled out in the debug log.
    let script = dir.path().join("backstitch_build.py");
    fs_err::write(&script, include_str!("build.py"))?;
    let outcome = project.run_like_dbt(
        &project.dbt.core_python(&project.env)?,
        &[script, job_path],
        &Vars::new(),
        dir.path(),
    )?;
    let results = RunResults::read(dir.path()).unwrap_or_default();
    if results.results.is_empty() || (!outcome.succeeded && results.failures().next().is_none()) {
        DbtOutcome { succeeded: false, ..outcome }
            .or_fail("dbt could not start the build")
            .map_err(|error| error.hint("fix what dbt reports; -v shows all of it"))?;
    }
    Ok(results)
}

pub fn failures(project: &Project, results: &RunResults) -> Vec<Failure> {
    let failures = results.failures().map(|result| {
        let id = &result.unique_id;
        let last_part = || id.rsplit('.').next().unwrap_or_default().to_owned();
        Failure {
            name: project.manifest.node_or_function(id).map_or_else(last_part, |node| node.label()),
            kind: id.split('.').next().unwrap_or_default().to_owned(),
            message: result.message.clone().unwrap_or_default(),
        }
    });
    let mut failures: Vec<_> = failures.collect();
    failures.sort_by(|a, b| a.name.cmp(&b.name));
    failures
}
